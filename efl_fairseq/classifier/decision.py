"""Turns logits into probabilities and those into answers, and fits the calibration between."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from efl_fairseq.corpus.examples import Label
from efl_fairseq.corpus.spec import Kind, TaskSpec
from efl_fairseq.zoo.manifest import Calibration

Status = Literal["ok", "review", "none", "empty"]

# How far the log temperature and the offset are expected to stray from the recipe's. Without this
# pull, rows that are all right would drive the temperature to zero.
SPREADS = np.array([0.5, 2.0])
THRESHOLDS = [step / 20 for step in range(1, 20)]


class Scores(NamedTuple):
    """The logits of some rows. `outside` marks those in no class, if the model can tell."""

    logits: Tensor  # [rows, outputs]
    outside: Tensor | None = None  # [rows]


@dataclass(frozen=True)
class Answer:
    """What a model says of one row.

    Only a row that is "ok" has a label, and only one that is "empty" has no probabilities.
    `similar` and `words` are filled in by an explanation.
    """

    label: Label | None
    status: Status
    probabilities: np.ndarray | None = None
    similar: list[dict[str, Any]] | None = None
    words: list[dict[str, Any]] | None = None


EMPTY = Answer(None, "empty")


def probabilities(logits: Tensor, kind: Kind, calibration: Calibration) -> Tensor:
    """Returns each label's probability or, in regression, the share of the target's range."""
    logits = logits / calibration.temperature + calibration.offset
    return logits.softmax(1) if kind == "classification" else logits.sigmoid()


def margins(logits: Tensor, kind: Kind) -> Tensor:
    """Returns how far each row's logits are from giving another answer."""
    if kind == "classification":
        best = logits.topk(2, dim=1).values
        return best[:, 0] - best[:, 1]
    return logits.abs().amin(1)


def decide(chances: np.ndarray, spec: TaskSpec, threshold: float = 0.5) -> list[Label]:
    """Returns each row's likeliest label. A multi-label row has those that reach `threshold`."""
    if spec.value_range is not None:
        low, high = spec.value_range
        values = low + chances[:, 0].astype(float) * (high - low)
        return list(values.clip(low, high).tolist())
    if spec.kind == "multilabel":
        return [tuple(spec.labels[i] for i in np.flatnonzero(row >= threshold)) for row in chances]
    return [spec.labels[index] for index in chances.argmax(1)]


def labels_of(scores: Scores, spec: TaskSpec, calibration: Calibration) -> list[Label | None]:
    """Returns each row's label, or None for a row that is in no class."""
    chances = probabilities(scores.logits, spec.kind, calibration).numpy()
    outside = [False] * len(chances) if scores.outside is None else scores.outside.tolist()
    labels = zip(decide(chances, spec, calibration.threshold), outside, strict=True)
    return [None if is_outside else label for label, is_outside in labels]


def answer(
    chances: np.ndarray,
    outside: bool,
    spec: TaskSpec,
    calibration: Calibration,
    threshold: float | None = None,
) -> Answer:
    """Returns one row's answer. Below `threshold`, a class needs review and a tag is left off."""
    if outside:
        return Answer(None, "none", chances)
    # Rounded as the score that is shown, so that the two never disagree.
    if spec.kind == "classification" and round(float(chances.max()), 6) < (threshold or 0):
        return Answer(None, "review", chances)
    least = calibration.threshold if threshold is None else threshold
    return Answer(decide(chances[None], spec, least)[0], "ok", chances)


def calibrate(logits: Tensor, true: Tensor, kind: Kind, usual: Calibration) -> Calibration:
    """Fits a temperature, and a multi-label offset and threshold, on held-out [rows, labels]."""
    from scipy import optimize  # Slow to import, and prediction does without.

    def changed(change: np.ndarray) -> Calibration:
        offset = float(change[1]) if kind == "multilabel" else 0.0
        return Calibration(usual.temperature * float(np.exp(change[0])), offset)

    def cost(change: np.ndarray) -> float:
        chances = probabilities(logits.double(), kind, changed(change))
        right = chances[true] if kind == "classification" else chances.where(true, 1 - chances)
        return float(-right.clamp(min=1e-12).log().sum() + np.square(change / SPREADS).sum() / 2)

    best = changed(optimize.minimize(cost, np.zeros(2), method="Powell").x)
    if kind == "classification":
        return best
    return replace(best, threshold=best_threshold(probabilities(logits, kind, best), true))


def best_threshold(chances: Tensor, true: Tensor) -> float:
    """Returns the multi-label threshold with the best micro-F1. Few rows keep it near one half."""

    def micro_f1(threshold: float) -> float:
        given = chances >= threshold
        return float(2 * (given & true).sum() / torch.clamp(given.sum() + true.sum(), min=1))

    # The noise in an F1 falls with the root of the labels that it counts.
    pull = float(true.sum().clamp(min=1)) ** -0.5
    return max(THRESHOLDS, key=lambda threshold: micro_f1(threshold) - pull * abs(threshold - 0.5))
