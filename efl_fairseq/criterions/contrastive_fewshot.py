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


@dataclass
class ContrastiveFewshotCriterionConfig(FairseqDataclass):
    """It has no options."""


@register_criterion("contrastive_fewshot", dataclass=ContrastiveFewshotCriterionConfig)
class ContrastiveFewshotCriterion(FairseqCriterion):
    """Every pair in a batch is compared, and each text is encoded once."""

    def __init__(self, task: Any) -> None:
        super().__init__(task)
        self.labels = task.formulation.spec.labels

    def forward(
        self, model: Any, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        items, size = sample["items"], len(sample["items"])
        vectors = model([item.sequences[0] for item in items], vectors=True)  # [rows, width]
        marks = torch.from_numpy(indicators([item.label for item in items], self.labels))
        loss = size * pair_loss(vectors, marks.to(vectors))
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
