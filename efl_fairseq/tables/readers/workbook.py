"""Reads one sheet of an xlsx workbook, chosen by what it holds.

openpyxl pads its own rows out to the last styled cell, which may be the 16,384th, and gives either
formulas or their values. So this file drives its cell parser, and is the only one that knows it.
"""

import re
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from typing import IO, Any
from warnings import catch_warnings, simplefilter

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import range_boundaries
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS

from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables import xlsx
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.columns import Column, profile_table
from efl_fairseq.tables.readers.grid import grid_table
from efl_fairseq.tables.readers.table import GridRow, Request, Table, Tally, Uncomputed
from efl_fairseq.tables.values import as_code

MAX_UNPACKED_BYTES = 1 << 30
# Real sheets shrink about tenfold. Small parts are let off, since they can do no harm.
MAX_PACKING_RATIO = 200
_SMALL_BYTES = 1 << 24
# A sheet is known by its first rows.
_TOP_ROWS = 100
# XlsxWriter stores 0 as every formula's value, and asks for them all to be worked out.
_PLACEHOLDERS = re.compile(rb'<calcPr(?=[^>]* calcId="124519")[^>]* fullCalcOnLoad="1"')
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
# A call or a cell's address, where pandas has saved a text such as "=) so happy" as a formula.
_COMPUTES = re.compile(r"[A-Z]\(|\b[A-Z]{1,3}\$?\d+\b")


class _Reader(ExcelReader):
    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream, read_only=True, data_only=True, keep_links=False)
        self.archive = xlsx.Archive(stream)
        size = sum(part.file_size for part in self.archive.infolist())
        packed = sum(part.compress_size for part in self.archive.infolist())
        if size > min(MAX_UNPACKED_BYTES, max(_SMALL_BYTES, MAX_PACKING_RATIO * packed)):
            raise UserError(
                f"The workbook unpacks to {size >> 20:,} MB. The limit is "
                f"{MAX_UNPACKED_BYTES >> 20:,} MB, or {MAX_PACKING_RATIO} times its size on disk. "
                "Save the sheet as CSV."
            )
        self.read()
        book = self.archive.read(self.parser.workbook_part_name)
        self.has_placeholders = bool(_PLACEHOLDERS.search(book))

    def read_strings(self) -> None:
        """Reads the shared strings itself, since openpyxl undoes only half of an escape."""
        if (part := self.package.find(SHARED_STRINGS)) is not None:
            with self.archive.open(part.PartName[1:]) as source:
                items = xlsx.Stream(source, f"{xlsx.NAMESPACE}si")
                self.shared_strings = list(map(xlsx.read_text, items))

    def stored_rows(self, sheet: Any) -> Iterator[tuple[int, list[object]]]:
        """Yields each row that holds something: its number, and its values up to the last."""
        with sheet._get_source() as source:
            parser = WorkSheetParser(
                source,
                sheet._shared_strings,
                data_only=True,
                epoch=self.wb.epoch,
                date_formats=self.wb._date_formats,
                timedelta_formats=self.wb._timedelta_formats,
            )
            for number, row in xlsx.numbered_rows(xlsx.Stream(source, xlsx.ROW)):
                values: list[object] = []
                for column, cell in xlsx.numbered_cells(row):
                    if len(cell) and (value := self._value(cell, parser, sheet)) not in (None, ""):
                        values += [None] * (column - len(values))
                        values[column - 1] = value
                if values:
                    yield number, values

    def _value(self, cell: xlsx.Element, parser: Any, sheet: Any) -> object:
        if (inline := cell.find(xlsx.INLINE)) is not None:
            return xlsx.read_text(inline)
        parsed = parser.parse_cell(cell)
        value = parsed["value"]
        if (formula := cell.find(xlsx.FORMULA)) is not None:
            is_missing = value is None or (value == 0 and self.has_placeholders)
            is_missing &= parsed["data_type"] == "n"
            # The first cell of a shared formula holds the text for the others.
            is_shared = formula.get("t") == "shared" and formula.text
            source = parser.parse_formula(cell) if is_missing or is_shared else None
            if is_missing and isinstance(source, str):
                source = xlsx.unescape(source)
                return Uncomputed(source) if _COMPUTES.search(source) else source
        if isinstance(value, str) and cell.get("t") == "str":
            return xlsx.unescape(value)
        if type(value) in (int, float) and value % 1 == 0 and parsed["style_id"]:
            # Some programs refer to styles that they never wrote.
            with suppress(IndexError):
                code = as_code(int(value), ReadOnlyCell(sheet, **parsed).number_format)
                return value if code is None else code
        return value


@contextmanager
def _reading() -> Iterator[None]:
    try:
        with catch_warnings():
            # openpyxl warns of styles and extensions that have no bearing on the values.
            simplefilter("ignore")
            yield
    except UserError:
        raise
    # A damaged workbook fails with whatever the zip, XML or cell parser happens to raise.
    except Exception as error:
        raise UserError(
            "This is not an xlsx workbook, or it is damaged. Save it again as xlsx or CSV."
        ) from error


def workbook_table(stream: IO[bytes], request: Request, stack: ExitStack) -> Table:
    """Reads the sheet that was asked for, or the one with the texts. `stack` closes it."""
    with _reading():
        reader = _Reader(stream)
        stack.enter_context(closing(reader.wb))
        title = _choose_sheet(reader, request)
        merged = _merged_down(reader.wb[title])
    grid = stack.enter_context(closing(_grid(reader, title, request.warnings)))
    return replace(grid_table(_filled_down(grid, merged), request), sheet=title)


def _choose_sheet(reader: _Reader, request: Request) -> str:
    titles: list[str] = [sheet.title for sheet in reader.wb.worksheets]
    if (asked := request.options.sheet) is not None:
        for title in titles:
            if title.strip().casefold() == asked.strip().casefold():
                return title
        if asked.isdecimal() and 1 <= int(asked) <= len(titles):
            return titles[int(asked) - 1]
        raise UserError(f"There is no sheet {asked!r}. Give --sheet one of {listed(titles)}.")
    visible = [title for title in titles if reader.wb[title].sheet_state == "visible"]
    if len(visible) == 1:
        return visible[0]
    sheets = {title: top for title in visible if (top := _top_columns(reader, title, request))}
    if len(sheets) < 2:
        return next(iter(sheets), titles[0])
    headers = {title: {column.key for column in columns} for title, columns in sheets.items()}
    ranks = {}
    for title, columns in sheets.items():
        elsewhere = set().union(*(keys for other, keys in headers.items() if other != title))
        ranks[title] = _rank_sheet(columns, elsewhere, request)
    best = max(sheets, key=ranks.__getitem__)
    if (tied := [t for t in sheets if ranks[t] == ranks[best] or headers[t] == headers[best]])[1:]:
        tied = [title for title in tied if sheets[title][0].rows] or tied
    if tied[1:]:
        raise UserError(f"The sheets {listed(tied)} all hold data. Choose one with --sheet.")
    others = listed(title for title in sheets if title != best)
    request.warnings.append(f"Read the sheet {best!r} and not {others}. --sheet chooses another.")
    return best


def _top_columns(reader: _Reader, title: str, request: Request) -> list[Column]:
    trial = replace(request, options=replace(request.options, header=True), warnings=[])
    with closing(_grid(reader, title, [])) as grid:
        table = grid_table(islice(grid, _TOP_ROWS), trial)
        return profile_table(table, list(table.rows))


def _rank_sheet(columns: list[Column], elsewhere: set[str], request: Request) -> tuple[int, ...]:
    """Ranks a sheet as a table of texts. `elsewhere` are the other sheets' column names."""
    # A survey's workbook lists the questions in one sheet, and has the responses in another.
    is_index = any(
        len(keys := set(map(names.name_key, column.values)) & elsewhere) > 1
        and len(keys) > len(column.distinct) / 2
        for column in columns
    )
    has_classes = any(column.repeats and len(column.distinct) > 1 for column in columns)
    return (
        bool(columns[0].rows) and not is_index,
        sum(column.key in request.wanted for column in columns),
        any(column.is_text for column in columns),
        request.labelled and has_classes,
        request.labelled and any(column.is_called(names.CLEAR_LABEL) for column in columns),
        any(column.key in names.TEXT for column in columns),
        len(columns) > 1,
    )


def _grid(reader: _Reader, title: str, warnings: list[str]) -> Generator[GridRow, None, None]:
    """Yields every row down to the last that holds something."""
    rows, last = reader.stored_rows(reader.wb[title]), 0
    misplaced, uncomputed = Tally(), Tally()
    while True:
        with _reading():
            block = list(islice(rows, _TOP_ROWS))
        if not block:
            break
        for number, values in block:
            if number > xlsx.MAX_ROWS:
                raise UserError(f"The sheet has over {xlsx.MAX_ROWS:,} rows, which is the limit.")
            if number <= last:
                misplaced.add(number)
                continue
            if Uncomputed in map(type, values):
                uncomputed.add(number)
            yield from ((blank, ()) for blank in range(last + 1, number))
            yield number, values
            last = number
    misplaced.report(warnings, "Skipped {}, stored twice or out of order. Save the file again.")
    uncomputed.report(warnings, "A formula that was never worked out is read as written in {}.")


def _merged_down(sheet: Any) -> dict[int, dict[int, int]]:
    """Returns, by first row and by column index, the last row of each merged range."""
    merged: dict[int, dict[int, int]] = defaultdict(dict)
    # The ranges are stored after the rows, and searching for them is far quicker than parsing.
    with sheet._get_source() as source:
        tail = b""
        while chunk := source.read(1 << 20):
            for cells in _MERGED.findall(tail + chunk):
                column, top, _, bottom = range_boundaries(cells.decode())
                merged[top][column - 1] = bottom
            tail = chunk[-64:]
    return merged


def _filled_down(grid: Iterator[GridRow], merged: dict[int, dict[int, int]]) -> Iterator[GridRow]:
    """Gives a merged cell's value to every row that it covers and that holds anything else."""
    covering: dict[int, tuple[int, object]] = {}
    for number, stored in grid:
        cells = list(stored)
        for index, (bottom, value) in covering.items():
            if cells and number <= bottom:
                cells += [None] * (index + 1 - len(cells))
                cells[index] = value if cells[index] is None else cells[index]
        for index, bottom in merged.get(number, {}).items():
            covering[index] = bottom, cells[index] if index < len(cells) else None
        yield number, cells
