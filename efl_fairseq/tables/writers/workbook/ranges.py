"""Widens a sheet's filter and table to take in the added columns.

Sorting either one moves only the cells inside it, and would part the rows from their labels.
"""

import re
from collections.abc import Mapping, Sequence
from xml.sax.saxutils import escape

from lxml import etree
from openpyxl.utils import absolute_coordinate, get_column_letter, range_boundaries

from efl_fairseq.tables.writers.workbook.sheet import Sheet
from efl_fairseq.tables.xlsx import NAMESPACE, Element

# What Excel allows a table's column to be called.
_TABLE_NAME = re.compile(r"(?!.*_x)[^\x00-\x1f\ud800-\udfff\ufffe\uffff]{1,255}")


def tables(sheet: Sheet) -> list[Element]:
    return [sheet.package.tree(part) for part in sheet.package.linked(sheet.part, "table")]


def bounds(element: Element) -> tuple[int, int, int, int]:
    """Left, top, right and bottom. A range of whole columns starts in row 1."""
    left, top, right, bottom = range_boundaries(element.get("ref"))
    return left or 1, top or 1, right or 1, bottom or 1


def _widen(element: Element, last: int) -> None:
    _, _, right, _ = bounds(element)
    start, _, end = element.get("ref").partition(":")
    row = re.sub("[$A-Za-z]", "", end or start)
    element.set("ref", f"{start}:{get_column_letter(max(last, right))}{row}")


def widen_filter(sheet: Sheet, header: int, last: int) -> None:
    book, tab = sheet.package.tree(sheet.package.book), list(sheet.package.sheets.values())
    for found in sheet.find("autoFilter"):
        if found.get("ref") and bounds(found)[1] == header:
            _widen(found, last)
            for name in book.iter(f"{NAMESPACE}definedName"):
                is_ours = name.get("localSheetId") == str(tab.index(sheet.part))
                if is_ours and name.get("name") == "_xlnm._FilterDatabase":
                    title = name.text.rpartition("!")[0]
                    name.text = f"{title}!{absolute_coordinate(found.get('ref'))}"


def is_referred_to(sheet: Sheet, name: str) -> bool:
    """Whether a formula or a pivot table finds a column by this name."""
    if not tables(sheet) and not sheet.package.linked(sheet.package.book, "pivotCacheDefinition"):
        return False
    word = re.escape(escape(name).encode("utf-8", "replace"))
    return sheet.package.holds(re.compile(rb'\[%b\]|cacheField name="%b"' % (word, word), re.I))


def rename(table: Element, names: Mapping[int, str]) -> None:
    """A table repeats its header cells, and Excel calls a file damaged where the two differ."""
    columns = table.iter(f"{NAMESPACE}tableColumn")
    for number, column in enumerate(columns, bounds(table)[0]):
        column.set("name", names.get(number, column.get("name")))


def widen_table(table: Element, first: int, names: Sequence[str]) -> bool:
    """Says whether it could. A table has no gap, and no names that differ only in letter case."""
    columns = table.find(f"{NAMESPACE}tableColumns")
    taken = [*(column.get("name") for column in columns), *names]
    if (
        bounds(table)[2] != first - 1
        or table.get("tableType", "worksheet") != "worksheet"
        or len({name.casefold() for name in taken}) < len(taken)
        or not all(map(_TABLE_NAME.fullmatch, names))
    ):
        return False
    for number, name in enumerate(names, max(int(column.get("id")) for column in columns) + 1):
        etree.SubElement(columns, f"{NAMESPACE}tableColumn", id=str(number), name=name)
    columns.set("count", str(len(columns)))
    for element in (table, *table.findall(f"{NAMESPACE}autoFilter")):
        _widen(element, first + len(names) - 1)
    return True
