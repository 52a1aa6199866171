"""The loss that tunes an embedder: texts of one class come together, and the rest move apart."""

from dataclasses import dataclass
from typing import Any

import torch
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import FairseqDataclass
from torch import Tensor
from torch.nn import functional

from efl_fairseq.corpus.metrics import indicators
from efl_fairseq.criterions.entailment_fewshot import EntailmentFewshotCriterion

TEMPERATURE = 0.2


@dataclass
class ContrastiveFewshotCriterionConfig(FairseqDataclass):
    """It has no options."""


@register_criterion("contrastive_fewshot", dataclass=ContrastiveFewshotCriterionConfig)
class ContrastiveFewshotCriterion(FairseqCriterion):
    """Every pair in a batch is compared, and each text is encoded once."""

    def __init__(self, task: Any) -> None:
        super().__init__(task)
        self.labels = task.formulation.spec.labels
        # docs/recipe.md compares the two.
        self.measure = pair_loss if len(self.labels) <= 2 else neighbour_loss

    def forward(
        self, model: Any, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        items, size = sample["items"], len(sample["items"])
        vectors = model([item.sequences[0] for item in items], vectors=True)  # [rows, width]
        marks = torch.from_numpy(indicators([item.label for item in items], self.labels))
        loss = size * self.measure(vectors, marks.to(vectors))
        tokens = sum(item.tokens for item in items)
        return loss, size, {"loss": loss.detach(), "nsentences": size, "ntokens": tokens}

    reduce_metrics = staticmethod(EntailmentFewshotCriterion.reduce_metrics)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True


def pair_loss(vectors: Tensor, marks: Tensor) -> Tensor:
    """The squared gap between two texts' cosine and that of their label sets.

    Pairs that share a label weigh as much, together, as the many that share none.
    """
    marks = functional.normalize(marks, dim=1)
    targets = marks @ marks.T
    gaps = (vectors @ vectors.T - targets).square()
    distinct = ~torch.eye(len(vectors), dtype=torch.bool, device=vectors.device)
    alike, unlike = distinct & (targets > 0), distinct & (targets == 0)
    means = [(gaps * pairs).sum() / pairs.sum().clamp(min=1) for pairs in (alike, unlike)]
    return means[0] + means[1]


def neighbour_loss(vectors: Tensor, marks: Tensor) -> Tensor:
    """Each text must pick, out of the batch, the others that share its labels.

    This is the supervised contrastive loss of Khosla et al. (2020). Two texts count as alike by
    the cosine of their label sets, and a text with none alike serves only as a wrong pick.
    """
    itself = torch.eye(len(vectors), dtype=torch.bool, device=vectors.device)
    marks = functional.normalize(marks, dim=1)
    alike = (marks @ marks.T).masked_fill(itself, 0)
    # Not -inf, which a target of zero would turn into NaN.
    cosines = (vectors @ vectors.T).masked_fill(itself, -1e4)
    targets = functional.normalize(alike, p=1, dim=1)
    total = functional.cross_entropy(cosines / TEMPERATURE, targets, reduction="sum")
    return total / alike.any(1).sum().clamp(min=1)
