"""Several labels for one row: a list, a delimited cell, or a 0/1 column for each label."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.corpus.readers.profile import NO, YES, Column
from efl_fairseq.corpus.readers.table import Row
from efl_fairseq.errors import UserError

Names = tuple[str, ...]
SEPARATORS = "|;,\n"

_ITEM = r"""'([^']*)'|"([^"]*)"|(-?\d+(?:\.0)?)(?![\d.])"""
_WRITTEN_LIST = re.compile(rf"\[\s*(?:(?:{_ITEM})[\s,]*)*\]")


def as_list(cell: object) -> Names | None:
    """A JSON list, or one that pandas or numpy wrote into a cell, such as `['a', 'b']`."""
    if isinstance(cell, list):
        return tuple(filter(None, map(cell_text, cell)))
    if isinstance(cell, str) and _WRITTEN_LIST.fullmatch(cell.strip()):
        return tuple(filter(None, ("".join(item).strip() for item in re.findall(_ITEM, cell))))
    return None


def split_cell(text: str, separator: str | None) -> Names:
    parts = text.split(separator) if separator else [text]
    return tuple(filter(None, map(str.strip, parts)))


def likeliest_separator(texts: Collection[str]) -> str | None:
    counts = {mark: sum(mark in text for text in texts) for mark in SEPARATORS}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def parts_recur(texts: Collection[str], separator: str) -> bool:
    """Whether what the separator parts are labels in their own right, met in other company."""
    cells = {frozenset(map(label_key, split_cell(text, separator))) for text in texts}
    company = Counter(part for cell in cells for part in cell)
    parts = {part for cell in cells if len(cell) > 1 for part in cell}
    return sum(company[part] > 1 for part in parts) > 0.6 * len(parts)


def unpack_indicators(sets: list[Names | None]) -> list[Names | None]:
    """Lists such as `[0, 1, 0]` mark labels by position, from 0. Others are left as they are."""
    keys = [tuple(map(label_key, names)) for names in sets if names is not None]
    if len(set(map(len, keys))) != 1 or len(keys[0]) < 2 or set().union(*keys) != {"0", "1"}:
        return sets
    return [
        names and tuple(str(i) for i, mark in enumerate(names) if label_key(mark) == "1")
        for names in sets
    ]


def read_flags(row: Row, columns: Sequence[Column]) -> Names | None:
    """None if every cell is blank: such a row has not been labelled."""
    marks = {column.name: label_key(cell_text(row.fields.get(column.name))) for column in columns}
    for name, mark in marks.items():
        if mark and mark not in YES | NO:
            raise UserError(
                f"Row {row.number} has {mark[:40]!r} under {name!r}. With a column for each "
                "label, a cell is 0 or 1. Mend it, or give one --label-column."
            )
    return tuple(name for name in marks if marks[name] in YES) if any(marks.values()) else None
