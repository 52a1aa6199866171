"""Measures how well a model labels rows whose labels are known, and lays that out as text."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from rich.cells import cell_len
from sklearn.metrics import precision_recall_fscore_support

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.decision import Answer
from efl_fairseq.classifier.estimate import accuracy_range
from efl_fairseq.corpus.cells import counted
from efl_fairseq.corpus.dataset import Dataset
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.metrics import calibration_error, indicators, measure
from efl_fairseq.errors import listed, printable
from efl_fairseq.reports.output_rows import NO_CLASS, label_text

MISTAKES = 10
# A wider matrix is unreadable as text.
_WIDEST_MATRIX = 15
# The shares of rows at which the curve is shown.
SHARES = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.25)
# Scores are written, and compared with a threshold, to this many decimals.
_DECIMALS = 6

Point = dict[str, Any]


def evaluate(
    classifier: Classifier,
    data: Dataset,
    answers: Sequence[Answer],
    threshold: float | None = None,
    target: float | None = None,
) -> dict[str, Any]:
    """Returns the report that `efl evaluate --json` prints.

    `answers` are for `data`'s rows, with none left for review. `target` is a wanted accuracy.
    To a model that answers none of these, a row with an unknown label is one that it should catch.
    """
    spec, rows, probabilities = classifier.spec, data.examples, classifier.matrix(answers)
    truth = [row.label for row in rows]
    predicted = [NO_CLASS if answer.label is None else answer.label for answer in answers]
    unknown = new = [label for label in data.labels if label not in spec.labels]
    if abstains := classifier.scorer.abstains:
        truth = [label if label in spec.labels else NO_CLASS for label in truth]
        new = [] if NO_CLASS in spec.labels else [NO_CLASS]
    names = [*spec.labels, *new]
    report: dict[str, Any] = {"rows": len(rows), **measure(truth, predicted, spec.kind, names)}

    if spec.kind == "regression":
        wrongness = np.abs(np.array(truth, dtype=float) - np.array(predicted, dtype=float))
    else:
        true, given = indicators(truth, names), indicators(predicted, names)
        padded = np.pad(probabilities, ((0, 0), (0, len(new))))
        # The probabilities are those of the classes, given that the text is in one.
        inside = np.array([label != NO_CLASS for label in truth])
        report["calibration_error"] = calibration_error(padded[inside], true[inside], spec.kind)
        report["per_class"] = _per_class(true, given, names)
        if spec.kind == "classification":
            counts = np.zeros((len(names), len(names)), dtype=int)
            np.add.at(counts, (true.argmax(1), given.argmax(1)), 1)
            report["confusion"] = {"labels": names, "counts": counts.tolist()}
            right = (true == given).all(1)
            report |= Coverage.of(answers, right).report(threshold, target)
            wrongness = probabilities.max(1) * ~right
        else:
            wrongness = (np.abs(true - padded) * (true != given)).max(1)
    report["mistakes"] = _mistakes(rows, predicted, wrongness, spec.kind)

    seen = sum(row.digest() in classifier.trained_on for row in rows)
    report["trained_on"], report["warnings"] = seen, list(data.warnings)
    if seen:
        report["warnings"].append(
            f"The model was trained on {counted(seen, 'row')} of these, so the figures flatter it."
        )
    if unknown:
        meaning = "are right if it answers none of these" if abstains else "count as mistakes"
        report["warnings"].append(
            f"The model does not know {listed(unknown)}, so those rows {meaning}. "
            "--describe adds a label."
        )
    return report


def _per_class(true: np.ndarray, given: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    # scikit-learn reads a single column as two classes, so there is always a spare one.
    true, given = (np.pad(marks, ((0, 0), (0, 1))) for marks in (true, given))
    columns = precision_recall_fscore_support(true, given, zero_division=0)
    return {
        name: {"precision": float(p), "recall": float(r), "f1": float(f1), "rows": int(count)}
        for name, p, r, f1, count in zip(names, *columns, strict=False)
    }


def _mistakes(
    rows: Sequence[Example], predicted: Sequence[Label], wrongness: np.ndarray, kind: str
) -> list[dict[str, Any]]:
    worst = [i for i in np.argsort(-wrongness, kind="stable")[:MISTAKES] if wrongness[i] > 0]
    return [
        {
            "row": rows[index].row,
            "text": " / ".join(filter(None, (rows[index].text, rows[index].second))),
            "truth": rows[index].label,
            "label": predicted[index],
            "error" if kind == "regression" else "confidence": round(float(wrongness[index]), 4),
        }
        for index in worst
    ]


@dataclass(frozen=True)
class Coverage:
    """Gives the accuracy at any threshold.

    `scores` run from the surest row down, and `right[n]` counts the right ones among the first n.
    """

    scores: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, answers: Sequence[Answer], is_right: np.ndarray) -> Self:
        scores = np.array(list(map(_score, answers)))
        order = np.argsort(-scores, kind="stable")
        return cls(scores[order], np.concatenate([[0], is_right[order].cumsum()]))

    def report(self, threshold: float | None, target: float | None) -> dict[str, Any]:
        thresholds = (self._keeping(math.ceil(round(s * len(self.scores), 6))) for s in SHARES)
        report: dict[str, Any] = {"coverage": list(map(self.at, dict.fromkeys(thresholds)))}
        if threshold is not None:
            report["at_threshold"] = self.at(threshold)
        if target is not None:
            report["target"] = {"wanted": target, **self.reaching(target)}
        return report

    def at(self, threshold: float) -> Point:
        rows = int((self.scores >= threshold).sum())
        right = int(self.right[rows])
        low, high = accuracy_range(right, rows) if rows else (None, None)
        answered = {"answered": rows / len(self.scores), "rows": rows}
        accuracy = {"accuracy": right / rows if rows else None, "low": low, "high": high}
        return {"threshold": threshold, **answered, **accuracy}

    def reaching(self, accuracy: float) -> Point:
        """Returns the point of the lowest threshold that gives it, or else one of Nones."""
        # A threshold cannot part rows that have the same score.
        ends = np.flatnonzero(np.diff(self.scores, append=-1)) + 1
        enough = ends[self.right[ends] / ends >= accuracy]
        return self.at(self._keeping(enough[-1])) if len(enough) else dict.fromkeys(self.at(0))

    def _keeping(self, rows: int) -> float:
        """Returns the shortest threshold that keeps just the surest `rows` rows and their ties."""
        least = float(self.scores[rows - 1])
        if not len(below := self.scores[self.scores < least]):
            return 0.0
        shorter = (math.floor(least * 10**n) / 10**n for n in range(1, _DECIMALS))
        return next((number for number in shorter if below[0] < number <= least), least)


def _score(answer: Answer) -> float:
    """Returns what is compared with a threshold. None of these is an answer at any."""
    if answer.status == "none" or answer.probabilities is None:
        return 1.0
    return round(float(answer.probabilities.max()), _DECIMALS)


def as_text(report: dict[str, Any]) -> str:
    """Returns a report of `evaluate` for a terminal."""
    return "\n\n".join(_parts(report))


def _parts(report: dict[str, Any]) -> Iterator[str]:
    figures = [f"{key} {value:.3f}" for key, value in report.items() if isinstance(value, float)]
    yield f"{counted(report['rows'], 'row')}: {', '.join(figures)}"
    if classes := report.get("per_class"):
        cells = [
            [name, *(f"{c[key]:.3f}" for key in ("precision", "recall", "f1")), c["rows"]]
            for name, c in classes.items()
        ]
        yield _aligned([["label", "precision", "recall", "f1", "rows"], *cells])
    if (matrix := report.get("confusion")) and len(matrix["labels"]) <= _WIDEST_MATRIX:
        names = matrix["labels"]
        cells = [[name, *counts] for name, counts in zip(names, matrix["counts"], strict=True)]
        yield _aligned([["true \\ predicted", *(printable(name, 15) for name in names)], *cells])
    if report["mistakes"]:
        yield "\n".join(["The worst mistakes:", *map(_mistake, report["mistakes"])])
    if points := report.get("coverage"):
        cells = [
            [f"{p['threshold']:g}", f"{p['answered']:.1%}", f"{p['accuracy']:.3f}", _range(p)]
            for p in points
        ]
        yield _aligned([["threshold", "answered", "accuracy", "95% range"], *cells])
    if point := report.get("at_threshold"):
        yield _outcome(point, report["rows"])
    if (target := report.get("target")) and target["threshold"] is None:
        yield f"No threshold gives an accuracy of {target['wanted']:g} on these rows."
    elif target:
        yield (
            f"For an accuracy of {target['wanted']:g}: {_outcome(target, report['rows'])}\n"
            "It was chosen on these rows, so expect a little less on others."
        )


def _mistake(mistake: dict[str, Any]) -> str:
    row, text, truth, label, size = map(label_text, mistake.values())
    return f"  row {row}: {printable(label)} ({size}), not {printable(truth)}: {text[:80]!r}"


def _range(point: Point) -> str:
    return f"{point['low']:.3f} to {point['high']:.3f}"


def _outcome(point: Point, rows: int) -> str:
    flag = f"--threshold {point['threshold']:g}"
    if not point["rows"]:
        return f"{flag} leaves every row for review."
    return (
        f"{flag} answers {point['rows']:,} of {counted(rows, 'row')} ({point['answered']:.1%}), "
        f"with accuracy {point['accuracy']:.3f} ({_range(point)})."
    )


def _aligned(rows: Sequence[Sequence[object]]) -> str:
    """Aligns the first column left and the others right, by their width on a screen."""
    texts = [[printable(cell, 60) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    lines = []
    for first, *rest in texts:
        gaps = (" " * (width - cell_len(t)) for t, width in zip(rest, widths[1:], strict=True))
        start = first + " " * (widths[0] - cell_len(first))
        lines.append("  ".join([start, *map(str.__add__, gaps, rest)]))
    return "\n".join(lines)
