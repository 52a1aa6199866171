"""Holds an export as one row for each answer of each labeller, and settles them into labels."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from efl_fairseq.corpus.dataset import Reason, label_key
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.tables.readers.label_sets import structured
from efl_fairseq.tables.readers.table import Row

T = TypeVar("T", bound=Hashable)
# One labeller's value for each question, and why it does not count, if it does not.
Answer = tuple[Mapping[str, object], Reason | None]


@dataclass
class Export:
    """Holds a tool's rows as it means them. `questions` are the columns that labellers filled.

    `bookkeeping` are the tool's own columns. A list of one label is a class, unless the tool says
    `multilabel`, and a whole number is one unless it says `regression`. By row number, `disputed`
    are the texts that had to be voted on already, `corrected` those that a person put right, and
    `guessed` those that only a model labelled.
    """

    format: str | None
    rows: list[Row]
    questions: Collection[str] = ()
    bookkeeping: Collection[str] = ()
    multilabel: bool = False
    class_names: dict[str, dict[str, str]] = field(default_factory=dict)
    disputed: list[int] = field(default_factory=list)
    regression: bool = False
    corrected: set[int] = field(default_factory=set)
    guessed: set[int] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)


def answered(format: str, tasks: Iterable[tuple[Row, Iterable[Answer]]], **known: Any) -> Export:
    """Makes the export of a format in which a row holds all the answers to one text."""
    answers = [(row, list(given)) for row, given in tasks]
    blank = dict.fromkeys(name for _, given in answers for values, _ in given for name in values)
    rows = [
        Row(row.number, {**row.fields, **blank, **values}, row.task or row.number, reason)
        for row, given in answers
        for values, reason in given or [({}, "unlabelled")]
    ]
    return Export(format, rows, list(blank), **known)


def objects(cell: object) -> list[dict[str, Any]]:
    """Returns the objects in a list. Any other shape holds none."""
    value = structured(cell)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def mapping(cell: object) -> dict[str, Any]:
    """Returns the object in a cell. Any other shape is an empty one."""
    value = structured(cell)
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else {}


def majority(votes: Iterable[T]) -> T | None:
    """Returns the commonest vote, unless another is as common."""
    (first, most), *others = Counter(votes).most_common(2)
    return None if others and others[0][1] == most else first


def counting_rows(export: Export, column: str, use_guesses: bool) -> list[Row]:
    """Returns the rows, each with the reason why its answer in `column` is void, if it is.

    A guess counts only where no person has dealt with the text. It is then added to `guessed`.
    """
    if export.questions and column not in export.questions:
        # A label that came with the text is no labeller's answer, so none was rejected or skipped.
        return list({row.number: row._replace(reason=None) for row in export.rows}.values())
    if not use_guesses:
        return export.rows
    # An answer to another question leaves this one open.
    rows = [
        row._replace(reason=row.reason or "unlabelled")
        if row.fields.get(column, 0) is None
        else row
        for row in export.rows
    ]
    seen = {row.task for row in rows if row.reason in (None, "rejected", "skipped")} - {None}
    for index, row in enumerate(rows):
        if row.reason == "guessed" and row.task not in seen:
            rows[index] = row._replace(reason=None)
            export.guessed.add(row.number)
    return rows


def settle(
    rows: Sequence[Row], examples: Iterable[Example]
) -> tuple[list[Example], dict[int, Reason], list[int]]:
    """Gives each text its commonest answer, and the number of its first row.

    `examples` has one for each of `rows`. Returns the texts, the reason why one has no label, and
    the rows on which labellers differ.
    """
    tasks: dict[Hashable, list[tuple[Example, Reason | None]]] = {}
    for index, (row, example) in enumerate(zip(rows, examples, strict=True)):
        key = index if row.task is None else (row.task, example.text, example.second)
        tasks.setdefault(key, []).append((example, row.reason))
    settled, reasons, disputed = [], dict[int, Reason](), []
    for answers in tasks.values():
        first = answers[0][0]
        labels = [example.label for example, _ in answers if example.label is not None]
        if not labels:
            if reason := next(filter(None, (reason for _, reason in answers)), None):
                reasons[first.row] = reason
        elif len(answers) > 1:
            votes = list(map(_vote, labels))
            if len(set(votes)) > 1:
                disputed.append(first.row)
            if (winner := majority(votes)) is None:
                reasons[first.row] = "disputed"
            first = replace(first, label=None if winner is None else labels[votes.index(winner)])
        settled.append(first)
    return settled, reasons, disputed


def _vote(label: Label) -> Hashable:
    if isinstance(label, tuple):
        return frozenset(map(label_key, label))
    return label_key(label) if isinstance(label, str) else label
