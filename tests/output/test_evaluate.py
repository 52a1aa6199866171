"""`efl evaluate` says what `efl predict` does."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from efl_fairseq.classifier.decision import Answer
from efl_fairseq.corpus.examples import Example
from efl_fairseq.reports.evaluation import Coverage
from tests.tiny import tickets, write_csv


def answered(efl, model, data, threshold):
    rows = efl.lines("predict", model, data, "--threshold", threshold)
    return [row["label"] == row["input_label"] for row in rows if row["label_status"] != "review"]


def test_each_threshold_gives_what_is_promised(efl, model, heldout):
    report = json.loads(efl("evaluate", model, heldout, "--json", "--threshold", 0.6))
    whole, *others = report["coverage"]
    assert (whole["threshold"], whole["answered"], whole["accuracy"]) == (0, 1, report["accuracy"])
    assert [point["rows"] for point in others] == [33, 29, 26, 22, 18, 9]
    for point in (*others, report["at_threshold"]):
        right = answered(efl, model, heldout, point["threshold"])
        assert (len(right), np.mean(right)) == (point["rows"], pytest.approx(point["accuracy"]))
        assert point["low"] <= point["accuracy"] <= point["high"]


def test_the_printed_threshold_reaches_the_target(efl, model, heldout):
    shown = efl("evaluate", model, heldout, "--target-accuracy", 0.99, "--threshold", 1)
    threshold = shown.partition("0.99: --threshold ")[2].split()[0]
    assert np.mean(answered(efl, model, heldout, threshold)) >= 0.99
    assert "threshold  answered  accuracy" in shown and "leaves every row for review" in shown


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.lists(
        st.tuples(st.sampled_from([0.5, 0.58, 0.999999, 1.0]) | st.floats(0.2, 1), st.booleans()),
        min_size=1,
        max_size=12,
    ),
    st.sampled_from([0, 0.5, 0.8, 1]),
)
def test_the_target_answers_as_many_rows_as_any_threshold_can(rows, target):
    answers = [Answer("a", "ok", np.array([score])) for score, _ in rows]
    point = Coverage.of(answers, np.array([right for _, right in rows])).reaching(target)
    rows = [(round(score, 6), right) for score, right in rows]
    kept = [[right for score, right in rows if score >= least] for least, _ in rows]
    most = max((len(right) for right in kept if np.mean(right) >= target), default=None)
    assert point["rows"] == most
    if most:
        assert sum(score >= float(f"{point['threshold']:g}") for score, _ in rows) == most


def test_a_target_out_of_reach(efl, model, tmp_path):
    data = write_csv(tmp_path / "a.csv", [Example(row.text, "other") for row in tickets()])
    assert "No threshold gives" in efl("evaluate", model, data, "--target-accuracy", 0.5)


def test_none_of_these_is_right_for_an_unknown_label(efl, fitted, tmp_path):
    model = fitted(tickets(8, ("billing", "delivery")), "--none-of-these")
    data = write_csv(tmp_path / "a.csv", tickets(10, seed=3))
    rows = efl.lines("predict", model, data)
    caught = [row["input_label"] == "login" for row in rows if row["label_status"] == "none"]
    assert any(caught) and all((r["label"] is None) == (r["label_status"] == "none") for r in rows)
    right = sum(caught) + sum(row["label"] == row["input_label"] for row in rows)

    report = json.loads(efl("evaluate", model, data, "--json", "--threshold", 1))
    none = report["per_class"]["(none of these)"]
    assert report["accuracy"] == pytest.approx(right / 30)
    assert (none["precision"], none["recall"]) == pytest.approx((np.mean(caught), sum(caught) / 10))
    rows = efl.lines("predict", model, data, "--threshold", 1)
    assert report["at_threshold"]["rows"] == sum(row["label_status"] != "review" for row in rows)
    assert "(none of these)" in efl("evaluate", model, data)


def test_a_multilabel_threshold_is_that_of_a_tag(efl, tagger):
    data = tagger.parent / "train.csv"
    report = json.loads(efl("evaluate", tagger, data, "--json", "--threshold", 0))
    assert {figures["recall"] for figures in report["per_class"].values()} == {1}
    assert report["accuracy"] == 0 and "coverage" not in report


def test_refusals_come_before_scoring(efl, model, tagger, rater, heldout, no_scoring):
    assert "--target-accuracy" in efl.refusal("evaluate", tagger, heldout, "--target-accuracy", 1)
    assert "--threshold" in efl.refusal("evaluate", rater, heldout, "--threshold", 0.5)
    assert "from 0 to 1" in efl.refusal("evaluate", model, heldout, "--target-accuracy", 95)
    assert "Not a folder" in efl.refusal("evaluate", model, heldout, "--plot", heldout / "a.png")
