import csv
import datetime
import json
import os
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import load_workbook

from efl_fairseq.errors import UserError
from efl_fairseq.tables.writers import OUTPUT_FORMATS
from tests.writers.books import write_rows


def save(path, *rows, format=None):
    write_rows(path, rows, format)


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

    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_rows(path, [{"text": "new"}], after=interrupt)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize(
    ("name", "rows", "cause"),
    [
        ("out.xlsx", [{"text": "x" * 40_000}], "Row 2 has a text over"),
        ("out.xlsx", [{"text": "\N{GRINNING FACE}" * 20_000}], "Row 2 has a text over"),
        ("out.xlsx", [dict.fromkeys(map(str, range(16_385)))], "16,385 different columns"),
        ("new/out.ods", [{"text": "a"}], "Cannot write 'ods'"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, rows, cause):
    with pytest.raises(UserError, match=cause):
        save(tmp_path / name, *rows)
    assert not list(tmp_path.iterdir())


def test_a_streamed_table_cannot_take_a_late_column():
    with pytest.raises(UserError, match="'late' first appears"):
        save(None, {"text": "a"}, {"text": "b", "late": 1}, format="csv")


def test_xlsx_shows_each_kind_of_time_and_spells_out_those_it_lacks(tmp_path):
    moment = datetime.datetime(2024, 3, 1, 13, 5, 7)
    kept = [moment, moment.time(), datetime.timedelta(hours=30), True, 10**15 - 1]
    spelled = [moment.replace(tzinfo=datetime.UTC), datetime.date(1850, 1, 2), Decimal(10**20 + 1)]
    save(
        tmp_path / "out.xlsx", dict(zip("abcdefghi", [moment.date(), *kept, *spelled], strict=True))
    )
    day, *cells = load_workbook(tmp_path / "out.xlsx").active[2]
    assert day.number_format == "yyyy-mm-dd"
    texts = ["2024-03-01T13:05:07+00:00", "1850-01-02", str(10**20 + 1)]
    assert [cell.value for cell in cells] == [*kept, *texts]


def test_a_text_like_an_escape_is_that_text_to_other_readers(tmp_path):
    text = "_x000D_ lit file_x0041_name\r"
    save(tmp_path / "out.xlsx", {"text": text})
    assert load_workbook(tmp_path / "out.xlsx").active["A2"].value == text


def test_parquet_types_a_column_by_all_its_values(tmp_path, monkeypatch):
    monkeypatch.setattr("efl_fairseq.tables.writers.parquet._BATCH", 1)
    near = [{"text": "a", "label": "b"}]
    save(
        tmp_path / "out.parquet",
        {"late": None, "wider": 1, "mixed": 1, "id": 2**60 + 1, "similar": [], "none": None},
        {"late": "x", "wider": 0.5, "mixed": "a", "id": 0.5, "similar": near, "none": None},
    )
    table = pq.read_table(tmp_path / "out.parquet")
    assert table.to_pydict() == {
        "late": [None, "x"],
        "wider": [1.0, 0.5],
        "mixed": ["1", "a"],
        "id": [str(2**60 + 1), "0.5"],
        "similar": [[], near],
        "none": [None, None],
    }
    assert table.schema.field("none").type == pa.string()


def test_a_terminal_is_shown_control_codes_and_a_pipe_gets_them(capsys, monkeypatch):
    row = {"text": "a\x1b[31m\x9b"}
    save(None, row, format="csv")
    assert capsys.readouterr().out == "text\na\x1b[31m\x9b\n"
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    save(None, row, format="csv")
    save(None, row)
    assert capsys.readouterr().out == 'text\na\\x1b[31m\\x9b\n{"text": "a\\u001b[31m\\u009b"}\n'


@pytest.mark.parametrize("format", OUTPUT_FORMATS)
def test_a_device_is_written_to_and_not_replaced(format):
    save(Path(os.devnull), {"text": "a"}, format=format)
    assert Path(os.devnull).is_char_device()
