"""From all the answers to a text, to its label or the reason why it has none."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from efl_fairseq.corpus.dataset import Reason, label_key
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.tables.readers.table import Row

T = TypeVar("T", bound=Hashable)


@dataclass
class Settled:
    """`reasons` is by row number. `disputed` has the rows on which labellers differ."""

    examples: list[Example] = field(default_factory=list)
    reasons: dict[int, Reason] = field(default_factory=dict)
    disputed: list[int] = field(default_factory=list)


def majority(votes: Iterable[T]) -> T | None:
    """The commonest vote, unless another is as common."""
    (first, most), *others = Counter(votes).most_common(2)
    return None if others and others[0][1] == most else first


def take_guesses(rows: list[Row]) -> list[Row]:
    """A guess counts as an answer only where no person has dealt with the text."""
    seen = {row.task for row in rows if row.reason in (None, "rejected", "skipped")} - {None}
    return [
        row._replace(reason=None) if row.reason == "guessed" and row.task not in seen else row
        for row in rows
    ]


def settle(rows: Sequence[Row], examples: Iterable[Example]) -> Settled:
    """`examples` has one for each of `rows`. A text takes the number of its first row."""
    tasks: dict[Hashable, list[tuple[Example, Reason | None]]] = {}
    for index, (row, example) in enumerate(zip(rows, examples, strict=True)):
        key = index if row.task is None else (row.task, example.text, example.second)
        tasks.setdefault(key, []).append((example, row.reason))
    settled = Settled()
    for answers in tasks.values():
        first = answers[0][0]
        labels = [example.label for example, _ in answers if example.label is not None]
        if not labels:
            if reason := next(filter(None, (reason for _, reason in answers)), None):
                settled.reasons[first.row] = reason
        elif len(answers) > 1:
            votes = list(map(_vote, labels))
            if len(set(votes)) > 1:
                settled.disputed.append(first.row)
            if (winner := majority(votes)) is None:
                settled.reasons[first.row] = "disputed"
            first = replace(first, label=None if winner is None else labels[votes.index(winner)])
        settled.examples.append(first)
    return settled


def _vote(label: Label) -> Hashable:
    if isinstance(label, tuple):
        return frozenset(map(label_key, label))
    return label_key(label) if isinstance(label, str) else label
