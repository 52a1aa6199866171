"""A file that gives each label a sentence, or several to choose from."""

import re
from collections.abc import Iterable
from pathlib import Path

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.options import ReadOptions
from efl_fairseq.tables.readers.sources import naming, open_table
from efl_fairseq.tables.readers.table import Row

Entry = tuple[int, object, object]

_DESCRIPTION = names.TEXT | {"descriptions", "hypothesis", "definition", "meaning"}
_LABEL = names.LABEL | {"name"}
_SHAPES = "Give a JSON object, a table of label and description, or lines of LABEL=TEXT."


def read_descriptions(path: Path) -> dict[str, list[str]]:
    """Each label's descriptions, in the file's order."""
    described: dict[str, list[str]] = {}
    spelling: dict[str, str] = {}
    with naming(path):
        for number, label_cell, text_cell in _entries(path):
            label, cells = (
                cell_text(label_cell),
                text_cell if isinstance(text_cell, list) else [text_cell],
            )
            texts = ["" if isinstance(cell, list | dict) else cell_text(cell) for cell in cells]
            if not (label and texts and all(texts)):
                raise UserError(f"Entry {number} is not a label with a description. {_SHAPES}")
            label = spelling.setdefault(label_key(label), label)
            described[label] = list(dict.fromkeys([*described.get(label, ()), *texts]))
        if not described:
            raise UserError(f"There are no descriptions. {_SHAPES}")
    return described


def _rows(path: Path, input_format: str | None = None) -> tuple[list[Row], bool]:
    """Every row, the header too: each label comes once, so only its names can mark a header."""
    options = ReadOptions(header=False, input_format=input_format)
    with open_table(path, options, [], labelled=True) as table:
        return [row for row in table.rows if any(map(cell_text, row.fields.values()))], table.named


def _entries(path: Path) -> Iterable[Entry]:
    lines = [(row.number, cell_text(*row.fields.values())) for row in _lines(path)]
    lines = [(number, line) for number, line in lines if not re.match("#( |$)", line)]
    if lines and re.match(r'[^\t"{\[,;=]+=', lines[0][1]):
        return [(number, *line.partition("=")[::2]) for number, line in lines]
    rows, named = _rows(path)
    if named and len(rows) == 1 and not _header(list(rows[0].fields)):
        return [(number, *item) for number, item in enumerate(rows[0].fields.items(), 1)]
    if not rows:
        return []
    keys = [key for key in rows[0].fields if any(cell_text(r.fields.get(key)) for r in rows)]
    for index, row in enumerate(rows[:5]):
        if found := _header(keys if named else [cell_text(row.fields[key]) for key in keys]):
            keys, rows = [keys[position] for position in found], rows[0 if named else index + 1 :]
            break
    if len(keys) != 2:
        raise UserError(f"There are not two columns to read. {_SHAPES}")
    return [(row.number, row.fields.get(keys[0]), row.fields.get(keys[1])) for row in rows]


def _lines(path: Path) -> list[Row]:
    is_text = path.is_file() and path.suffix.lower() not in (".xlsx", ".xlsm")
    return _rows(path, "lines")[0] if is_text else []


def _header(cells: list[str]) -> tuple[int, int] | None:
    """Where the label and the description are, if these cells name them."""
    keys = [names.name_key(cell) for cell in cells]
    label = next((index for index, key in enumerate(keys) if key in _LABEL), None)
    text = next((index for index, key in enumerate(keys) if key in _DESCRIPTION), None)
    return None if label is None or text is None else (label, text)
