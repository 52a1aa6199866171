"""The model at one moment of labelling: its suggestions, its picks and its accuracy range."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from efl_fairseq.classifier.decision import decide, probabilities
from efl_fairseq.classifier.estimate import accuracy_range
from efl_fairseq.classifier.frozen import vectors_of
from efl_fairseq.classifier.novelty import Novelty, fit_novelty
from efl_fairseq.classifier.parts.features import joined, take
from efl_fairseq.classifier.parts.part import Features
from efl_fairseq.classifier.ridge import Ridge, calibrated, targets_of
from efl_fairseq.corpus.examples import Label
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.labelling import choosing
from efl_fairseq.labelling.encoders import Task
from efl_fairseq.labelling.state import State
from efl_fairseq.labelling.task import learns_none
from efl_fairseq.labelling.turns import Pick, Turns
from efl_fairseq.reports.explanations import SIMILAR_ROWS
from efl_fairseq.zoo.manifest import Calibration

# A finished model centres its features on the labelled rows. With fewer than this, those are not
# typical of the sheet, and some of the other rows serve.
CENTRING_ROWS, TYPICAL_ROWS = 16, 200
# Until this many rows can set a multi-label threshold, a text is taken to have about one class.
THRESHOLD_ROWS = 8


class Suggestion(NamedTuple):
    """Both are by class id. `classes` is empty for "none of these"."""

    classes: tuple[int, ...]
    scores: dict[int, float]


class Estimate(NamedTuple):
    rows: int = 0
    low: float = 0.0
    high: float = 1.0


def use_one_thread() -> None:
    """A refit is many small steps, and a second thread would wait for a busy core at each."""
    torch.set_num_threads(1)


class Fit:
    """A value. `rows` are the labelled rows that it knows, and `size` counts the pool's too."""

    def __init__(self, state: State, task: Task, turns: Turns) -> None:
        self.state, self._task, self.estimate = state, task, Estimate()
        read = task.features.copy()
        self.rows = [row for row in turns.training(state) if row in read]
        pool = [row for row in turns.pool(state) if row in read]
        self.size = len(self.rows) + len(pool)
        features = joined([read[row] for row in (*self.rows, *pool)])
        known, others = slice(len(self.rows)), slice(len(self.rows), None)
        vectors = vectors_of(features)
        self._vectors = vectors[known]
        # What the other rows make of each known row: its scores, and whether it is in no class.
        self._held_out: dict[int, tuple[Tensor, bool]] = {}
        self._novelty: Novelty | None = None
        is_single = task.spec is not None and task.spec.kind == "classification"
        outside = torch.tensor([is_single and not state.labelled[r] for r in self.rows]).bool()
        beliefs = None
        if task.spec:
            self._learn(task.spec, features, outside)
            self._judge(task.spec, turns.drawn(state))
            counts = torch.tensor([state.counts[id] for id in self._ids.values()])
            found = self._probabilities(self._head.scores(take(features, others)))
            beliefs = choosing.Beliefs(task.spec.kind, found, self._threshold, counts)
        turn = turns.chosen_count(state)
        chosen = choosing.choose(vectors[others], self._vectors, outside, beliefs, turn)
        self.picks = [Pick(pool[index], reason) for index, reason in chosen]

    def suggest(self, row: int) -> Suggestion | None:
        """A row that it learnt from is judged by the other rows: a second opinion."""
        spec, features = self._task.spec, self._task.features.get(row)
        if spec is None or features is None:
            return None
        scores, is_outside = self._held_out.get(row) or self._read(features)[0]
        found = self._probabilities(scores)
        shares = (round(share, 3) for share in found[0].tolist())
        classes = () if is_outside else self._decide(spec, found)[0]
        return Suggestion(classes, dict(zip(self._ids.values(), shares, strict=True)))

    def similar(self, row: int) -> list[int]:
        if (features := self._task.features.get(row)) is None:
            return []
        closeness = self._vectors @ vectors_of(features)[0]
        nearest = closeness.argsort(descending=True)[: SIMILAR_ROWS + 1].tolist()
        return [self.rows[index] for index in nearest if self.rows[index] != row][:SIMILAR_ROWS]

    def _learn(self, spec: TaskSpec, features: Features, outside: Tensor) -> None:
        """As `fit_frozen` does, from features that are at hand."""
        state, task = self.state, self._task
        ids = {item.name: item.id for item in state.classes.values()}
        self._ids = {label: ids[label] for label in spec.labels}
        inside, beyond = (marks.nonzero()[:, 0].tolist() for marks in (~outside, outside))
        names = [state.names(state.labelled[self.rows[index]]) for index in inside]
        seen = {name for own in names for name in own}
        absent = [label for label in task.described if label not in seen] if inside else []
        taught = joined([take(features, inside), *(task.described[label] for label in absent)])
        targets = targets_of([*names, *((label,) for label in absent)], spec)
        typical = take(features, slice(TYPICAL_ROWS))
        ridge = Ridge(taught, spec, task.anchors, typical if len(inside) < CENTRING_ROWS else None)
        is_early = spec.kind == "multilabel" and len(inside) < THRESHOLD_ROWS
        own = targets[: 0 if is_early else len(inside)]
        self._head, held_out, self._threshold = calibrated(ridge.solve(targets), own)
        if is_early:
            logits = self._head.logits(self._head.scores(typical))
            line = float(logits.quantile(1 - 1 / max(2, spec.outputs)))
            self._head = replace(self._head, offset=self._head.offset - line)

        none, given_up = take(features, beyond), torch.zeros(len(targets), dtype=torch.bool)
        if beyond and learns_none(state, spec.pair) and (targets.sum(0) > 1).any():
            vectors = vectors_of(taught)
            outsiders = vectors_of(none), self._head.scores(none)
            self._novelty = fit_novelty(vectors, targets, outsiders)
            # Against the centre of the other rows of the likeliest class, as a new text would be.
            best = held_out.argmax(1)
            rest = (targets.T @ vectors)[best] - targets.gather(1, best[:, None]) * vectors
            given_up = functional.cosine_similarity(vectors, rest) < self._novelty.least[best]
        judged = [(held_out[[at]], bool(given_up[at])) for at in range(len(inside))]
        rows = [self.rows[index] for index in (*inside, *beyond)]
        self._held_out = dict(zip(rows, judged + self._read(none), strict=True))

    def _read(self, features: Features) -> list[tuple[Tensor, bool]]:
        scores = self._head.scores(features)
        margins = torch.zeros(len(scores))
        if self._novelty:
            margins = self._novelty.margin(vectors_of(features), scores)
        return [(scores[[at]], margin < 0) for at, margin in enumerate(margins.tolist())]

    def _judge(self, spec: TaskSpec, drawn: list[int]) -> None:
        if not (rows := [row for row in drawn if row in self._held_out]):
            return
        scores, outside = zip(*(self._held_out[row] for row in rows), strict=True)
        said = self._decide(spec, self._probabilities(torch.cat(scores)))
        right = sum(
            (() if is_outside else classes) == self.state.labelled[row]
            for row, classes, is_outside in zip(rows, said, outside, strict=True)
        )
        self.estimate = Estimate(len(rows), *accuracy_range(right, len(rows)))

    def _probabilities(self, scores: Tensor) -> Tensor:
        return probabilities(self._head.logits(scores), self._head.kind, Calibration())

    def _decide(self, spec: TaskSpec, found: Tensor) -> list[tuple[int, ...]]:
        def ids(label: Label) -> tuple[int, ...]:
            names = label if isinstance(label, tuple) else (str(label),)
            return tuple(sorted(self._ids[name] for name in names))

        return list(map(ids, decide(found.numpy(), spec, self._threshold)))
