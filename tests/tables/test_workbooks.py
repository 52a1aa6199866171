"""Workbooks as other programs store them."""

import re
import zipfile

import pytest
from openpyxl import load_workbook

from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import ReadOptions, read_labelled
from tests.tables.tickets import MANY, ONE, labels_of

ROWS = [("text", "label"), *ONE.items()]


def edited(path, *changes):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, xml in parts.items():
            for pattern, replacement in changes:
                xml = re.sub(pattern, replacement, xml)
            archive.writestr(name, xml)
    return path


STORED = {
    "strict": (
        r"schemas.openxmlformats.org/(spreadsheetml|officeDocument|drawingml)/2006/",
        r"purl.oclc.org/ooxml/\1/",
    ),
    "links in another case": (r'(Target="[^"]*)sheets/sheet', r"\1Sheets/SHEET"),
    "whole columns": (r'dimension ref="A1:B13"', 'dimension ref="A:B"'),
}


@pytest.mark.parametrize("form", STORED)
def test_what_the_standard_allows_is_read(save, form):
    path = save("a.xlsx", ROWS)
    before = path.read_bytes()
    assert labels_of(read_labelled(edited(path, STORED[form]), ReadOptions())) == ONE
    assert path.read_bytes() != before


def test_an_emoji_that_is_stored_as_escapes(read):
    assert labels_of(read("a.xlsx", [ROWS[0], ("So _xD83D__xDE00_", "a")])) == {"So 😀": "a"}


@pytest.mark.parametrize("column", [1, 2])
def test_a_cell_that_is_merged_down_counts_for_each_row(save, column):
    several = [(text, label) for text, labels in MANY.items() for label in labels]
    rows = several if column == 1 else sorted(ONE.items(), key=lambda row: row[1])
    book = load_workbook(path := save("a.xlsx", [ROWS[0], *rows]))
    cells = [row[column - 1] for row in rows]
    for cell in set(cells):
        top = cells.index(cell) + 2
        book["Rows"].merge_cells(None, top, column, top + cells.count(cell) - 1, column)
    book.save(path)
    options = ReadOptions(kind="multilabel" if column == 1 else "auto")
    assert labels_of(read_labelled(path, options)) == (MANY if column == 1 else ONE)


@pytest.mark.parametrize("value", ["<v></v>", "<v>0</v>"])
@pytest.mark.parametrize("row", [("=C{}&D2", "a"), ("Some words", "=LOWER(C{})")])
def test_formulas_that_were_never_worked_out_stop(save, row, value):
    path = save("a.xlsx", [ROWS[0], *([cell.format(n) for cell in row] for n in (2, 3))])
    with pytest.raises(UserError, match=r"never worked out.*save it"):
        read_labelled(edited(path, (r"</f><v ?/?>(</v>)?", f"</f>{value}")), ReadOptions())


def test_a_formula_that_was_worked_out_to_zero_is_a_label(save):
    path = save("a.xlsx", [ROWS[0], ("Some words", "=1-C2")])
    edited(path, (r"</f><v ?/?>(</v>)?", "</f><v>0</v>"), ("124519", "191029"))
    assert read_labelled(path, ReadOptions()).labels == {"0": 1}
