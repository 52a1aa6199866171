"""Puts a value into a row of a sheet's XML. A text is always stored as a text, never a formula."""

import datetime
from collections.abc import Mapping
from decimal import Decimal

from lxml import etree
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import to_excel

from efl_fairseq.tables import xlsx
from efl_fairseq.tables.writers.values import as_text, flat

# The style that shows each type of date or time, where the workbook has one.
Styles = Mapping[type, int]

# Excel keeps 15 digits of a number, which would change a long id.
_DIGITS = 15
# Excel has no earlier dates, and counts a 29 February in that year.
_FIRST_DAY = datetime.date(1900, 3, 1)


def put(row: xlsx.Element, values: Mapping[int, object], styles: Styles) -> None:
    """`values` are by column number. A cell that is there is replaced, and keeps its style."""
    cells = dict(xlsx.numbered_cells(row))
    later = sorted(cells, reverse=True)
    for column in sorted(values):
        while later and later[-1] < column:
            later.pop()
        value, old = flat(values[column]), cells.get(column)
        if value is None and old is None:
            continue
        cell = etree.SubElement(row, xlsx.CELL, r=f"{get_column_letter(column)}{row.get('r')}")
        if old is not None:
            if style := old.get("s"):
                cell.set("s", style)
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
    """Excel knows neither time zones nor negative times."""
    if isinstance(value, datetime.timedelta):
        return value.days >= 0
    is_early = isinstance(value, datetime.date) and value.toordinal() < _FIRST_DAY.toordinal()
    return not is_early and getattr(value, "tzinfo", None) is None
