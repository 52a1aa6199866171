"""Chooses the format, and opens the file or standard output for it."""

import io
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from efl_fairseq.errors import UserError, listed
from efl_fairseq.files import ClosedStream, atomic_file, check_place
from efl_fairseq.tables.writers import text
from efl_fairseq.tables.writers.values import Write

OUTPUT_FORMATS = ("jsonl", "json", "csv", "tsv", "xlsx", "parquet")
_UNWRITTEN = ("xls", "xlsb", "ods", "gz", "zip")
_OTHER_ENDINGS = {"xlsm": "xlsx", "pq": "parquet"}


def output_format(path: Path | None, format: str | None) -> str:
    """The format asked for, else the one that the file's ending names, else JSON Lines.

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
def open_place(path: Path | None) -> Iterator[Path | None]:
    """Where to write for `path`. A device or a pipe, such as /dev/null, is never replaced."""
    if path is None or _is_device(path):
        yield path
        return
    with atomic_file(path.resolve()) as scratch:
        yield scratch


@contextmanager
def open_writer(path: Path | None, format: str | None, columns: Sequence[str]) -> Iterator[Write]:
    """Yields a function that writes one row. A `path` of None is standard output."""
    format = output_format(path, format)
    with open_place(path) as place, open_format(place, format, columns, named=path) as write:
        yield write


@contextmanager
def open_format(
    place: Path | None,
    format: str,
    columns: Sequence[str],
    *,
    named: Path | None,
    guard: bool = True,
    types: Mapping[str, Any] | None = None,
) -> Iterator[Write]:
    """`named` is the name that `place` will have. `types` are for Parquet."""
    with ExitStack() as stack:
        # These two are imported here because their libraries are slow to import.
        if place and named and format == "xlsx":
            from efl_fairseq.tables.writers.workbook.new import open_new

            yield stack.enter_context(open_new(place, named.suffix, columns))
        elif place and format == "parquet":
            from efl_fairseq.tables.writers.parquet import open_parquet

            yield stack.enter_context(open_parquet(place, columns, types or {}))
        else:
            # Without a byte-order mark, Excel reads CSV in the system's old code page.
            stream = stack.enter_context(_open(place, "utf-8-sig" if format == "csv" else "utf-8"))
            if format == "json":
                yield stack.enter_context(text.json_array(stream))
            elif format == "jsonl":
                yield text.json_lines(stream)
            else:
                yield text.delimited(stream, "," if format == "csv" else "\t", columns, guard)


@contextmanager
def _open(path: Path | None, encoding: str) -> Iterator[IO[str]]:
    if path is not None:
        with path.open("w", encoding=encoding, errors="backslashreplace", newline="") as stream:
            yield stream
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    yield sys.stdout
