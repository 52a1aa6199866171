"""Computes whole-set metrics from tallies that can be summed over batches and processes."""

from collections.abc import Sequence

import numpy as np

from efl_fairseq.corpus.examples import Label
from efl_fairseq.corpus.spec import Kind


def indicators(labels: Sequence[Label | None], names: Sequence[str]) -> np.ndarray:
    """Returns a matrix of [rows, names] that is true where the row has that label."""
    column = {name: index for index, name in enumerate(names)}
    marks = np.zeros((len(labels), len(names)), dtype=bool)
    for row, label in enumerate(labels):
        for name in label if isinstance(label, tuple) else (str(label),):
            marks[row, column[name]] = True
    return marks


def tally(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Counts each label's true, predicted and correct rows, then the exact rows and all rows."""
    exact = (truth == predicted).all(1).sum()
    per_label = [truth.sum(0), predicted.sum(0), (truth & predicted).sum(0)]
    return np.concatenate([*per_label, [exact, len(truth)]]).astype(np.float64)


def _ratio(top: float, bottom: float) -> float:
    # An undefined score counts as 0, as in scikit-learn. fairseq would keep a NaN as the best.
    return float(top / bottom) if bottom else 0.0


def label_metrics(counts: np.ndarray, kind: Kind) -> dict[str, float]:
    """Returns accuracy, F1 and Matthews' correlation from a tally.

    `f1` is that of the last of two classes or, in a multi-label task, the micro average.
    """
    true, predicted, correct = counts[:-2].reshape(3, -1)
    exact, rows = counts[-2:]
    f1 = [_ratio(2 * c, t + p) for t, p, c in zip(true, predicted, correct, strict=True)]
    present = [score for score, seen in zip(f1, true + predicted, strict=True) if seen]
    metrics = {"accuracy": _ratio(exact, rows), "macro_f1": _ratio(sum(present), len(present))}
    if kind == "multilabel":
        return metrics | {"f1": _ratio(2 * correct.sum(), true.sum() + predicted.sum())}
    if len(f1) == 2:
        metrics["f1"] = f1[-1]
    spread = (rows**2 - predicted @ predicted) * (rows**2 - true @ true)
    return metrics | {"matthews": _ratio(exact * rows - true @ predicted, np.sqrt(spread))}


def regression_metrics(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Returns Pearson's and Spearman's correlations, and the mean squared error."""
    from scipy import stats  # Slow to import, and only regression needs it.

    varies = len(truth) > 1 and np.ptp(truth) > 0 and np.ptp(predicted) > 0
    return {
        "pearson": float(stats.pearsonr(truth, predicted).statistic) if varies else 0.0,
        "spearman": float(stats.spearmanr(truth, predicted).statistic) if varies else 0.0,
        "mse": _ratio(np.square(truth - predicted).sum(), len(truth)),
    }


def calibration_error(probabilities: np.ndarray, true: np.ndarray, kind: Kind) -> float:
    """Returns the mean gap between confidence and accuracy, over ten bins of confidence (ECE).

    It judges each row's best label or, in a multi-label task, every label of every row.
    """
    if kind == "classification":
        best = np.arange(len(true)), probabilities.argmax(1)
        probabilities, true = probabilities[best], true[best]
    bins = (probabilities.ravel() * 10).astype(int).clip(max=9)
    gaps = np.bincount(bins, weights=(probabilities - true).ravel())
    return _ratio(np.abs(gaps).sum(), true.size)


def measure(
    truth: Sequence[Label | None], predicted: Sequence[Label], kind: Kind, names: Sequence[str]
) -> dict[str, float]:
    """Returns the metrics that suit the kind of task."""
    if kind == "regression":
        return regression_metrics(np.array(truth, dtype=float), np.array(predicted, dtype=float))
    return label_metrics(tally(indicators(truth, names), indicators(predicted, names)), kind)
