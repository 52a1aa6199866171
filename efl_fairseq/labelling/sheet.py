"""Reads the sheet that a project starts from: its texts, and the labels that it already has."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from efl_fairseq.corpus.dataset import Dataset, label_key
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.spec import Kind
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import ReadOptions, names, read_labelled
from efl_fairseq.tables.readers.profile import Column, profile, resolve
from efl_fairseq.tables.readers.sources import naming, open_table
from efl_fairseq.tables.readers.text_columns import TextColumns, choose_texts

# The texts are held in memory, and the file itself in one SQLite value.
MAX_ROWS = 1_000_000
MAX_BYTES = 500 * 2**20
_SAMPLE_ROWS = 2_000


@dataclass(frozen=True)
class Layout:
    """How the sheet was read. The columns are header names, and empty without a header."""

    name: str
    kind: Kind
    pair: bool
    text_columns: tuple[str, ...] = ()
    pair_column: str | None = None
    label_columns: tuple[str, ...] = ()
    options: ReadOptions = field(default_factory=ReadOptions)


@dataclass(frozen=True)
class Sheet:
    """`rows` are those with a text. `content` is the file, from which the result is written."""

    layout: Layout
    content: bytes
    rows: list[Example]
    labels: tuple[str, ...] = ()
    warnings: Sequence[str] = ()


def read_content(path: Path, options: ReadOptions) -> bytes:
    """A folder of texts is kept as JSON Lines."""
    with naming(path):
        if path.is_dir():
            with open_table(path, options, [], labelled=False) as table:
                return "".join(json.dumps(row.fields) + "\n" for row in table.rows).encode()
        if not path.is_file():
            raise UserError("This is not a file. Save the texts in one first.")
        if path.stat().st_size > MAX_BYTES:
            raise UserError(_too_much(f"{MAX_BYTES // 2**20} MB"))
        return path.read_bytes()


def read_sheet(
    path: Path, options: ReadOptions, classes: Collection[str] = (), *, labels: bool = True
) -> Sheet:
    """`classes` are the user's own, and help to tell a column of labels from any other."""
    if options.kind == "regression":
        raise UserError("efl label is for classes, not for scores. Leave out --kind regression.")
    content = read_content(path, options)
    warnings: list[str] = []
    with naming(path):
        with open_table(path, options, warnings, labelled=False) as table:
            cells = list(islice(table.rows, MAX_ROWS + 1))
        if len(cells) > MAX_ROWS:
            raise UserError(_too_much(f"{MAX_ROWS:,} rows"))
        if not cells:
            raise UserError("There are no rows to label. Add some texts.")
        columns = profile(table, cells[:: len(cells) // _SAMPLE_ROWS + 1])
        texts = choose_texts(columns, options, None, None, warnings)
        read = ((row.number, *texts.read(row)) for row in cells)
        rows = [Example(a, None, b, number) for number, a, b in read if a and b != ""]
        if not rows:
            raise UserError("No row has a text. Give --text-column.")
    # From the whole sheet: a few labels at its top are easily missed by a sample.
    data = _labelled(path, options, texts, profile(table, cells), classes) if labels else None
    kind = data.kind if data else options.kind
    layout = Layout(
        name=f"{path.resolve().name}.jsonl" if path.is_dir() else path.name,
        kind="multilabel" if kind == "multilabel" else "classification",
        pair=texts.second is not None,
        text_columns=tuple(column.title for column in texts.first if column.title),
        pair_column=(texts.second.title or None) if texts.second else None,
        label_columns=data.roles.get("label", ()) if data else (),
        options=options,
    )
    if data is None:
        return Sheet(layout, content, rows, warnings=warnings)
    given: dict[tuple[int, str], Label | None] = {(e.row, e.text): e.label for e in data.examples}
    rows = [replace(row, label=given.get((row.row, row.text))) for row in rows]
    # Unlabelled rows and thin classes are what the user has come to mend.
    warnings += [w for w in data.warnings if not w.startswith(("Set aside", "Only", "There is on"))]
    return Sheet(layout, content, rows, tuple(data.labels), list(dict.fromkeys(warnings)))


def _too_much(limit: str) -> str:
    return f"The sheet is past the limit of {limit}. Label a sample, and give efl predict the rest."


def _labelled(
    path: Path,
    options: ReadOptions,
    texts: TextColumns,
    whole: list[Column],
    classes: Collection[str],
) -> Dataset | None:
    """Most sheets that come here have no labels, so a column must show that it holds them."""
    known = set(map(label_key, classes))
    free = [column for column in whole if column.name not in {text.name for text in texts.all}]
    if options.label_columns:
        if not any(resolve(whole, name, "--label-column").values for name in options.label_columns):
            return None
    elif flags := [c for c in free if label_key(c.title) in known and c.is_flag]:
        options = replace(options, label_columns=tuple(column.name for column in flags))
    elif not any(_is_named(column) and column.values for column in free):
        holding = [c for c in free if known and len(c.distinct & known) > len(c.distinct) / 2]
        holding = [c for c in holding if not (c.title and all(map(str.isdigit, c.distinct)))]
        if len(holding) != 1:
            return None
        options = replace(options, label_columns=(_argument(holding[0]),))
    options = replace(
        options,
        text_columns=tuple(map(_argument, texts.first)),
        pair_column=_argument(texts.second) if texts.second else None,
    )
    try:
        data = read_labelled(path, options)
    except UserError as error:
        raise UserError(f"{error}\nTo start without the sheet's labels: --no-labels.") from error
    if data.kind == "regression":
        raise UserError(
            f"{path}: The labels are scores, and efl label is for classes. Give "
            "--kind classification, or --no-labels to start without them."
        )
    return data


def _is_named(column: Column) -> bool:
    return names.ends_with(column.title, names.LABEL_RANKS[0] | names.LABEL_RANKS[1])


def _argument(column: Column) -> str:
    return column.title or str(column.number)
