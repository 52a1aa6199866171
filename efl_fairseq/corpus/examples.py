"""Defines one row of a data set."""

import hashlib
from dataclasses import dataclass

# A class name, the names of a multi-label row, or a regression target.
Label = str | tuple[str, ...] | float


@dataclass(frozen=True, slots=True)
class Example:
    """Holds a text and its label. In a pair, `text` is the premise and `second` the hypothesis.

    `row` is where it came from, counted from 1, for messages and for the record of a draw. A row
    that a model labelled has `scores`: the probabilities to learn, in the order of the labels.
    `weight` is how many ordinary rows it counts for in training.
    """

    text: str
    label: Label | None = None
    second: str | None = None
    row: int = 0
    scores: tuple[float, ...] | None = None
    weight: float = 1.0

    def digest(self) -> str:
        """Returns a hash by which the text is known again, whatever its letter case and spacing."""
        words = f"{self.text} \0 {self.second or ''}".casefold().split()
        return hashlib.sha256(" ".join(words).encode("utf-8", "replace")).hexdigest()[:12]
