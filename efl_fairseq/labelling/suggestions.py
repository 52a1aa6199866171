"""The model behind the page: its frozen encoders, and the head at one moment of labelling.

The head is the one that `efl train` fits, on features that are kept in memory. It gives the
suggestions, what active learning picks by, and the held-out answers behind the accuracy.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from efl_fairseq.classifier.decision import Scores, labels_of, probabilities
from efl_fairseq.classifier.estimate import Suspect, mistakes, suspects
from efl_fairseq.classifier.fitting import FEWEST_FOR_THRESHOLD, Sample, anchors_of, fit_features
from efl_fairseq.classifier.frozen import ENTAILMENT, Frozen, vectors_of
from efl_fairseq.classifier.parts.features import joined, read_features, take
from efl_fairseq.classifier.parts.part import MOST_DESCRIBED, Features, Part
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.labelling import active_learning
from efl_fairseq.labelling.active_learning import VARIED_ROWS, Beliefs, Pick, Turns
from efl_fairseq.labelling.state import Assessment, State
from efl_fairseq.reports.explanations import SIMILAR_ROWS
from efl_fairseq.training.frozen_recipes import open_parts
from efl_fairseq.training.options import Options
from efl_fairseq.training.recipes import RECIPES

# This many of the unlabelled rows show the head what is typical of the sheet.
TYPICAL_ROWS = 200
# A row is offered for accepting among many if each of its classes is at least this likely.
SURE = 0.9


@dataclass(frozen=True, eq=False)
class Task:
    """What a fit starts from. `scorer` has no head yet, and is None with too few classes.

    `features` are by row, and keep coming. `described` has the features of each label's
    description, which stands in for a class that has no rows yet.
    """

    scorer: Frozen | None
    features: dict[int, Features]
    anchors: Mapping[str, Tensor | None] = field(default_factory=dict)
    described: Mapping[str, Features] = field(default_factory=dict)


class Encoders:
    """The frozen parts of a recipe, for one thread at a time. `texts` are some of the sheet's."""

    def __init__(self, options: Options, texts: Sequence[Example]) -> None:
        if RECIPES[options.recipe].entailment is None:
            options = replace(options, model=None)
        self.parts, self.task = open_parts(options, texts, None), Task(None, {})
        self._embedders = {name: part for name, part in self.parts.items() if name != ENTAILMENT}
        # An embedder reads a pair as a pair only if a task says so, and there may be none yet.
        self._any_task = TaskSpec("multilabel", ("text",), ("A text.",), bool(texts[0].second))

    def retask(self, spec: TaskSpec | None) -> Task:
        """Starts on other classes. Entailment's features depend on them, and are dropped."""
        features = {} if ENTAILMENT in self.parts else self.task.features
        self.task = Task(None, features)
        if spec:
            parts = self._parts_for(spec)
            texts = [Example(t, second=t if spec.pair else None) for t in spec.descriptions]
            each = _apart(read_features(parts, texts, spec, cached=True)) if texts else []
            described = dict(zip(spec.labels, each, strict=False))
            self.task = Task(Frozen(spec, parts), features, anchors_of(parts, spec), described)
        return self.task

    def read(self, rows: Sequence[Example], *, keep: bool) -> np.ndarray:
        """Returns the rows' vectors. With `keep`, their features go to the task."""
        scorer = self.task.scorer if keep else None
        parts, spec = (scorer.parts, scorer.spec) if scorer else (self._embedders, self._any_task)
        features = read_features(parts, rows, spec, cached=True)
        if keep:
            self.task.features.update(zip((row.row for row in rows), _apart(features), strict=True))
        return vectors_of(features).half().numpy()

    def vector_of(self, query: str) -> np.ndarray:
        return vectors_of(read_features(self._embedders, [Example(query)]))[0].numpy()

    def _parts_for(self, spec: TaskSpec) -> Mapping[str, Part]:
        """As in the recipes, entailment reads only a task of few classes."""
        return self.parts if spec.outputs <= MOST_DESCRIBED else self._embedders


def _apart(features: Features) -> list[Features]:
    rows = len(next(iter(features.values())))
    return [take(features, [index]) for index in range(rows)]


class Suggestion(NamedTuple):
    """Both are by class id. `classes` is empty for "none of these"."""

    classes: tuple[int, ...]
    scores: dict[int, float]


class Fit:
    """The model that some answers make. It is a value, so threads share it freely.

    `rows` are the labelled rows that it knows, and `size` counts the pool's too.
    """

    def __init__(self, state: State, task: Task, turns: Turns) -> None:
        self.state, self._task, self.assessment = state, task, Assessment()
        read = task.features.copy()
        self.rows = [row for row in turns.training(state) if row in read]
        self._pool = [row for row in turns.pool(state) if row in read]
        self.size = len(self.rows) + len(self._pool)
        self._labels = [state.label(state.labelled[row]) for row in self.rows]
        features = joined([read[row] for row in (*self.rows, *self._pool)])
        known, others = slice(len(self.rows)), slice(len(self.rows), None)
        vectors = vectors_of(features).numpy()
        self._vectors, beliefs = vectors[known], None
        if task.scorer:
            self._spec = task.scorer.spec
            self._ids = [state.ids(label)[0] for label in self._spec.labels]
            self._learn(task.scorer, take(features, known), features)
            self._pool_scores = self._fitted.scorer.score_features(take(features, others))
            threshold = self._fitted.calibration.threshold if state.is_multilabel else None
            counts = np.array([state.counts[id] for id in self._ids])
            beliefs = Beliefs(self._probabilities(self._pool_scores), threshold, counts)
        outside = np.array([label is None for label in self._labels], bool)
        turn = turns.picks_so_far(state)
        picks = active_learning.choose(vectors[others], self._vectors, outside, beliefs, turn)
        self.picks = [Pick(self._pool[index], reason) for index, reason in picks]

    def suggest(self, row: int) -> Suggestion | None:
        """Returns None until the row is read. A labelled row gets the other rows' opinion."""
        if self._task.scorer is None or (features := self._task.features.get(row)) is None:
            return None
        if row in self.rows:
            scores, index = self._fitted.held_out, self.rows.index(row)
        else:
            scores, index = self._fitted.scorer.score_features(features), 0
        rounded = (round(share, 3) for share in self._probabilities(scores)[index].tolist())
        return Suggestion(self._classes(scores)[index], dict(zip(self._ids, rounded, strict=True)))

    def predict(self, features: Features) -> list[tuple[int, ...]]:
        """Returns the classes that it gives to new rows."""
        return self._classes(self._fitted.scorer.score_features(features))

    def similar(self, row: int) -> list[int]:
        """Returns the labelled rows that are most like this one."""
        if (features := self._task.features.get(row)) is None:
            return []
        closeness = self._vectors @ vectors_of(features)[0].numpy()
        nearest = np.argsort(-closeness)[: SIMILAR_ROWS + 1]
        return [self.rows[index] for index in nearest if self.rows[index] != row][:SIMILAR_ROWS]

    @cached_property
    def sure(self) -> list[tuple[int, tuple[int, ...]]]:
        """The pool's rows that it is sure of, with their classes, the surest of each in turn."""
        if self._task.scorer is None or len(self.rows) < VARIED_ROWS:
            return []
        shares, answers = self._probabilities(self._pool_scores), self._classes(self._pool_scores)
        sureness = np.maximum(shares, 1 - shares).min(1)
        by_answer: dict[tuple[int, ...], list[tuple[int, tuple[int, ...]]]] = {}
        for index in np.argsort(-sureness)[: int((sureness >= SURE).sum())]:
            if classes := answers[index]:
                by_answer.setdefault(classes, []).append((self._pool[index], classes))
        return [pair for pair in chain.from_iterable(zip_longest(*by_answer.values())) if pair]

    @cached_property
    def learning_curve(self) -> dict[str, Any] | None:
        """The curve takes many fits, so it is worked out only when somebody asks."""
        return self._fitted.learning_curve(self._measured) if self.assessment.estimate else None

    def _learn(self, scorer: Frozen, known: Features, features: Features) -> None:
        state, task, labels = self.state, self._task, self._labels
        typical = take(features, slice(-TYPICAL_ROWS, None))
        sample = Sample(known, labels, task.anchors, described=task.described, unlabelled=typical)
        # Some of the project's labelled rows may not have been read yet.
        has_spread = max(Counter(filter(None, labels)).values(), default=0) > 1
        fitted = fit_features(scorer, sample, none_of_these=state.learns_none and has_spread)
        self._fitted = fitted
        if state.is_multilabel and len(labels) < FEWEST_FOR_THRESHOLD:
            # Until the rows can set a threshold, a text is taken to have about one class.
            shares = self._probabilities(fitted.scorer.score_features(typical))
            threshold = float(np.quantile(shares, 1 - 1 / max(2, self._spec.outputs)))
            fitted.calibration = replace(fitted.calibration, threshold=threshold)
        if labels:
            self._measured = torch.tensor([state.answers[r].is_independent for r in self.rows])
            rows = [Example("", x, row=row) for row, x in zip(self.rows, labels, strict=True)]
            judged = rows, fitted.held_out, self._spec, fitted.calibration
            about = {"estimate": fitted.estimate(self._measured)}
            self.assessment = assess(state, about, mistakes(*judged), suspects(*judged))

    def _probabilities(self, scores: Scores) -> np.ndarray:
        return probabilities(scores.logits, self._spec.kind, self._fitted.calibration).numpy()

    def _classes(self, scores: Scores) -> list[tuple[int, ...]]:
        return list(map(self.state.ids, labels_of(scores, self._spec, self._fitted.calibration)))


def assess(
    state: State, about: Mapping[str, Any], wrong: Iterable[Suspect], suspect: Iterable[Suspect]
) -> Assessment:
    """Puts what a fit found out about its model in the project's terms: row numbers and ids."""
    return Assessment(
        about.get("estimate"),
        about.get("learning_curve"),
        [(row.row, state.ids(label)) for row, label in wrong],
        [row.row for row, _ in suspect],
    )


def use_one_thread() -> None:
    """A refit is many small steps, and a second thread would wait for a busy core at each."""
    torch.set_num_threads(1)
    threadpool_limits(1, "blas")
