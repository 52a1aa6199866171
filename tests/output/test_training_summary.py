"""What `efl train` says of its model, given the figures."""

from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from efl_fairseq.corpus.examples import Example
from efl_fairseq.reports.plots import plot_learning_curve
from efl_fairseq.reports.training_summary import as_dict, as_text, more_labels_sentence

POINTS = [{"rows": 10, "accuracy": 0.5}, {"rows": 40, "accuracy": 0.75}]
CURVE = {"points": POINTS, "gain": 0.062, "rising": True, "neediest": ["b", "a"]}


def trained(**recall):
    estimate = {"accuracy": 0.75, "low": 0.605, "high": 0.851, "rows": 40, "method": "held out"}
    estimate["confused"] = [{"labels": ["a", "b"], "rows": 3}]
    estimate["recall"] = {name: {"rows": 20, "recall": share} for name, share in recall.items()}
    return SimpleNamespace(
        about={"estimate": estimate, "learning_curve": CURVE},
        spec=SimpleNamespace(kind="classification"),
        labels=tuple(recall),
        rows=(),
        suspects=[(Example("my parcel", "a", row=7), "b")],
    )


def test_the_whole_summary():
    classifier = trained(a=1.0, b=0.5)
    assert as_text(classifier).splitlines() == [
        "Accuracy on new texts is likely 60% to 86% (held out, 40 rows).",
        "Accuracy is still rising: twice the labelled rows should add about 6 points, and 'b', 'a' "
        "need rows most.",
        "  10 rows: 50%, 40 rows: 75%",
        "Recall, the share of each class's rows that it finds:",
        "   50% of 20 rows: b",
        "  100% of 20 rows: a",
        "Confused most:",
        "  a and b: 3 rows",
        "These rows may be mislabelled:",
        "  row 7 is a, and looks like b: my parcel",
    ]
    summary = as_dict(classifier)
    assert (summary["learning_curve"], summary["advice"]) == (CURVE, more_labels_sentence(CURVE))


def test_of_many_classes_the_weakest_are_shown():
    text = as_text(trained(**{f"c{n}": 1 - n / 100 for n in range(77)}))
    assert "24% of 20 rows: c76" in text and "36% or more for the other 65;" in text


@pytest.mark.parametrize(
    ("change", "ending"),
    [
        ({"rising": False, "gain": 0.002, "neediest": []}, "should add less than a point."),
        ({"gain": 0.01, "neediest": ["\x1b"]}, "about 1 point, and '\\x1b' needs rows most."),
    ],
)
def test_the_sentence(change, ending):
    sentence = more_labels_sentence(CURVE | change)
    assert sentence.endswith(ending) and ("levelled off" in sentence) == ("rising" in change)
    assert "too few" in more_labels_sentence(None)


def test_the_plot_reaches_twice_the_rows(tmp_path):
    plot_learning_curve(CURVE, tmp_path / "curve.svg")
    shown = set(ElementTree.parse(tmp_path / "curve.svg").getroot().itertext())
    assert {"Labelled rows", "80", "100%", "Expected with twice the rows"} <= shown


def test_a_regression_speaks_of_its_correlation(tmp_path):
    curve = CURVE | {"measure": "pearson", "neediest": []}
    assert more_labels_sentence(curve) == (
        "Pearson's r is still rising: twice the labelled rows should add about 0.06."
    )
    plot_learning_curve(curve, tmp_path / "curve.svg")
    shown = set(ElementTree.parse(tmp_path / "curve.svg").getroot().itertext())
    assert "Pearson's r" in shown and "100%" not in shown
