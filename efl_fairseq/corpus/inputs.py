"""Texts that come from Python: lists, numpy arrays, pandas objects and dataset columns."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.limits import MAX_TEXT_CHARACTERS
from efl_fairseq.errors import UserError


def as_list(values: Any, what: str) -> list[Any]:
    """The rows, as plain Python values."""
    if isinstance(values, str | bytes):
        raise UserError(f"The {what} must be a list. For one, write [{values[:20]!r}].")
    if isinstance(values, Mapping | Set) or not isinstance(values, Iterable):
        raise UserError(f"The {what} must be a list or a column, not {type(values).__name__}.")
    # Iterating over a data frame would give its column names.
    rows = values.to_numpy() if hasattr(values, "to_numpy") else values
    return [row.tolist() if hasattr(row, "tolist") else row for row in rows]


def as_examples(texts: Any, *, pair: bool) -> list[Example]:
    """Several texts in a row are joined, unless the task is about pairs."""
    examples = []
    for index, row in enumerate(as_list(texts, "texts")):
        parts = list(row) if isinstance(row, list | tuple) else [row]
        for part in parts or [None]:
            if not isinstance(part, str) or not part.strip():
                raise UserError(
                    f"The text at index {index} is {part!r}. Fill it in or drop the row."
                )
            if len(part) > MAX_TEXT_CHARACTERS:
                raise UserError(
                    f"The text at index {index} is past the limit of {MAX_TEXT_CHARACTERS:,} "
                    "characters. Shorten it."
                )
        if pair and len(parts) != 2:
            raise UserError(f"This model takes pairs of texts, and index {index} is not one.")
        text, second = parts if pair else ("\n".join(parts), None)
        examples.append(Example(text, second=second, row=index))
    return examples
