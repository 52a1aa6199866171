"""What training says of its model: the likely accuracy, confused classes and doubtful rows."""

import math
from typing import Any

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.corpus.cells import counted
from efl_fairseq.corpus.examples import Label
from efl_fairseq.errors import printable


def as_dict(classifier: Classifier) -> dict[str, Any]:
    """A row that an earlier model supplied has no number."""
    about = classifier.about
    suspects = [
        {"row": row.row or None, "text": row.text, "label": row.label, "likelier": likelier}
        for row, likelier in classifier.suspects
    ]
    return {
        "recipe": about.get("recipe"),
        "labels": classifier.labels,
        "training_rows": len([row for row in classifier.rows or () if row.label is not None]),
        "estimate": about.get("estimate"),
        "suspects": suspects,
    }


def as_text(classifier: Classifier) -> str:
    figures = classifier.about.get("estimate")
    if not figures:
        return "No labelled row was held out, so there is no estimate. Use `efl evaluate`."
    lines = [
        f"{_range(figures, classifier)} ({figures['method']}, {counted(figures['rows'], 'row')})."
    ]
    if scores := dict(classifier.about.get("held_out", {})):
        rows, named = scores.pop("rows"), (f"{name} {x:.3f}" for name, x in scores.items())
        lines.append(f"On {rows} rows that it did not train on: {', '.join(named)}")
    if confused := figures.get("confused"):
        lines.append("Confused most:")
        lines += [
            f"  {' and '.join(map(printable, pair['labels']))}: {counted(pair['rows'], 'row')}"
            for pair in confused
        ]
    if classifier.suspects:
        lines.append("These rows may be mislabelled:")
    for row, likelier in classifier.suspects:
        place = f"row {row.row}" if row.row else "an earlier row"
        lines.append(
            f"  {place} is {_shown(row.label)}, and looks like {_shown(likelier)}: "
            f"{printable(row.text)}"
        )
    return "\n".join(lines)


def _range(figures: dict[str, Any], classifier: Classifier) -> str:
    low, high = figures["low"], figures["high"]
    if classifier.spec.kind == "regression":
        return f"Pearson's r on new texts is likely {low:.2f} to {high:.2f}"
    span = f"{math.floor(100 * low)}% to {math.ceil(100 * high)}%"
    if classifier.spec.kind == "multilabel":
        return f"Accuracy on new texts, with all of a text's labels right, is likely {span}"
    return f"Accuracy on new texts is likely {span}"


def _shown(label: Label | None) -> str:
    if isinstance(label, tuple):
        return printable("+".join(label)) or "nothing"
    return f"{label:.3g}" if isinstance(label, float) else printable(label)
