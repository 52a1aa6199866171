"""Writes the user's rows back with added columns, in any of the formats.

Unless the rows stream to standard output, all of them are read first. So whatever is wrong with
the input, or does not fit the format, is refused before the caller has spent time on any row.

The modules for xlsx and Parquet are imported only where they are needed, as that takes long.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from efl_fairseq.corpus.cells import counted
from efl_fairseq.errors import UserError
from efl_fairseq.files import Sources
from efl_fairseq.tables.output_columns import SOURCE, ColumnNames, our_columns, reviewed_decision
from efl_fairseq.tables.readers import Record, Rows
from efl_fairseq.tables.writers.formats import (
    Spool,
    open_place,
    open_spool,
    open_text,
    output_format,
)
from efl_fairseq.tables.writers.values import Write, WriteRecord

# As in xlsx. A table has every column in every row, so JSON rows with keys of their own swell.
_MOST_COLUMNS = 16_384
_UNNAMED = re.compile("column_([0-9]{1,5})")


@dataclass
class Copy:
    """Iterate over it, and `write` each record in turn with the values of the added columns.

    `count` is None if the rows were not read ahead. `earlier` are the columns of an earlier run,
    in which a person's labels stay as they are, and `kept` counts such rows.
    """

    records: Iterable[Record]
    count: int | None
    write_record: WriteRecord
    earlier: Mapping[str, str]
    kept: int = 0

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    def write(self, record: Record, values: Mapping[str, object]) -> None:
        if self.earlier and (decision := reviewed_decision(record.fields, self.earlier)):
            values = {**values, **decision}
            self.kept += 1
        self.write_record(record, values)


@contextmanager
def open_copy(
    rows: Rows,
    source: Path | None,
    path: Path | None,
    added: Sequence[str],
    *,
    format: str | None = None,
    guard: bool = True,
    numbers: Collection[str] = (),
    choices: Sequence[str] = (),
    overwrite: bool = False,
    like: Sources = None,
) -> Iterator[Copy]:
    """Copies `rows`, which come from `source`, to `path`. Remarks are added to `rows.warnings`.

    `guard` is the formula guard. The added columns in `numbers` have that type even where they are
    all empty. In a workbook, the column `label` gets a drop-down list of the `choices`. The file
    is no more open to others than `like` is, which by default is the source.
    """
    format = output_format(path, format)
    file = source if source is not None and source.is_file() else None
    is_table = not format.startswith("json")
    with ExitStack() as stack:
        place = stack.enter_context(open_place(path, overwrite=overwrite, like=like or source))
        records: Iterable[Record] = rows
        columns, count = rows.columns, None
        if place or (file and is_table):
            records = spool = stack.enter_context(open_spool(place))
            columns, count = _read_ahead(rows, spool), len(spool)
        if is_table and len(columns) + len(added) > _MOST_COLUMNS:
            raise UserError(
                f"The rows have {len(columns):,} different columns, and a table may have "
                f"{_MOST_COLUMNS:,} with the {len(added):,} that are added. Write JSON Lines."
            )

        names, is_sheet = ColumnNames.of(columns, added), rows.sheet is not None and bool(count)
        if format == "xlsx" and place and path:
            from efl_fairseq.tables.writers import workbook, xlsx_cells

            if file and is_sheet:
                book = workbook.open_whole(file, place, path.suffix, rows, added, choices)
                write = stack.enter_context(book)
            else:
                xlsx_cells.check_fit(records, names.columns)
                sheet = workbook.open_new(place, path.suffix, names, choices)
                write = _joining(stack.enter_context(sheet), names)
            if is_sheet and not file:
                rows.warnings.append(
                    f"{path} has the values of the sheet {rows.sheet!r} and nothing else. "
                    "To keep the whole workbook, name its file rather than pipe it in."
                )
            write = workbook.cutting_long_texts(write, rows.warnings)
        else:
            writer = _open_plain(place, format, names, guard=guard, source=file, numbers=numbers)
            write = _joining(stack.enter_context(writer), names)

        # A caller that says who labelled each row has taken the earlier labels into account.
        copy = Copy(records, count, write, {} if SOURCE in added else our_columns(columns))
        yield copy
    if copy.kept:
        rows.warnings.append(
            f"Kept the label of {counted(copy.kept, 'row')} that a person has reviewed. "
            "The scores beside it are new."
        )


@contextmanager
def open_writer(path: Path | None, format: str | None, columns: Sequence[str]) -> Iterator[Write]:
    """Yields a function that writes one row. A `path` of None is standard output."""
    format, names = output_format(path, format), ColumnNames.of(columns, ())
    with ExitStack() as stack:
        place = stack.enter_context(open_place(path, overwrite=True, like=None))
        if format == "xlsx" and place and path:
            from efl_fairseq.tables.writers.workbook import open_new

            yield stack.enter_context(open_new(place, path.suffix, names, ()))
        else:
            yield stack.enter_context(_open_plain(place, format, names))


def _open_plain(
    place: Path | None,
    format: str,
    names: ColumnNames,
    *,
    guard: bool = True,
    source: Path | None = None,
    numbers: Collection[str] = (),
) -> AbstractContextManager[Write]:
    """Opens a writer of any format but xlsx. Parquet keeps the types of a Parquet `source`."""
    if format != "parquet" or place is None:
        return open_text(place, format, names.columns, guard=guard)
    from efl_fairseq.tables.writers.parquet import NUMBER, open_parquet, types_of

    types: dict[Any, Any] = {names.given.get(name): kind for name, kind in types_of(source).items()}
    types |= {names.added[name]: NUMBER for name in numbers}
    return open_parquet(place, names.columns, types)


def _joining(write_row: Write, names: ColumnNames) -> WriteRecord:
    def write(record: Record, values: Mapping[str, object]) -> None:
        row_names = names
        # In a stream, any row may bring a column of its own.
        if record.fields.keys() - names.given.keys():
            row_names = ColumnNames.of(list({**names.given, **record.fields}), list(names.added))
        write_row(row_names.row(record.fields, values))

    return write


def _read_ahead(rows: Rows, spool: Spool) -> list[str]:
    """Fills the spool, and returns all the columns. A note beside a late row keeps its place."""
    late: dict[str, None] = {}
    known = set(rows.columns)
    for record in rows:
        spool.append(record)
        late.update((name, None) for name in record.fields if name not in known)
    last = max((int(match[1]) for name in late if (match := _UNNAMED.fullmatch(name))), default=0)
    unnamed = [f"column_{number}" for number in range(len(rows.columns) + 1, last + 1)]
    return list(dict.fromkeys([*rows.columns, *unnamed, *late]))
