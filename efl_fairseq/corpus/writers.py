"""Writes rows as JSON Lines, JSON, CSV, TSV or xlsx. A file appears whole or not at all."""

import csv
import datetime
import io
import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from efl_fairseq.corpus.cells import guard_formula
from efl_fairseq.errors import UserError, listed
from efl_fairseq.files import atomic_file

Write = Callable[[dict[str, object]], None]

OUTPUT_FORMATS = ("jsonl", "json", "csv", "tsv", "xlsx")
_UNWRITTEN = ("xls", "ods", "parquet", "gz", "zip")
_XLSX_ROWS, _XLSX_CELL_CHARACTERS = 1_048_576, 32_767
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f]")


def output_format(path: Path | None, format: str | None) -> str:
    """The format asked for, else the one that the file's ending names, else JSON Lines."""
    ending = path.suffix.lower()[1:] if path else ""
    format = format or (ending if ending in OUTPUT_FORMATS + _UNWRITTEN else "jsonl")
    if format not in OUTPUT_FORMATS:
        raise UserError(f"Cannot write {format!r}. The formats are {listed(OUTPUT_FORMATS)}.")
    if format == "xlsx" and path is None:
        raise UserError("An xlsx workbook needs a file. Give -o FILE.xlsx.")
    return format


@contextmanager
def open_writer(path: Path | None, format: str | None, columns: list[str]) -> Iterator[Write]:
    """Yields a function that writes one row. A `path` of None is standard output."""
    format = output_format(path, format)
    if path is not None and path.is_dir():
        raise UserError(f"{path} is a folder. Give -o the name of a file.")
    with ExitStack() as stack:
        # A device or a pipe, such as /dev/null, is written to and never replaced.
        if path is not None and (path.is_file() or not path.exists()):
            path = stack.enter_context(atomic_file(path.resolve()))
        if path is not None and format == "xlsx":
            yield stack.enter_context(_workbook(path, columns))
            return
        # Without a byte-order mark, Excel reads CSV in the system's old code page.
        stream = stack.enter_context(_open(path, "utf-8-sig" if format == "csv" else "utf-8"))
        if format == "json":
            yield stack.enter_context(_array(stream))
        elif format == "jsonl":
            yield lambda row: print(_json(row), file=stream)
        else:
            yield _delimited(stream, "," if format == "csv" else "\t", columns)


@contextmanager
def _open(path: Path | None, encoding: str) -> Iterator[IO[str]]:
    if path is not None:
        with path.open("w", encoding=encoding, errors="backslashreplace", newline="") as stream:
            yield stream
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    yield sys.stdout


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _json(value: object) -> str:
    text = json.dumps(_finite(value), ensure_ascii=False, default=_plain)
    # Some readers of lines take these for line ends.
    return re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text)


def _plain(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)


@contextmanager
def _array(stream: IO[str]) -> Iterator[Write]:
    stream.write("[")
    before = "\n"

    def write(row: dict[str, object]) -> None:
        nonlocal before
        stream.write(before + _json(row))
        before = ",\n"

    yield write
    stream.write("\n]\n")


def _cells(row: dict[str, object], columns: list[str]) -> list[object]:
    if late := row.keys() - columns:
        raise UserError(
            f"The column {listed(sorted(late))} first appears after the header was written. "
            "Give --format jsonl, or add the column to the first row."
        )
    return [_flat(_finite(row.get(column))) for column in columns]


def _flat(value: object) -> object:
    """Plain items are joined as `a; b`. Anything that this would garble is written as JSON."""
    if isinstance(value, list) and all(isinstance(v, str) and ";" not in v for v in value):
        return "; ".join(value)
    return _json(value) if isinstance(value, list | dict) else value


def _delimited(stream: IO[str], separator: str, columns: list[str]) -> Write:
    def line(cells: list[object]) -> None:
        buffer = io.StringIO()
        # The csv module quotes a lone CR only if its line end holds one.
        csv.writer(buffer, delimiter=separator, lineterminator="\r\n").writerow(
            "" if cell is None else guard_formula(_plain(cell)) for cell in cells
        )
        stream.write(buffer.getvalue()[:-2] + "\n")

    line(list(columns))
    return lambda row: line(_cells(row, columns))


@contextmanager
def _workbook(path: Path, columns: list[str]) -> Iterator[Write]:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")
    sheet.freeze_panes = "A2"
    rows = 0

    def cell(value: object) -> object:
        # Excel keeps 15 digits of a number, which would change a long id.
        if not isinstance(value, str) and not (isinstance(value, int) and abs(value) >= 10**15):
            return value
        text = _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value))
        if len(text) > _XLSX_CELL_CHARACTERS:
            raise UserError(
                f"Row {rows} has a text over the {_XLSX_CELL_CHARACTERS:,} characters that an xlsx "
                "cell holds. Write CSV or JSON Lines."
            )
        written = WriteOnlyCell(sheet, re.sub("[\ud800-\udfff\ufffe\uffff]", "\ufffd", text))
        written.data_type = "s"
        return written

    def line(cells: list[object]) -> None:
        nonlocal rows
        rows += 1
        if rows > _XLSX_ROWS:
            raise UserError(f"An xlsx sheet holds {_XLSX_ROWS:,} rows. Write CSV or JSON Lines.")
        sheet.append([cell(value) for value in cells])

    try:
        line(list(columns))
        yield lambda row: line(_cells(row, columns))
    except BaseException:
        sheet.close()
        raise
    book.save(path)
