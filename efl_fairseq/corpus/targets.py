"""Reads labels that come from Python, of any plain type, and gives predictions in that type.

Stored pickles name `Targets` in this module.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from efl_fairseq.corpus.dataset import label_key, label_names
from efl_fairseq.corpus.examples import Label
from efl_fairseq.corpus.inputs import as_list, column_names, is_missing
from efl_fairseq.corpus.metrics import indicators
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError

Form = Literal["single", "lists", "indicator"]
# In a model's `about`.
STORED = "python_labels"
# Ratings in half stars are classes. More fractions than this are measurements.
_MOST_FRACTIONAL_CLASSES = 20


def name_of(value: Any) -> str:
    """Returns a label's name. 1 and 1.0 are one label in Python, so they have one name."""
    value = value.item() if hasattr(value, "item") else value
    if not isinstance(value, str | int | float) or value in (math.inf, -math.inf):
        raise UserError(f"The label {value!r} is not a string, a number or a boolean. Convert it.")
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


@dataclass(frozen=True)
class Targets:
    """Pairs `classes`, the labels as they were given, with `names`, the model's for each of them.

    Multi-label rows come as lists of labels, or as an indicator matrix with a column a label.
    """

    classes: tuple[Any, ...] = ()
    names: tuple[str, ...] = ()
    form: Form = "single"

    @classmethod
    def of_model(cls, spec: TaskSpec, about: Mapping[str, Any]) -> Self:
        """Returns the classes that a model was fitted on, or else its labels as strings."""
        if stored := about.get(STORED):
            classes = tuple(stored["classes"])
            names = tuple(stored.get("names", map(name_of, classes)))
            if set(names) == set(spec.labels) or (
                stored["form"] == "indicator" and set(names) < set(spec.labels)
            ):
                return cls(classes, names, stored["form"])
        names = tuple(sorted(spec.labels))
        return cls(names, names, "lists" if spec.kind == "multilabel" else "single")

    def name(self, value: Any) -> str:
        """Returns the name of the class that equals a value, as True does 1, or else its own."""
        name = name_of(value)
        return self.names[self.classes.index(value)] if value in self.classes else name

    def value(self, name: Any) -> Any:
        """Returns the class that has this name."""
        return self._by_name.get(name, name)

    @cached_property
    def _by_name(self) -> dict[str, Any]:
        return dict(zip(self.names, self.classes, strict=True))

    def array(self) -> np.ndarray:
        """Returns scikit-learn's `classes_`."""
        if self.form == "indicator" and len(self.classes) <= 2:
            # Scorers take two strings or numbers for a binary task, and leave objects alone.
            return np.arange(len(self.classes)).astype(object)
        strings = all(isinstance(value, str) for value in self.classes)
        return np.array(self.classes, dtype=object if strings else None)

    def several(self, labels: Sequence[Label | None]) -> Any:
        """Returns multi-label predictions in the form that was fitted."""
        rows = [tuple(x for x in label_names(label) if x in self.names) for label in labels]
        marks = indicators(rows, self.names)
        if self.form == "indicator":
            return marks.astype(int)
        return [self.array()[row].tolist() for row in marks]

    def read(self, y: Any) -> tuple[Self, list[Label | None]]:
        """Returns the classes of `y`, commonest first, and each row's names.

        These classes keep their names. A matrix's columns are these classes, by name or else in
        order.
        """
        form, rows = _read_rows(y, self.form)
        kept = [row for row in rows if row is not None]
        if form == "indicator":
            classes = as_list(getattr(y, "columns", range(len(kept[0]))), "columns")
            names = column_names(y)
            is_named = set(names) & set(self.classes) or len(names) not in (0, len(self.classes))
            if self.classes and not is_named:
                if len(classes) != len(self.classes):
                    raise UserError(f"The matrix needs {len(self.classes)} columns, one a class.")
                classes = list(self.classes)
            rows = [row and [c for c, on in zip(classes, row, strict=True) if on] for row in rows]
        else:
            values = [value for row in kept for value in row if name_of(value)]
            classes = [value for value, _ in Counter(values).most_common()]
        name = {value: self.name(value) for value in classes}
        labels: list[Label | None] = [None] * len(rows)
        for index, row in enumerate(rows):
            if row is not None:
                names = tuple(name[value] for value in row if value in name)
                labels[index] = names[0] if form == "single" else names
        return type(self)(tuple(classes), tuple(map(name.__getitem__, classes)), form), labels

    def joined(self, earlier: "Targets", more: Iterable[Any]) -> Self:
        """Returns a continued model's classes, these and `more`, in that model's form."""
        names = dict(zip(earlier.classes + self.classes, earlier.names + self.names, strict=True))
        names |= {value: name_of(value) for value in more if value not in names}
        form = earlier.form if earlier.classes else self.form
        return type(self)(tuple(names), tuple(names.values()), form)

    def covering(self, labels: Sequence[str]) -> Self:
        """Returns one class for each of a model's labels, in the order of `classes_`."""
        values: dict[str, Any] = {}
        for value, name in zip(self.classes, self.names, strict=True):
            values.setdefault(_among(name, labels), value)
        names = [name for name in dict.fromkeys([*values, *labels]) if name in labels]
        if len({isinstance(values.get(name, name), str) for name in names}) > 1:
            raise UserError("The labels mix strings and numbers. Give them all one type.")
        if self.form != "indicator":
            names.sort(key=lambda name: (values.get(name, name), name))
        return type(self)(tuple(values.get(name, name) for name in names), tuple(names), self.form)

    def to_dict(self) -> dict[str, Any]:
        return {"classes": list(self.classes), "names": list(self.names), "form": self.form}

    def same(self, true: Label | None, predicted: Label | None) -> bool:
        """Returns whether a row's names, however they are spelt, are those that were predicted."""
        names = {_among(name, self.names) for name in label_names(true)}
        return names == set(label_names(predicted)) & set(self.names)

    def check_discrete(self, rows: int) -> None:
        """Refuses the targets of a regression, where each value would become a class."""
        if any(isinstance(value, float) and not value.is_integer() for value in self.classes) and (
            len(self.classes) > min(rows / 2, _MOST_FRACTIONAL_CLASSES)
        ):
            raise UserError(
                "Unknown label type: continuous. Use EntailmentRegressor or, if these numbers are "
                "classes, describe each."
            )


def _read_rows(y: Any, fitted: Form) -> tuple[Form, list[list[Any] | None]]:
    """Returns the form of `y`, and a list of values for each row, or None where it is blank.

    The `fitted` form settles whether lists of 0 and 1, or one column of them, are a matrix.
    """
    given = as_list(y, "labels")
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) == 2 and shape[1] == 1 and (fitted == "single" or not _is_indicator(given)):
        given, shape = [row[0] for row in given], ()
    kept = {index: row for index, row in enumerate(given) if not _is_blank(row)}
    flat = [i for i, row in kept.items() if not isinstance(row, list | tuple | set | frozenset)]
    if len(flat) == len(kept):
        return "single", [[row] if index in kept else None for index, row in enumerate(given)]
    if flat:
        raise UserError(f"The label at index {flat[0]} is not a list, as others are.")
    rows = [as_list(list(row), "labels") if i in kept else None for i, row in enumerate(given)]
    is_matrix = _is_indicator([row for row in rows if row is not None])
    if len(shape) == 2 and not is_matrix:
        raise UserError("A matrix of labels may hold only 0 and 1, with a column a label.")
    are_sets = any(isinstance(row, set | frozenset) for row in given)
    is_wide = is_matrix and len(next(iter(kept.values()))) > 1
    if len(shape) == 2 or (is_wide and fitted != "lists" and not are_sets):
        return "indicator", rows
    return "lists", rows


def _among(name: str, labels: Sequence[str]) -> str:
    if name in labels:
        return name
    return next((label for label in labels if label_key(label) == label_key(name)), name)


def _is_blank(row: Any) -> bool:
    """An empty list is not blank: it says that no label applies."""
    if isinstance(row, list | tuple):
        return bool(row) and all(map(is_missing, row))
    return is_missing(row)


def _is_indicator(rows: list[list[Any]]) -> bool:
    even = all(len(row) == len(rows[0]) for row in rows)
    return even and all(not is_missing(value) and value in (0, 1) for row in rows for value in row)


def read_values(y: Any) -> list[float | None]:
    """Returns the targets of a regression, with None where one is missing."""
    values: list[float | None] = []
    for index, row in enumerate(as_list(y, "targets")):
        value = row[0] if isinstance(row, list) and len(row) == 1 else row
        if not is_missing(value) and not (isinstance(value, int | float) and math.isfinite(value)):
            raise UserError(f"The target at index {index} is {value!r}. Give a finite number.")
        values.append(None if is_missing(value) else float(value))
    return values
