"""What `efl predict` adds to the user's rows, and what it leaves alone."""

import csv
import datetime
import io
import json
import shutil

import openpyxl
import pyarrow.parquet as pq
import pytest

from efl_fairseq.classifier.decision import Answer
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.reports.output_rows import OutputRows
from efl_fairseq.tables.readers import ReadOptions, open_rows
from tests.tiny import tickets

ADDED = ["label", "score", "score_billing", "score_delivery", "score_login", "label_status"]
ADDED += ["model_label"]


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
        cell for tab in openpyxl.load_workbook(tmp_path / "in.xlsx") for row in tab for cell in row
    ):
        after = out[before.parent.title][before.coordinate]
        assert (after.value, after.number_format) == (before.value, before.number_format)
    assert out["Sheet"]["A2"].hyperlink.target == "https://example.com/1"
    added = list(out["Sheet"].iter_rows(min_col=8, values_only=True))
    assert (list(added[0]), len(added), added[-1][-2]) == (ADDED, 701, "ok")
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
    clashing = {"status": "open", "label_status": "mine", "similar": "x", "words": 3}
    path = jsonl(tmp_path / "in.jsonl", {"text": "the today", **clashing}, {"text": "", **clashing})
    unsure, blank = efl.lines("predict", model, path, "--threshold", 1, "--explain")
    theirs = ["status", "input_label_status", "input_similar", "words"]
    assert [unsure[name] for name in theirs] == list(clashing.values())
    assert (unsure["label"], unsure["model_label"], unsure["label_status"]) == (
        None,
        None,
        "review",
    )
    assert (blank["label"], blank["label_status"], blank["similar"]) == (None, "empty", [])
    assert "Left for review: 1 of 2 rows" in efl.err


def read(path):
    with open_rows(path, ReadOptions(), pair=False) as rows:
        return [record.fields for record in rows]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "xlsx", "parquet"])
def test_predicting_on_our_own_output_gives_it_again(efl, model, heldout, tmp_path, ending):
    first, second = tmp_path / f"1.{ending}", tmp_path / f"2.{ending}"
    efl("predict", model, heldout, "-o", first, "--explain", "--top-k", 2)
    efl("predict", model, first, "-o", second, "--explain", "--top-k", 2)
    assert [list(row.items()) for row in read(second)] == [list(r.items()) for r in read(first)]
    assert all(row["label"] == row["model_label"] for row in read(second))


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_a_second_run_renews_our_columns_and_keeps_a_persons_labels(
    efl, model, heldout, tmp_path, ending
):
    efl("predict", model, heldout, "-o", tmp_path / "1.xlsx", "--explain")
    book = openpyxl.load_workbook(tmp_path / "1.xlsx")
    book.active["C2"], book.active["K1"], book.active["K3"] = "other", "Confirmed", "x"
    book.save(tmp_path / "1.xlsx")
    efl("predict", model, tmp_path / "1.xlsx", "-o", tmp_path / f"2.{ending}", "--threshold", 1)
    assert "Kept the label of 2 rows" in efl.err
    before, after = read(tmp_path / "1.xlsx"), read(tmp_path / f"2.{ending}")
    assert list(after[0]) == [name.replace("similar", "input_similar") for name in before[0]]
    decisions = [[row[name] or None for name in ("label", "model_label")] for row in after[:3]]
    guesses = [row["model_label"] for row in before]
    assert decisions == [["other", guesses[0]], [guesses[1], guesses[1]], [None, None]]


def test_a_flag_that_came_with_the_input_confirms_no_label(efl, model, tmp_path):
    path = jsonl(tmp_path / "in.jsonl", {"text": "my parcel", "verified": True})
    efl("predict", model, path, "-o", tmp_path / "1.csv")
    (row,) = efl.lines("predict", model, tmp_path / "1.csv", "--threshold", 1)
    assert row["label_status"] == "review"


def test_a_set_of_labels_has_one_order():
    shape = OutputRows(TaskSpec("multilabel", ("b", "a"), ("It is b.", "It is a.")), table=True)
    persons, models = shape.given(("z", "a", "b")), shape.row(Answer(("a", "b"), "ok"))
    assert (persons["label"], persons["model_label"]) == (["b", "a", "z"], None)
    assert models["label"] == models["model_label"] == ["b", "a"]


def test_the_nearest_row_to_a_training_row_is_itself(efl, model):
    command = ("predict", model, model.parent / "train.csv")
    explained = efl.lines(*command, "--explain")
    for row, plain in zip(explained, efl.lines(*command), strict=True):
        nearest = row["similar"][0]
        assert (nearest["text"], nearest["label"]) == (row["text"], row["input_label"])
        assert row == plain | {"similar": row["similar"]} and len(row["similar"]) == 3
    first = table(efl(*command, "--explain", "--format", "csv"))[0]
    assert first["similar"].startswith(f"billing: {first['text']} | ")


def test_the_rows_of_a_private_model_stay_private(efl, model, heldout, tmp_path):
    private = shutil.copytree(model, tmp_path / "private")
    private.chmod(0o700)
    efl("predict", private, heldout, "--explain", "-o", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").stat().st_mode & 0o077 == 0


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
