"""Turns a task's rows into token sequences, and the head's logits into label scores.

All that decides the tokens comes from a checkpoint's manifest, so training and prediction agree.
"""

import logging
import re
from collections.abc import Sequence

import torch
from torch import Tensor

from efl_fairseq.corpus.cells import counted
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import MAX_DESCRIPTION_TOKENS, TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.network.packing import TokenSequence, even_runs
from efl_fairseq.zoo.manifest import EmbedderSettings, Manifest
from efl_fairseq.zoo.names import THREE_WAY
from efl_fairseq.zoo.tokenizer import Ids, Tokenizer

logger = logging.getLogger(__name__)

# Attention is quadratic in a sequence's length, so a larger label set takes several sequences.
LABEL_TOKENS_PER_SEQUENCE = 384
LABELS_PER_SHORTLIST_SEQUENCE = 16


def log_odds(logits: Tensor) -> Tensor:
    """Returns the log odds of the last class against the others together."""
    return logits[..., -1] - logits[..., :-1].logsumexp(-1)


def inference_scores(logits: Tensor, spec: TaskSpec) -> Tensor:
    """Turns an entailment head's logits into the scores of pairs that bring a hypothesis."""
    return logits if spec.outputs == 3 else _against_zero(log_odds(logits)[:, None], spec)


def check_descriptions(texts: Sequence[str], ids: Sequence[Sequence[int]], limit: int) -> None:
    """Refuses a description that would leave too little room for a text."""
    most = min(MAX_DESCRIPTION_TOKENS, limit // 2)
    for text, tokens in zip(texts, ids, strict=True):
        if len(tokens) > most:
            raise UserError(
                f"The description {text[:40]!r}... has {len(tokens)} tokens, and the limit is "
                f"{most}. Shorten it to a sentence."
            )


def check_inference_classes(spec: TaskSpec, classes: int, source: str) -> None:
    """Refuses three-way inference with an entailment head of two classes."""
    if spec.is_inference and spec.outputs > classes:
        raise UserError(
            f"The task has three inference classes, and the head of {source} has two. "
            f"Use a three-class checkpoint, such as {THREE_WAY}."
        )


def _share(first: Ids, second: Ids, room: int) -> tuple[Ids, Ids]:
    """Shortens two texts to `room` tokens. The second gives way only beyond half of it."""
    second = second[: max(room // 2, room - len(first))]
    return first[: room - len(second)], second


class TextFormat:
    """Writes a text or a pair as the tokens that a checkpoint expects, whatever the task.

    A sentence encoder is given its prompt, and no more tokens than it was made for.
    """

    def __init__(self, manifest: Manifest, tokenizer: Tokenizer, *, paired: bool = False) -> None:
        self.scoring, self.tokenizer, self.paired = manifest.scoring, tokenizer, paired
        embedder = manifest.reading if self.scoring.head == "embedding" else EmbedderSettings()
        positions = manifest.encoder.max_positions
        self.prompt, self.limit = embedder.prompt, min(positions, embedder.max_tokens or positions)
        self.bos, self.eos = tokenizer.bos, tokenizer.eos
        self.between = (self.eos,) * manifest.encoder.separators
        self._pair_room = self.limit - 2 - len(self.between)
        # The tokens left for a row's texts.
        self.room = self.limit - 2 if embedder.max_tokens and not paired else self._pair_room
        # Whether `encode` gives other ids than those in binarized data.
        self.edits_text = bool(self.prompt)

    def texts(self, example: Example) -> tuple[str, str]:
        """Returns what is tokenized. A prompt's last space may join the text's first word."""
        return self.prompt + example.text, example.second or ""

    def encode(self, example: Example) -> tuple[Ids, Ids]:
        """Returns the ids of a row's text and of its second text."""
        return self.encode_all([example])[0]

    def encode_all(self, examples: Sequence[Example]) -> list[tuple[Ids, Ids]]:
        """Encodes many rows in one call to the tokenizer."""
        ids = self.tokenizer.encode([text for row in examples for text in self.texts(row)])
        return list(zip(ids[::2], ids[1::2], strict=True))

    def fit(self, first: Ids, second: Ids) -> tuple[Ids, Ids]:
        """Shortens a row's texts to what the network reads at once."""
        return _share(first[: self.scoring.max_text_tokens], second, self.room)

    def warn_shortened(self, rows: int) -> None:
        if rows:
            most = min(self.room, self.scoring.max_text_tokens)
            logger.warning("Shortened %s to the first %d tokens.", counted(rows, "long row"), most)

    def pair(self, first: Ids, second: Ids) -> TokenSequence:
        """Returns the ordinary `<s> first </s></s> second </s>`, with the family's separators."""
        first, second = _share(first[: self.scoring.max_text_tokens], second, self._pair_room)
        return self._join(first, second)

    def _join(self, first: Ids, second: Ids) -> TokenSequence:
        return TokenSequence((self.bos, *first, *self.between, *second, self.eos))

    def sequences(self, first: Ids, second: Ids) -> tuple[TokenSequence, ...]:
        """Returns what the network must read to score one row."""
        if self.paired:
            return (self.pair(first, second),)
        return (TokenSequence((self.bos, *self.fit(first, ())[0], self.eos)),)


class Formulation(TextFormat):
    """Poses a task to a head that has an output for each label. Subclasses suit the other heads."""

    def __init__(self, manifest: Manifest, spec: TaskSpec, tokenizer: Tokenizer) -> None:
        super().__init__(manifest, tokenizer, paired=spec.pair)
        self.spec = spec

    def scores(self, logits: Tensor) -> Tensor:
        """Turns the logits of several rows' sequences into [rows, labels], or [rows, 1]."""
        return logits


class InferenceFormulation(Formulation):
    """Asks the entailment head about pairs that bring their own hypothesis."""

    def scores(self, logits: Tensor) -> Tensor:
        return inference_scores(logits, self.spec)


class DescriptionFormulation(Formulation):
    """Asks the entailment head about a text and each label's description.

    `one_pass` sets the layout. What a score means follows `scoring`, as the model was trained.
    """

    def __init__(
        self, manifest: Manifest, spec: TaskSpec, tokenizer: Tokenizer, *, one_pass: bool
    ) -> None:
        super().__init__(manifest, spec, tokenizer)
        self.descriptions = tokenizer.encode(spec.descriptions)
        check_descriptions(spec.descriptions, self.descriptions, self.limit)
        self.room = self._pair_room - max(map(len, self.descriptions)) - spec.pair
        self.one_pass = one_pass
        self.compete = spec.kind == "classification" and not self.scoring.separate_passes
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
        """Cuts a shortlist by count, so that every row's has the same shape."""
        size = LABELS_PER_SHORTLIST_SEQUENCE if self.one_pass else 1
        return [labels[start : start + size] for start in range(0, len(labels), size)]

    def _premise(self, first: Ids, second: Ids) -> Ids:
        first, second = self.fit(first, second)
        return (*first, self.eos, *second) if self.spec.pair else first

    def described(self, first: Ids, second: Ids, label: int) -> TokenSequence:
        """Returns the ordinary pair of a row and one label's description."""
        return self._join(self._premise(first, second), self.descriptions[label])

    def sequences(self, first: Ids, second: Ids) -> tuple[TokenSequence, ...]:
        return self._asking(first, second, self.groups)

    def among(self, first: Ids, second: Ids, labels: Sequence[int]) -> tuple[TokenSequence, ...]:
        """Returns the sequences for a shortlist. `each` then gives their scores in this order."""
        return self._asking(first, second, self.shortlist_groups(labels))

    def _asking(
        self, first: Ids, second: Ids, groups: Sequence[Sequence[int]]
    ) -> tuple[TokenSequence, ...]:
        if not self.one_pass:
            return tuple(self.described(first, second, label) for (label,) in groups)
        trunk = (*self._premise(first, second), self.eos)
        return tuple(TokenSequence(trunk, tuple(self.branches[i] for i in g)) for g in groups)

    def each(self, logits: Tensor, labels: int) -> Tensor:
        """Returns a score for each label that was asked about: [rows, labels]."""
        return (logits[:, -1] if self.compete else log_odds(logits)).view(-1, labels)

    def scores(self, logits: Tensor) -> Tensor:
        return _against_zero(self.each(logits, len(self._columns))[:, self._columns], self.spec)


class PromptFormulation(Formulation):
    """Asks the language-model head a cloze question."""

    def __init__(self, manifest: Manifest, spec: TaskSpec, tokenizer: Tokenizer) -> None:
        super().__init__(manifest, spec, tokenizer)
        self.edits_text = True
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
        fixed = sum(len(part) for part in self._parts if isinstance(part, tuple))
        self.room = self.limit - 2 - fixed

    def texts(self, example: Example) -> tuple[str, str]:
        """Runs a pair together as one sentence, since the template has punctuation of its own."""
        if example.second is None:
            return example.text, ""
        second = f" {example.second[:1].lower()}{example.second[1:]}"
        return example.text.rstrip(" .?"), second.rstrip(" .")

    def sequences(self, first: Ids, second: Ids) -> tuple[TokenSequence, ...]:
        texts = dict(zip(("{text}", "{second}"), self.fit(first, second), strict=True))
        parts = (texts[part] if isinstance(part, str) else part for part in self._parts)
        tokens = (self.bos, *(token for part in parts for token in part), self.eos)
        return (TokenSequence(tokens, read=tokens.index(self.tokenizer.mask)),)

    def scores(self, logits: Tensor) -> Tensor:
        return log_odds(logits)[:, None] if self.spec.kind == "regression" else logits


def _against_zero(scores: Tensor, spec: TaskSpec) -> Tensor:
    """Gives the first of two classes a score of zero, where only the second was asked about."""
    if scores.shape[1] == spec.outputs:
        return scores
    return torch.cat([torch.zeros_like(scores), scores], dim=1)


def formulate_for(
    manifest: Manifest, spec: TaskSpec, tokenizer: Tokenizer, one_pass: bool | None = None
) -> Formulation:
    """Returns how a checkpoint reads a task. The layout defaults to the one that it learnt."""
    head = manifest.scoring.head
    if head in ("embedding", "classifier"):
        return Formulation(manifest, spec, tokenizer)
    if head == "prompt":
        return PromptFormulation(manifest, spec, tokenizer)
    if spec.is_inference:
        return InferenceFormulation(manifest, spec, tokenizer)
    one_pass = not manifest.scoring.separate_passes if one_pass is None else one_pass
    return DescriptionFormulation(manifest, spec, tokenizer, one_pass=one_pass)
