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
    """Everything that training takes besides the rows and their task.

    Attributes:
        recipe: A name in `RECIPES`.
        model: The entailment model to start from, or an earlier model. None lets the recipe
            choose one for the texts' language.
        embedder: A sentence encoder, "auto" or "none".
        epochs, learning_rate: The entailment model's, for a recipe that tunes it.
        max_rows, max_minutes: A budget. Without one, every row is used.
        effort: The share of texts that a frozen entailment model reads. None lets training choose.
        candidates: Descriptions to choose from, for the labels that have several.
        unlabelled: Texts to self-train on.
        outsiders: Texts known to be in no class. They imply `none_of_these`.
        corrections: The digests of rows that no budget may leave out.
        measured_on: The digests of the rows that the stated range may be scored on. None is all.
        class_weight: Makes mistakes on some classes cost more, as in scikit-learn.
        class_shares: How common each class will be among new texts, where the rows do not show it.
        warm_start: Whether an earlier `model` brings its task and its rows, or only its weights.
        fairseq_options: Further options of fairseq-train, for a tuned entailment model.
        about: Goes on the model card.
        folder: Where fairseq works and a stopped run is picked up. By default it is temporary.
        owns_process: Lets fairseq, which takes over logging and the random state, run in this
            process and not in a child.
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
    effort: float | None = None
    none_of_these: bool = False
    candidates: Mapping[str, Sequence[str]] = field(default_factory=dict)
    unlabelled: Sequence[Example] | None = None
    outsiders: Sequence[Example] = ()
    corrections: frozenset[str] = frozenset()
    measured_on: frozenset[str] | None = None
    class_weight: Mapping[str, float] | Literal["balanced"] | None = None
    class_shares: Mapping[str, float] | None = None
    warm_start: bool = True
    fairseq_options: Sequence[str] = ()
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
