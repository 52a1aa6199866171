"""The datasets that turn a split's rows into the items that a criterion reads, UCA's among them."""

import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from fairseq.data import FairseqDataset

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.formulation import DescriptionFormulation, Formulation
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.metrics import indicators
from efl_fairseq.corpus.sampling import strata
from efl_fairseq.corpus.spec import NEGATIVES, TaskSpec, draws_negatives
from efl_fairseq.network.packing import TokenSequence
from efl_fairseq.plugin.binarized import Split
from efl_fairseq.uca.augmenter import Augmenter, UcaConfig
from efl_fairseq.zoo.tokenizer import Ids


@dataclass(frozen=True, slots=True)
class Item:
    """A row with all its hypotheses and its label or, if `entails` is set, one yes-or-no pair.

    `shortlist` has the labels that are asked about, if not all are, and `scores` are a teacher's
    probabilities. It holds no tensors, so `--fp16` cannot round a regression target.
    """

    sequences: tuple[TokenSequence, ...]
    label: Label | None = None
    entails: bool | None = None
    index: int = 0
    shortlist: tuple[int, ...] = ()
    scores: tuple[float, ...] | None = None
    weight: float = 1.0

    @property
    def tokens(self) -> int:
        return sum(map(len, self.sequences))


class ItemDataset(FairseqDataset):
    """A dataset whose batches are lists of items, since the model packs them itself."""

    def num_tokens(self, index: int) -> int:
        return int(self[index].tokens)

    def collater(self, samples: list[Item]) -> dict[str, Any]:
        return {"items": samples} if samples else {}


class EntailmentDataset(ItemDataset):
    """Gives each row as one item. The rows' weights are scaled to a mean of 1."""

    def __init__(self, split: Split, formulation: Formulation) -> None:
        self.split, self.formulation = split, formulation
        self.mean_weight = statistics.fmean(row.weight for row in split.examples) or 1.0
        # A prompt changes a text's tokens, so the stored ones do not serve.
        self._ids = formulation.encode_all(split.examples) if formulation.edits_text else []

    def __len__(self) -> int:
        return len(self.split.examples)

    def __getitem__(self, index: int) -> Item:
        return self.item(self.ids(index), self.split.examples[index], index)

    def ids(self, index: int) -> tuple[Ids, Ids]:
        """Returns the tokens of a row's two texts, before any shortening."""
        return self._ids[index] if self._ids else self.split.ids(index)

    def item(self, ids: tuple[Ids, Ids], row: Example, index: int) -> Item:
        """Builds the item of a row, which may be one that augmentation has edited."""
        return self._labelled(self.formulation.sequences(*ids), row, index)

    def pair_item(self, sequence: TokenSequence, row: Example, *, entails: bool) -> Item:
        """Builds a yes-or-no item that weighs as much as the row that it was made from."""
        return Item((sequence,), entails=entails, weight=row.weight / self.mean_weight)

    def _labelled(self, sequences: tuple[TokenSequence, ...], row: Example, index: int) -> Item:
        weight = row.weight / self.mean_weight
        return Item(sequences, row.label, index=index, scores=row.scores, weight=weight)


class ShortlistDataset(EntailmentDataset):
    """Gives each row with a few of the many labels."""

    formulation: DescriptionFormulation

    def __init__(
        self,
        split: Split,
        formulation: DescriptionFormulation,
        shortlists: Sequence[tuple[int, ...]],
    ) -> None:
        super().__init__(split, formulation)
        self.shortlists = shortlists

    def item(self, ids: tuple[Ids, Ids], row: Example, index: int) -> Item:
        labels = self.shortlists[index]
        item = self._labelled(self.formulation.among(*ids, labels), row, index)
        return replace(item, shortlist=labels)


class SampledPairsDataset(EntailmentDataset):
    """Pairs each class's description with its own texts, and with texts from other classes.

    This is the paper's training set for more than two classes. `drawn` is the `--negatives` option.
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
        """Returns each negative's row, and the label whose description it gets."""
        examples, negatives = self.split.examples, []
        for label, (name, rows) in enumerate(strata(examples, self.formulation.spec).items()):
            others = [index for index, example in enumerate(examples) if example.label != name]
            # A label without rows would only ever be wrong.
            wanted = len(others) if rows and self.drawn == "all" else min(len(rows), len(others))
            negatives += [(row, label) for row in rng.sample(others, wanted)]
        return negatives

    def __len__(self) -> int:
        return super().__len__() + len(self.negatives)

    def __getitem__(self, index: int) -> Item:
        if index < super().__len__():
            return super().__getitem__(index)
        row, label = self.negatives[index - super().__len__()]
        sequence = self.formulation.described(*self.ids(row), label)
        return self.pair_item(sequence, self.split.examples[row], entails=False)

    def item(self, ids: tuple[Ids, Ids], row: Example, index: int) -> Item:
        label = self.formulation.spec.labels.index(row.label)
        return self.pair_item(self.formulation.described(*ids, label), row, entails=True)


def training_dataset(
    split: Split, formulation: Formulation, seed: int, negatives: str = NEGATIVES[0]
) -> EntailmentDataset:
    """Returns the paper's sampled pairs where they apply, and otherwise an item for each row."""
    many_classes = draws_negatives(formulation.spec)
    if isinstance(formulation, DescriptionFormulation) and many_classes and not formulation.compete:
        return SampledPairsDataset(split, formulation, seed, negatives)
    return EntailmentDataset(split, formulation)


def hard_candidates(
    embedder: Classifier, rows: Sequence[Example], spec: TaskSpec, size: int
) -> list[tuple[int, ...]]:
    """Returns each row's shortlist: its own labels, then those that the embedder ranks best."""
    logits = torch.full((len(rows), spec.outputs), -torch.inf)
    logits[:, [*map(spec.labels.index, embedder.labels)]] = embedder.scores(rows).logits
    logits[indicators([row.label for row in rows], spec.labels)] = torch.inf
    return [tuple(row) for row in logits.topk(size).indices.tolist()]


class UcaDataset(ItemDataset):
    """Appends augmented rows. Each depends only on the seed, the epoch and its index."""

    def __init__(self, dataset: EntailmentDataset, config: UcaConfig, seed: int) -> None:
        self.dataset, self.split, self.seed, self.epoch = dataset, dataset.split, seed, 1
        formulation = dataset.formulation
        self.augmenter = Augmenter(
            config,
            dataset.split.examples,
            formulation.spec,
            entailment_head=formulation.scoring.head == "entailment",
        )

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch
        self.dataset.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self.dataset) + len(self.augmenter)

    def __getitem__(self, index: int) -> Item:
        if index < len(self.dataset):
            return self.dataset[index]
        row = self.augmenter.row(self.seed, self.epoch, index - len(self.dataset))
        formulation = self.dataset.formulation
        ids = formulation.encode(row.example)
        if row.entails is None:
            return self.dataset.item(ids, row.example, index)
        if formulation.spec.is_inference:
            (sequence,) = formulation.sequences(*ids)
        else:
            sequence = formulation.pair(*ids)
        return self.dataset.pair_item(sequence, row.example, entails=row.entails)
