"""Says how good a model is, and what more labels would bring, from its answers on held-out rows."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from efl_fairseq.classifier.decision import Scores, labels_of, probabilities
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.metrics import indicators, regression_metrics
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.zoo.manifest import Calibration

# A 95% interval. Held-out scores share their training rows, so it holds the truth less often.
Z = 1.96
MOST_CONFUSED, MOST_SUSPECTS, MOST_NEEDY = 5, 10, 3
# A row looks mislabelled when the other rows make another label this likely.
SUSPICIOUS = 0.75
# In regression, when its error is this many times the typical one.
OUTLYING = 3.0
# Twice the rows usually mend this share of a model's mistakes, and bring this share of what the
# last doubling brought. The curve's own slope is noisy, and counts for half at SLOPE_ROWS rows.
MENDED, SLOWING, SLOPE_ROWS = 0.12, 0.7, 200
# A smaller gain than this is not worth as many labels again.
RISING = 0.015

Estimate = dict[str, Any]


class Suspect(NamedTuple):
    """A training row, and the other answer that it got when it was held out."""

    row: Example
    likelier: Label | None


def accuracy_range(right: float, rows: float) -> tuple[float, float]:
    """Returns Wilson's interval for the accuracy."""
    if not rows:
        return 0.0, 1.0
    middle = (right + Z**2 / 2) / (rows + Z**2)
    reach = Z * math.sqrt(max(0, right * (rows - right) / rows) + Z**2 / 4) / (rows + Z**2)
    return max(0.0, min(middle - reach, right / rows)), min(1.0, max(middle + reach, right / rows))


def estimate(
    truth: Sequence[Label | None],
    predicted: Sequence[Label | None],
    spec: TaskSpec,
    method: str,
    class_shares: Mapping[str, float] | None = None,
) -> Estimate:
    """Returns the accuracy with its range, each label's recall, and the classes that are confused.

    None is the answer for a text in no class. With `class_shares`, the accuracy is that among texts
    in those shares. Regression gets Pearson's r.
    """
    about = {"rows": len(truth), "method": method}
    if spec.kind == "regression":
        r = regression_metrics(np.array(truth, float), np.array(predicted, float))["pearson"]
        middle, reach = math.atanh(0.9999 * r), Z / math.sqrt(max(len(truth) - 3, 1e-6))
        low, high = math.tanh(middle - reach), math.tanh(middle + reach)
        return {"accuracy": None, "pearson": r, "low": low, "high": high, **about}

    true, given = _marks(truth, spec), _marks(predicted, spec)
    counts, weights = true.sum(0), np.ones(len(truth))
    if class_shares:
        shares = np.array([class_shares[label] for label in spec.labels])
        weights = np.where(true.any(1), true @ (shares * counts.sum() / counts.clip(min=1)), 1)
    accuracy = float(np.average((true == given).all(1), weights=weights))
    # Uneven weights leave the evidence of fewer rows.
    evidence = float(weights.sum() ** 2 / np.square(weights).sum())
    low, high = accuracy_range(accuracy * evidence, evidence)
    recall = {
        label: {"rows": int(rows), "recall": float(right / rows)}
        for label, rows, right in zip(spec.labels, counts, (true & given).sum(0), strict=True)
        if rows
    }
    figures = {"accuracy": accuracy, "low": low, "high": high, **about, "recall": recall}
    if spec.kind == "classification":
        pairs = (pair for pair in zip(truth, predicted, strict=True) if None not in pair)
        mixed = Counter(tuple(sorted((str(a), str(b)))) for a, b in pairs if a != b)
        commonest = mixed.most_common(MOST_CONFUSED)
        figures["confused"] = [{"labels": list(pair), "rows": rows} for pair, rows in commonest]
    return figures


def curve_steps(rows: int, spec: TaskSpec) -> list[int]:
    """Returns what to divide the rows by for the learning curve, down to about one row a label."""
    fewest = max(2, spec.outputs)
    return [step for step in (8, 4, 2) if rows // step >= fewest]


def learning_curve(
    smaller: Sequence[tuple[int, Sequence[Estimate]]], rows: int, whole: Estimate
) -> dict[str, Any]:
    """Returns the curve's points, the likely gain from twice the rows, and who needs rows most.

    `smaller` has numbers of rows, each with the estimates of models that learnt from so many. In
    regression, the points' "accuracy" is Pearson's r.
    """
    measure = "pearson" if whole["accuracy"] is None else "accuracy"
    points = [
        {"rows": size, "accuracy": statistics.fmean(figures[measure] for figures in draws)}
        for size, draws in (*smaller, (rows, [whole]))
    ]
    # The middle of the range is never 100%, so a few rows that are all right still promise a gain.
    usual = MENDED * (1 - (whole["low"] + whole["high"]) / 2)
    slope = points[-1]["accuracy"] - points[-2]["accuracy"]
    trust = whole["rows"] / (whole["rows"] + SLOPE_ROWS)
    gain = max(0.0, trust * SLOWING * slope + (1 - trust) * usual)
    # Another row does most for a label that is often missed and has few.
    needs = {
        x: (1 - r["recall"]) / math.sqrt(r["rows"]) for x, r in whole.get("recall", {}).items()
    }
    neediest = sorted(filter(needs.__getitem__, needs), key=lambda label: -needs[label])
    return {
        "measure": measure,
        "points": points,
        "gain": gain,
        "rising": gain >= RISING and points[0]["accuracy"] < 1,
        "neediest": neediest[: min(MOST_NEEDY, len(needs) // 2)],
    }


def mistakes(
    rows: Sequence[Example], held_out: Scores, spec: TaskSpec, calibration: Calibration
) -> tuple[Suspect, ...]:
    """Returns the rows whose held-out answer is not their label. Regression has none."""
    if spec.kind == "regression":
        return ()
    answers = labels_of(held_out, spec, calibration)
    wrong = (_marks([row.label for row in rows], spec) != _marks(answers, spec)).any(1)
    return tuple(Suspect(rows[index], answers[index]) for index in np.flatnonzero(wrong).tolist())


def suspects(
    rows: Sequence[Example], held_out: Scores, spec: TaskSpec, calibration: Calibration
) -> tuple[Suspect, ...]:
    """Returns the rows that look mislabelled, the most suspect first."""
    labels = [row.label for row in rows]
    answers = labels_of(Scores(held_out.logits), spec, calibration)
    if spec.kind == "regression":
        errors = np.abs(np.array(labels, float) - np.array(answers, float))
        doubt = errors / (OUTLYING * np.sqrt(np.square(errors).mean()) + 1e-12)
    else:
        true = _marks(labels, spec)
        wrong = true != _marks(answers, spec)
        if spec.kind == "classification":
            # Left out, the only row of a class has nothing to speak for it.
            wrong &= ~true & (true @ true.sum(0) > 1)[:, None]
        chances = probabilities(held_out.logits, spec.kind, calibration).numpy()
        doubt = (np.abs(true - chances) * wrong).max(1) / SUSPICIOUS
    worst = np.argsort(-doubt, kind="stable")[:MOST_SUSPECTS]
    return tuple(Suspect(rows[index], answers[index]) for index in worst if doubt[index] >= 1)


def _marks(labels: Sequence[Label | None], spec: TaskSpec) -> np.ndarray:
    return indicators([() if label is None else label for label in labels], spec.labels)
