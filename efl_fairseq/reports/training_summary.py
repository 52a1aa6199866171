"""Says what training found out about its model, for a terminal and as JSON.

That is the likely accuracy, whether more labels would help, each class's recall, the classes that
are confused and the rows that look mislabelled.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from efl_fairseq.corpus.cells import counted
from efl_fairseq.corpus.examples import Label
from efl_fairseq.errors import listed, printable
from efl_fairseq.zoo.card import range_sentence

if TYPE_CHECKING:
    from efl_fairseq.classifier.classifier import Classifier

# Of more classes than fit a screen, a terminal is shown those with the lowest recall.
MOST_CLASSES = 12


def as_dict(classifier: "Classifier") -> dict[str, Any]:
    """Returns the summary for JSON. A row that an earlier model supplied has no number."""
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
        "learning_curve": about.get("learning_curve"),
        "advice": _advice(classifier),
        "suspects": suspects,
    }


def as_text(classifier: "Classifier") -> str:
    """Returns the summary for a terminal."""
    if not classifier.about.get("estimate"):
        return "No labelled row was held out, so there is no estimate. Use `efl evaluate`."
    return "\n".join(_lines(classifier))


def more_labels_sentence(curve: Mapping[str, Any] | None) -> str:
    """Says in one sentence whether a learning curve still rises, and which classes need rows."""
    if not curve:
        return "There are too few labelled rows to tell how much more of them would help."
    points = round(100 * curve["gain"])
    gain = f"about {counted(points, 'point')}" if points > 0 else "less than a point"
    measure = "Accuracy"
    if curve.get("measure") == "pearson":
        measure, gain = "Pearson's r", f"about {points / 100}" if points > 0 else "less than 0.01"
    trend = "is still rising" if curve["rising"] else "has levelled off"
    sentence = f"{measure} {trend}: twice the labelled rows should add {gain}"
    if needy := curve["neediest"]:
        sentence += f", and {listed(needy)} {'need' if needy[1:] else 'needs'} rows most"
    return f"{sentence}."


def _advice(classifier: "Classifier") -> str | None:
    """Returns nothing for a model that has no curve, since that need not be for want of rows."""
    curve = classifier.about.get("learning_curve")
    return more_labels_sentence(curve) if curve else None


def _lines(classifier: "Classifier") -> Iterator[str]:
    about, estimate = classifier.about, classifier.about["estimate"]
    evidence = f"{estimate['method']}, {counted(estimate['rows'], 'row')}"
    yield f"{range_sentence(estimate, classifier.spec.kind)} ({evidence})."
    if scores := dict(about.get("held_out", {})):
        rows, named = scores.pop("rows"), (f"{name} {x:.3f}" for name, x in scores.items())
        yield f"On {rows} rows that it did not train on: {', '.join(named)}"
    if advice := _advice(classifier):
        yield advice
        points = about["learning_curve"]["points"]
        form = ".2f" if classifier.spec.kind == "regression" else ".0%"
        yield "  " + ", ".join(f"{p['rows']:,} rows: {p['accuracy']:{form}}" for p in points)
    yield from _recall(estimate.get("recall") or {})
    if confused := estimate.get("confused"):
        yield "Confused most:"
        for pair in confused:
            names = " and ".join(map(printable, pair["labels"]))
            yield f"  {names}: {counted(pair['rows'], 'row')}"
    if classifier.suspects:
        yield "These rows may be mislabelled:"
    for row, likelier in classifier.suspects:
        place = f"row {row.row}" if row.row else "an earlier row"
        labels = f"is {_shown(row.label)}, and looks like {_shown(likelier)}"
        yield f"  {place} {labels}: {printable(row.text)}"


def _recall(classes: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    measured = sorted(classes.items(), key=lambda item: item[1]["recall"])
    if measured:
        yield "Recall, the share of each class's rows that it finds:"
    for name, figures in measured[:MOST_CLASSES]:
        yield f"  {figures['recall']:4.0%} of {counted(figures['rows'], 'row')}: {printable(name)}"
    if rest := measured[MOST_CLASSES:]:
        yield f"  {rest[0][1]['recall']:4.0%} or more for the other {len(rest):,}; --json has all"


def _shown(label: Label | None) -> str:
    if isinstance(label, tuple):
        return printable("+".join(label)) or "nothing"
    if label is None:
        return "none of these"
    return f"{label:.3g}" if isinstance(label, float) else printable(label)
