"""How a task's rows become token sequences, and the head's logits become label scores."""

import logging
import re
from collections.abc import Sequence

import torch
from torch import Tensor

from efl_fairseq.corpus.cells import counted
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.limits import MAX_DESCRIPTION_TOKENS
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.network.packing import TokenSequence, even_runs
from efl_fairseq.zoo.manifest import Manifest, Reading, Scoring
from efl_fairseq.zoo.tokenizer import Ids, Tokenizer

logger = logging.getLogger(__name__)

# Attention is quadratic in a sequence's length, so a larger label set takes several sequences.
LABEL_TOKENS_PER_SEQUENCE = 384
LABELS_PER_SHORTLIST_SEQUENCE = 16


def log_odds(logits: Tensor) -> Tensor:
    """Of the last class against the others together."""
    return logits[..., -1] - logits[..., :-1].logsumexp(-1)


def inference_scores(logits: Tensor, spec: TaskSpec) -> Tensor:
    """From an entailment head's logits, for pairs that bring their own hypothesis."""
    return logits if spec.outputs == 3 else _against_zero(log_odds(logits)[:, None], spec)


def check_descriptions(texts: Sequence[str], ids: Sequence[Sequence[int]], limit: int) -> None:
    most = min(MAX_DESCRIPTION_TOKENS, limit // 2)
    for text, own in zip(texts, ids, strict=True):
        if len(own) > most:
            raise UserError(
                f"The description {text[:40]!r}... has {len(own)} tokens, and the limit is "
                f"{most}. Shorten it to a sentence."
            )


def _share(first: Ids, second: Ids, room: int) -> tuple[Ids, Ids]:
    """Shortens two texts to `room` tokens. The second gives way only beyond half of it."""
    second = second[: max(room // 2, room - len(first))]
    return first[: room - len(second)], second


class Formulation:
    """The plain case, for a classifier head. `formulate` picks this or a subclass."""

    # Whether `encode` gives other ids than those in binarized data.
    edits_text = False

    def __init__(
        self,
        spec: TaskSpec,
        scoring: Scoring,
        tokenizer: Tokenizer,
        limit: int,
        separators: int = 2,
    ) -> None:
        self.spec, self.scoring, self.tokenizer, self.limit = spec, scoring, tokenizer, limit
        self.bos, self.eos = tokenizer.bos, tokenizer.eos
        self.between = (self.eos,) * separators
        # The tokens left for a row's texts.
        self.room = self._pair_room = limit - 2 - separators

    def encode(self, example: Example) -> tuple[Ids, Ids]:
        first, second = self.tokenizer.encode([example.text, example.second or ""])
        return first, second

    def fit(self, first: Ids, second: Ids) -> tuple[Ids, Ids]:
        return _share(first[: self.scoring.max_text_tokens], second, self.room)

    def warn_shortened(self, rows: int) -> None:
        if rows:
            most = min(self.room, self.scoring.max_text_tokens)
            logger.warning("Shortened %s to the first %d tokens.", counted(rows, "long row"), most)

    def pair(self, first: Ids, second: Ids) -> TokenSequence:
        """The ordinary `<s> first </s></s> second </s>`, or BERT's with one separator."""
        first, second = _share(first[: self.scoring.max_text_tokens], second, self._pair_room)
        return self._join(first, second)

    def _join(self, first: Ids, second: Ids) -> TokenSequence:
        return TokenSequence((self.bos, *first, *self.between, *second, self.eos))

    def sequences(self, first: Ids, second: Ids) -> tuple[TokenSequence, ...]:
        """What the network must read to score one row."""
        if self.spec.pair:
            return (self.pair(first, second),)
        return (TokenSequence((self.bos, *self.fit(first, ())[0], self.eos)),)

    def scores(self, logits: Tensor) -> Tensor:
        """From the logits of several rows' sequences to [rows, labels], or [rows, 1]."""
        return logits


class EmbeddingFormulation(Formulation):
    """A sentence encoder, which is given its prompt and no more tokens than it was made for."""

    def __init__(
        self,
        spec: TaskSpec,
        scoring: Scoring,
        tokenizer: Tokenizer,
        limit: int,
        separators: int,
        reading: Reading,
    ) -> None:
        limit = min(limit, reading.max_tokens or limit)
        super().__init__(spec, scoring, tokenizer, limit, separators)
        self.prompt = reading.prompt
        self.edits_text = bool(reading.prompt)
        if reading.max_tokens and not spec.pair:
            self.room = limit - 2

    def encode(self, example: Example) -> tuple[Ids, Ids]:
        """The prompt is tokenized with the text, since its last space may join the first word."""
        return super().encode(Example(self.prompt + example.text, second=example.second))


class InferenceFormulation(Formulation):
    """The entailment head, on pairs that bring their own hypothesis."""

    def scores(self, logits: Tensor) -> Tensor:
        return inference_scores(logits, self.spec)


class DescriptionFormulation(Formulation):
    """The entailment head, on a text and each label's description.

    `one_pass` sets the layout. What a score means follows `scoring`, as the model was trained.
    """

    def __init__(
        self,
        spec: TaskSpec,
        scoring: Scoring,
        tokenizer: Tokenizer,
        limit: int,
        separators: int,
        *,
        one_pass: bool,
    ) -> None:
        super().__init__(spec, scoring, tokenizer, limit, separators)
        self.descriptions = tokenizer.encode(spec.descriptions)
        check_descriptions(spec.descriptions, self.descriptions, limit)
        self.room = limit - 2 - separators - max(map(len, self.descriptions)) - spec.pair
        self.one_pass = one_pass
        self.compete = spec.kind == "classification" and not scoring.separate_passes
        lone = spec.kind == "classification" and spec.outputs == 2 and not self.compete
        asked = range(spec.outputs)[-1:] if lone else range(spec.outputs)
        self.branches = [(self.bos, *self.between[1:], *ids, self.eos) for ids in self.descriptions]

        # Sorted, so that the labels' order cannot decide which of them share a sequence.
        order = sorted(asked, key=self.descriptions.__getitem__)
        self._columns = sorted(range(len(order)), key=order.__getitem__)
        sizes = [len(branch) for branch in self.branches]
        # The labels of each of a row's sequences.
        self.groups = even_runs(order, sizes, LABEL_TOKENS_PER_SEQUENCE if one_pass else 1)

    def shortlist_groups(self, labels: Sequence[int]) -> list[Sequence[int]]:
        """Cut by count, so that every row's shortlist has the same shape."""
        size = LABELS_PER_SHORTLIST_SEQUENCE if self.one_pass else 1
        return [labels[start : start + size] for start in range(0, len(labels), size)]

    def _premise(self, first: Ids, second: Ids) -> Ids:
        first, second = self.fit(first, second)
        return (*first, self.eos, *second) if self.spec.pair else first

    def described(self, first: Ids, second: Ids, label: int) -> TokenSequence:
        return self._join(self._premise(first, second), self.descriptions[label])

    def sequences(self, first: Ids, second: Ids) -> tuple[TokenSequence, ...]:
        return self._asking(first, second, self.groups)

    def among(self, first: Ids, second: Ids, labels: Sequence[int]) -> tuple[TokenSequence, ...]:
        """As `sequences`, for a shortlist. `each` then gives their scores in this order."""
        return self._asking(first, second, self.shortlist_groups(labels))

    def _asking(
        self, first: Ids, second: Ids, groups: Sequence[Sequence[int]]
    ) -> tuple[TokenSequence, ...]:
        if not self.one_pass:
            return tuple(self.described(first, second, label) for (label,) in groups)
        trunk = (*self._premise(first, second), self.eos)
        return tuple(TokenSequence(trunk, tuple(self.branches[i] for i in g)) for g in groups)

    def each(self, logits: Tensor, labels: int) -> Tensor:
        return (logits[:, -1] if self.compete else log_odds(logits)).view(-1, labels)

    def scores(self, logits: Tensor) -> Tensor:
        return _against_zero(self.each(logits, len(self._columns))[:, self._columns], self.spec)


class PromptFormulation(Formulation):
    """The language-model head, on a cloze question."""

    edits_text = True

    def __init__(self, spec: TaskSpec, scoring: Scoring, tokenizer: Tokenizer, limit: int) -> None:
        super().__init__(spec, scoring, tokenizer, limit)
        if spec.prompt is None:
            raise UserError("--head prompt needs data with a prompt, as the benchmarks have.")
        self.words = tokenizer.encode([f" {word}" for word in spec.prompt.words])
        # The mask stands for a word and the space before it.
        template = spec.prompt.template.replace(" {mask}", "{mask}")
        special = {"{mask}": (tokenizer.mask,), "{sep}": (self.eos, self.eos)}
        self._parts: list[Ids | str] = [
            part
            if part in ("{text}", "{second}")
            else special.get(part) or tokenizer.encode([part])[0]
            for part in re.split(r"(\{\w+\})", template.replace(" {second}", "{second}"))
        ]
        self.room = limit - 2 - sum(len(part) for part in self._parts if isinstance(part, tuple))

    def encode(self, example: Example) -> tuple[Ids, Ids]:
        """The template runs a pair together as one sentence, with punctuation of its own."""
        if example.second is not None:
            second = f" {example.second[:1].lower()}{example.second[1:]}".rstrip(" .")
            example = Example(example.text.rstrip(" .?"), second=second)
        return super().encode(example)

    def sequences(self, first: Ids, second: Ids) -> tuple[TokenSequence, ...]:
        texts = dict(zip(("{text}", "{second}"), self.fit(first, second), strict=True))
        parts = (texts[part] if isinstance(part, str) else part for part in self._parts)
        tokens = (self.bos, *(token for part in parts for token in part), self.eos)
        return (TokenSequence(tokens, read=tokens.index(self.tokenizer.mask)),)

    def scores(self, logits: Tensor) -> Tensor:
        return log_odds(logits)[:, None] if self.spec.kind == "regression" else logits


def _against_zero(scores: Tensor, spec: TaskSpec) -> Tensor:
    """Two classes with one score: the first class is the point of comparison."""
    if scores.shape[1] == spec.outputs:
        return scores
    return torch.cat([torch.zeros_like(scores), scores], dim=1)


def formulate(
    spec: TaskSpec,
    scoring: Scoring,
    tokenizer: Tokenizer,
    limit: int,
    one_pass: bool | None = None,
    reading: Reading | None = None,
    separators: int = 2,
) -> Formulation:
    """`limit` is the encoder's number of positions. The layout defaults to the trained one."""
    if scoring.head == "embedding":
        reading = reading or Reading()
        return EmbeddingFormulation(spec, scoring, tokenizer, limit, separators, reading)
    if scoring.head == "classifier":
        return Formulation(spec, scoring, tokenizer, limit, separators)
    if scoring.head == "prompt":
        return PromptFormulation(spec, scoring, tokenizer, limit)
    if spec.is_inference:
        return InferenceFormulation(spec, scoring, tokenizer, limit, separators)
    one_pass = not scoring.separate_passes if one_pass is None else one_pass
    return DescriptionFormulation(spec, scoring, tokenizer, limit, separators, one_pass=one_pass)


def formulate_for(
    manifest: Manifest, spec: TaskSpec, tokenizer: Tokenizer, one_pass: bool | None = None
) -> Formulation:
    """With all that a checkpoint says of how it is read."""
    scoring, limit = manifest.scoring, manifest.encoder.max_positions
    separators = manifest.encoder.separators
    return formulate(spec, scoring, tokenizer, limit, one_pass, manifest.reading, separators)
