"""How good a model is likely to be, from what it said of rows that it was not fitted on."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.metrics import indicators, regression_metrics
from efl_fairseq.corpus.spec import TaskSpec

# A 95% interval. Held-out scores share their training rows, so it holds the truth less often.
Z = 1.96
MOST_CONFUSED, MOST_SUSPECTS = 5, 10
# A row looks mislabelled when the other rows make another label this likely.
SUSPICIOUS = 0.75
# In regression, when its error is this many times the typical one.
OUTLYING = 3.0


class Suspect(NamedTuple):
    row: Example
    likelier: Label


def accuracy_range(right: float, rows: float) -> tuple[float, float]:
    """Wilson's interval."""
    if not rows:
        return 0.0, 1.0
    middle = (right + Z**2 / 2) / (rows + Z**2)
    reach = Z * math.sqrt(max(0, right * (rows - right) / rows) + Z**2 / 4) / (rows + Z**2)
    return max(0.0, min(middle - reach, right / rows)), min(1.0, max(middle + reach, right / rows))


def estimate(
    truth: Sequence[Label | None],
    predicted: Sequence[Label],
    spec: TaskSpec,
    method: str,
    population: Mapping[Label | None, int] | None = None,
) -> dict[str, Any]:
    """`population` counts the labels of all rows given, where these are a balanced draw of them."""
    found: dict[str, Any] = {"rows": len(truth), "method": method}
    if spec.kind == "regression":
        r = regression_metrics(np.array(truth, float), np.array(predicted, float))["pearson"]
        middle, reach = math.atanh(0.9999 * r), Z / math.sqrt(max(len(truth) - 3, 1e-6))
        low, high = math.tanh(middle - reach), math.tanh(middle + reach)
        return {"accuracy": None, "pearson": r, "low": low, "high": high, **found}

    weights = np.ones(len(truth))
    if population and spec.kind == "classification":
        drawn = Counter(truth)
        weights = np.array([population[label] / drawn[label] for label in truth])
    true, given = indicators(truth, spec.labels), indicators(predicted, spec.labels)
    accuracy = float(np.average((true == given).all(1), weights=weights))
    # Uneven weights leave the evidence of fewer rows.
    rows = float(weights.sum() ** 2 / np.square(weights).sum())
    low, high = accuracy_range(accuracy * rows, rows)
    found = {"accuracy": accuracy, "low": low, "high": high, **found}
    if spec.kind == "classification":
        pairs = zip(map(str, truth), map(str, predicted), strict=True)
        mixed = Counter(tuple(sorted(pair)) for pair in pairs if pair[0] != pair[1])
        common = mixed.most_common(MOST_CONFUSED)
        found["confused"] = [{"labels": list(pair), "rows": count} for pair, count in common]
    return found


def suspects(
    rows: Sequence[Example], predicted: Sequence[Label], found: np.ndarray, spec: TaskSpec
) -> tuple[Suspect, ...]:
    """The most suspect first. `found` are the held-out probabilities."""
    labels = [row.label for row in rows]
    if spec.kind == "regression":
        errors = np.abs(np.array(labels, float) - np.array(predicted, float))
        doubt = errors / (OUTLYING * np.sqrt(np.square(errors).mean()) + 1e-12)
    else:
        true = indicators(labels, spec.labels)
        wrong = true != indicators(predicted, spec.labels)
        if spec.kind == "classification":
            # Left out, the only row of a class has nothing to speak for it.
            wrong &= ~true & (true @ true.sum(0) > 1)[:, None]
        doubt = (np.abs(true - found) * wrong).max(1) / SUSPICIOUS
    worst = np.argsort(-doubt, kind="stable")[:MOST_SUSPECTS]
    return tuple(Suspect(rows[index], predicted[index]) for index in worst if doubt[index] >= 1)
