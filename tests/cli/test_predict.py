import csv
import io
import json

import openpyxl
import pytest

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.loading import load
from efl_fairseq.reports.streaming import score_stream
from efl_fairseq.tables.readers import Record
from tests.plugin.test_commands import TORCHRUN
from tests.tiny import tickets, write_csv

DESCRIBE = ("--describe", "late=It was late", "--describe", "great=It was great")


def test_one_row_out_for_each_row_in_with_its_columns(efl, trained, tmp_path):
    rows = [
        {"id": 7, "text": tickets()[0].text, "label": "mine", "input_label": 1, "scores": [2]},
        {"id": 8, "text": "  "},
        {"id": 9, "text": "=1+1"},
    ]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    first, blank, formula = efl.lines("predict", trained, tmp_path / "in.jsonl")
    assert first["label"] == "billing" and sum(first["scores"].values()) == pytest.approx(1, 1e-4)
    kept = first["input_input_label"], first["input_label"], first["input_scores"]
    assert kept == ("mine", 1, [2])
    assert (blank["id"], blank["label"], formula["text"]) == (8, None, "=1+1")
    assert "1 row had no text" in efl.err

    efl("predict", trained, tmp_path / "in.jsonl", "-o", tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert (sheet["B4"].value, sheet["B4"].data_type) == ("=1+1", "s")
    table = list(
        csv.DictReader(
            io.StringIO(efl("predict", trained, tmp_path / "in.jsonl", "--format", "csv"))
        )
    )
    assert not table[2]["text"].startswith("=")
    assert float(table[0]["score_billing"]) == first["scores"]["billing"]


def test_standard_input_and_no_training(efl, nli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"my parcel\nNA\n123\n")))
    answers = efl.lines("predict", nli, "-", *DESCRIBE)
    assert [row["text"] for row in answers] == ["my parcel", "NA", "123"]
    assert all(list(row["scores"]) == ["late", "great"] for row in answers)


def test_top_k_threshold_and_a_label_added_later(efl, trained):
    command = ("predict", trained, trained.parent / "train.csv")
    plain = efl.lines(*command)
    middle = sorted(row["score"] for row in plain)[6]
    for row, full in zip(
        efl.lines(*command, "--top-k", 2, "--threshold", middle), plain, strict=True
    ):
        assert row["top"] == list(row["scores"]) and row["top"][0] == full["label"]
        assert list(row["scores"].values()) == sorted(full["scores"].values(), reverse=True)[:2]
        assert row["label"] == (full["label"] if full["score"] >= middle else None)
    assert "new" in efl.lines(*command, "--describe", "new=It was great")[0]["scores"]
    for options in (("--precision", "int8"), ("--passes", "one")):
        assert [r["label"] for r in efl.lines(*command, *options)] == [r["label"] for r in plain]


def test_mistakes(efl, nli, trained, tmp_path):
    data = write_csv(tmp_path / "in.csv", tickets())
    (tmp_path / "out.csv").write_text("mine")
    assert "--describe" in efl.refusal("predict", nli, data)
    assert "does not exist" in efl.refusal("predict", trained, tmp_path / "none.csv")
    assert "is the input" in efl.refusal("predict", trained, data, "-o", data, "--overwrite")
    assert "--overwrite" in efl.refusal("predict", trained, data, "-o", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "mine"


def test_an_interrupted_run_leaves_no_file(efl, trained, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Classifier, "scores", interrupt)
    with pytest.raises(SystemExit, match="130"):
        efl("predict", trained, trained.parent / "train.csv", "-o", tmp_path / "out.csv")
    assert not list(tmp_path.iterdir())


def test_rows_are_read_only_a_step_ahead(trained):
    classifier, numbers = load(trained), iter(range(10**9))
    next(score_stream(classifier, (Record(n, {}, "my parcel", None) for n in numbers)))
    assert next(numbers) == classifier.scorer.rows_per_step


def test_two_processes_write_what_one_does(efl, shell, trained, tmp_path):
    data = write_csv(tmp_path / "in.csv", tickets(450, seed=2))
    shell(*TORCHRUN, "--no-python", "efl", "predict", trained, data, "-o", "two.jsonl")
    assert (tmp_path / "two.jsonl").read_text() == efl("predict", trained, data)


def test_a_model_on_the_hub_is_used_by_its_name(efl, trained, mock_hub):
    efl("push", trained, "team/tickets")
    data = trained.parent / "train.csv"
    for command in ("predict", "evaluate"):
        assert efl(command, "team/tickets", data) == efl(command, trained, data)
