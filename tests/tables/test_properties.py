"""Seeded properties: what was saved is what is read, and no bytes cause a crash."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import ReadOptions, open_rows, read_labelled
from tests.writers.books import write_rows

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

PIECES = ['"', ",", ";", "\t", "|", "\n", " ", "\\", "é", "語", "=", "-", "1", "NA", "word", "{}"]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
rows = st.lists(
    st.tuples(texts.filter(str.strip), st.sampled_from(["good", "bad", "so so"])),
    min_size=1,
    max_size=8,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


def read_back(path):
    return [(e.text, e.label) for e in read_labelled(path, ReadOptions()).examples]


@seeded
@given(
    rows=rows,
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    order=st.sampled_from([1, -1]),
    above=st.sampled_from(["", "Export of March\r\n\r\n"]),
)
def test_any_dialect_reads_back(folder, rows, separator, quoting, encoding, order, above):
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator, quoting=quoting)
    writer.writerows(row[::order] for row in [("Text", "Label"), *rows])
    (folder / "in.csv").write_bytes((above + buffer.getvalue()).encode(encoding))
    assert read_back(folder / "in.csv") == [(text.strip(), label) for text, label in rows]


@seeded
@given(rows=rows)
def test_unquoted_tsv_keeps_every_row_and_label(folder, rows):
    rows = [("x" + " ".join(text.split()), label) for text, label in rows]
    rows = [(f'"{text}' if n % 2 else text, label) for n, (text, label) in enumerate(rows)]
    lines = "".join(f"{text}\t{label}\n" for text, label in [("text", "label"), *rows])
    (folder / "in.tsv").write_text(lines, encoding="utf-8")
    assert [label for _, label in read_back(folder / "in.tsv")] == [label for _, label in rows]


@seeded
@given(
    cells=st.lists(texts | st.text(max_size=6) | texts.map("'".__add__), max_size=6),
    ending=st.sampled_from(["csv", "tsv", "jsonl", "json", "xlsx"]),
)
def test_what_is_written_reads_back_row_for_row(folder, cells, ending):
    path = folder / f"out.{ending}"
    write_rows(path, [{"id": n, "text": t} for n, t in enumerate(cells)], columns=["id", "text"])
    with open_rows(path, ReadOptions(), pair=False) as opened:
        assert [record.text for record in opened] == list(map(cell_text, cells))


JUNK = [*PIECES, "text", "label", "[", "]", "{", "}", ":", '"text"', "null", "\r", "\0", "0.5"]


@settings(seeded, max_examples=300)
@given(
    content=st.lists(st.sampled_from(JUNK), max_size=30).map("".join).map(str.encode) | st.binary(),
    ending=st.sampled_from(["csv", "tsv", "json", "jsonl", "txt"]),
)
def test_any_bytes_give_rows_or_a_short_message(folder, content, ending):
    path = folder / f"junk.{ending}"
    path.write_bytes(content)
    try:
        assert read_labelled(path, ReadOptions()).examples
    except UserError as error:
        assert str(error).count("\n") < 2
    try:
        with open_rows(path, ReadOptions(), pair=False) as opened:
            numbers = [record.row for record in opened]
        assert numbers == sorted(set(numbers))
    except UserError as error:
        assert str(error).count("\n") < 2
