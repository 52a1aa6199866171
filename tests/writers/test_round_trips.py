"""Whatever is written comes back, through our readers and through other libraries."""

import csv
import json

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import load_workbook

from efl_fairseq.tables.readers import ReadOptions, open_rows
from efl_fairseq.tables.values import guard_formula, unguard_formula
from tests.writers.books import book, saved, write_rows
from tests.writers.conftest import Copier

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=40)

PIECES = [*"=+-@'\",;%_ \t\r\n\x1b\x85\u2028<&é😀", "5", "_x000D", "_x005F_", "x0041_", "\uffff"]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
nested = st.recursive(
    scalars | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round_trips")


def written(path, cells):
    rows = [{"text": "my parcel", "cell": cell} for cell in cells]
    return write_rows(path, rows, columns=["text", "cell"])


@settings(seeded, max_examples=300)
@given(text=texts)
def test_the_guard_can_be_undone_and_leaves_no_equals_sign_first(text):
    assert unguard_formula(guard_formula(text)) == text
    assert not guard_formula(text).lstrip().startswith("=")


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "jsonl", "json"])
@seeded
@given(cells=st.lists(texts.map("{}x".format) | texts.map("x{}".format), min_size=1, max_size=4))
def test_texts_come_back_letter_for_letter(folder, ending, cells):
    path = written(folder / f"out.{ending}", cells)
    if ending in ("csv", "tsv"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(file, delimiter="," if ending == "csv" else "\t")
            assert [unguard_formula(row["cell"]) for row in rows] == cells
        return
    with open_rows(path, ReadOptions(header=True), pair=False) as rows:
        assert [record.fields["cell"] for record in rows] == cells


@seeded
@given(cells=st.lists(nested, max_size=4))
def test_any_json_value_comes_back_from_parquet_as_itself_or_as_text(folder, cells):
    assert [
        row["cell"] for row in json.loads(written(folder / "o.json", cells).read_text())
    ] == cells
    contents = pq.read_table(written(folder / "out.parquet", cells))["cell"].to_pylist()
    for cell, back in zip(cells, contents, strict=True):
        assert back in (cell, str(cell)) or json.loads(back) == cell


@settings(seeded, max_examples=25)
@given(
    above=st.integers(0, 3),
    left=st.integers(0, 2),
    cells=st.lists(st.lists(scalars | st.just("=A1"), max_size=4), min_size=1, max_size=4),
)
def test_a_copied_sheet_keeps_every_cell_and_labels_each_row(folder, above, left, cells):
    rows = [["text", "id"], *([f"my parcel {n}", *row] for n, row in enumerate(cells))]
    source = saved(book(*[[]] * above, *([None] * left + row for row in rows)), folder)
    before, after = (load_workbook(path).active for path in (source, Copier(folder)(source)))
    for row in before.iter_rows():
        assert all(after[c.coordinate].value == c.value for c in row if c.value is not None)
    contents = [row[-2] for row in after.iter_rows(min_row=above + 1, values_only=True)]
    assert contents == ["label", *(f"of my parcel {n}" for n in range(len(cells)))]
