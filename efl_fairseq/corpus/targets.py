"""Labels that come from Python, of any plain type, and the way back to them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from efl_fairseq.corpus.examples import Label
from efl_fairseq.corpus.inputs import as_list
from efl_fairseq.errors import UserError

Form = Literal["single", "lists", "indicator"]


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    # pandas.NA cannot be compared, only recognised.
    return value is None or type(value).__name__ == "NAType" or value != value


def name_of(value: Any) -> str:
    """1 and 1.0 are one label in Python, so they have one name."""
    value = value.item() if hasattr(value, "item") else value
    if not isinstance(value, str | int | float) or value in (math.inf, -math.inf):
        raise UserError(f"The label {value!r} is not a string, a number or a boolean. Convert it.")
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


@dataclass(frozen=True)
class Targets:
    """`classes` are the labels as they were given, in the order of `classes_`.

    Multi-label rows come as lists of labels, or as an indicator matrix with a column a label.
    """

    classes: tuple[Any, ...]
    form: Form

    @classmethod
    def read(cls, y: Any, described: Iterable[Any] = ()) -> tuple[Self, list[Label | None]]:
        rows = as_list(y.toarray() if hasattr(y, "toarray") else y, "labels")
        shape: tuple[int, ...] = getattr(y, "shape", ())
        if len(shape) == 2 and shape[1] == 1:
            rows, shape = [row[0] for row in rows], ()
        nested = [isinstance(row, list | tuple | set | frozenset) for row in rows]
        if not any(nested):
            values = [row for row in rows if not is_missing(row)]
            labels: list[Label | None] = [None if is_missing(r) else name_of(r) for r in rows]
            return cls(_sorted(values, described), "single"), labels
        if not all(nested):
            raise UserError(
                f"The label at index {nested.index(False)} is not a list, as others are."
            )
        if len(shape) == 2 or _is_indicator(rows):
            if not _is_indicator(rows):
                raise UserError("A matrix of labels may hold only 0 and 1, with a column a label.")
            columns = tuple(as_list(getattr(y, "columns", range(len(rows[0]))), "columns"))
            names = [name_of(column) for column in columns]
            marked = (zip(names, row, strict=True) for row in rows)
            return cls(columns, "indicator"), [tuple(n for n, on in row if on) for row in marked]
        values = [value for row in rows for value in as_list(list(row), "labels")]
        return cls(_sorted(values, described), "lists"), [tuple(map(name_of, r)) for r in rows]

    @property
    def names(self) -> list[str]:
        return [name_of(value) for value in self.classes]

    def with_names(self, names: Iterable[str], earlier: Mapping[str, Any]) -> Self:
        """Adds the labels of a continued model, with the types that it had for them."""
        if self.form == "indicator":
            return self
        known = set(self.names)
        added = [earlier.get(name, name) for name in names if name not in known]
        return type(self)(_sorted(self.classes, added), self.form)


def _is_indicator(rows: list[Any]) -> bool:
    width = len(rows[0])
    even = width > 1 and all(not isinstance(r, set | frozenset) and len(r) == width for r in rows)
    return even and all(value in (0, 1) for row in rows for value in row)


def _sorted(values: Iterable[Any], extra: Iterable[Any]) -> tuple[Any, ...]:
    by_name = {name_of(value): value for value in as_list(list(extra), "labels")}
    by_name |= {name_of(value): value for value in values}
    try:
        return tuple(sorted(by_name.values()))
    except TypeError:
        raise UserError("The labels mix strings and numbers. Give them all one type.") from None
