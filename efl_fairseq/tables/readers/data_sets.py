"""Reads Parquet and Arrow files and Hugging Face's folders of them, and chooses among splits."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.table import HEAD_ROWS, Request, Row, Table, numbered

_ARROW_FILE, _ARROW_STREAM = b"ARROW1\0", b"\xff\xff\xff\xff"
ARROW_MARKS = (b"PAR1\x15", _ARROW_FILE, _ARROW_STREAM)
# Without a buffer size, a whole row group is read at once, and that may be the whole file.
_BUFFER_BYTES = 1 << 20
_TRAINING = re.compile("(partial)?train(ing)?(set|data|split)?")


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
    """Returns the schema, and the batches of rows."""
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


def arrow_table(stream: IO[bytes]) -> Table:
    """Reads one Parquet or Arrow file, with the class names that Hugging Face keeps in it."""
    with _reading():
        schema, batches = _open(stream)

    def records() -> Iterator[dict[str, object]]:
        with _reading():
            for batch in batches:
                for start in range(0, batch.num_rows, HEAD_ROWS):
                    yield from batch.slice(start, HEAD_ROWS).to_pylist(maps_as_pydicts="lossy")

    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"].items()
    except (TypeError, KeyError, ValueError, AttributeError, RecursionError):
        features = ()
    class_names = {column: feature_names(feature) for column, feature in features}
    columns = list(dict.fromkeys(schema.names))
    return Table(columns, True, numbered(records()), class_names=class_names)


def feature_names(feature: object) -> dict[str, str]:
    """Returns the name of each number of a Hugging Face ClassLabel."""
    # A list of labels is a Sequence, a List or a plain list, by the version that wrote it.
    feature = feature[0] if isinstance(feature, list) and feature else feature
    feature = feature.get("feature", feature) if isinstance(feature, dict) else None
    given = feature.get("names") if isinstance(feature, dict) else None
    return {str(n): str(name) for n, name in enumerate(given)} if isinstance(given, list) else {}


def data_files(folder: Path) -> list[Path]:
    """Lists the files of `save_to_disk` or of a Hub repository, without what `map` has cached."""
    return sorted(
        path
        for pattern in ("*", "*/*", "*/*/*")
        for path in folder.glob(pattern)
        if path.suffix in (".parquet", ".arrow") and not path.name.startswith("cache-")
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
        if _is_listed(path, "state.json") and _is_listed(path.parent, "dataset_dict.json")
    )


def _is_listed(path: Path, index: str) -> bool:
    """Says whether a shard or a split is live: saving again leaves the old ones beside it."""
    try:
        state = json.loads(path.with_name(index).read_bytes())
        return path.name in (state.get("splits") or [f["filename"] for f in state["_data_files"]])
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return True


def data_set_table(folder: Path, files: list[Path], request: Request) -> Table:
    """Reads the shards of one split, or of all for prediction."""
    splits: dict[str, list[Path]] = defaultdict(list)
    for path in files:
        name = re.sub(r"-\d{5}.*", "", path.stem)
        is_shard = name != path.stem or name.isdigit()
        splits[path.parent.name if is_shard and not names.is_split(name) else name].append(path)
    for paths in splits.values():
        if len(parents := dict.fromkeys(path.parent for path in paths)) > 1:
            inner = listed(str(parent.relative_to(folder)) for parent in parents)
            raise UserError(f"This holds several data sets. Name one of the folders {inner}.")
    return split_table({name: partial(_shards, paths) for name, paths in splits.items()}, request)


def _shards(paths: list[Path]) -> Table:
    def records() -> Iterator[dict[str, object]]:
        for path in paths:
            with path.open("rb") as stream:
                yield from (row.fields for row in arrow_table(stream).rows)

    with paths[0].open("rb") as stream:
        return replace(arrow_table(stream), rows=numbered(records()))


def split_table(splits: Mapping[str, Callable[[], Table]], request: Request) -> Table:
    """Opens the split that was asked for, or else `train`, or all of them for prediction."""
    asked = request.options.split
    training = [name for name in splits if _TRAINING.fullmatch(names.name_key(name))]
    if asked is not None:
        chosen = next((name for name in splits if name.casefold() == asked.casefold()), None)
        if chosen is None:
            raise UserError(f"There is no split {asked!r}. Give --split one of {listed(splits)}.")
    elif len(splits) == 1:
        chosen = next(iter(splits))
    elif not request.labelled and all(map(names.is_split, splits)):
        return joined({name: opener() for name, opener in splits.items()}, "split")
    # A model that is scored on its training rows looks better than it is.
    elif len(training) == 1 and not request.for_scoring:
        chosen = training[0]
        others = listed(name for name in splits if name != chosen)
        request.warnings.append(
            f"Read the split {chosen!r} and not {others}. --split chooses another."
        )
    else:
        raise UserError(f"There are rows under each of {listed(splits)}. Choose one with --split.")
    return replace(splits[chosen](), split=chosen)


def joined(tables: dict[str, Table], column: str) -> Table:
    """Returns the rows of all the tables, each with its table's name in a new column."""
    records = (row.fields | {column: name} for name, table in tables.items() for row in table.rows)
    columns = [name for table in tables.values() for name in table.columns]
    named = all(table.named for table in tables.values())
    return Table(list(dict.fromkeys([*columns, column])), named, numbered(records))


def rows_of_split(table: Table, asked: str) -> Table:
    """Keeps the rows of one split, where a column says which split each row is of."""
    column = next((name for name in table.columns if names.name_key(name) == "split"), None)
    if column is None:
        raise UserError("There are no splits, and no column `split`. Leave out --split.")

    def rows() -> Iterator[Row]:
        seen: dict[str, None] = {}
        for row in table.rows:
            seen[name := cell_text(row.fields.get(column)).casefold()] = None
            if name == asked.casefold():
                yield row
        if asked.casefold() not in seen:
            raise UserError(f"There is no split {asked!r}. Give --split one of {listed(seen)}.")

    return replace(table, rows=rows(), split=asked)
