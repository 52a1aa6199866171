"""The one place that turns logits into probabilities, and those into answers."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from efl_fairseq.corpus.examples import Label
from efl_fairseq.corpus.spec import Kind, TaskSpec
from efl_fairseq.zoo.manifest import Calibration

Status = Literal["ok", "review", "none", "empty"]


class Scores(NamedTuple):
    """`outside` marks the rows that are in no class, if the model can tell."""

    logits: Tensor  # [rows, outputs]
    outside: Tensor | None = None  # [rows]


@dataclass(frozen=True)
class Answer:
    """Only a row that is "ok" has a label, and only one that is "empty" has no probabilities.

    `similar` and `words` are filled in by an explanation.
    """

    label: Label | None
    status: Status
    probabilities: np.ndarray | None = None
    similar: list[dict[str, Any]] | None = None
    words: list[dict[str, Any]] | None = None


EMPTY = Answer(None, "empty")


def probabilities(scores: Tensor, kind: Kind, calibration: Calibration) -> Tensor:
    scores = scores / calibration.temperature + calibration.offset
    return scores.softmax(1) if kind == "classification" else scores.sigmoid()


def decide(found: np.ndarray, spec: TaskSpec, threshold: float = 0.5) -> list[Label]:
    """The likeliest label. `threshold` is the probability from which a multi-label row has one."""
    if spec.value_range is not None:
        low, high = spec.value_range
        values = low + found[:, 0].astype(float) * (high - low)
        return list(values.clip(low, high).tolist())
    if spec.kind == "multilabel":
        return [tuple(spec.labels[i] for i in np.flatnonzero(row >= threshold)) for row in found]
    return [spec.labels[index] for index in found.argmax(1)]


def answer(
    found: np.ndarray,
    outside: bool,
    spec: TaskSpec,
    calibration: Calibration,
    threshold: float | None = None,
) -> Answer:
    """Below `threshold`, a class needs review, and a multi-label tag does not apply."""
    if outside:
        return Answer(None, "none", found)
    # Rounded as the score that is shown, so that the two never disagree.
    if spec.kind == "classification" and round(float(found.max()), 6) < (threshold or 0):
        return Answer(None, "review", found)
    least = calibration.threshold if threshold is None else threshold
    return Answer(decide(found[None], spec, least)[0], "ok", found)


# How far the log temperature and the offset are expected to stray from the recipe's. Without this
# pull, rows that are all right would drive the temperature to zero.
SPREADS = np.array([0.5, 2.0])
THRESHOLDS = [step / 20 for step in range(1, 20)]


def calibrate(scores: Tensor, true: Tensor, kind: Kind, usual: Calibration) -> Calibration:
    """`scores` and `true` are [rows, labels]."""
    from scipy import optimize  # Slow to import, and prediction does without.

    def tried(change: np.ndarray) -> Calibration:
        offset = float(change[1]) if kind == "multilabel" else 0.0
        return Calibration(usual.temperature * float(np.exp(change[0])), offset)

    def cost(change: np.ndarray) -> float:
        found = probabilities(scores.double(), kind, tried(change))
        right = found[true] if kind == "classification" else found.where(true, 1 - found)
        return float(-right.clamp(min=1e-12).log().sum() + np.square(change / SPREADS).sum() / 2)

    best = tried(optimize.minimize(cost, np.zeros(2), method="Powell").x)
    if kind == "classification":
        return best
    found = probabilities(scores, kind, best)

    def micro_f1(threshold: float) -> float:
        given = found >= threshold
        return float(2 * (given & true).sum() / torch.clamp(given.sum() + true.sum(), min=1))

    # Of thresholds that tie, the nearest to one half.
    return replace(best, threshold=max(THRESHOLDS, key=lambda t: (micro_f1(t), -abs(t - 0.5))))
