"""Parquet and Arrow files, alone or as the folder of a Hugging Face data set."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers.class_names import feature_names
from efl_fairseq.tables.readers.options import Request
from efl_fairseq.tables.readers.splits import is_split, split_table
from efl_fairseq.tables.readers.table import HEAD_ROWS, Row, Table

PARQUET, _ARROW_FILE, _ARROW_STREAM = b"PAR1\x15", b"ARROW1\0", b"\xff\xff\xff\xff"
MARKS = (PARQUET, _ARROW_FILE, _ARROW_STREAM)
ENDINGS = (".parquet", ".arrow")
# Without a buffer size, a whole row group is read at once, and that may be the whole file.
_BUFFER_BYTES = 1 << 20


@contextmanager
def _reading() -> Iterator[None]:
    import pyarrow

    try:
        yield
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UserError(
            "This is not a Parquet or Arrow file, or it is damaged. Save or download it again."
        ) from error


def _open(stream: IO[bytes]) -> tuple[Any, Iterator[Any]]:
    """The schema, and the batches of rows."""
    from pyarrow import ipc, parquet

    stream.seek(0)
    head = stream.read(8)
    stream.seek(0)
    if head.startswith(_ARROW_STREAM):
        reader = ipc.open_stream(stream)
        return reader.schema, iter(reader)
    if head.startswith(_ARROW_FILE):
        reader = ipc.open_file(stream)
        return reader.schema, map(reader.get_batch, range(reader.num_record_batches))
    file = parquet.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    return file.schema_arrow, file.iter_batches(HEAD_ROWS, use_threads=False)


def _fields(batches: Iterator[Any]) -> Iterator[dict[str, object]]:
    with _reading():
        for batch in batches:
            for start in range(0, batch.num_rows, HEAD_ROWS):
                yield from batch.slice(start, HEAD_ROWS).to_pylist(maps_as_pydicts="lossy")


def _table(schema: Any, fields: Iterator[dict[str, object]]) -> Table:
    rows = (Row(n, row) for n, row in enumerate(fields, 1))
    return Table(list(dict.fromkeys(schema.names)), True, rows, class_names=_class_names(schema))


def arrow_table(stream: IO[bytes]) -> Table:
    with _reading():
        schema, batches = _open(stream)
    return _table(schema, _fields(batches))


def _class_names(schema: Any) -> dict[str, dict[str, str]]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"].items()
    except (TypeError, KeyError, ValueError, AttributeError, RecursionError):
        return {}
    return {column: feature_names(feature) for column, feature in features}


def data_files(folder: Path) -> list[Path]:
    """Those of `save_to_disk` or of a Hub repository, without the caches that `map` leaves."""
    return sorted(
        path
        for pattern in ("*", "*/*")
        for path in folder.glob(pattern)
        if path.suffix in ENDINGS and not path.name.startswith(("cache-", "."))
    )


def data_set_table(folder: Path, files: list[Path], request: Request) -> Table:
    splits: dict[str, list[Path]] = defaultdict(list)
    for path in files:
        name = re.sub(r"-\d{5}.*", "", path.stem)
        is_shard = name != path.stem or name.isdigit()
        splits[path.parent.name if is_shard and not is_split(name) else name].append(path)
    for paths in splits.values():
        if len(parents := dict.fromkeys(path.parent for path in paths)) > 1:
            inner = listed(str(parent.relative_to(folder)) for parent in parents)
            raise UserError(f"This holds several data sets. Name one of the folders {inner}.")
    return split_table({name: partial(_shards, paths) for name, paths in splits.items()}, request)


def _shards(paths: list[Path]) -> Table:
    def fields() -> Iterator[dict[str, object]]:
        for path in paths:
            with path.open("rb") as stream:
                yield from (row.fields for row in arrow_table(stream).rows)

    with paths[0].open("rb") as stream, _reading():
        schema = _open(stream)[0]
    return _table(schema, fields())
