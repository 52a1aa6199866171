"""What `efl predict` adds to the user's rows, and what it leaves alone."""

import csv
import datetime
import io
import json

import openpyxl
import pyarrow.parquet as pq
import pytest

from efl_fairseq.tables.readers import ReadOptions, open_rows
from tests.tiny import tickets

ADDED = ["label", "score", "score_billing", "score_delivery", "score_login", "label_status"]


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def jsonl(path, *rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def test_a_workbook_comes_back_whole(efl, model, tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["text", "zip", "share", "day", "twice"])
    for number in range(2, 702):
        sheet.append(["my parcel is late", 1234, 0.125, datetime.date(2026, 3, 1), f"=C{number}*2"])
    sheet["B2"].number_format, sheet["C2"].number_format = "00000", "0.0%"
    sheet["A2"].hyperlink, sheet["G600"] = "https://example.com/1", "a late note"
    book.create_sheet("Notes")["A1"] = "=SUM(Sheet!C:C)"
    book.save(tmp_path / "in.xlsx")
    efl("predict", model, tmp_path / "in.xlsx", "-o", tmp_path / "out.xlsx")

    out = openpyxl.load_workbook(tmp_path / "out.xlsx")
    for before in (
        cell for own in openpyxl.load_workbook(tmp_path / "in.xlsx") for row in own for cell in row
    ):
        after = out[before.parent.title][before.coordinate]
        assert (after.value, after.number_format) == (before.value, before.number_format)
    assert out["Sheet"]["A2"].hyperlink.target == "https://example.com/1"
    added = list(out["Sheet"].iter_rows(min_col=8, values_only=True))
    assert (list(added[0]), len(added), added[-1][-1]) == (ADDED, 701, "ok")
    rows = table(efl("predict", model, tmp_path / "in.xlsx", "--format", "csv"))
    assert (rows[0]["zip"], rows[0]["day"], rows[0]["label"]) == (
        "01234",
        "2026-03-01",
        added[1][0],
    )
    assert rows[598]["column_7"] == "a late note"


@pytest.mark.parametrize(
    ("last", "name", "cause"),
    [
        (json.dumps({"text": "x" * 40_000}), "out.xlsx", "Row 601 has a text over"),
        ('{"text": ', "out.csv", "Line 601 is not valid JSON"),
        (json.dumps({"text": ["a list"]}), "out.jsonl", "Row 601 has a list"),
        ("", "in.jsonl/out.csv", "Not a folder"),
        ("", "out.ods", "Cannot write 'ods'"),
    ],
)
def test_refusals_come_before_scoring(efl, model, no_scoring, tmp_path, last, name, cause):
    (tmp_path / "in.jsonl").write_text('{"text": "my parcel"}\n' * 600 + last)
    assert cause in efl.refusal("predict", model, tmp_path / "in.jsonl", "-o", tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == ["in.jsonl"]


def test_parquet(efl, model, heldout, tmp_path):
    efl("predict", model, heldout, "-o", tmp_path / "out.parquet", "--threshold", 1)
    written = pq.read_table(tmp_path / "out.parquet")
    assert written.column_names == ["text", "input_label", *ADDED]
    assert written["score"].to_pylist() == [
        r["score"] for r in efl.lines("predict", model, heldout)
    ]


def test_harmless_cells_stay_and_the_guard_can_be_turned_off(efl, model, tmp_path):
    cells = {
        "text": "my parcel",
        "delta": "-1,234.50",
        "share": "-5%",
        "sum": "=1+1",
        "x": "_x000D_",
    }
    path = jsonl(tmp_path / "in.jsonl", cells)
    (guarded,) = table(efl("predict", model, path, "--format", "csv"))
    assert {name: guarded[name] for name in cells} == cells | {"sum": "'=1+1"}
    (bare,) = table(efl("predict", model, path, "--format", "csv", "--no-formula-guard"))
    assert {name: bare[name] for name in cells} == cells
    efl("predict", model, path, "-o", tmp_path / "out.xlsx")
    with open_rows(tmp_path / "out.xlsx", ReadOptions(), pair=False) as rows:
        assert next(iter(rows)).fields.items() >= cells.items()


def test_statuses_and_the_users_own_columns(efl, model, tmp_path):
    own = {"status": "open", "label_status": "mine", "similar": "x", "words": 3}
    path = jsonl(tmp_path / "in.jsonl", {"text": "the today", **own}, {"text": "", **own})
    unsure, blank = efl.lines("predict", model, path, "--threshold", 1, "--explain")
    assert unsure.items() >= own.items() and list(unsure)[-2:] == [
        "efl_label_status",
        "efl_similar",
    ]
    assert (unsure["label"], unsure["efl_label_status"]) == (None, "review")
    assert (blank["label"], blank["efl_label_status"], blank["efl_similar"]) == (None, "empty", [])
    assert "Left for review: 1 of 2 rows" in efl.err


def test_the_nearest_row_to_a_training_row_is_itself(efl, model):
    command = ("predict", model, model.parent / "train.csv")
    explained = efl.lines(*command, "--explain")
    for row, plain in zip(explained, efl.lines(*command), strict=True):
        nearest = row["similar"][0]
        assert (nearest["text"], nearest["label"]) == (row["text"], row["input_label"])
        assert row == plain | {"similar": row["similar"]} and len(row["similar"]) == 3
    first = table(efl(*command, "--explain", "--format", "csv"))[0]
    assert first["similar"].startswith(f"billing: {first['text']} | ")


def test_a_words_weight_is_the_fall_without_it(efl, model, tmp_path):
    texts = jsonl(tmp_path / "all.jsonl", *({"text": row.text} for row in tickets()))
    rows = [row for row in efl.lines("predict", model, texts, "--explain-words") if row["words"]]
    row = max(rows, key=lambda row: row["words"][0]["weight"])
    text, word = row["text"], row["words"][0]
    path = jsonl(tmp_path / "in.jsonl", {"text": text})
    shorter = " ".join(other for other in text.split() if other != word["text"])
    (without,) = efl.lines("predict", model, jsonl(tmp_path / "less.jsonl", {"text": shorter}))
    fall = row["score"] - without["scores"][row["label"]]
    assert word["weight"] == pytest.approx(fall, abs=2e-3) and "similar" not in row
    (cells,) = table(efl("predict", model, path, "--explain-words", "--format", "csv"))
    assert cells["words"].startswith(f"{word['text']} (")


def test_other_kinds_are_explained_too(efl, tagger, rater):
    for folder, kind in ((tagger, list), (rater, float)):
        command = ("predict", folder, folder.parent / "train.csv", "--explain", "--explain-words")
        assert isinstance(efl.lines(*command)[0]["similar"][0]["label"], kind)
        assert table(efl(*command, "--format", "csv"))[0]["label_status"] == "ok"


def test_a_model_without_its_rows_says_so_first(efl, nli, heldout, no_scoring):
    described = ("--describe", "a=It was late", "--describe", "b=It was great")
    assert "--explain-words alone" in efl.refusal("predict", nli, heldout, *described, "--explain")
