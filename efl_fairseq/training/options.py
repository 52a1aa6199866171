"""What a caller can ask of a recipe. It loads no model, so the command's parser can import it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

from efl_fairseq.corpus.examples import Example
from efl_fairseq.errors import UserError, listed
from efl_fairseq.training.recipes import RECIPES

MOST_EPOCHS = 10_000


@dataclass(frozen=True)
class Options:
    """`model` is where to start, by default the zoo's choice for the texts' language.

    `embedder` is a model, "auto" or "none". `epochs` and `learning_rate` are the entailment
    model's. `candidates` are descriptions to choose from, for the labels that have several.
    `outsiders` are texts known to be in no class; they imply `none_of_these`. `about` goes on the
    model card.

    `corrections` are the digests of rows that no budget may leave out. `class_weight` makes
    mistakes on some classes cost more, and `class_shares` says how common each class will be among
    new texts, where the rows do not show it.

    fairseq's trainer works in `folder`, where a stopped run is picked up, or else in a temporary
    one. It takes over logging and the random state, so it gets a process of its own unless the
    caller `owns_process`.
    """

    recipe: str = "default"
    model: str | None = None
    embedder: str = "auto"
    epochs: int | None = None
    learning_rate: float | None = None
    seed: int = 1
    max_rows: int | None = None
    max_minutes: float | None = None
    device: str = "auto"
    precision: str = "auto"
    none_of_these: bool = False
    candidates: Mapping[str, Sequence[str]] = field(default_factory=dict)
    unlabelled: Sequence[Example] | None = None
    outsiders: Sequence[Example] = ()
    corrections: frozenset[str] = frozenset()
    class_weight: Mapping[str, float] | Literal["balanced"] | None = None
    class_shares: Mapping[str, float] | None = None
    about: Mapping[str, Any] = field(default_factory=dict)
    progress: bool = False
    folder: Path | None = None
    owns_process: bool = False

    def __post_init__(self) -> None:
        if self.recipe not in RECIPES:
            raise UserError(f"There is no recipe {self.recipe!r}. Choose {listed(RECIPES)}.")
        _check("epochs", self.epochs, Integral, MOST_EPOCHS)
        _check("max_rows", self.max_rows, Integral)
        _check("learning_rate", self.learning_rate, Real)
        _check("max_minutes", self.max_minutes, Real)


def _check(name: str, value: Any, kind: type, most: float = math.inf) -> None:
    if value is None:
        return
    number: Any = value
    if isinstance(value, bool) or not isinstance(value, kind) or not 0 < number < math.inf:
        what = "a whole number" if kind is Integral else "a number"
        raise UserError(f"{name} is {value!r}. It must be {what} above 0.")
    if number > most:
        raise UserError(f"{name} is {value!r}, and the limit is {most:,}. Lower it.")
