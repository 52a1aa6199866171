"""A model that is ready to label raw text. Every command, estimator and export goes through it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from tqdm import tqdm

from efl_fairseq.classifier.decision import EMPTY, Answer, Scores, answer, decide, probabilities
from efl_fairseq.classifier.estimate import Suspect
from efl_fairseq.classifier.finetuned import FineTuned
from efl_fairseq.classifier.frozen import Frozen
from efl_fairseq.classifier.parts.features import not_finite
from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.inputs import as_examples
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.zoo.manifest import Calibration


def cleaned(row: Example) -> Example:
    """As a cell of a file is read, so that a text gets one answer however it arrives."""
    second = None if row.second is None else cell_text(row.second)
    return replace(row, text=cell_text(row.text), second=second)


@dataclass(frozen=True, eq=False)
class Classifier:
    """A value: it holds its weights, and no file need outlive it.

    `labels`, `predict` and `predict_proba` are public, as the hub interface.

    `rows` are those that it learnt from, where they were kept; one without a label is in no class.
    `trained_on` has their digests either way. `about` records how it was made, and nothing in it
    affects a score. `suspects`, the rows that look mislabelled, are not stored.
    """

    scorer: Frozen | FineTuned
    calibration: Calibration = field(default_factory=Calibration)
    about: Mapping[str, Any] = field(default_factory=dict)
    trained_on: frozenset[str] = frozenset()
    rows: tuple[Example, ...] | None = None
    suspects: tuple[Suspect, ...] = ()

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
        return replace(self, about={**self.about, **about})

    def on(self, device: str = "auto", precision: str = "auto") -> Self:
        return replace(self, scorer=self.scorer.on(device, precision))

    def with_effort(self, effort: float | None) -> Self:
        """The share of rows that entailment reads. A model without a cascade stays as it is."""
        if effort is None or not isinstance(self.scorer, Frozen):
            return self
        return replace(self, scorer=replace(self.scorer, effort=effort))

    def zero_shot(self, spec: TaskSpec) -> Self:
        """Its entailment weights alone, shared, on a task that it was not trained for."""
        return type(self)(self.scorer.zero_shot(spec))

    def predict(self, texts: Iterable[Any] | str) -> Any:
        """A label for each text or (premise, hypothesis) pair, or None. One string gives one."""
        if isinstance(texts, str):
            return self.answer_texts([texts])[0].label
        return [found.label for found in self.answer_texts(texts)]

    def predict_proba(self, texts: Iterable[Any]) -> np.ndarray:
        """[rows, labels], in the order of `labels`. A row without text is all NaN."""
        return self.matrix(self.answer_texts(texts))

    def answer_texts(self, texts: Iterable[Any]) -> list[Answer]:
        answers = self.answer(as_examples(texts, pair=self.spec.pair))
        self.scorer.report_shortened()
        return answers

    def matrix(self, answers: Sequence[Answer]) -> np.ndarray:
        blank = np.full(self.spec.outputs, np.nan)
        rows = [blank if found.probabilities is None else found.probabilities for found in answers]
        return np.array(rows, dtype=np.float32).reshape(-1, self.spec.outputs)

    def answer(
        self,
        rows: Sequence[Example],
        threshold: float | None = None,
        *,
        progress: bool = False,
        cached: bool = False,
    ) -> list[Answer]:
        rows = list(map(cleaned, rows))
        filled = [index for index, row in enumerate(rows) if row.text and row.second != ""]
        logits, outside = self.scores([rows[i] for i in filled], progress=progress, cached=cached)
        answers = [EMPTY] * len(rows)
        for place, (index, found) in enumerate(zip(filled, self.calibrated(logits), strict=True)):
            novel = outside is not None and bool(outside[place])
            answers[index] = answer(found, novel, self.spec, self.calibration, threshold)
        return answers

    def probabilities(self, rows: Sequence[Example], *, progress: bool = False) -> np.ndarray:
        return self.matrix(self.answer(rows, progress=progress))

    def decide(self, found: np.ndarray) -> list[Label]:
        """The likeliest labels, with none withheld."""
        return decide(found, self.spec, self.calibration.threshold)

    def calibrated(self, logits: torch.Tensor) -> np.ndarray:
        return probabilities(logits, self.spec.kind, self.calibration).numpy()

    def scores(
        self, rows: Sequence[Example], *, progress: bool = False, cached: bool = False
    ) -> Scores:
        """Of rows that are clean and have text. With `cached`, frozen features are kept on disk."""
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
        logits = torch.cat([found.logits for found in steps])
        if not logits.isfinite().all():
            raise not_finite("The model", self.scorer.precision)
        outside = [found.outside for found in steps if found.outside is not None]
        return Scores(logits, torch.cat(outside) if outside else None)
