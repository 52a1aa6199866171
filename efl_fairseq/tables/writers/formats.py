"""Chooses the output's format, opens its file, and writes JSON Lines, JSON, CSV and TSV."""

import csv
import io
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from efl_fairseq.errors import UserError, listed, printable
from efl_fairseq.files import ClosedStream, Sources, atomic_file, check_place
from efl_fairseq.tables.output_columns import ColumnNames
from efl_fairseq.tables.readers import Record
from efl_fairseq.tables.values import Unguarded, as_json, as_text, guard_formula

# Writes an input record with the values of the added columns.
WriteRecord = Callable[[Record, Mapping[str, object]], None]

OUTPUT_FORMATS = ("jsonl", "json", "csv", "tsv", "xlsx", "parquet")
_UNWRITTEN = ("xls", "xlsb", "ods", "gz", "zip")
_OTHER_ENDINGS = {"xlsm": "xlsx", "pq": "parquet"}


def output_format(path: Path | None, format: str | None) -> str:
    """Returns the format asked for, else the one that the file's ending names, else JSON Lines.

    It also refuses a place that cannot be written to, so call it before long work.
    """
    ending = path.suffix.lower()[1:] if path else ""
    ending = _OTHER_ENDINGS.get(ending, ending)
    format = format or (ending if ending in OUTPUT_FORMATS + _UNWRITTEN else "jsonl")
    if format not in OUTPUT_FORMATS:
        raise UserError(f"Cannot write {format!r}. The formats are {listed(OUTPUT_FORMATS)}.")
    if path is None and format in ("xlsx", "parquet"):
        raise UserError(f"The format {format} needs a file. Give -o FILE.{format}.")
    if path is None and isinstance(sys.stdout, ClosedStream):
        raise UserError("Standard output is closed. Give -o FILE.")
    if path is not None and path.is_dir():
        raise UserError(f"{path} is a folder. Give -o the name of a file.")
    if path is not None and not _is_device(path):
        check_place(path)
    return format


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file()


@contextmanager
def open_place(path: Path | None, *, overwrite: bool, like: Sources) -> Iterator[Path | None]:
    """Yields where to write for `path`. A device or a pipe, like /dev/null, is never replaced."""
    if path is None or _is_device(path):
        yield path
        return
    with atomic_file(path.resolve(), overwrite=overwrite, like=like) as scratch:
        yield scratch


class Spool:
    """Keeps a list on disk, which is filled first and then read any number of times."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._count = file, 0

    def append(self, item: object) -> None:
        pickle.dump(item, self._file)
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        # The file has no name, so nothing but `append` has written to it.
        return (pickle.load(self._file) for _ in range(self._count))


@contextmanager
def open_spool(beside: Path | None) -> Iterator[Spool]:
    """Opens a spool on the output's disk, since the temporary folder may be held in memory."""
    folder = None if beside is None or _is_device(beside) else beside.parent
    with tempfile.TemporaryFile(dir=folder) as file:
        yield Spool(file)


@contextmanager
def open_text(
    place: Path | None, format: str, names: ColumnNames, *, guard: bool
) -> Iterator[WriteRecord]:
    """Yields a function that writes one row. A `place` of None is standard output."""
    # Without a byte-order mark, Excel reads CSV in the system's old code page.
    with _text_stream(place, "utf-8-sig" if format == "csv" else "utf-8") as stream:
        if format == "json":
            yield from _json_array(stream, names)
        elif format == "jsonl":
            yield lambda record, added: print(as_json(names.row(record.fields, added)), file=stream)
        else:
            yield _delimited(stream, "," if format == "csv" else "\t", names, guard)


@contextmanager
def _text_stream(path: Path | None, encoding: str) -> Iterator[IO[str]]:
    if path is not None:
        with path.open("w", encoding=encoding, errors="backslashreplace", newline="") as stream:
            yield stream
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    yield sys.stdout


def _json_array(stream: IO[str], names: ColumnNames) -> Iterator[WriteRecord]:
    stream.write("[")
    before = "\n"

    def write(record: Record, added: Mapping[str, object]) -> None:
        nonlocal before
        stream.write(before + as_json(names.row(record.fields, added)))
        before = ",\n"

    yield write
    stream.write("\n]\n")


def _delimited(stream: IO[str], separator: str, names: ColumnNames, guard: bool) -> WriteRecord:
    is_terminal = stream.isatty()

    def cell(value: object) -> str:
        if isinstance(value, Unguarded):
            text = f"'{value}"
        else:
            text = guard_formula(as_text(value)) if guard else as_text(value)
        return printable(text, len(text)) if is_terminal else text

    def line(cells: Iterable[object]) -> None:
        buffer = io.StringIO()
        # The csv module quotes a lone CR only if its line end holds one.
        csv.writer(buffer, delimiter=separator, lineterminator="\r\n").writerow(map(cell, cells))
        stream.write(buffer.getvalue()[:-2] + "\n")

    line(names.columns)
    return lambda record, added: line(names.cells(record.fields, added))
