import io
import json

import pyarrow.parquet as pq
import pytest

from efl_fairseq.errors import UserError
from efl_fairseq.tables.values import guard_formula, unguard_formula
from tests.writers.books import values

HARMLESS = ["-1,234.50", "-5%", "+3 %", "-$3.00", "-1 234,50 €", "-1e5", "--", "-", "a=b", "'tis"]
FORMULAS = ["=1+1", " =1", "\t@A1", "-2+3", "-A1", "+1-202-555-0100", "+44 20 7946 0958", "-5%*B1"]


def text_file(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def test_only_what_could_be_a_formula_is_guarded():
    assert list(map(guard_formula, HARMLESS)) == HARMLESS
    assert list(map(guard_formula, FORMULAS)) == [f"'{text}" for text in FORMULAS]
    assert unguard_formula("'-5%") == "-5%"


def test_without_the_guard_every_cell_is_as_it_was(copied, tmp_path):
    cells = "my parcel is late,+44 20 7946 0958,-5%,@john,'=x,'-5%,01234"
    source = text_file(tmp_path, "in.csv", f"text,a,b,c,d,e,f\n{cells}\n")
    assert f"\n{cells}," in copied(source, "out.csv", guard=False).read_text()
    guarded = cells.replace("+", "'+").replace("@", "'@")
    assert f"\n{guarded}," in copied(source, "out.csv").read_text()


@pytest.mark.parametrize(
    ("last", "name", "cause"),
    [
        (f"1,{'x' * 40_000}", "out.xlsx", "Row 602 has a text over"),
        ("1,a,b", "out.jsonl", "Row 602 has 3 cells"),
        ("1,a", "in.csv/out.csv", "in.csv: Not a folder"),
    ],
    ids=["long", "ragged", "place"],
)
def test_a_late_fault_is_refused_before_any_row(copied, tmp_path, last, name, cause):
    source = text_file(tmp_path, "in.csv", "id,text\n" + "1,my parcel\n" * 600 + last)
    with pytest.raises(UserError, match=cause):
        copied(source, name)
    assert (copied.scored, list(tmp_path.iterdir())) == ([], [source])


def test_too_many_rows_are_refused_before_any_row(copied, tmp_path, monkeypatch):
    monkeypatch.setattr("efl_fairseq.tables.xlsx.MAX_ROWS", 3)
    with pytest.raises(UserError, match="holds 3 rows"):
        copied(text_file(tmp_path, "in.txt", "a\nb\nc\n"))
    assert not copied.scored


def test_rows_with_keys_of_their_own_make_no_table(copied, tmp_path, monkeypatch):
    monkeypatch.setattr("efl_fairseq.tables.writers.copying._MOST_COLUMNS", 10)
    lines = "".join(f'{{"text": "my parcel", "key {n}": 1}}\n' for n in range(10))
    with pytest.raises(UserError, match="11 different columns"):
        copied(text_file(tmp_path, "in.jsonl", lines), "out.csv")
    assert len(copied(tmp_path / "in.jsonl", "out.jsonl").read_text().splitlines()) == 10


def test_a_late_key_in_a_pipe_gets_its_column(copied, monkeypatch, capsys):
    lines = '{"text": "a"}\n' * 600 + '{"text": "b", "label": "mine"}\n'
    monkeypatch.setattr("sys.stdin", io.StringIO(lines))
    contents = copied(None, "out.csv").read_text("utf-8-sig").splitlines()
    assert (contents[0], contents[-1]) == ("text,input_label,label,score", "b,mine,of b,0.5")
    monkeypatch.setattr("sys.stdin", io.StringIO(lines))
    copied(None, None)
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["input_label"] == "mine"


def test_a_shared_name_moves_theirs_aside(copied, tmp_path):
    source = text_file(tmp_path, "in.csv", "text,label,input_label,score\nmy parcel,a,b,c\n")
    header = copied(source, "out.tsv").read_text().splitlines()[0]
    assert header == "text\tinput_input_label\tinput_label\tinput_score\tlabel\tscore"


def test_an_added_text_too_long_for_a_cell_is_cut_with_a_warning(copied, tmp_path):
    out = copied(text_file(tmp_path, "in.txt", "a\n"), values={"label": "x" * 40_000})
    assert values(out)[1][1] == "x" * 32_766 + "…" and "were cut" in copied.warnings


def test_parquet_has_numbers_even_where_no_row_got_one(copied, tmp_path):
    (tmp_path / "in.csv").write_text("id,text\n007,my parcel\n")
    path = copied(
        tmp_path / "in.csv", "out.parquet", values={"label": None, "score": None}, numbers=["score"]
    )
    assert list(map(str, pq.read_schema(path).types)) == ["string", "string", "string", "double"]
