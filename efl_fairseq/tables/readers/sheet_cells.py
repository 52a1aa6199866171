"""openpyxl's reading of a workbook, with rows that cost only what they hold.

Its own rows are padded out to the last styled cell, which may be the 16,384th, and give either
formulas or their values. So this file drives its cell parser, and is the only one that knows it.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS

from efl_fairseq.tables import xlsx
from efl_fairseq.tables.codes import as_code


class _Reader(ExcelReader):
    def read_strings(self) -> None:
        """openpyxl undoes half of an escape, after which `_x000D_` may be a text or a CR."""
        if (part := self.package.find(SHARED_STRINGS)) is not None:
            with self.archive.open(part.PartName[1:]) as source:
                items = xlsx.Stream(source, f"{xlsx.NAMESPACE}si")
                self.shared_strings = list(map(xlsx.read_text, items))


def load(stream: IO[bytes]) -> Any:
    reader = _Reader(stream, read_only=True, data_only=True, keep_links=False)
    reader.read()
    return reader.wb


def stored_rows(sheet: Any) -> Iterator[tuple[int, list[object]]]:
    """Each row that holds something: its number, and its values up to the last."""
    book = sheet.parent
    with sheet._get_source() as source:
        parser = WorkSheetParser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        for number, row in xlsx.numbered_rows(xlsx.Stream(source, xlsx.ROW)):
            values: list[object] = []
            for column, cell in xlsx.numbered_cells(row):
                if len(cell) and (value := _value(cell, parser, sheet)) not in (None, ""):
                    values += [None] * (column - len(values))
                    values[column - 1] = value
            if values:
                yield number, values


def _value(cell: xlsx.Element, parser: Any, sheet: Any) -> object:
    if (inline := cell.find(xlsx.INLINE)) is not None:
        return xlsx.read_text(inline)
    found = parser.parse_cell(cell)
    value = found["value"]
    if (formula := cell.find(xlsx.FORMULA)) is not None:
        is_unworked = value is None and found["data_type"] == "n"
        # The first cell of a shared formula holds the text for the others.
        is_shared = formula.get("t") == "shared" and formula.text
        written = parser.parse_formula(cell) if is_unworked or is_shared else None
        if is_unworked and isinstance(written, str):
            # pandas saves a text that starts with "=" as a formula that was never worked out.
            return xlsx.unescape(written)
    if isinstance(value, str) and cell.get("t") == "str":
        return xlsx.unescape(value)
    if type(value) in (int, float) and value % 1 == 0 and found["style_id"]:
        # Some programs refer to styles that they never wrote.
        with suppress(IndexError):
            code = as_code(int(value), ReadOnlyCell(sheet, **found).number_format)
            return value if code is None else code
    return value
