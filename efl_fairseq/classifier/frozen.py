"""Scores from frozen parts and linear heads, with a cascade that spares the entailment part."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from efl_fairseq.classifier.decision import Scores
from efl_fairseq.classifier.head import Head
from efl_fairseq.classifier.novelty import Novelty
from efl_fairseq.classifier.parts.chunks import MOST_CHARACTERS
from efl_fairseq.classifier.parts.features import read_features, take
from efl_fairseq.classifier.parts.part import Features, Part
from efl_fairseq.corpus.cells import counted
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import Kind, TaskSpec
from efl_fairseq.errors import UserError

logger = logging.getLogger(__name__)

# The names of the parts that are no frozen embedder.
ENTAILMENT, TUNED = "entailment", "tuned"
# The tuned embedder's share of a score.
TUNED_WEIGHT = 0.3

# The features that some parts give of the rows with these numbers, or of all.
Read = Callable[[Mapping[str, Part], Tensor | None], Features]
# From logits, which rows are unsure, and a function that scores such rows, to the final logits.
Redo = Callable[[Tensor, Tensor, Callable[[Tensor], Tensor]], Tensor]


def _redo(logits: Tensor, unsure: Tensor, better: Callable[[Tensor], Tensor]) -> Tensor:
    if len(asked := unsure.nonzero()[:, 0]):
        logits[asked] = better(asked)
    return logits


def sureness(scores: Tensor, kind: Kind) -> Tensor:
    """How far each row's scores are from another answer."""
    if kind == "classification":
        best = scores.topk(2, dim=1).values
        return best[:, 0] - best[:, 1]
    return (scores - 0.5).abs().amin(1)


def vectors_of(features: Features) -> Tensor:
    """Of unit length, and near for texts that are alike: what the frozen embedders make of them."""
    views = [v for v in sorted(features) if v.endswith(".vector") and not v.startswith(TUNED)]
    own = [features[view] for view in views or [f"{ENTAILMENT}.text"]]
    return functional.normalize(torch.cat(own, dim=1), dim=1)


@dataclass(eq=False)
class Frozen:
    """`heads` has "full", on all frozen parts. With none, entailment's own logits are the scores.

    In a cascade, "quick" reads the frozen embedders alone, and `margins` are evenly spaced
    quantiles of how sure it was of held-out rows. Entailment reads the share `effort` of such rows,
    the least sure. That is a fixed line, so no row's answer depends on another's. "tuned" reads a
    tuned embedder, and has a share in every score. Where it agrees with "quick", it lifts a row
    over the line, so fewer are read.
    """

    spec: TaskSpec
    parts: Mapping[str, Part]
    heads: Mapping[str, Head] = field(default_factory=dict)
    margins: tuple[float, ...] = ()
    effort: float = 1.0
    tuned_weight: float = TUNED_WEIGHT
    novelty: Novelty | None = None
    # How many rows since the last report were too long to read whole.
    shortened: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.effort, bool | str) or not 0 <= self.effort <= 1:
            raise UserError(f"The effort is {self.effort!r}. Give a share from 0 to 1.")
        for part in self.parts.values():
            part.room(self.spec)  # Refuses a task that the part cannot read.

    def settings(self) -> dict[str, Any]:
        """Returns what a model's record must say of it, beside its parts and its tensors."""
        return {name: getattr(self, name) for name in ("margins", "effort", "tuned_weight")}

    def tensors(self) -> dict[str, Tensor]:
        """Returns all that it has learnt, in tensors that share no memory."""
        groups = {name: head.tensors() for name, head in self.heads.items()}
        groups |= {"novelty": vars(self.novelty)} if self.novelty else {}
        return {
            f"{g}/{name}": x.clone() for g, group in groups.items() for name, x in group.items()
        }

    @classmethod
    def restore(
        cls,
        spec: TaskSpec,
        parts: Mapping[str, Part],
        settings: Mapping[str, Any],
        tensors: Mapping[str, Tensor],
    ) -> Self:
        """Makes the scorer that had these `settings` and `tensors`."""
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = tensor.clone()
        novelty = Novelty(**groups.pop("novelty")) if "novelty" in groups else None
        heads = {name: Head.from_tensors(spec.kind, group) for name, group in groups.items()}
        margins = tuple(settings["margins"])
        return cls(
            spec, parts, heads, margins, settings["effort"], settings["tuned_weight"], novelty
        )

    @property
    def abstains(self) -> bool:
        return self.novelty is not None

    def with_effort(self, effort: float) -> Self:
        return replace(self, effort=effort)

    @property
    def device(self) -> torch.device:
        return next(iter(self.parts.values())).device

    @property
    def precision(self) -> str:
        return next(iter(self.parts.values())).precision

    @property
    def multilingual(self) -> bool:
        return all(part.multilingual for part in self.parts.values())

    @property
    def rows_per_step(self) -> int:
        asked = self.spec.outputs if ENTAILMENT in self.parts else 1
        return max(16, (256 if self.device.type == "cpu" else 2048) // max(1, asked // 4))

    def on(self, device: str, precision: str) -> Self:
        return replace(
            self, parts={n: part.on(device, precision) for n, part in self.parts.items()}
        )

    def zero_shot(self, spec: TaskSpec) -> Self:
        """The entailment part alone, shared, on another task."""
        if ENTAILMENT not in self.parts:
            raise UserError("This model has no entailment part, so it reads no new descriptions.")
        return type(self)(spec, {ENTAILMENT: self.parts[ENTAILMENT]})

    @property
    def cascades(self) -> bool:
        return "quick" in self.heads and self.effort < 1

    @property
    def embedders(self) -> dict[str, Part]:
        return {name: part for name, part in self.parts.items() if name != ENTAILMENT}

    def unsure(self, quick: Tensor) -> Tensor:
        """Which rows entailment must read, by the embedders' scores."""
        line = np.interp(self.effort, np.linspace(0, 1, len(self.margins)), self.margins)
        return sureness(quick, self.spec.kind) < (float(line) if self.effort else 0.0)

    def logits(self, head: str, features: Features) -> Tensor:
        if not self.heads:
            return features[f"{ENTAILMENT}.logits"]
        return self.heads[head].logits(self._scores(head, features))

    def _scores(self, head: str, features: Features) -> Tensor:
        tuned = self.heads[TUNED].scores(features) if TUNED in self.heads else None
        return self.mixed(self.heads[head].scores(features), tuned)

    def mixed(self, scores: Tensor, tuned: Tensor | None) -> Tensor:
        return scores if tuned is None else scores + self.tuned_weight * (tuned - scores)

    def outside(self, features: Features, logits: Tensor) -> Tensor | None:
        return self.novelty.margin(vectors_of(features), logits) < 0 if self.novelty else None

    def scores(self, rows: Sequence[Example], *, cached: bool = False) -> Scores:
        self.shortened += sum(len(row.text) > MOST_CHARACTERS for row in rows)

        def read(parts: Mapping[str, Part], chosen: Tensor | None) -> Features:
            own = rows if chosen is None else [rows[index] for index in chosen]
            return read_features(parts, own, self.spec, cached=cached)

        return self.combine(read, _redo)

    def combine(self, read: Read, redo: Redo) -> Scores:
        """The cascade, apart from how texts are read, so that an export traces this same code."""
        features = read(self.embedders if self.cascades else self.parts, None)
        logits = self.logits("quick" if self.cascades else "full", features)

        def better(asked: Tensor) -> Tensor:
            more = read({ENTAILMENT: self.parts[ENTAILMENT]}, asked)
            return self.logits("full", take(features, asked) | more)

        if self.cascades:
            logits = redo(logits, self.unsure(self._scores("quick", features)), better)
        return Scores(logits, self.outside(features, logits))

    def vectors(self, rows: Sequence[Example], *, cached: bool = False) -> Tensor:
        parts = {n: part for n, part in self.embedders.items() if n != TUNED} or self.parts
        return vectors_of(read_features(parts, rows, self.spec, cached=cached))

    def report_shortened(self) -> None:
        warn_sampled(self.shortened)
        self.shortened = 0


def warn_sampled(rows: int) -> None:
    if rows:
        logger.warning(
            "Shortened %s to %s characters, in passages from start to end.",
            *(counted(rows, "long row"), f"{MOST_CHARACTERS:,}"),
        )
