"""A project's classes and answers at one moment, and the training data that they make.

A `State` is a value, so threads share it freely.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

from efl_fairseq.corpus.cells import cell_text, counted
from efl_fairseq.corpus.dataset import Dataset, assemble, label_key
from efl_fairseq.corpus.descriptions import from_name, make_spec
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.spec import MAX_LABELS, TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.labelling.sheet import Layout, means_none

# A name has to fit a button, and a description the 128 tokens that a model reads of it.
MAX_NAME, MAX_DESCRIPTION = 200, 500
# A model that can answer "none of these" also withholds some ordinary rows' labels. That is worth
# it only once the sheet has shown that it holds such texts, which one or two odd rows do not.
LEAST_NONE_ROWS = 5

# Suggestions were accepted unread if they were changed less than half as often as the model missed
# spot checks, and chance would do that this rarely. A careful person changes more than it misses,
# since the model picks the hard rows.
UNREAD_RATE, UNREAD_CHANCE = 0.5, 0.02

# How an answer came about: with the sheet, on a card that hid the model's suggestion, or with the
# suggestion in sight. An entry that is "cleared" takes the row's answer away.
Source = Literal["sheet", "blind", "suggested", "cleared"]


class Class(NamedTuple):
    id: int
    name: str
    description: str = ""

    @property
    def sentence(self) -> str:
        return self.description or from_name(self.name)


class Answer(NamedTuple):
    """One entry in the log of answers.

    `classes` are ids: empty for "none of these", and None if the row was skipped. The entries that
    one key press made share their `action`, and are undone together. `agreed` is whether it is what
    the model would have said just then, and is known only for rows that the page chose.
    """

    id: int
    row: int
    classes: tuple[int, ...] | None
    source: Source
    action: int
    agreed: bool | None = None

    @property
    def is_independent(self) -> bool:
        """Whether the model had no say in it, so that the model can be measured against it."""
        return self.source in ("sheet", "blind")


class TrainingData(NamedTuple):
    """What a project gives a recipe.

    `descriptions` also names the classes that have no rows. `none` are the rows in no class, where
    the model is to learn from them; a multi-label task has them in `data`. `measured_on` are the
    digests of the rows on which an accuracy may rest.
    """

    data: Dataset
    descriptions: dict[str, str]
    none: list[Example]
    measured_on: frozenset[str]


class Assessment(NamedTuple):
    """What held-out rows say of a model. It is JSON, so that a project can keep it.

    `estimate` and `curve` are as in a model's `about`, and rest on independent answers alone.
    `mistakes` are all the rows that the model gets wrong, each with the class ids that it gives.
    `suspects` are those of them that it is surest about.
    """

    estimate: dict[str, Any] | None = None
    curve: dict[str, Any] | None = None
    mistakes: Sequence[tuple[int, Sequence[int]]] = ()
    suspects: Sequence[int] = ()


@dataclass(frozen=True, eq=False)
class State:
    """`answers` has each row's last one, oldest first. `merged` maps old class ids to live ones.

    `finished` records the files that Finish wrote last.
    """

    layout: Layout
    classes: Mapping[int, Class]
    answers: Mapping[int, Answer] = field(default_factory=dict)
    merged: Mapping[int, int] = field(default_factory=dict)
    flagged: frozenset[int] = frozenset()
    guidelines: str = ""
    finished: Mapping[str, Any] | None = None

    def with_answers(self, entries: Iterable[Answer]) -> Self:
        answers = dict(self.answers)
        for entry in entries:
            answers.pop(entry.row, None)
            if entry.source != "cleared":
                answers[entry.row] = entry
        return replace(self, answers=answers)

    @cached_property
    def labelled(self) -> dict[int, tuple[int, ...]]:
        """Each row's classes, without the skipped rows."""
        return {row: a.classes for row, a in self.answers.items() if a.classes is not None}

    @cached_property
    def counts(self) -> Counter[int]:
        return Counter(id for classes in self.labelled.values() for id in classes)

    @cached_property
    def none_rows(self) -> int:
        return sum(not classes for classes in self.labelled.values())

    @cached_property
    def actions(self) -> dict[int, list[Answer]]:
        """The answers that were given on the page and still stand, by action, oldest first."""
        actions: dict[int, list[Answer]] = {}
        for answer in self.answers.values():
            if answer.source != "sheet":
                actions.setdefault(answer.action, []).append(answer)
        return actions

    @cached_property
    def unread(self) -> frozenset[int]:
        """The rows whose suggestion was accepted, if it shows that suggestions went unread.

        Such answers are the model's own. Learning from them would fix its mistakes in place, and
        would copy a held-out row's label onto its neighbours, which flatters the accuracy.
        """
        given = [answers[-1] for answers in self.actions.values()]
        known = Counter((a.source, a.agreed) for a in given if a.classes is not None)
        missed, changed = known["blind", False], known["suggested", False]
        checks, shown = missed + known["blind", True], changed + known["suggested", True]
        if changed * checks >= UNREAD_RATE * missed * shown:
            return frozenset()
        # Fisher's exact test: the ways in which so few of all disagreements are changes.
        ways = sum(
            math.comb(shown, k) * math.comb(checks, missed + changed - k)
            for k in range(changed + 1)
        )
        if ways / math.comb(shown + checks, missed + changed) > UNREAD_CHANCE:
            return frozenset()
        rows = {a.row for a in self.answers.values() if a.source == "suggested" and a.agreed}
        left = {id for row, classes in self.labelled.items() if row not in rows for id in classes}
        return frozenset(rows if len(left) > 1 else ())

    @cached_property
    def taught(self) -> dict[int, tuple[int, ...]]:
        """The classes of each row that a model learns from."""
        if not self.unread:
            return self.labelled
        return {row: classes for row, classes in self.labelled.items() if row not in self.unread}

    @cached_property
    def task(self) -> list[Any]:
        """What a model was trained to tell apart. It is JSON, so that a record can hold it."""
        return [self.layout.kind, *map(list, self.classes.values())]

    @cached_property
    def stamp(self) -> list[Any]:
        """Changes with whatever changes a trained model, and comes back when that is undone."""
        ids = [self.answers[row].id for row in self.labelled]
        return [len(ids), sum(ids), sum(self.merged.values()), self.task]

    @property
    def is_multilabel(self) -> bool:
        return self.layout.kind == "multilabel"

    @property
    def is_ready(self) -> bool:
        """Whether there are enough classes to choose between."""
        return len(self.classes) >= (1 if self.is_multilabel else 2)

    @cached_property
    def learns_none(self) -> bool:
        """Whether a model of one class a text is to answer "none of these"."""
        has_spread = max(Counter(filter(None, self.taught.values())).values(), default=0) > 1
        is_single = not (self.is_multilabel or self.layout.pair)
        return is_single and has_spread and self.none_rows >= LEAST_NONE_ROWS

    def names(self, classes: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.classes[id].name for id in classes)

    def label(self, classes: Iterable[int]) -> Label | None:
        """Returns the classes as a model's label. None is for one-class rows that have none."""
        names = self.names(classes)
        return names if self.is_multilabel else next(iter(names), None)

    def ids(self, label: Label | None) -> tuple[int, ...]:
        """Returns the classes that a model's label names."""
        names = label if isinstance(label, tuple) else () if label is None else (str(label),)
        return tuple(sorted(self._ids[name] for name in names))

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {item.name: item.id for item in self.classes.values()}

    def live(self, id: int) -> int:
        """Returns the class that an id stands for. A tab may not have heard of a merge yet."""
        id = self.merged.get(id, id)
        if id not in self.classes:
            raise UserError("That class has been removed. Choose another.")
        return id

    def find(self, name: str) -> Class | None:
        key = label_key(name)
        return next((c for c in self.classes.values() if label_key(c.name) == key), None)

    def checked(self, id: int, name: str, description: str) -> Class:
        """Returns the class, tidied, if it can stand beside the others. A new one has the id 0."""
        new = Class(id, *(" ".join(cell_text(text).split()) for text in (name, description)))
        old = self.classes.get(id)
        if not label_key(new.name):
            raise UserError("A class needs a name.")
        if means_none(new.name) and not (old and old.name == new.name):
            raise UserError(f"{new.name!r} is an answer already, for a text that is in no class.")
        if len(new.name) > MAX_NAME or len(new.description) > MAX_DESCRIPTION:
            raise UserError(
                f"A name has {MAX_NAME} characters at most, and a description {MAX_DESCRIPTION}. "
                "Shorten it."
            )
        if not old and len(self.classes) >= MAX_LABELS:
            raise UserError(f"A project has {MAX_LABELS:,} classes at most. Merge some.")
        if (twin := self.find(new.name)) and twin.id != id:
            raise UserError(f"There is a class {twin.name!r}. Choose another name, or merge them.")
        for other in self.classes.values():
            if other.id != id and other.sentence == new.sentence:
                raise UserError(
                    f"{other.name!r} has the same description as {new.name!r}. "
                    "Describe each in its own words."
                )
        return new

    def spec(self) -> TaskSpec:
        """Returns the task of the model that makes the suggestions."""
        layout, classes = self.layout, self.classes.values()
        names = Dataset([], layout.kind, layout.pair, {c.name: self.counts[c.id] for c in classes})
        is_described = any(item.description for item in classes) or not layout.pair
        return make_spec(names, {c.name: c.sentence for c in classes} if is_described else {})

    def training_data(self, rows: Mapping[int, Example]) -> TrainingData:
        """Returns the labelled rows. One answer that went to identical rows counts once."""
        layout, examples, none, seen, measured_on = self.layout, [], [], set(), set()
        for number, classes in sorted(self.taught.items()):
            row, answer = rows[number], self.answers[number]
            if answer.source != "sheet" and (row.text, row.second, classes) in seen:
                continue
            seen.add((row.text, row.second, classes))
            if answer.is_independent:
                measured_on.add(row.digest())
            if (label := self.label(classes)) is not None:
                examples.append(replace(row, label=label))
            elif self.learns_none:
                none.append(row)
        data = Dataset([], layout.kind, layout.pair)
        if examples:
            data = assemble(examples, layout.kind, known_labels=self.names(self.classes))
        if self.unread:
            data.warnings.append(
                f"Set aside {counted(len(self.unread), 'accepted suggestion')}, since far fewer "
                "were changed than the model gets wrong."
            )
        pair = (layout.pair_column,) if layout.pair_column else ()
        roles = {"text": layout.text_columns, "pair": pair}
        data = replace(
            data,
            text_columns=layout.text_columns,
            pair_column=layout.pair_column,
            roles={role: columns for role, columns in roles.items() if columns},
        )
        described = [c for c in self.classes.values() if c.description or c.name not in data.labels]
        descriptions = {item.name: item.sentence for item in described}
        return TrainingData(data, descriptions, none, frozenset(measured_on))
