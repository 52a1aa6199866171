"""The two criterions, and the metrics that validation reports over a whole split.

`entailment_fewshot` has the loss for every kind of task and head. `contrastive_fewshot` tunes an
embedder by drawing the texts of a class together, and its head is then fitted on the vectors.
"""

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
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.metrics import indicators, label_metrics, regression_metrics, tally
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.plugin.datasets import EntailmentDataset, Item
from efl_fairseq.zoo.manifest import Calibration

CONTRASTIVE = "contrastive_fewshot"
# Cosines lie between -1 and 1, and are divided by this so that a softmax can tell them apart.
CONTRASTIVE_TEMPERATURE = 0.2
# scikit-learn's C for an embedder's head: the summed loss against the squared weights.
HEAD_C = 10.0
# So firm a penalty ranks the labels best, but leaves the logits closer than entailment's.
HEAD_SHARPNESS = 1.7
# The ends of a regression's range have no log-odds, so targets stay this share of it inside.
RANGE_MARGIN = 0.05

_cross_entropy = partial(functional.cross_entropy, reduction="none")
_binary_loss = partial(functional.binary_cross_entropy_with_logits, reduction="none")


@dataclass
class EntailmentFewshotCriterionConfig(FairseqDataclass):
    """Holds no options, since the kind of loss follows from the data and the task's options."""


@register_criterion("entailment_fewshot", dataclass=EntailmentFewshotCriterionConfig)
class EntailmentFewshotCriterion(FairseqCriterion):
    """Sums the items' losses, each times the item's weight."""

    def __init__(self, task: Any) -> None:
        super().__init__(task)
        self.formulation = task.formulation
        self.spec = task.formulation.spec

    def forward(
        self, model: Any, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        rows = [item for item in sample["items"] if item.entails is None]
        pairs = [item for item in sample["items"] if item.entails is not None]
        items = rows + pairs
        logits = model([sequence for item in items for sequence in item.sequences])
        row_logits, pair_logits = logits.split([len(logits) - len(pairs), len(pairs)])

        parts, counts = [], {}
        if rows:
            if rows[0].shortlist:
                scores = self.formulation.each(row_logits, len(rows[0].shortlist))
            else:
                scores = self.formulation.scores(row_logits)  # [rows, labels]
            parts.append(self._row_losses(scores, rows, model.training))
            if not model.training:
                counts = {f"_{self.spec.kind}": self._tally(scores, rows)}
        if pairs:
            entails = logits.new_tensor([item.entails for item in pairs])
            parts.append(_binary_loss(log_odds(pair_logits), entails))
        losses = torch.cat(parts)
        if model.training and self.task.cfg.binary_head == "three-way":
            losses = losses + self._contradiction_losses(logits, items)
        loss = (losses * losses.new_tensor([item.weight for item in items])).sum()
        return loss, len(items), _log(loss, items) | counts

    def _contradiction_losses(self, logits: Tensor, items: Sequence[Item]) -> Tensor:
        """Returns what the binary loss lacks to be the cross-entropy over all three classes."""
        yes = self.spec.labels[-1]
        entails = [item.label == yes if item.entails is None else item.entails for item in items]
        return -logits[:, :-1].log_softmax(1)[:, 0] * (1 - logits.new_tensor(entails))

    def _row_losses(self, scores: Tensor, rows: Sequence[Item], training: bool) -> Tensor:
        labels: list[Any] = [item.label for item in rows]
        if self.spec.kind == "regression":
            # On the unit range: the same steps under Adam, and no overflow in fp16.
            low, high = self.spec.value_range
            values = scores.new_tensor([(label - low) / (high - low) for label in labels])
            if self.task.cfg.regression_scale == "log-odds":
                return (scores[:, 0] - values.logit(RANGE_MARGIN)).square()
            return (scores[:, 0].sigmoid() - values).square()
        targets = indicators(labels, self.spec.labels).astype(np.float32)
        for index, item in enumerate(rows):
            if item.scores:
                targets[index] = item.scores
        if rows[0].shortlist:
            targets = np.take_along_axis(targets, np.array([row.shortlist for row in rows]), 1)
        elif training and len(taught := self.task.labels_with_rows) < self.spec.outputs:
            # A label without rows would only ever be wrong, and soon never be predicted.
            scores, targets = scores[:, taught], targets[:, taught]
        if self.spec.kind == "multilabel":
            return _binary_loss(scores, torch.from_numpy(targets).to(scores)).sum(1)
        return _cross_entropy(scores, torch.from_numpy(targets).to(scores))

    def _tally(self, scores: Tensor, rows: Sequence[Item]) -> Tensor:
        """Returns counts that add up, over batches and processes, to what the metrics need."""
        chances = probabilities(scores, self.spec.kind, Calibration())
        predicted = decide(chances.cpu().numpy(), self.spec)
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


def _log(loss: Tensor, items: Sequence[Item]) -> dict[str, Any]:
    tokens = sum(item.tokens for item in items)
    return {"loss": loss.detach(), "nsentences": len(items), "ntokens": tokens}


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


def metric_names(spec: TaskSpec) -> list[str]:
    """Returns the names of the metrics that validation reports on this task, beside the loss."""
    no_rows = np.zeros((0, spec.outputs), dtype=bool)
    nothing = np.zeros((3, 0)) if spec.kind == "regression" else tally(no_rows, no_rows)
    return list(_MEASURES[f"_{spec.kind}"](nothing))


@dataclass
class ContrastiveFewshotCriterionConfig(FairseqDataclass):
    """Holds no options."""


@register_criterion(CONTRASTIVE, dataclass=ContrastiveFewshotCriterionConfig)
class ContrastiveFewshotCriterion(FairseqCriterion):
    """Encodes each text of a batch once, and compares every pair of them."""

    def __init__(self, task: Any) -> None:
        super().__init__(task)
        self.labels = task.formulation.spec.labels
        self.batch_loss = pair_loss if len(self.labels) <= 2 else neighbour_loss

    def forward(
        self, model: Any, sample: dict[str, Any], reduce: bool = True
    ) -> tuple[Tensor, int, dict[str, Any]]:
        items = sample["items"]
        vectors = model([item.sequences[0] for item in items], vectors=True)  # [rows, width]
        marks = torch.from_numpy(indicators([item.label for item in items], self.labels))
        weights = vectors.new_tensor([item.weight for item in items])
        loss = len(items) * self.batch_loss(vectors, marks.to(vectors), weights)
        return loss, len(items), _log(loss, items)

    reduce_metrics = staticmethod(EntailmentFewshotCriterion.reduce_metrics)

    @staticmethod
    def logging_outputs_can_be_summed() -> bool:
        return True


def pair_loss(vectors: Tensor, marks: Tensor, weights: Tensor) -> Tensor:
    """Returns the squared gap between two texts' cosine and that of their label sets.

    Pairs that share a label weigh as much, together, as the many that share none.
    """
    marks = functional.normalize(marks, dim=1)
    targets = marks @ marks.T
    gaps = (vectors @ vectors.T - targets).square()
    pair_weights = weights.outer(weights).fill_diagonal_(0)
    alike, unlike = pair_weights * (targets > 0), pair_weights * (targets == 0)
    return _weighted_mean(gaps, alike) + _weighted_mean(gaps, unlike)


def neighbour_loss(vectors: Tensor, marks: Tensor, weights: Tensor) -> Tensor:
    """Returns the loss of each text in picking, out of the batch, others that share its labels.

    This is the supervised contrastive loss of Khosla et al. (2020). Two texts count as alike by
    the cosine of their label sets, and a text with none alike serves only as a wrong pick.
    """
    itself = torch.eye(len(vectors), dtype=torch.bool, device=vectors.device)
    marks = functional.normalize(marks, dim=1)
    alike = (marks @ marks.T).masked_fill(itself, 0)
    # Not -inf, which a target of zero would turn into NaN.
    cosines = (vectors @ vectors.T).masked_fill(itself, -1e4)
    targets = functional.normalize(alike, p=1, dim=1)
    losses = _cross_entropy(cosines / CONTRASTIVE_TEMPERATURE, targets)
    return _weighted_mean(losses, weights * alike.any(1))


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    total = weights.sum()
    return (values * weights).sum() / total.where(total > 0, 1)


@torch.no_grad()
def fit_embedding_head(model: Any, dataset: EntailmentDataset) -> dict[str, Tensor]:
    """Fits a logistic regression on the tuned vectors, with each description as one more row."""
    formulation, spec = dataset.formulation, dataset.formulation.spec
    items = [dataset[index] for index in range(len(dataset))]
    for label, description in zip(spec.labels, spec.descriptions, strict=True):
        items.append(Item(formulation.sequences(*formulation.encode(Example(description))), label))
    vectors = model.eval()([item.sequences[0] for item in items], vectors=True)
    marks = torch.from_numpy(indicators([item.label for item in items], spec.labels)).to(vectors)
    weights = vectors.new_tensor([item.weight for item in items])
    slopes, bias = logistic_regression(vectors, marks, weights, spec.kind == "classification")
    return {
        "heads.embedding.out.weight": HEAD_SHARPNESS * slopes / model.heads["embedding"].gain,
        "heads.embedding.out.bias": HEAD_SHARPNESS * bias,
    }


def logistic_regression(
    x: Tensor, y: Tensor, weights: Tensor, softmax: bool
) -> tuple[Tensor, Tensor]:
    """Fits all labels at once. scikit-learn would fit a multi-label task one label at a time."""
    slopes = x.new_zeros(y.shape[1], x.shape[1], requires_grad=True)
    bias = x.new_zeros(y.shape[1], requires_grad=True)
    centre = x.mean(0)
    x = x - centre
    solver = torch.optim.LBFGS(
        [slopes, bias], max_iter=100, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        solver.zero_grad()
        logits = functional.linear(x, slopes, bias)
        errors = _cross_entropy(logits, y) if softmax else _binary_loss(logits, y).sum(1)
        total = (errors * weights).sum() + slopes.square().sum() / (2 * HEAD_C)
        total.backward()
        return total

    solver.step(loss)
    return slopes, bias - slopes @ centre
