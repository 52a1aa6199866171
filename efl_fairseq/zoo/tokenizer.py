"""Turns texts into token ids. `<s>`, `[SEP]` or `<mask>` typed in a text is plain text."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

import sentencepiece
import tokenizers

from efl_fairseq.errors import UserError
from efl_fairseq.files import atomic_file
from efl_fairseq.network.families import FAMILIES

Ids = tuple[int, ...]
# A unigram piece with this score never wins.
UNSPELLABLE = -1e9
# Fewer texts than this are not worth waking other threads for.
LEAST_PARALLEL = 32
# A vocabulary lists its commonest pieces first, and one language needs about this many. A large
# English one, such as DeBERTa-v3's, has foreign words too, but only among its rare pieces.
COMMON_PIECES = 32_000
# Everyday words of other languages. An English vocabulary has to spell most of them out.
_EVERYDAY = (
    "nicht über werden können",
    "avec très être nous",
    "pero también está muy",
    "não você muito também",
    "questo della anche perché",
    "niet voor worden zijn",
    "это что для было",
    "هذا من على في",
    "और है में यह",
    "我 这 说 的",
)


def with_plain_specials(content: str) -> tokenizers.Tokenizer:
    """Loads a tokenizer, and keeps a text from spelling the special pieces of a unigram model."""
    # Only a unigram model has this key, and the test spares the others a second parse.
    if '"unk_id"' in content:
        body = json.loads(content)
        if isinstance(pieces := body["model"].get("vocab"), list):
            for token in body["added_tokens"]:
                if token["special"] and token["id"] < len(pieces):
                    pieces[token["id"]][1] = UNSPELLABLE
            content = json.dumps(body)
    return tokenizers.Tokenizer.from_str(content)


class Tokenizer(ABC):
    """Turns texts into the ids of one vocabulary, and is stored as one file."""

    file_name: str
    bos, pad, eos, unk = 0, 1, 2, 3
    mask: int
    # Whose special tokens it has.
    family = FAMILIES["roberta"]
    unigram = True

    def __init__(self, content: bytes) -> None:
        self.content = content

    @abstractmethod
    def _encode(self, texts: list[str]) -> list[Ids]: ...

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str:
        """Returns the text of some ids, without their special tokens."""

    @abstractmethod
    def pieces(self) -> list[str]:
        """Returns the vocabulary, in the order of its ids."""

    @abstractmethod
    def portable(self) -> tokenizers.Tokenizer:
        """Returns the same tokenizer in the `tokenizers` library, with all settings in its file."""

    def encode(self, texts: Sequence[str]) -> list[Ids]:
        """Returns each text's ids, without `<s>` and `</s>`."""
        # Half of a surrogate pair, as from a tweet cut short in JSON, is not valid UTF-8.
        return self._encode([text.encode("utf-8", "replace").decode() for text in texts])

    def fingerprint(self) -> str:
        """Returns a checksum of the vocabulary, however its file was saved."""
        return hashlib.sha256(json.dumps(self.pieces()).encode()).hexdigest()[:16]

    def save(self, folder: Path) -> None:
        with atomic_file(folder / self.file_name) as scratch:
            scratch.write_bytes(self.content)


class JsonTokenizer(Tokenizer):
    """RoBERTa's byte-level BPE, or any other tokenizer in the `tokenizers` format."""

    file_name = "tokenizer.json"

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._inner = with_plain_specials(content.decode())
        self.unigram = isinstance(self._inner.model, tokenizers.models.Unigram)
        self._inner.no_padding()
        self._inner.no_truncation()
        self._inner.encode_special_tokens = True
        self.mask = self._inner.token_to_id("<mask>") or self.unk
        for family in FAMILIES.values():
            known = map(self._inner.token_to_id, family.special_tokens)
            if len(ids := [index for index in known if index is not None]) == 3:
                self.family, (self.bos, self.pad, self.eos) = family, ids
                break

    @classmethod
    def from_bpe(cls, vocabulary: dict[str, int], merges_file: Path) -> "JsonTokenizer":
        lines = merges_file.read_text(encoding="utf-8").splitlines()
        pairs = [line.partition(" ") for line in lines if line and not line.startswith("#version")]
        merges = [(left, right) for left, _, right in pairs]
        inner = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges))
        inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
        inner.decoder = tokenizers.decoders.ByteLevel()
        return cls(inner.to_str().encode())

    def _encode(self, texts: list[str]) -> list[Ids]:
        if len(texts) < LEAST_PARALLEL:
            return [tuple(self._inner.encode(text, add_special_tokens=False).ids) for text in texts]
        rows = self._inner.encode_batch_fast(texts, add_special_tokens=False)
        return [tuple(row.ids) for row in rows]

    def decode(self, ids: Sequence[int]) -> str:
        marks = (self.bos, self.pad, self.eos)
        return str(self._inner.decode([index for index in ids if index not in marks]))

    def pieces(self) -> list[str]:
        vocabulary = self._inner.get_vocab()
        return sorted(vocabulary, key=vocabulary.__getitem__)

    def portable(self) -> tokenizers.Tokenizer:
        body = json.loads(self._inner.to_str())
        body["added_tokens"] = [token for token in body["added_tokens"] if not token["special"]]
        return tokenizers.Tokenizer.from_str(json.dumps(body))


class SentencePieceTokenizer(Tokenizer):
    """XLM-R's ids: four special tokens, sentencepiece's ids plus one, then the mask."""

    file_name = "sentencepiece.bpe.model"

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._inner = sentencepiece.SentencePieceProcessor(model_proto=content)
        self.mask = len(self._inner) + 1

    def _encode(self, texts: list[str]) -> list[Ids]:
        rows = self._inner.encode(texts, num_threads=1 if len(texts) < LEAST_PARALLEL else -1)
        return [tuple(piece + 1 if piece else self.unk for piece in row) for row in rows]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._inner.decode([index - 1 for index in ids if self.unk < index < self.mask]))

    def pieces(self) -> list[str]:
        ordinary = self._inner.id_to_piece(list(range(3, len(self._inner))))
        return ["<s>", "<pad>", "</s>", "<unk>", *ordinary, "<mask>"]

    def portable(self) -> tokenizers.Tokenizer:
        schema = import_module("sentencepiece.sentencepiece_model_pb2")  # Slow: it loads protobuf.
        model = schema.ModelProto.FromString(self.content)
        scores = [*[UNSPELLABLE] * 4, *(piece.score for piece in model.pieces[3:]), UNSPELLABLE]
        pieces = list(zip(self.pieces(), scores, strict=True))
        portable = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, self.unk))
        if rules := model.normalizer_spec.precompiled_charsmap:
            portable.normalizer = tokenizers.normalizers.Precompiled(rules)
        steps = tokenizers.pre_tokenizers
        portable.pre_tokenizer = steps.Sequence([steps.WhitespaceSplit(), steps.Metaspace()])
        portable.decoder = tokenizers.decoders.Metaspace()
        return portable


def knows_other_languages(encode: Callable[[list[str]], Sequence[Sequence[int]]]) -> bool:
    """Tells whether a tokenizer has a common piece for each everyday word of another language."""
    languages = (encode([f" {word}" for word in words.split()]) for words in _EVERYDAY)
    # Unknown words are one piece too, but all the same one.
    return any(
        len({ids[0] for ids in rows if len(ids) == 1 and ids[0] < COMMON_PIECES}) == len(rows)
        for rows in languages
    )


TOKENIZER_FILES = (SentencePieceTokenizer.file_name, JsonTokenizer.file_name)


def load_tokenizer(folder: Path) -> Tokenizer:
    """Reads whichever tokenizer file a folder has."""
    try:
        for kind in (SentencePieceTokenizer, JsonTokenizer):
            if (folder / kind.file_name).is_file():
                return kind((folder / kind.file_name).read_bytes())
        if (folder / "vocab.json").is_file():
            vocabulary = json.loads((folder / "vocab.json").read_bytes())
            return JsonTokenizer.from_bpe(vocabulary, folder / "merges.txt")
    except Exception as error:  # Both libraries raise plain exceptions.
        raise UserError(f"The tokenizer in {folder} is damaged. Copy it again.") from error
    raise UserError(f"{folder} has no tokenizer. Add its {' or '.join(TOKENIZER_FILES)}.")
