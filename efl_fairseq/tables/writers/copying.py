"""Writes the user's rows back with added columns, in any of the formats.

Unless the rows stream to standard output, all of them are read first. So whatever is wrong with
the input, or does not fit the format, is refused before the caller has spent time on any row.

The modules for xlsx and Parquet are imported only where they are needed, as that takes long.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from efl_fairseq.corpus.cells import counted
from efl_fairseq.errors import UserError
from efl_fairseq.files import Sources
from efl_fairseq.tables.output_columns import SOURCE, ColumnNames, our_columns, reviewed_decision
from efl_fairseq.tables.readers import Record, Rows
from efl_fairseq.tables.writers.formats import (
    Spool,
    WriteRecord,
    open_place,
    open_spool,
    open_text,
    output_format,
)

# As in xlsx. A table has every column in every row, so JSON rows with keys of their own swell.
_MOST_COLUMNS = 16_384
_UNNAMED = re.compile("column_([0-9]{1,5})")


@dataclass
class Copy:
    """Yields the records. The caller gives each in turn to `write`, with the added values.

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

        names = ColumnNames.of(columns, added)
        if format == "xlsx" and place and path:
            from efl_fairseq.tables.writers.workbook import open_workbook

            book = open_workbook(file, place, path, rows, records, names, choices)
            write = stack.enter_context(book)
        elif format == "parquet" and place:
            from efl_fairseq.tables.writers.parquet import open_parquet

            write = stack.enter_context(open_parquet(file, place, names, numbers))
        else:
            write = stack.enter_context(open_text(place, format, names, guard=guard))

        # A caller that says who labelled each row has taken the earlier labels into account.
        copy = Copy(records, count, write, {} if SOURCE in added else our_columns(columns))
        yield copy
    if copy.kept:
        rows.warnings.append(
            f"Kept the label of {counted(copy.kept, 'row')} that a person has reviewed. "
            "The scores beside it are new."
        )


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
