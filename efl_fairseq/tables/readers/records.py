"""Texts to predict for, one row at a time, with every input column kept."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from efl_fairseq.tables.readers.options import ReadOptions, TrainedColumns
from efl_fairseq.tables.readers.profile import profile
from efl_fairseq.tables.readers.sources import naming, open_table
from efl_fairseq.tables.readers.table import Table
from efl_fairseq.tables.readers.text_columns import TextColumns, choose_texts


@dataclass(frozen=True, slots=True)
class Record:
    """`fields` are the row's cells as they were. `text` is cleaned, and empty if blank."""

    row: int
    fields: dict[str, object]
    text: str
    second: str | None

    @property
    def has_text(self) -> bool:
        return bool(self.text.strip()) and (self.second is None or bool(self.second.strip()))


@dataclass(frozen=True)
class Rows:
    """Can be read once. `warnings` is complete only after the last record."""

    columns: list[str]
    warnings: list[str]
    records: Iterator[Record]
    header_row: int | None = None
    sheet: str | None = None

    def __iter__(self) -> Iterator[Record]:
        return self.records


@contextmanager
def open_rows(
    path: Path | None, options: ReadOptions, *, pair: bool, columns: TrainedColumns | None = None
) -> Iterator[Rows]:
    """A `path` of None is standard input. `columns` are those that the model was trained from."""
    warnings: list[str] = []
    expected = (*columns[0], columns[1] or "") if columns else ()
    with ExitStack() as stack:
        with naming(path):
            source = open_table(path, options, warnings, labelled=False, expected=expected)
            table = stack.enter_context(source)
            records: Iterator[Record] = iter(())
            if head := table.peek():
                texts = choose_texts(profile(table, head), options, pair, columns, warnings)
                records = _records(path, table, texts)
        yield Rows(table.columns, warnings, records, table.header_row, table.sheet)


def _records(path: Path | None, table: Table, texts: TextColumns) -> Iterator[Record]:
    with naming(path):
        for row in table.rows:
            yield Record(row.number, row.fields, *texts.read(row))
