"""Input for prediction: one record for each row, in order, from a file or a pipe."""

import io
import json
import tracemalloc
from itertools import islice

import pytest

from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import ReadOptions, open_rows


class Pipe(io.RawIOBase):
    """Gives its blocks once, and cannot seek."""

    def __init__(self, blocks):
        self.blocks, self.block = iter(blocks), b""

    def readable(self):
        return True

    def readinto(self, buffer):
        self.block = self.block or next(self.blocks, b"")
        size = min(len(buffer), len(self.block))
        buffer[:size], self.block = self.block[:size], self.block[size:]
        return size


@pytest.fixture
def pipe(monkeypatch):
    return lambda blocks: monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BufferedReader(Pipe(blocks)))
    )


def records(path=None, pair=False, columns=None, **options):
    with open_rows(path, ReadOptions(**options), pair=pair, columns=columns) as rows:
        return rows.columns, list(rows)


@pytest.mark.parametrize(
    "lines",
    [
        ["Hello, my card is lost", "", '"Why, though', "  ", "text", "=1+1 ", ""],
        ["A question, a comment", "Well, no"],
        ["question, please", "Well, no"],
        ["[NAME] was here", "{}"],
        ["help"],
        [],
    ],
)
def test_every_plain_line_is_a_record(pipe, lines):
    pipe(["".join(f"{line}\n" for line in lines).encode()])
    columns, rows = records()
    assert columns == ["text"]
    assert [(r.row, r.fields, r.text) for r in rows] == [
        (number, {"text": line}, line.strip()) for number, line in enumerate(lines, 1)
    ]


@pytest.mark.parametrize(
    "content",
    [
        'id,text\n007," It broke, again"\n008,\n',
        "id\ttext\n007\t It broke, again\n008\t\n",
        '{"id": "007", "text": " It broke, again"}\n\n{"id": "008", "text": ""}\n',
    ],
)
def test_tables_on_standard_input_keep_their_columns(pipe, content):
    pipe([content.encode()])
    columns, rows = records()
    assert columns == ["id", "text"]
    assert [(record.fields, record.text) for record in rows] == [
        ({"id": "007", "text": " It broke, again"}, "It broke, again"),
        ({"id": "008", "text": ""}, ""),
    ]


def test_one_column_keeps_blank_rows_and_unquoted_commas(tmp_path):
    (tmp_path / "in.csv").write_text('Review\nGood, cheap\n\n"Bad, slow"\nFine, thanks\n')
    _, rows = records(tmp_path / "in.csv")
    assert [record.text for record in rows] == ["Good, cheap", "", "Bad, slow", "Fine, thanks"]


def test_sentences_saved_as_csv_are_not_cut_at_their_commas(tmp_path):
    lines = ["Hi, my card is lost again", "It works well now", "Well, that is not so good"]
    (tmp_path / "in.csv").write_text("\n".join(lines))
    assert [record.text for record in records(tmp_path / "in.csv")[1]] == lines


def test_the_columns_of_training_are_the_default(pipe):
    pipe([b"note,Lead,Rest\nsome other long words,one,two\n"])
    assert records(columns=(("lead", "rest"), None))[1][0].text == "one\ntwo"
    pipe([b"note,Lead,Rest\nsome other long words,one,two\n"])
    record = records(pair=True, columns=(("rest",), "lead"))[1][0]
    assert (record.text, record.second) == ("two", "one")


def test_a_pair_model_needs_two_columns(pipe):
    pipe([b"only one text\n"])
    with pytest.raises(UserError, match=r"standard input: A pair needs.*--pair-column"):
        records(pair=True)


def test_a_key_that_comes_late_is_a_column(tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "a"}\n' * 600 + '{"text": null, "late": 1}\n')
    columns, rows = records(tmp_path / "in.jsonl")
    assert (columns, len(rows), rows[-1].text) == (["text", "late"], 601, "")


def test_records_come_before_the_input_ends(pipe):
    pipe(iter(lambda: b"it never ends\n" * 100, None))
    with open_rows(None, ReadOptions(), pair=False) as rows:
        assert [record.row for record in islice(rows, 3)] == [1, 2, 3]


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_memory_does_not_grow_with_the_file(tmp_path, ending):
    text, path = "word " * 100, tmp_path / f"in.{ending}"
    line = json.dumps({"text": text}) if ending == "jsonl" else f'"{text}"'
    path.write_text("text\n" * (ending == "csv") + f"{line}\n" * 8_000)
    with open_rows(path, ReadOptions(), pair=False) as rows:
        tracemalloc.start()
        count = sum(1 for _ in rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert count == 8_000
    assert peak < path.stat().st_size / 10
