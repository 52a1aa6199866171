"""The frozen parts behind the suggestions, and what they make of rows, queries and classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from efl_fairseq.classifier.frozen import ENTAILMENT, vectors_of
from efl_fairseq.classifier.parts.features import read_features, take
from efl_fairseq.classifier.parts.part import MOST_DESCRIBED, Features, Part
from efl_fairseq.classifier.ridge import anchors_of
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec


@dataclass(frozen=True, eq=False)
class Task:
    """`spec` is None while there are too few classes. `features` are by row, and keep coming.

    `described` has the features of each label's description, which stands in for a class that has
    no rows yet.
    """

    spec: TaskSpec | None
    features: dict[int, Features]
    anchors: Mapping[str, Tensor | None] = field(default_factory=dict)
    described: Mapping[str, Features] = field(default_factory=dict)


class Encoders:
    """For one thread at a time."""

    def __init__(self, parts: Mapping[str, Part], *, pair: bool) -> None:
        self._parts, self.task = parts, Task(None, {})
        self._embedders = {name: part for name, part in parts.items() if name != ENTAILMENT}
        self._pair = pair

    def retask(self, spec: TaskSpec | None) -> Task:
        """An entailment part's features depend on the classes, so they are read anew."""
        features = {} if ENTAILMENT in self._parts else self.task.features
        if spec is None:
            self.task = Task(None, features)
            return self.task
        texts = [Example(text, second=text if spec.pair else None) for text in spec.descriptions]
        parts = self._parts_for(spec)
        found = _apart(read_features(parts, texts, spec, cached=True)) if texts else []
        described = dict(zip(spec.labels, found, strict=False))
        self.task = Task(spec, features, anchors_of(parts, spec), described)
        return self.task

    def read(self, rows: Sequence[Example], *, keep: bool) -> np.ndarray:
        """The rows' vectors. With `keep`, their features go to the task."""
        spec = self.task.spec if keep else None
        found = read_features(
            self._parts_for(spec), rows, spec or _any_task(self._pair), cached=True
        )
        if keep:
            self.task.features.update(zip((row.row for row in rows), _apart(found), strict=True))
        return vectors_of(found).half().numpy()

    def vector_of(self, query: str) -> np.ndarray:
        found = read_features(self._embedders, [Example(query)], _any_task(False))
        return vectors_of(found)[0].numpy()

    def _parts_for(self, spec: TaskSpec | None) -> Mapping[str, Part]:
        """As in the recipes, entailment reads only a task of few classes."""
        return self._parts if spec and spec.outputs <= MOST_DESCRIBED else self._embedders


def leave_a_core() -> None:
    """For the refit and the browser, which somebody is waiting for."""
    torch.set_num_threads(max(1, torch.get_num_threads() - 1))


def _any_task(pair: bool) -> TaskSpec:
    return TaskSpec("multilabel", ("text",), ("A text.",), pair)


def _apart(features: Features) -> list[Features]:
    rows = len(next(iter(features.values())))
    return [take(features, [index]) for index in range(rows)]
