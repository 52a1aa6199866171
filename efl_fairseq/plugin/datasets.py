"""Rows of a split as the items that the criterion reads."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from fairseq.data import FairseqDataset

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.formulation import DescriptionFormulation, Formulation
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.metrics import indicators
from efl_fairseq.corpus.paper_variants import NEGATIVES, draws_negatives
from efl_fairseq.corpus.sampling import strata
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.network.packing import TokenSequence
from efl_fairseq.plugin.binarized import Split
from efl_fairseq.zoo.tokenizer import Ids


@dataclass(frozen=True, slots=True)
class Item:
    """A row with all its hypotheses and its label or, if `entails` is set, one yes-or-no pair.

    `asked` is the row's shortlist, if it has one, and `scores` are a teacher's probabilities. It
    holds no tensors, so `--fp16` cannot round a regression target.
    """

    sequences: tuple[TokenSequence, ...]
    label: Label | None = None
    entails: bool | None = None
    index: int = 0
    asked: tuple[int, ...] = ()
    scores: tuple[float, ...] | None = None

    @property
    def tokens(self) -> int:
        return sum(map(len, self.sequences))


class ItemDataset(FairseqDataset):
    """The model packs its own batches, so a sample is a list of items."""

    def num_tokens(self, index: int) -> int:
        return int(self[index].tokens)

    def collater(self, samples: list[Item]) -> dict[str, Any]:
        return {"items": samples} if samples else {}


class EntailmentDataset(ItemDataset):
    def __init__(self, split: Split, formulation: Formulation) -> None:
        self.split, self.formulation = split, formulation

    def __len__(self) -> int:
        return len(self.split.examples)

    def __getitem__(self, index: int) -> Item:
        example = self.split.examples[index]
        edits = self.formulation.edits_text
        ids = self.formulation.encode(example) if edits else self.split.ids(index)
        return self.item(ids, example, index)

    def item(self, ids: tuple[Ids, Ids], example: Example, index: int) -> Item:
        return Item(
            self.formulation.sequences(*ids), example.label, index=index, scores=example.scores
        )


class ShortlistDataset(EntailmentDataset):
    """Each row with a few of the many labels."""

    formulation: DescriptionFormulation

    def __init__(
        self, split: Split, formulation: DescriptionFormulation, asked: Sequence[tuple[int, ...]]
    ) -> None:
        super().__init__(split, formulation)
        self.asked = asked

    def item(self, ids: tuple[Ids, Ids], example: Example, index: int) -> Item:
        asked = self.asked[index]
        sequences = self.formulation.among(*ids, asked)
        return Item(sequences, example.label, index=index, asked=asked, scores=example.scores)


class SampledPairsDataset(EntailmentDataset):
    """The paper's training set for more than two classes.

    Each class's description is paired with its own texts, and with texts from other classes.
    """

    formulation: DescriptionFormulation

    def __init__(
        self, split: Split, formulation: DescriptionFormulation, seed: int, drawn: str
    ) -> None:
        super().__init__(split, formulation)
        self.seed, self.drawn = seed, drawn
        self.negatives = self._draw(random.Random(seed))

    def set_epoch(self, epoch: int) -> None:
        if self.drawn == "fresh":
            self.negatives = self._draw(random.Random(f"{self.seed}/{epoch}"))

    def _draw(self, rng: random.Random) -> list[tuple[int, int]]:
        """Each negative's row, and the label whose description it gets."""
        examples, found = self.split.examples, []
        for label, (name, rows) in enumerate(strata(examples, self.formulation.spec).items()):
            others = [index for index, example in enumerate(examples) if example.label != name]
            # A label without rows would only ever be wrong.
            wanted = len(others) if rows and self.drawn == "all" else min(len(rows), len(others))
            found += [(row, label) for row in rng.sample(others, wanted)]
        return found

    def __len__(self) -> int:
        return super().__len__() + len(self.negatives)

    def __getitem__(self, index: int) -> Item:
        if index < super().__len__():
            return super().__getitem__(index)
        row, label = self.negatives[index - super().__len__()]
        return Item((self.formulation.described(*self.split.ids(row), label),), entails=False)

    def item(self, ids: tuple[Ids, Ids], example: Example, index: int) -> Item:
        label = self.formulation.spec.labels.index(example.label)
        return Item((self.formulation.described(*ids, label),), entails=True)


def training_dataset(
    split: Split, formulation: Formulation, seed: int, negatives: str = NEGATIVES[0]
) -> EntailmentDataset:
    many_classes = draws_negatives(formulation.spec)
    if isinstance(formulation, DescriptionFormulation) and many_classes and not formulation.compete:
        return SampledPairsDataset(split, formulation, seed, negatives)
    return EntailmentDataset(split, formulation)


def hard_candidates(
    embedder: Classifier, rows: Sequence[Example], spec: TaskSpec, size: int
) -> list[tuple[int, ...]]:
    """For each row, its own labels and then those that the embedder would most readily confuse."""
    logits = torch.full((len(rows), spec.outputs), -torch.inf)
    logits[:, [*map(spec.labels.index, embedder.labels)]] = embedder.scores(rows).logits
    logits[indicators([row.label for row in rows], spec.labels)] = torch.inf
    return [tuple(row) for row in logits.topk(size).indices.tolist()]
