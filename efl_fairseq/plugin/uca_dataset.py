"""Unsupervised contrastive augmentation, as a wrapper that adds rows to a training set."""

from efl_fairseq.plugin.datasets import EntailmentDataset, Item, ItemDataset
from efl_fairseq.uca.augmenter import Augmenter, UcaConfig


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
