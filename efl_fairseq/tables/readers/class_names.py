"""What written labels stand for: a class's name behind its number or prefix, or no label at all."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.corpus.examples import Label
from efl_fairseq.tables.readers.fasttext import PREFIX
from efl_fairseq.tables.readers.label_sets import as_list
from efl_fairseq.tables.readers.profile import Column
from efl_fairseq.tables.readers.table import Row


def feature_names(feature: object) -> dict[str, str]:
    """Hugging Face stores a ClassLabel as a number, and its names beside the rows."""
    # A list of labels is a Sequence, a List or a plain list, by the version that wrote it.
    feature = feature[0] if isinstance(feature, list) and feature else feature
    feature = feature.get("feature", feature) if isinstance(feature, dict) else None
    given = feature.get("names") if isinstance(feature, dict) else None
    return {str(n): str(name) for n, name in enumerate(given)} if isinstance(given, list) else {}


def names_beside(
    column: Column, columns: Sequence[Column], rows: Sequence[Row]
) -> tuple[Column, dict[str, str]] | None:
    """A column such as `label_text`, which gives each number one name of its own."""
    stem = column.key.removesuffix("s").removesuffix("id")
    keys = {stem + s + ending for s in ("", "s") for ending in ("text", "name", "str")}
    for other in (c for c in columns if column.title and c.key.removesuffix("s") in keys):
        pairs = {
            (label_key(number), name)
            for row in rows
            for number, name in zip(_items(row, column), _items(row, other), strict=False)
            if name
        }
        found = {number: name for number, name in pairs if number.isdigit()}
        numbered = sum(number != "-1" and number != "" for number, _ in pairs)
        taken = set(map(label_key, found.values()))
        if found and numbered == len(found) == len(taken):
            # With a name of its own, -1 is a class. Looked up in a list, it gets the last name.
            minus = [name for number, name in pairs if number == "-1"]
            is_class = len(minus) == 1 and label_key(minus[0]) not in taken
            return other, found | ({"-1": minus[0]} if is_class and _is_name(minus[0]) else {})
    return None


def _items(row: Row, column: Column) -> tuple[str, ...]:
    cell = row.fields.get(column.name)
    return as_list(cell) or (cell_text(cell),)


def _is_name(text: str) -> bool:
    return not re.fullmatch(r"un(label|known).*|no.?label|none|null|n/?an?|-1|\?", text.lower())


@dataclass
class Renaming:
    """A model that knows a label as it is written, keeps it so. `made` is what was renamed."""

    names: Mapping[str, str]
    known: Collection[str]
    made: dict[str, str] = field(default_factory=dict)

    def __call__(self, label: Label | None) -> Label | None:
        if isinstance(label, tuple):
            return tuple(map(self._name, label))
        return self._name(label) if isinstance(label, str) else label

    def _name(self, written: str) -> str:
        if not self.names and not written.startswith(PREFIX):
            return written
        key = label_key(written)
        name = self.names.get(key) or written.removeprefix(PREFIX)
        if key in self.known or name == written:
            return written
        self.made[written] = name
        return name
