"""Reads texts that come from Python: lists, numpy arrays, pandas objects and dataset columns."""

import logging
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

from efl_fairseq.corpus.cells import MAX_TEXT_CHARACTERS, cell_text
from efl_fairseq.corpus.examples import Example
from efl_fairseq.errors import UserError, listed

logger = logging.getLogger(__name__)


def is_missing(value: Any) -> bool:
    """Returns whether a value is blank, None, NaN or pandas.NA."""
    if isinstance(value, str):
        return not cell_text(value)
    # pandas.NA cannot be compared, only recognised.
    return value is None or type(value).__name__ == "NAType" or (value != value) is True


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def as_list(values: Any, what: str) -> list[Any]:
    """Returns the rows as plain Python values. Whole numbers stay whole beside a missing one."""
    if isinstance(values, str | bytes):
        raise UserError(f"The {what} must be a list. For one, write [{values[:20]!r}].")
    if hasattr(values, "toarray"):
        values = values.toarray()
    if isinstance(values, Mapping | Set) or not isinstance(values, Iterable):
        raise UserError(f"The {what} must be a list or a column, not {type(values).__name__}.")
    # Iterating over a data frame would give its column names.
    if hasattr(values, "itertuples"):
        return [[*map(_plain, row)] for row in values.itertuples(index=False, name=None)]
    readers = ("to_pylist", "to_list", "tolist", "to_numpy")
    read = next((getattr(values, name) for name in readers if hasattr(values, name)), None)
    return [*map(_plain, read() if read else values)]


def column_names(table: Any) -> tuple[str, ...]:
    """Returns the names of a data frame's columns, if each has a name of its own."""
    names = tuple(getattr(table, "columns", ()))
    named = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return names if named else ()


def by_name(table: Any, wanted: Sequence[str]) -> Any:
    """Puts a frame's columns in the order of `wanted`. Renamed columns are taken as they stand."""
    names = column_names(table)
    if not names or not wanted:
        return table
    if set(wanted) <= set(names):
        return table[list(wanted)]
    shared = set(names) & set(wanted)
    in_place = {name for name, usual in zip(names, wanted, strict=False) if name == usual}
    if shared and (len(names) != len(wanted) or shared != in_place):
        raise UserError(
            f"The model was fitted on the columns {listed(wanted)}, and these are "
            f"{listed(names)}. Give the same columns."
        )
    logger.warning("The columns %s are taken for %s.", listed(names), listed(wanted))
    return table


def are_pairs(rows: Sequence[Any], columns: Sequence[str]) -> bool:
    """Returns whether rows are 2-tuples, and refuses two columns that may once have been tuples."""
    if columns or not rows or not all(isinstance(r, list | tuple) and len(r) == 2 for r in rows):
        return False
    if not all(isinstance(row, tuple) for row in rows):
        raise UserError(
            "Each row has two texts, in columns without names. Set pairs=True if the first may "
            "entail the second, or pairs=False to join them."
        )
    return True


def as_examples(texts: Any, *, pair: bool) -> list[Example]:
    """Reads texts as a file's rows are read, and numbers them from 0.

    Several texts in a row are joined, unless the task is about pairs. A text that is missing
    becomes an empty one.
    """
    examples = []
    for index, row in enumerate(as_list(texts, "texts")):
        cells = list(row) if isinstance(row, list | tuple) else [row]
        parts = [_text(cell, index) for cell in cells]
        if pair and len(parts) != 2:
            if any(parts):
                raise UserError(f"This model takes pairs of texts, and index {index} is not one.")
            parts = ["", ""]
        text, second = parts if pair else ("\n".join(filter(None, parts)), None)
        examples.append(Example(text, second=second, row=index))
    return examples


def _text(cell: Any, index: int) -> str:
    if isinstance(cell, str):
        if len(cell) > MAX_TEXT_CHARACTERS:
            raise UserError(
                f"The text at index {index} is past the limit of {MAX_TEXT_CHARACTERS:,} "
                "characters. Shorten it."
            )
        return cell_text(cell)
    if not is_missing(_plain(cell)):
        raise UserError(f"The text at index {index} is {listed([cell])}. Give a string.")
    return ""
