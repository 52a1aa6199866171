"""The cells of one sheet of an xlsx workbook."""

import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from typing import IO, Any
from warnings import catch_warnings, simplefilter

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.readers import names
from efl_fairseq.corpus.readers.table import GridRow
from efl_fairseq.errors import UserError, listed

MAX_SHEET_ROWS = 1_048_576
MAX_UNPACKED_BYTES = 1 << 30
# Real sheets shrink about tenfold. Small parts are let off, since they can do no harm.
MAX_PACKING_RATIO = 200
_SMALL_BYTES = 1 << 24
_ESCAPED_CONTROL = re.compile("_x(00[01][0-9A-Fa-f])_")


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
) -> Iterator[Iterator[GridRow]]:
    from openpyxl import load_workbook

    with ExitStack() as stack:
        with _reading():
            _refuse_bomb(stream)
            values, formulas = (
                stack.enter_context(closing(load_workbook(stream, read_only=True, data_only=only)))
                for only in (True, False)
            )
            for each in (*values.worksheets, *formulas.worksheets):
                # Some programs state a wrong size, and openpyxl would stop reading there.
                each.reset_dimensions()
            title = _choose(values.worksheets, sheet, wanted, warnings)
        yield _cells(values[title], formulas[title])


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
    rows = islice(sheet.iter_rows(values_only=True), 30)
    return [cells for row in rows if (cells := list(filter(None, map(cell_text, row))))]


def _likeness(row: list[str], wanted: Collection[str]) -> tuple[int, bool, bool]:
    """How much a row looks like the header of a table of texts."""
    keys = {names.name_key(cell) for cell in row}
    return len(keys & set(wanted)), bool(keys & names.TEXT), len(row) > 1


def _cells(values: Any, formulas: Any) -> Iterator[GridRow]:
    rows = zip(values.iter_rows(), formulas.iter_rows(values_only=True), strict=True)
    number = 0
    while True:
        with _reading():
            block = [list(map(_value, cells, written)) for cells, written in islice(rows, 100)]
        if not block:
            return
        yield from enumerate(block, number + 1)
        number += len(block)
        if number > MAX_SHEET_ROWS:
            raise UserError(f"The sheet has over {MAX_SHEET_ROWS:,} rows, which is the limit.")


def _value(cell: Any, written: object) -> object:
    value = cell.value
    if value is None and cell.data_type == "n" and isinstance(written, str):
        # pandas saves a text that starts with "=" as a formula that was never worked out.
        value = written
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value)
    return value
