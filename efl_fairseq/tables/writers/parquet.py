"""Writes Parquet. A column's type is chosen once all its values are known, so no row is refused."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from efl_fairseq.tables.output_columns import ColumnNames
from efl_fairseq.tables.values import Code, as_json, as_text, finite
from efl_fairseq.tables.writers.formats import Spool, WriteRecord, open_spool

# Rows in memory at once, and in a row group.
_BATCH = 10_000
_MISFIT = (pa.ArrowException, OverflowError, TypeError, ValueError)


def _types_of(source: Path | None) -> dict[str, Any]:
    """Returns the types of a file's columns, if it is Parquet."""
    if source is not None:
        with suppress(pa.ArrowException, OSError):
            return {field.name: field.type for field in pq.read_schema(source)}
    return {}


@contextmanager
def open_parquet(
    source: Path | None, place: Path, names: ColumnNames, numbers: Collection[str]
) -> Iterator[WriteRecord]:
    """Yields a function that writes one row. The added columns in `numbers` get that type.

    A column of a Parquet `source` keeps its type, if its values still fit it.
    """
    types = {names.given.get(name): kind for name, kind in _types_of(source).items()}
    types |= {names.added[name]: pa.float64() for name in numbers}
    with open_spool(place) as rows, place.open("wb") as file:
        yield lambda row, added: rows.append(list(map(_stored, names.cells(row.fields, added))))
        chosen = _types(rows, [types.get(name) for name in names.columns])
        kinds = [pa.string() if kind is None else kind for kind in chosen]
        schema = pa.schema(zip(map(_encodable, names.columns), kinds, strict=True))
        with pq.ParquetWriter(file, schema) as writer:
            for batch in _batches(rows):
                arrays = list(map(_array, batch, chosen))
                writer.write_table(pa.Table.from_arrays(arrays, schema=schema))


def _stored(value: object) -> object:
    if isinstance(value, Code):
        return value.shown
    return value if isinstance(value, float) and value == value else finite(value)


def _batches(rows: Spool) -> Iterator[list[list[object]]]:
    """Yields each batch as its columns."""
    stream = iter(rows)
    while batch := list(islice(stream, _BATCH)):
        yield [list(column) for column in zip(*batch, strict=True)]


def _types(rows: Spool, given: list[Any]) -> list[Any]:
    """Returns for each column the first type that keeps all its values, or None for text."""
    inferred = [pa.null()] * len(given)
    for batch in _batches(rows):
        inferred = list(map(_widened, inferred, batch))
    # Parquet has no object without keys, and readers of it dislike a column without a type.
    options = [
        [kind for kind in pair if str(kind) not in ("None", "null") and "struct<>" not in str(kind)]
        for pair in zip(given, inferred, strict=True)
    ]
    for batch in _batches(rows):
        for kinds, values in zip(options, batch, strict=True):
            kinds[:] = [kind for kind in kinds if _fits(values, kind)]
    return [next(iter(kinds), None) for kinds in options]


def _widened(kind: Any, values: list[object]) -> Any:
    with suppress(*_MISFIT):
        both = [pa.schema({"": each}) for each in (kind, pa.array(values).type)]
        return pa.unify_schemas(both, promote_options="permissive").types[0]
    return pa.string()


def _fits(values: list[object], kind: Any) -> bool:
    with suppress(*_MISFIT):
        return bool(pa.array(values, kind).to_pylist() == values)
    return False


def _array(values: list[object], kind: Any) -> Any:
    if kind is not None:
        return pa.array(values, kind)
    texts = (as_json(value) if isinstance(value, list) else as_text(value) for value in values)
    return pa.array(
        [None if v is None else _encodable(text) for v, text in zip(values, texts, strict=True)],
        pa.string(),
    )


def _encodable(text: str) -> str:
    return re.sub("[\ud800-\udfff]", "\ufffd", text)
