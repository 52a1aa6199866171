"""JSON Lines, JSON, CSV and TSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO

from efl_fairseq.errors import printable
from efl_fairseq.tables.formulas import Unguarded, guard_formula
from efl_fairseq.tables.writers.values import Write, as_json, as_text, in_order


def json_lines(stream: IO[str]) -> Write:
    return lambda row: print(as_json(row), file=stream)


@contextmanager
def json_array(stream: IO[str]) -> Iterator[Write]:
    stream.write("[")
    before = "\n"

    def write(row: Mapping[str, object]) -> None:
        nonlocal before
        stream.write(before + as_json(row))
        before = ",\n"

    yield write
    stream.write("\n]\n")


def delimited(stream: IO[str], separator: str, columns: Sequence[str], guard: bool) -> Write:
    header, is_terminal = dict.fromkeys(columns), stream.isatty()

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

    line(columns)
    return lambda row: line(in_order(row, header))
