"""What `efl predict` really writes, corrected in a spreadsheet, trains the next model."""

import json

import openpyxl
import pandas as pd
import pytest

from efl_fairseq.tables.readers import NoLabels, ReadOptions, read_labelled
from tests.tiny import tickets


@pytest.fixture
def texts(tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(row.text for row in tickets(5, seed=4)))
    return tmp_path / "in.txt"


def labels(path):
    return {row.text: row.label for row in read_labelled(path, ReadOptions()).examples}


@pytest.mark.parametrize("ending", ["csv", "jsonl", "xlsx", "parquet"])
@pytest.mark.parametrize("kind", ["model", "tagger", "rater"])
def test_untouched_output_has_no_labels(efl, request, texts, tmp_path, kind, ending):
    path = tmp_path / f"out.{ending}"
    options = ("--top-k", 2) * (kind != "rater" and ending in ("jsonl", "xlsx"))
    efl("predict", request.getfixturevalue(kind), texts, "-o", path, "--explain", *options)
    with pytest.raises(NoLabels, match="15 rows with only a model's guess"):
        labels(path)


@pytest.mark.parametrize(
    ("kind", "column", "cell", "label"),
    [
        ("model", "label", "other", "other"),
        ("model", "correct_label", "Login", "login"),
        ("tagger", "label", "billing; delivery; login", ("billing", "delivery", "login")),
        ("tagger", "correct_label", "login", ("login",)),
        ("rater", "correct_label", "4.5", 4.5),
    ],
)
def test_one_correction_is_the_one_label(efl, request, texts, tmp_path, kind, column, cell, label):
    path = tmp_path / "out.csv"
    efl("predict", request.getfixturevalue(kind), texts, "-o", path, "--explain")
    frame = pd.read_csv(path, dtype=str)
    frame.loc[3, column] = cell
    frame.to_csv(path, index=False)
    assert labels(path) == {frame.text[3]: label}


def test_reviewed_rows_continue_a_model(efl, model, texts, tmp_path):
    path, right = tmp_path / "out.xlsx", {row.text: row.label for row in tickets(5, seed=4)}
    middle = sorted(row["score"] for row in efl.lines("predict", model, texts))[5]
    efl("predict", model, texts, "-o", path, "--threshold", middle)
    book, answered = openpyxl.load_workbook(path), {}
    for text, label, *_, status, _ in book.active.iter_rows(min_row=2):
        if status.value == "review":
            label.value = answered[text.value] = right[text.value]
    book.save(path)
    efl("train", path, "--model", model, "-o", tmp_path / "next")
    kept = map(json.loads, (tmp_path / "next" / "rows.jsonl").read_text().splitlines())
    earlier = {row.text: row.label for row in tickets(6)}
    assert len(answered) == 5
    assert {row["text"]: row["label"] for row in kept} == earlier | answered
