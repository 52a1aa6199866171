"""A workbook of one sheet, for rows that did not come from a workbook."""

import datetime
import errno
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipFile

from lxml import etree
from openpyxl import Workbook
from openpyxl.cell import Cell

from efl_fairseq.tables.writers.values import Write, in_order
from efl_fairseq.tables.writers.workbook import cells, limits
from efl_fairseq.tables.writers.workbook.package import Package
from efl_fairseq.tables.writers.workbook.sheet import Sheet

_TITLE = "predictions"
_NUMBER_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd h:mm:ss",
    datetime.time: "h:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def _empty() -> tuple[Package, cells.Styles]:
    book, buffer = Workbook(), io.BytesIO()
    book.active.title, book.active.freeze_panes = _TITLE, "A2"
    styles = {}
    for kind, number_format in _NUMBER_FORMATS.items():
        cell = Cell(book.active)
        cell.number_format = number_format
        styles[kind] = cell.style_id
    try:
        book.save(buffer)
    except etree.SerialisationError as error:
        raise OSError(errno.ENOSPC, "There is no room in the temporary folder") from error
    return Package(ZipFile(buffer)), styles


@contextmanager
def open_new(path: Path, ending: str, columns: Sequence[str]) -> Iterator[Write]:
    limits.check_header(columns, len(columns))
    package, styles = _empty()
    package.fit_ending(ending)
    sheet, header, count = Sheet(package, _TITLE, 1), dict.fromkeys(columns), 1
    sheet.show_columns(1, columns)
    sheet.root.remove(sheet.find("dimension")[0])
    with sheet.save(path) as reach:

        def write(row: Mapping[str, object]) -> None:
            nonlocal count
            count, values = count + 1, in_order(row, header)
            limits.check_row(count, count, values)
            cells.put(reach(count), dict(enumerate(values, 1)), styles)

        cells.put(reach(1), dict(enumerate(columns, 1)), styles)
        yield write
