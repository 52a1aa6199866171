"""The loss for every kind of task, and metrics over the whole validation set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.dataclass import FairseqDataclass
from fairseq.logging import metrics
from torch import Tensor
from torch.nn import functional

from efl_fairseq.classifier.decision import decide, probabilities
from efl_fairseq.classifier.formulation import log_odds
from efl_fairseq.corpus.metrics import indicators, label_metrics, regression_metrics, tally
from efl_fairseq.plugin.datasets import Item
from efl_fairseq.zoo.manifest import Calibration


@dataclass
class EntailmentFewshotCriterionConfig(FairseqDataclass):
    """The kind of loss follows from the data and the task's options."""


@register_criterion("entailment_fewshot", dataclass=EntailmentFewshotCriterionConfig)
class EntailmentFewshotCriterion(FairseqCriterion):
    def __init__(self, task: Any) -> None:
        super().__init__(task)
        self.formulation = task.formulation
        self.spec = task.formulation.spec

    def forward(
        self, model: Any, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        rows = [item for item in sample["items"] if item.entails is None]
        pairs = [item for item in sample["items"] if item.entails is not None]
        logits = model([sequence for item in rows + pairs for sequence in item.sequences])
        row_logits, pair_logits = logits.split([len(logits) - len(pairs), len(pairs)])

        loss, counts = logits.new_zeros(()), {}
        if pairs:
            entails = logits.new_tensor([item.entails for item in pairs])
            loss = loss + _binary_loss(log_odds(pair_logits), entails)
        if rows:
            if shortlist := len(rows[0].asked):
                scores = self.formulation.each(row_logits, shortlist)
            else:
                scores = self.formulation.scores(row_logits)  # [rows, labels]
            loss = loss + self._row_loss(scores, rows, model.training)
            if not model.training:
                counts = {f"_{self.spec.kind}": self._tally(scores, rows)}
        if model.training and self.task.cfg.binary_head == "three-way":
            loss = loss + self._contradiction_loss(logits, rows + pairs)
        size = len(sample["items"])
        tokens = sum(item.tokens for item in sample["items"])
        return loss, size, {"loss": loss.detach(), "nsentences": size, "ntokens": tokens, **counts}

    def _contradiction_loss(self, logits: Tensor, items: Sequence[Item]) -> Tensor:
        """With the binary loss, this is the cross-entropy over all of the head's classes."""
        yes = self.spec.labels[-1]
        entails = [item.label == yes if item.entails is None else item.entails for item in items]
        return -(logits[:, :-1].log_softmax(1)[:, 0] * (1 - logits.new_tensor(entails))).sum()

    def _row_loss(self, scores: Tensor, rows: Sequence[Item], training: bool) -> Tensor:
        labels: list[Any] = [item.label for item in rows]
        if self.spec.kind == "regression":
            # On the unit range: the same steps under Adam, and no overflow in fp16.
            low, high = self.spec.value_range
            targets = scores.new_tensor([(label - low) / (high - low) for label in labels])
            return functional.mse_loss(scores[:, 0].sigmoid(), targets, reduction="sum")
        targets = torch.from_numpy(indicators(labels, self.spec.labels)).to(scores)
        for target, item in zip(targets, rows, strict=True):
            if item.scores:
                target.copy_(torch.tensor(item.scores))
        if rows[0].asked:
            targets = targets.gather(
                1, scores.new_tensor([r.asked for r in rows], dtype=torch.long)
            )
        elif training:
            # A label without rows would only ever be wrong, and soon never be predicted.
            scores, targets = scores[:, self.task.taught], targets[:, self.task.taught]
        if self.spec.kind == "multilabel":
            return _binary_loss(scores, targets)
        return functional.cross_entropy(scores, targets, reduction="sum")

    def _tally(self, scores: Tensor, rows: Sequence[Item]) -> Tensor:
        """Something that adds up over batches and processes to what the metrics need."""
        found = probabilities(scores, self.spec.kind, Calibration())
        predicted = decide(found.cpu().numpy(), self.spec)
        truth = [item.label for item in rows]
        if self.spec.kind != "regression":
            marks = (indicators(labels, self.spec.labels) for labels in (truth, predicted))
            return torch.from_numpy(tally(*marks))
        # Spearman needs every row, so each has a column: times seen, target, prediction.
        table = np.zeros((3, self.task.most_validation_rows))
        table[:, [item.index for item in rows]] = [[1] * len(rows), truth, predicted]
        return torch.from_numpy(table)

    @staticmethod
    def reduce_metrics(logging_outputs: list[dict[str, Any]]) -> None:
        size = float(sum(log["nsentences"] for log in logging_outputs))
        loss = float(sum(log["loss"] for log in logging_outputs))
        metrics.log_scalar("loss", loss / max(size, 1), size, round=4)
        for key, measure in _MEASURES.items():
            if logging_outputs and key in logging_outputs[0]:
                total = torch.as_tensor(sum(log[key] for log in logging_outputs)).cpu()
                metrics.log_scalar_sum(key, total)
                for name in measure(total.numpy()):
                    metrics.log_derived(name, partial(_derive, key, name))

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True


def _binary_loss(scores: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(scores, targets, reduction="sum")


def _from_table(table: np.ndarray) -> dict[str, float]:
    times, truth, predicted = table[:, table[0] > 0]
    return regression_metrics(truth / times, predicted / times)


_MEASURES: dict[str, Callable[[np.ndarray], dict[str, float]]] = {
    "_classification": partial(label_metrics, kind="classification"),
    "_multilabel": partial(label_metrics, kind="multilabel"),
    "_regression": _from_table,
}


def _derive(key: str, name: str, meters: Any) -> float:
    return _MEASURES[key](meters[key].sum.numpy())[name]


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
