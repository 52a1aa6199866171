"""A model that is ready to label raw text. Every command, estimator and export goes through it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np
import torch
from tqdm import tqdm

from efl_fairseq.classifier.decision import EMPTY, Answer, Scores, answer, decide, probabilities
from efl_fairseq.classifier.estimate import Suspect
from efl_fairseq.classifier.parts.features import not_finite
from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.inputs import as_examples
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.zoo.manifest import Calibration


class Scorer(Protocol):
    """Turns rows into logits. `Frozen` has heads on frozen parts, and `FineTuned` a tuned network.

    `shortened` counts the rows since the last report that were too long to read whole.
    """

    shortened: int

    @property
    def spec(self) -> TaskSpec: ...

    @property
    def device(self) -> torch.device: ...

    @property
    def precision(self) -> str: ...

    @property
    def multilingual(self) -> bool: ...

    @property
    def abstains(self) -> bool:
        """Whether it can answer that a text is in no class."""

    @property
    def rows_per_step(self) -> int:
        """How many rows to score at once: enough to fill batches, and few enough for memory."""

    def scores(self, rows: Sequence[Example], *, cached: bool = False) -> Scores:
        """Scores rows that are clean and have text. `cached` keeps frozen features on disk."""

    def vectors(self, rows: Sequence[Example], *, cached: bool = False) -> torch.Tensor:
        """Returns unit vectors that are near for texts that the model takes to be alike."""

    def on(self, device: str, precision: str) -> Self:
        """Returns the same scorer on another device, or in another precision."""

    def with_effort(self, effort: float) -> Self:
        """Returns a scorer whose entailment model reads this share of rows, if it has a cascade."""

    def zero_shot(self, spec: TaskSpec) -> Self:
        """Returns a scorer for another task, made of this one's entailment weights alone."""

    def report_shortened(self) -> None:
        """Warns of the rows that were shortened, and starts the count again."""


def cleaned(row: Example) -> Example:
    """Cleans a row as a cell of a file is, so that a text gets one answer however it arrives."""
    second = None if row.second is None else cell_text(row.second)
    return replace(row, text=cell_text(row.text), second=second)


@dataclass(frozen=True, eq=False)
class Classifier:
    """Labels raw text. It holds its weights, so no file need outlive it.

    `labels`, `predict` and `predict_proba` are public, through the hub interface.

    Attributes:
        scorer: Gives each row's logits.
        calibration: Turns those into probabilities and labels.
        about: Records how the model was made. Nothing in it affects a score.
        trained_on: The digests of the rows that it learnt from.
        rows: Those rows, where they were kept. One without a label is in no class.
        suspects: The training rows that look mislabelled. They are not stored.
        mistakes: Every training row that it got wrong when that row was held out. Not stored.
    """

    scorer: Scorer
    calibration: Calibration = field(default_factory=Calibration)
    about: Mapping[str, Any] = field(default_factory=dict)
    trained_on: frozenset[str] = frozenset()
    rows: tuple[Example, ...] | None = None
    suspects: tuple[Suspect, ...] = ()
    mistakes: tuple[Suspect, ...] = ()

    @property
    def spec(self) -> TaskSpec:
        return self.scorer.spec

    @property
    def labels(self) -> tuple[str, ...]:
        return self.spec.labels

    @property
    def columns(self) -> tuple[tuple[str, ...], str | None]:
        """The names of the text columns and the pair column in the training file."""
        return tuple(self.about.get("text_columns") or ()), self.about.get("pair_column")

    def noting(self, **about: Any) -> Self:
        """Returns the model with more on its record."""
        return replace(self, about={**self.about, **about})

    def on(self, device: str = "auto", precision: str = "auto") -> Self:
        return replace(self, scorer=self.scorer.on(device, precision))

    def with_effort(self, effort: float | None) -> Self:
        """Sets the share of rows that entailment reads. A model without a cascade ignores it."""
        return self if effort is None else replace(self, scorer=self.scorer.with_effort(effort))

    def zero_shot(self, spec: TaskSpec) -> Self:
        """Returns a model for another task, which shares this one's entailment weights."""
        return type(self)(self.scorer.zero_shot(spec))

    def predict(self, texts: Iterable[Any] | str) -> Any:
        """Returns a label or None for each text or pair, or one label for a single string."""
        if isinstance(texts, str):
            return self.answer_texts([texts])[0].label
        return [answer.label for answer in self.answer_texts(texts)]

    def predict_proba(self, texts: Iterable[Any]) -> np.ndarray:
        """Returns [rows, labels] probabilities, in the order of `labels`. A blank row is NaN."""
        return self.matrix(self.answer_texts(texts))

    def answer_texts(self, texts: Iterable[Any]) -> list[Answer]:
        answers = self.answer(as_examples(texts, pair=self.spec.pair))
        self.scorer.report_shortened()
        return answers

    def matrix(self, answers: Sequence[Answer]) -> np.ndarray:
        blank = np.full(self.spec.outputs, np.nan)
        rows = [blank if a.probabilities is None else a.probabilities for a in answers]
        return np.array(rows, dtype=np.float32).reshape(-1, self.spec.outputs)

    def answer(
        self,
        rows: Sequence[Example],
        threshold: float | None = None,
        *,
        progress: bool = False,
        cached: bool = False,
    ) -> list[Answer]:
        """Returns each row's answer. Below `threshold`, a class is left for review."""
        rows = list(map(cleaned, rows))
        filled = [index for index, row in enumerate(rows) if row.text and row.second != ""]
        logits, outside = self.scores([rows[i] for i in filled], progress=progress, cached=cached)
        answers = [EMPTY] * len(rows)
        for place, (index, chances) in enumerate(zip(filled, self.calibrated(logits), strict=True)):
            novel = outside is not None and bool(outside[place])
            answers[index] = answer(chances, novel, self.spec, self.calibration, threshold)
        return answers

    def probabilities(self, rows: Sequence[Example], *, progress: bool = False) -> np.ndarray:
        return self.matrix(self.answer(rows, progress=progress))

    def decide(self, chances: np.ndarray) -> list[Label]:
        """Returns the likeliest labels for these probabilities, with none withheld."""
        return decide(chances, self.spec, self.calibration.threshold)

    def calibrated(self, logits: torch.Tensor) -> np.ndarray:
        return probabilities(logits, self.spec.kind, self.calibration).numpy()

    def scores(
        self, rows: Sequence[Example], *, progress: bool = False, cached: bool = False
    ) -> Scores:
        """Scores any number of rows that are clean and have text, in steps."""
        if not rows:
            return Scores(torch.empty(0, self.spec.outputs))
        step = min(self.scorer.rows_per_step, 64) if progress else self.scorer.rows_per_step
        starts = range(0, len(rows), step)
        quiet = None if progress and len(starts) > 1 else True
        try:
            steps = [
                self.scorer.scores(rows[start : start + step], cached=cached)
                for start in tqdm(starts, "Scoring", disable=quiet, leave=False, unit="step")
            ]
        except torch.OutOfMemoryError as error:
            raise UserError(
                "The GPU ran out of memory. Free some of it, or use the device cpu."
            ) from error
        logits = torch.cat([scores.logits for scores in steps])
        if not logits.isfinite().all():
            raise not_finite("The model", self.scorer.precision)
        outside = [scores.outside for scores in steps if scores.outside is not None]
        return Scores(logits, torch.cat(outside) if outside else None)
