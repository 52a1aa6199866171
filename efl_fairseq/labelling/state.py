"""A project's classes and answers at one moment. A value, so threads share it freely."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.corpus.descriptions import from_name
from efl_fairseq.corpus.limits import MAX_LABELS
from efl_fairseq.errors import UserError

# A name has to fit a button, and a description the 128 tokens that a model reads of it.
MAX_NAME, MAX_DESCRIPTION = 200, 500


class Class(NamedTuple):
    id: int
    name: str
    description: str = ""

    @property
    def sentence(self) -> str:
        return self.description or from_name(self.name)


class Answer(NamedTuple):
    """`classes` are ids: empty for "none of these", and None if the row was skipped."""

    id: int
    row: int
    classes: tuple[int, ...] | None
    from_sheet: bool = False


@dataclass(frozen=True, eq=False)
class State:
    """`answers` has each row's last one, oldest first. `merged` maps old class ids to live ones."""

    classes: Mapping[int, Class]
    answers: Mapping[int, Answer]
    merged: Mapping[int, int]

    @cached_property
    def labelled(self) -> dict[int, tuple[int, ...]]:
        """Each row's classes, without the skipped rows."""
        return {row: a.classes for row, a in self.answers.items() if a.classes is not None}

    @cached_property
    def counts(self) -> Counter[int]:
        return Counter(id for classes in self.labelled.values() for id in classes)

    @property
    def last(self) -> Answer | None:
        """The newest answer that was given on the page."""
        answer = next(reversed(self.answers.values()), None)  # type: ignore[call-overload]
        return answer if answer and not answer.from_sheet else None

    def names(self, classes: tuple[int, ...]) -> tuple[str, ...]:
        return tuple(self.classes[id].name for id in classes)

    def live(self, id: int) -> int:
        """A tab that has not heard of a merge still sends the old id."""
        id = self.merged.get(id, id)
        if id not in self.classes:
            raise UserError("That class has been removed. Choose another.")
        return id

    def find(self, name: str) -> Class | None:
        key = label_key(name)
        return next((c for c in self.classes.values() if label_key(c.name) == key), None)

    def checked(self, id: int, name: str, description: str) -> Class:
        """The class, tidied, if it can stand beside the others. A new one has the id 0."""
        new = Class(id, *(" ".join(cell_text(text).split()) for text in (name, description)))
        if not label_key(new.name):
            raise UserError("A class needs a name.")
        if len(new.name) > MAX_NAME or len(new.description) > MAX_DESCRIPTION:
            raise UserError(
                f"A name has {MAX_NAME} characters at most, and a description {MAX_DESCRIPTION}. "
                "Shorten it."
            )
        if id not in self.classes and len(self.classes) >= MAX_LABELS:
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
