"""Puts values into a sheet's cells, and refuses what a sheet cannot hold.

A text is always stored as a text, never as a formula.
"""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from zipfile import ZIP64_LIMIT

from lxml import etree
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import to_excel

from efl_fairseq.errors import UserError
from efl_fairseq.tables import xlsx
from efl_fairseq.tables.readers import Record
from efl_fairseq.tables.values import as_text, flat

# The style that shows each type of date or time, where the workbook has one.
Styles = Mapping[type, int]

# Excel keeps 15 digits of a number, which would change a long id.
_DIGITS = 15
# Excel has no earlier dates, and counts a 29 February in that year.
_FIRST_DAY = datetime.date(1900, 3, 1)
_CURE = "Write CSV, Parquet or JSON Lines."
# The XML of a cell with a score or a short label.
_CELL_BYTES = 60


def put(
    row: xlsx.Element, values: Mapping[int, object], styles: Styles, style: str | None = None
) -> None:
    """Puts `values` into a row, by column number. Without a `style`, a cell keeps its own."""
    cells = dict(xlsx.numbered_cells(row))
    later = sorted(cells, reverse=True)
    for column in sorted(values):
        while later and later[-1] < column:
            later.pop()
        value, old = flat(values[column]), cells.get(column)
        if value is None and old is None and style is None:
            continue
        cell = etree.SubElement(row, xlsx.CELL, r=f"{get_column_letter(column)}{row.get('r')}")
        if cell_style := style or (old is not None and old.get("s")):
            cell.set("s", cell_style)
        if old is not None:
            row.replace(old, cell)
        elif later:
            cells[later[-1]].addprevious(cell)
        if value is not None:
            _fill(cell, value, styles)
    # A hint of which columns the row has, which is optional and now wrong.
    row.attrib.pop("spans", None)


def _fill(cell: xlsx.Element, value: object, styles: Styles) -> None:
    if type(value) is datetime.datetime and value.timetz() == datetime.time():
        value = value.date()
    number: object = None
    if isinstance(value, bool):
        cell.set("t", "b")
        number = int(value)
    elif isinstance(value, float):
        number = float(value)
    elif isinstance(value, int) and abs(value) < 10**_DIGITS:
        number = value
    elif isinstance(value, Decimal) and len(value.normalize().as_tuple().digits) <= _DIGITS:
        number = flat(float(value))
    elif type(value) in styles and _is_in_calendar(value):
        cell.set("s", str(styles[type(value)]))
        number = to_excel(value)
    if number is None:
        cell.set("t", "inlineStr")
        xlsx.write_text(etree.SubElement(cell, xlsx.INLINE), as_text(value))
    else:
        etree.SubElement(cell, xlsx.VALUE).text = str(number)


def _is_in_calendar(value: object) -> bool:
    """Says whether Excel can hold it, which knows neither time zones nor negative times."""
    if isinstance(value, datetime.timedelta):
        return value.days >= 0
    is_early = isinstance(value, datetime.date) and value.toordinal() < _FIRST_DAY.toordinal()
    return not is_early and getattr(value, "tzinfo", None) is None


def check_fit(records: Iterable[Record], columns: Sequence[str]) -> None:
    """Refuses rows that a new sheet cannot hold."""
    check_header(columns, len(columns))
    size = 0
    for count, record in enumerate(records, 2):
        size += check_row(count, record.row, record.fields.values())
        check_size(size, count * len(columns))


def check_size(size: int, cells: int) -> None:
    """Refuses to add `cells` to `size` bytes if that needs Zip64, which not all can open."""
    if size + cells * _CELL_BYTES > ZIP64_LIMIT:
        raise UserError(f"The sheet would unpack to over 2 GiB, too much for xlsx. {_CURE}")


def check_header(names: Iterable[str], width: int) -> None:
    if width > xlsx.MAX_COLUMNS:
        raise UserError(
            f"An xlsx sheet holds {xlsx.MAX_COLUMNS:,} columns, and {width:,} are needed. {_CURE}"
        )
    check_row(1, 1, names)


def check_row(count: int, number: int, values: Iterable[object]) -> int:
    """Returns the size of the sheet's `count`th row, which the user knows as row `number`."""
    if count > xlsx.MAX_ROWS:
        raise UserError(f"An xlsx sheet holds {xlsx.MAX_ROWS:,} rows. {_CURE}")
    texts = list(map(as_text, values))
    if any(fitted(text) != text for text in texts):
        raise UserError(
            f"Row {number} has a text over the {xlsx.MAX_CELL_CHARACTERS:,} characters that an "
            f"xlsx cell holds. {_CURE}"
        )
    return len("".join(texts).encode("utf-8", "replace"))


def fitted(text: str) -> str:
    """Cuts a text to what a cell holds. Excel counts in UTF-16, where an emoji is two."""
    most = xlsx.MAX_CELL_CHARACTERS
    if len(text) <= most // 2 or len(units := text.encode("utf-16-le", "replace")) <= 2 * most:
        return text
    return units[: 2 * most - 2].decode("utf-16-le", "ignore") + "…"
