"""Several labels for one row: a list, a delimited cell, or a 0/1 column for each label."""

import re
from collections import Counter
from collections.abc import Collection

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers.fasttext import prefixed_labels
from efl_fairseq.tables.readers.profile import NO, YES
from efl_fairseq.tables.readers.structures import structured
from efl_fairseq.tables.readers.table import Row

Names = tuple[str, ...]
SEPARATORS = "|;,\n"

# doccano joins labels with it. At the end of `C#` it joins nothing.
HASH = re.compile(r"(?<=[^\s#])#(?=[^\s#])")

_BRACKETED = re.compile(r"\[[^][]*\]|\{[^{}]*\}")


def as_list(cell: object) -> Names | None:
    """A list, one that was written into a cell, such as `['a', 'b']`, or fastText's labels."""
    if isinstance(value := structured(cell), list):
        return tuple(filter(None, map(cell_text, value)))
    return prefixed_labels(cell.strip()) if isinstance(cell, str) else None


def are_bare_lists(texts: Collection[str], separator: str | None) -> bool:
    """`[a]` and `[a, b]`, as Java, Spark and Postgres write lists. `[bug]` alone is a name."""
    is_split = any((separator or ",") in text or len(text) == 2 for text in texts)
    return is_split and all(map(_BRACKETED.fullmatch, texts))


def split_cell(text: str, separator: str | None) -> Names:
    parts = HASH.split(text) if separator == "#" else text.split(separator) if separator else [text]
    return tuple(filter(None, map(str.strip, parts)))


def likeliest_separator(texts: Collection[str]) -> str | None:
    counts = {mark: sum(mark in text for text in texts) for mark in SEPARATORS}
    if any(counts.values()):
        return max(counts, key=counts.__getitem__)
    # In `FOOD#PRICE` and `FOOD#QUALITY`, no part is a label by itself.
    parts = {part for text in texts if HASH.search(text) for part in HASH.split(text)}
    return None if parts.isdisjoint(texts) else "#"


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


def read_flags(row: Row, columns: Collection[str]) -> Names | None:
    """None if every cell is blank: such a row has not been labelled."""
    marks = {
        name: label_key(cell_text(cell)) for name, cell in row.fields.items() if name in columns
    }
    for name, mark in marks.items():
        if mark and mark not in YES | NO:
            raise UserError(
                f"Row {row.number} has {mark[:40]!r} under {name!r}. With a column for each "
                "label, a cell is 0 or 1. Mend it, or give one --label-column."
            )
    return tuple(name for name in marks if marks[name] in YES) if any(marks.values()) else None
