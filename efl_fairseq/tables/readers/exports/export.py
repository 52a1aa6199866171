"""The rows that every adapter gives: one for each answer of each labeller."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from efl_fairseq.corpus.dataset import Reason
from efl_fairseq.tables.readers.structures import structured
from efl_fairseq.tables.readers.table import Row


@dataclass
class Export:
    """`questions` are the columns that labellers filled, as far as the format says.

    `bookkeeping` are the tool's own columns. A list of one label is a class, unless the tool says
    `multilabel`. `disputed` has the rows that the adapter itself had to vote on.
    """

    format: str | None
    rows: list[Row]
    questions: Collection[str] = ()
    bookkeeping: Collection[str] = ()
    multilabel: bool = False
    class_names: dict[str, dict[str, str]] = field(default_factory=dict)
    disputed: list[int] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


# One labeller's value for each question, and why it does not count, if it does not.
Answer = tuple[Mapping[str, object], Reason | None]


def answered(format: str, tasks: Iterable[tuple[Row, list[Answer]]], **known: Any) -> Export:
    """For the formats in which a row holds all the answers to one text."""
    tasks = list(tasks)
    blank = dict.fromkeys(name for _, answers in tasks for values, _ in answers for name in values)
    rows = [
        Row(row.number, {**row.fields, **blank, **values}, row.number, reason)
        for row, answers in tasks
        for values, reason in answers or [({}, "unlabelled")]
    ]
    return Export(format, rows, list(blank), **known)


def objects(cell: object) -> list[dict[str, Any]]:
    """The objects in a list. Any other shape holds none."""
    value = structured(cell)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def mapping(cell: object) -> dict[str, Any]:
    value = structured(cell)
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else {}
