"""Writes the user's rows back with added columns.

Unless the rows stream to standard output, all of them are read first. So whatever is wrong with
the input, or does not fit the format, is refused before the caller has spent time on any row.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import Record, Rows
from efl_fairseq.tables.writers.formats import open_format, open_place, output_format
from efl_fairseq.tables.writers.naming import Names
from efl_fairseq.tables.writers.spool import Spool, open_spool
from efl_fairseq.tables.writers.values import flat

WriteRecord = Callable[[Record, Mapping[str, object]], None]

# As in xlsx. A table has every column in every row, so JSON rows with keys of their own swell.
_MOST_COLUMNS = 16_384
_UNNAMED = re.compile("column_([0-9]{1,5})")


@dataclass(frozen=True)
class Copy:
    """Iterate over it, and `write` each record in turn with the values of the added columns.

    `count` is None if the rows were not read ahead.
    """

    records: Iterable[Record]
    count: int | None
    write: WriteRecord

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)


@contextmanager
def open_copy(
    rows: Rows,
    source: Path | None,
    path: Path | None,
    added: Sequence[str],
    *,
    format: str | None = None,
    guard: bool = True,
    filled: Collection[str] = (),
    fixed: Collection[str] = (),
    numbers: Collection[str] = (),
) -> Iterator[Copy]:
    """`rows` come from `source`, and go to `path`. Remarks are added to `rows.warnings`.

    `filled` are columns of the input that `write` may give new values. An input column that has the
    name of an added one is renamed, unless the name is in `fixed`. `guard` is the formula guard.
    The added columns in `numbers` have that type even where they are all empty.
    """
    format = output_format(path, format)
    is_file = source is not None and source.is_file()
    with ExitStack() as stack:
        place = stack.enter_context(open_place(path))
        records: Iterable[Record] = rows
        columns, count = rows.columns, None
        if place or (is_file and not format.startswith("json")):
            records = spool = stack.enter_context(open_spool(place))
            columns, count = _read_ahead(rows, spool), len(spool)

        if not format.startswith("json") and len(columns) + len(added) > _MOST_COLUMNS:
            raise UserError(
                f"The rows have {len(columns):,} different columns, and a table may have "
                f"{_MOST_COLUMNS:,} with the {len(added):,} that are added. Write JSON Lines."
            )
        if format == "xlsx" and place and path:
            from efl_fairseq.tables.writers.workbook import limits, whole

            if source and is_file and rows.sheet is not None and count:
                book = whole.open_whole(source, place, path.suffix, rows, added, filled, fixed)
                yield Copy(records, count, _fitting(stack.enter_context(book), rows.warnings))
                return
            limits.check_fit(records, Names.of(columns, added, fixed).columns)
            if rows.sheet is not None and count:
                rows.warnings.append(
                    f"{path} has the values of the sheet {rows.sheet!r} and nothing else. "
                    "To keep the whole workbook, name its file rather than pipe it in."
                )

        names, types = Names.of(columns, added, fixed), {}
        if format == "parquet":
            from efl_fairseq.tables.writers.parquet import NUMBER, types_of

            types = {names.given[n]: t for n, t in types_of(source).items() if n in names.given}
            types |= {names.added[name]: NUMBER for name in numbers}
        write_row = stack.enter_context(
            open_format(place, format, names.columns, named=path, guard=guard, types=types)
        )

        def merge(record: Record, values: Mapping[str, object]) -> None:
            # In a stream, any row may bring a column of its own.
            is_known = record.fields.keys() <= names.given.keys()
            own = names if is_known else Names.of([*columns, *record.fields], added, fixed)
            write_row(own.row(record.fields, values))

        yield Copy(records, count, _fitting(merge, rows.warnings) if format == "xlsx" else merge)


def _fitting(write: WriteRecord, warnings: list[str]) -> WriteRecord:
    """An added text that is too long for a cell is cut, since it is too late to refuse it."""
    from efl_fairseq.tables.writers.workbook.limits import fitted

    remark = "Some added texts were cut to what an xlsx cell holds. Other formats keep them whole."

    def cut(value: object) -> object:
        if not isinstance(text := flat(value), str) or fitted(text) == text:
            return value
        if remark not in warnings:
            warnings.append(remark)
        return fitted(text)

    return lambda record, values: write(record, {name: cut(v) for name, v in values.items()})


def _read_ahead(rows: Rows, spool: Spool) -> list[str]:
    """Fills the spool, and returns all the columns. A note beside a late row keeps its place."""
    late: dict[str, None] = {}
    known = set(rows.columns)
    for record in rows:
        spool.append(record)
        late.update((name, None) for name in record.fields if name not in known)
    last = max((int(found[1]) for name in late if (found := _UNNAMED.fullmatch(name))), default=0)
    unnamed = [f"column_{number}" for number in range(len(rows.columns) + 1, last + 1)]
    return list(dict.fromkeys([*rows.columns, *unnamed, *late]))
