"""Reads the sheet that a project starts from: its texts, its labels so far and its other cells."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.dataset import Dataset, label_key
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.spec import Kind
from efl_fairseq.errors import UserError
from efl_fairseq.files import temporary_folder
from efl_fairseq.tables.output_columns import our_columns
from efl_fairseq.tables.readers import (
    Column,
    NoLabels,
    ReadOptions,
    TextColumns,
    choose_texts,
    labels_so_far,
    naming,
    open_table,
    profile_table,
    read_labelled,
    resolve,
)

# The texts are held in memory, and the file itself in one SQLite value.
MAX_ROWS = 1_000_000
MAX_BYTES = 500 * 2**20
# The text columns are chosen by this many rows.
_SAMPLE_ROWS = 2_000
# As much of a row's other columns as a card can show.
_SHOWN_COLUMNS, _SHOWN_CHARACTERS = 20, 200
# Reading flags that say how a file is written, and so do not apply to JSON Lines made from it.
_OF_THE_FILE: dict[str, Any] = dict.fromkeys(
    ("header", "separator", "quote", "encoding", "sheet", "input_format", "split")
)


@dataclass(frozen=True)
class Layout:
    """How the sheet was read. The columns are header names, and empty without a header.

    `possible_labels` are columns that may hold labels, where none surely does.
    """

    name: str
    kind: Kind
    pair: bool
    text_columns: tuple[str, ...] = ()
    pair_column: str | None = None
    label_columns: tuple[str, ...] = ()
    options: ReadOptions = field(default_factory=ReadOptions)
    possible_labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sheet:
    """`rows` are those with a text, and `cells` their other columns, by row number.

    `content` is the file, from which the labelled copy is written.
    """

    layout: Layout
    content: bytes
    rows: list[Example]
    cells: Mapping[int, Mapping[str, str]]
    labels: tuple[str, ...] = ()
    warnings: Sequence[str] = ()


def means_none(name: str) -> bool:
    """Says whether a label is the page's own answer for a text that is in no class."""
    return label_key(name).strip("().") == "none of these"


def read_content(path: Path, options: ReadOptions) -> bytes:
    """Returns the file's bytes or, where the texts are in files of their own, JSON Lines."""
    with naming(path):
        if not (path.is_file() or path.is_dir()):
            raise UserError("This is not a file. Save the texts in one first.")
        if path.stat().st_size > MAX_BYTES:
            raise UserError(_too_much(f"{MAX_BYTES // 2**20} MB"))
        with open_table(path, options, [], labelled=False) as table:
            if path.is_dir() or table.is_linked:
                lines = (json.dumps(row.fields, default=str) + "\n" for row in table.rows)
                return "".join(lines).encode()
        return path.read_bytes()


@contextmanager
def unpacked(content: bytes, name: str) -> Iterator[Path]:
    """Yields a project's copy of its sheet as a file, in a folder that only this user can open."""
    with temporary_folder() as folder:
        path = folder / Path(name).name
        path.write_bytes(content)
        try:
            yield path
        except UserError as error:
            error.args = (str(error).replace(str(path), name),)
            raise


def read_stored_sheet(
    content: bytes, name: str, options: ReadOptions, classes: Collection[str], *, labels: bool
) -> Sheet:
    with unpacked(content, name) as path:
        return read_sheet(path, options, classes, labels=labels)


def read_sheet(
    path: Path, options: ReadOptions, classes: Collection[str] = (), *, labels: bool = True
) -> Sheet:
    """Reads a sheet. `classes` are the user's, and help to tell a column of labels from others."""
    if options.kind == "regression":
        raise UserError("efl label is for classes, not for scores. Leave out --kind regression.")
    content = read_content(path, options)
    warnings: list[str] = []
    with naming(path):
        with open_table(path, options, warnings, labelled=False) as table:
            records = list(islice(table.rows, MAX_ROWS + 1))
        if len(records) > MAX_ROWS:
            raise UserError(_too_much(f"{MAX_ROWS:,} rows"))
        if not records:
            raise UserError("There are no rows to label. Add some texts.")
        sample = profile_table(table, records[:: len(records) // _SAMPLE_ROWS + 1])
        texts = choose_texts(sample, options, None, None, warnings)
        is_gathered = path.is_dir() or table.is_linked
        # Rows go by their numbers in the content that is kept.
        numbers = {r.number: line if is_gathered else r.number for line, r in enumerate(records, 1)}
        read = ((numbers[record.number], *texts.read(record)) for record in records)
        rows = [Example(a, None, b, number) for number, a, b in read if a and b != ""]
        if not rows:
            raise UserError("No row has a text. Give --text-column.")
        # From the whole sheet: a few labels at its top are easily missed by a sample.
        columns = profile_table(table, records)
        sure, possible = labels_so_far(columns, texts, classes) if labels else ([], [])
        if labels and options.label_columns:
            sure = [resolve(columns, name, "--label-column") for name in options.label_columns]
    # A full column in which hardly a value comes twice holds no classes.
    possible = [column for column in possible if column.repeats or column.is_sparse]
    ours = our_columns(table.columns).values()
    data = None
    if any(column.values for column in sure) or (labels and ours):
        # In our own output, the reader tells a person's labels from the model's.
        named = options.label_columns if ours else tuple(map(_argument, sure))
        data = _read_labels(path, replace(options, label_columns=named), texts)
    kind = data.kind if data else options.kind
    layout = Layout(
        name=f"{path.resolve().name}.jsonl" if is_gathered else path.name,
        kind="multilabel" if kind == "multilabel" else "classification",
        pair=texts.second is not None,
        text_columns=tuple(column.title for column in texts.first if column.title),
        pair_column=(texts.second.title or None) if texts.second else None,
        label_columns=data.roles.get("label", ()) if data else (),
        options=replace(options, **_OF_THE_FILE) if is_gathered else options,
        possible_labels=() if data or ours else tuple(map(_argument, possible)),
    )
    # An earlier model's answer on the card would be a suggestion that cannot be hidden.
    hidden = {*ours, *layout.label_columns, *(column.name for column in texts.all)}
    shown = [name for name in table.columns if name not in hidden][:_SHOWN_COLUMNS]
    cells = {numbers[r.number]: kept for r in records if (kept := _filled_cells(r.fields, shown))}
    if data is None:
        return Sheet(layout, content, rows, cells, warnings=warnings)
    given = {(numbers.get(e.row), e.text): _without_none(e.label) for e in data.examples}
    rows = [replace(row, label=given.get((row.row, row.text))) for row in rows]
    names = tuple(name for name in data.labels if not means_none(name))
    # Unlabelled rows and thin classes are what the user has come to mend.
    warnings += [w for w in data.warnings if not w.startswith(("Set aside", "Only", "There is on"))]
    return Sheet(layout, content, rows, cells, names, list(dict.fromkeys(warnings)))


def _too_much(limit: str) -> str:
    return f"The sheet is past the limit of {limit}. Label a sample, and give efl predict the rest."


def _read_labels(path: Path, options: ReadOptions, texts: TextColumns) -> Dataset | None:
    options = replace(
        options,
        text_columns=tuple(map(_argument, texts.first)),
        pair_column=_argument(texts.second) if texts.second else None,
    )
    try:
        data = read_labelled(path, options)
    except NoLabels:
        return None
    except UserError as error:
        raise UserError(f"{error}\nTo start without the sheet's labels: --no-labels.") from error
    if data.kind == "regression":
        raise UserError(
            f"{path}: The labels are scores, and efl label is for classes. Give "
            "--kind classification, or --no-labels to start without them."
        )
    return data


def _without_none(label: Label | None) -> Label | None:
    if isinstance(label, tuple):
        return tuple(name for name in label if not means_none(name))
    return () if means_none(str(label)) else label


def _filled_cells(fields: Mapping[str, object], names: Sequence[str]) -> dict[str, str]:
    texts = {name: cell_text(fields.get(name))[:_SHOWN_CHARACTERS] for name in names}
    return {name: text for name, text in texts.items() if text}


def _argument(column: Column) -> str:
    return column.title or str(column.number)
