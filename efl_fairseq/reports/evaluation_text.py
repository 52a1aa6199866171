"""An evaluation, for a terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.cells import cell_len

from efl_fairseq.corpus.cells import counted
from efl_fairseq.errors import printable
from efl_fairseq.reports.evaluation import Point
from efl_fairseq.reports.output_rows import label_text

# A wider matrix is unreadable as text, and its cells are too small for numbers in a picture.
WIDEST_MATRIX = 15


def as_text(report: dict[str, Any]) -> str:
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
    if (matrix := report.get("confusion")) and len(matrix["labels"]) <= WIDEST_MATRIX:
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
    """The first column to the left and the others to the right, by their width on a screen."""
    texts = [[printable(cell, 60) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    lines = []
    for first, *rest in texts:
        gaps = (" " * (width - cell_len(t)) for t, width in zip(rest, widths[1:], strict=True))
        start = first + " " * (widths[0] - cell_len(first))
        lines.append("  ".join([start, *map(str.__add__, gaps, rest)]))
    return "\n".join(lines)
