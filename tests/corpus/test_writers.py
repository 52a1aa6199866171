import csv
import datetime
import json

import pytest
from openpyxl import load_workbook

from efl_fairseq.corpus.writers import OUTPUT_FORMATS, open_writer
from efl_fairseq.errors import UserError


def save(path, *rows, format=None):
    with open_writer(path, format, list(rows[0])) as write:
        for row in rows:
            write(row)


def test_standard_output_gets_strict_json_lines(capsys):
    save(None, {"day": datetime.datetime(2024, 3, 1), "x": float("nan"), "text": "é\u2028"})
    assert capsys.readouterr().out == '{"day": "2024-03-01", "x": null, "text": "é\\u2028"}\n'


def test_csv_opens_in_excel_with_no_formula(tmp_path):
    texts = ["=1+1", "+ more", "-so", "@you", "-1.5", -2, "-", "é"]
    save(tmp_path / "out.csv", *({"=text": text} for text in texts))
    lines = (tmp_path / "out.csv").read_text(encoding="utf-8").splitlines()
    assert lines == ["\ufeff'=text", "'=1+1", "'+ more", "'-so", "'@you", "-1.5", "-2", "-", "é"]


def test_lists_and_dicts_become_readable_cells(capsys):
    save(None, {"label": ["a", "b"], "scores": {"a": 0.5}, "none": None}, format="tsv")
    _, cells = csv.reader(capsys.readouterr().out.splitlines(), delimiter="\t")
    assert (cells[0], json.loads(cells[1]), cells[2]) == ("a; b", {"a": 0.5}, "")


def test_xlsx_keeps_texts_as_texts_and_numbers_as_numbers(tmp_path):
    day = datetime.datetime(2024, 3, 1)
    save(tmp_path / "out.XLSX", {"text": "=1+1", "score": 0.5, "day": day, "id": 10**18 + 1})
    cells = load_workbook(tmp_path / "out.XLSX").active[2]
    assert [cell.value for cell in cells] == ["=1+1", 0.5, day, str(10**18 + 1)]
    assert cells[0].data_type == "s"


@pytest.mark.parametrize("format", OUTPUT_FORMATS)
def test_an_interrupted_write_leaves_the_old_file(tmp_path, format):
    path = tmp_path / f"out.{format}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), open_writer(path, None, ["text"]) as write:
        write({"text": "new"})
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize(
    ("name", "rows", "cause"),
    [
        ("out.xlsx", [{"text": "x" * 40_000}], "Row 2 has a text over"),
        ("out.csv", [{"text": "a"}, {"text": "b", "late": 1}], "'late' first appears"),
        ("out.parquet", [{"text": "a"}], "Cannot write 'parquet'"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, rows, cause):
    with pytest.raises(UserError, match=cause):
        save(tmp_path / name, *rows)
    assert not list(tmp_path.iterdir())
