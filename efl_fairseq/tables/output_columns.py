"""Names the columns that efl adds to a user's rows, and finds them again in a file.

`label` is for people to read and correct. `model_label` starts as a copy of it, so a correction is
any row in which the two differ.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.errors import UserError, listed

LABEL, MODEL_LABEL, STATUS, SOURCE = "label", "model_label", "label_status", "label_source"
STATUSES = ("ok", "review", "none", "empty")
_APPROVALS = {"ok", "correct", "right", "confirmed", "checked", "verified", "approved"}
# What a person ticks a right label with, and the names of a column for such ticks.
RIGHT = _APPROVALS | {"1", "true", "yes", "y", "x", "okay", "✓", "✔", "✅"}
VERDICT = _APPROVALS | {"iscorrect", "reviewed"}

_DECISION = (LABEL, MODEL_LABEL, STATUS)
_OPTIONAL = ("top", "similar", "words")
_SCORE = re.compile("scores?|score_.+", re.DOTALL)


def our_columns(columns: Iterable[str]) -> dict[str, str]:
    """Maps each column that efl wrote to its name in the file. It is empty for any other file.

    Ours has the prefix `efl_` where a workbook needed the plain name for a column of the user's.
    """
    places = {column: place for place, column in enumerate(columns)}
    in_file = {re.sub("^(efl_)+", "", column): column for column in sorted(places, key=len)}
    if not all(name in in_file for name in _DECISION):
        return {}
    first, last = places[in_file[LABEL]], places[in_file[MODEL_LABEL]]

    def is_ours(name: str, place: int) -> bool:
        if name in _OPTIONAL:
            return first < place < last
        return name in (*_DECISION, SOURCE) or (place > first and bool(_SCORE.fullmatch(name)))

    return {name: column for name, column in in_file.items() if is_ours(name, places[column])}


def verdict_columns(columns: Iterable[str], label: str) -> list[str]:
    """Returns the columns in which a person may have ticked the right labels.

    One such as `verified` that stands before our `label` came with the input, and is no verdict.
    """
    verdicts, names = [], {"confirmed"}
    for column in columns:
        if column == label:
            names = VERDICT
        elif re.sub(r"[\W_]", "", column.lower()) in names:
            verdicts.append(column)
    return verdicts


def reviewed_decision(fields: Mapping[str, object], ours: Mapping[str, str]) -> dict[str, object]:
    """Returns a row's label, model's label and status if a person gave, changed or ticked it."""
    keys = {name: label_key(cell_text(fields.get(column))) for name, column in ours.items()}
    marks = [fields[column] for column in verdict_columns(fields, ours[LABEL])]
    is_reviewed = (
        keys[LABEL] != keys[MODEL_LABEL]
        or keys.get(SOURCE) == "person"
        or keys[STATUS] in RIGHT - {"ok"}
        or any(label_key(cell_text(mark)) in RIGHT for mark in marks)
    )
    return {name: fields.get(ours[name]) for name in _DECISION} if is_reviewed else {}


@dataclass(frozen=True)
class ColumnNames:
    """Maps the `given` columns of the input, and the `added` ones, to their names in the output.

    An added column that takes the place of one from an earlier run has that column's name.
    """

    given: dict[str, str]
    added: dict[str, str]

    @classmethod
    def of(
        cls,
        columns: Sequence[str],
        added: Sequence[str],
        *,
        needed: Collection[str] = (),
        computed: Collection[str] = (),
        ignore_case: bool = False,
    ) -> Self:
        """Names the columns. One of the user's that is in the way becomes `input_NAME`.

        So does one from an earlier run that this run does not fill. Where a workbook finds the
        user's column by name (`needed`) or fills it by formulas (`computed`), ours is `efl_NAME`.
        """
        key = str.casefold if ignore_case else str
        earlier = {
            n: column for n, column in our_columns(columns).items() if column not in computed
        }
        given, ours = {column: column for column in columns}, {name: name for name in added}
        taken = {*map(key, columns), *map(key, added)}

        def unused(name: str, prefix: str) -> str:
            name = prefix + name
            while key(name) in taken:
                name = prefix + name
            taken.add(key(name))
            return name

        ours |= {name: earlier[name] for name in added if name in earlier}
        new = {key(name): name for name in added if name not in earlier}
        outdated = [column for name, column in earlier.items() if name not in (*added, SOURCE)]
        for column in columns:
            clash = new.get(key(column))
            if column in needed or column in computed:
                if clash:
                    ours[clash] = unused(clash, "efl_")
            elif clash or column in outdated:
                given[column] = unused(column, "input_")
        return cls(given, ours)

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.given.values(), *self.added.values()]))

    def row(self, fields: Mapping[str, object], values: Mapping[str, object]) -> dict[str, object]:
        """Joins an input row's `fields` and the added `values`, under their names in the output."""
        names = self
        # In a stream, any row may bring a column of its own.
        if fields.keys() - self.given.keys():
            names = self.of(list({**self.given, **fields}), list(self.added))
        row = {names.given[name]: value for name, value in fields.items()}
        return row | {names.added[name]: value for name, value in values.items()}

    def cells(self, fields: Mapping[str, object], values: Mapping[str, object]) -> list[object]:
        """Returns the same as the cells of a table, whose header is already written."""
        if late := fields.keys() - self.given.keys():
            raise UserError(
                f"The column {listed(sorted(late))} first appears after the header was written. "
                "Write to a file with -o, or give --format jsonl."
            )
        return list(map(self.row(fields, values).get, self.columns))
