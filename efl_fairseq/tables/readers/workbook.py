"""The cells of one sheet of an xlsx workbook."""

import zipfile
from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import IO, Any
from warnings import catch_warnings, simplefilter

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.table import GridRow, Tally

MAX_UNPACKED_BYTES = 1 << 30
# Real sheets shrink about tenfold. Small parts are let off, since they can do no harm.
MAX_PACKING_RATIO = 200
_SMALL_BYTES = 1 << 24
# A sheet is known by its first rows.
_TOP_ROWS = 30


@dataclass(frozen=True)
class Sheet(Iterator[GridRow]):
    title: str
    rows: Iterator[GridRow]

    def __next__(self) -> GridRow:
        return next(self.rows)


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


@contextmanager
def open_sheet(
    stream: IO[bytes], sheet: str | None, wanted: Collection[str], warnings: list[str]
) -> Iterator[Sheet]:
    # openpyxl is slow to import.
    from efl_fairseq.tables.readers.sheet_cells import load

    with ExitStack() as stack:
        with _reading():
            _refuse_bomb(stream)
            book = stack.enter_context(closing(load(stream)))
            title = _choose(book.worksheets, sheet, wanted, warnings)
        yield Sheet(title, stack.enter_context(closing(_grid(book[title], warnings))))


def _refuse_bomb(stream: IO[bytes]) -> None:
    with zipfile.ZipFile(stream) as archive:
        size = sum(part.file_size for part in archive.infolist())
        packed = sum(part.compress_size for part in archive.infolist())
    if size > min(MAX_UNPACKED_BYTES, max(_SMALL_BYTES, MAX_PACKING_RATIO * packed)):
        raise UserError(
            f"The workbook unpacks to {size >> 20:,} MB. The limit is {MAX_UNPACKED_BYTES >> 20:,} "
            f"MB, or {MAX_PACKING_RATIO} times its size on disk. Save the sheet as CSV."
        )


def _choose(
    sheets: list[Any], asked: str | None, wanted: Collection[str], warnings: list[str]
) -> str:
    titles: list[str] = [sheet.title for sheet in sheets]
    if asked is not None:
        for title in titles:
            if title.strip().casefold() == asked.strip().casefold():
                return title
        if asked.isdecimal() and 1 <= int(asked) <= len(titles):
            return titles[int(asked) - 1]
        raise UserError(f"There is no sheet {asked!r}. Give --sheet one of {listed(titles)}.")
    tops = {
        sheet.title: top
        for sheet in sheets
        if sheet.sheet_state == "visible" and (top := _top(sheet))
    }
    if len(tops) < 2:
        return next(iter(tops), titles[0])
    scores = {title: max(_likeness(row, wanted) for row in top) for title, top in tops.items()}
    best = [title for title in tops if scores[title] == max(scores.values())]
    if len(best) > 1:
        raise UserError(f"The sheets {listed(best)} all hold data. Choose one with --sheet.")
    others = listed(title for title in tops if title != best[0])
    warnings.append(f"Read the sheet {best[0]!r} and not {others}. --sheet chooses another.")
    return str(best[0])


def _top(sheet: Any) -> list[list[str]]:
    with closing(_grid(sheet, [])) as grid:
        rows = list(takewhile(lambda row: row[0] <= _TOP_ROWS, grid))
    return [cells for _, row in rows if (cells := list(filter(None, map(cell_text, row))))]


def _likeness(row: list[str], wanted: Collection[str]) -> tuple[int, bool, bool]:
    """How much a row looks like the header of a table of texts."""
    keys = {names.name_key(cell) for cell in row}
    return len(keys & set(wanted)), bool(keys & names.TEXT), len(row) > 1


def _grid(sheet: Any, warnings: list[str]) -> Generator[GridRow, None, None]:
    """Every row down to the last that holds something."""
    from efl_fairseq.tables.readers.sheet_cells import stored_rows
    from efl_fairseq.tables.xlsx import MAX_ROWS

    rows, last, misplaced = stored_rows(sheet), 0, Tally()
    while True:
        with _reading():
            block = list(islice(rows, _TOP_ROWS))
        if not block:
            break
        for number, values in block:
            if number > MAX_ROWS:
                raise UserError(f"The sheet has over {MAX_ROWS:,} rows, which is the limit.")
            if number <= last:
                misplaced.add(number)
                continue
            yield from ((blank, ()) for blank in range(last + 1, number))
            yield number, values
            last = number
    misplaced.report(warnings, "Skipped {}, stored twice or out of order. Save the file again.")
