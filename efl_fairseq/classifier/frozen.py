"""The scorer that is made of frozen parts and linear heads.

In its cascade the embedders answer first, and the entailment part reads only the rows whose margin
is small. The line is fixed in training, so no row's answer depends on another's.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from efl_fairseq.classifier.decision import Scores, margins
from efl_fairseq.classifier.head import Head, grouped, upgrade_head
from efl_fairseq.classifier.novelty import Novelty
from efl_fairseq.classifier.parts.chunks import MOST_CHARACTERS
from efl_fairseq.classifier.parts.features import read_features, take
from efl_fairseq.classifier.parts.part import Features, Part
from efl_fairseq.corpus.cells import counted
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError

logger = logging.getLogger(__name__)

# The names of the parts that are no frozen embedder.
ENTAILMENT, TUNED = "entailment", "tuned"
# The head on all parts, and a cascade's head on the embedders alone.
FULL, QUICK = "full", "quick"
NOVELTY = "novelty"

# Returns the features that some parts give of the rows with these numbers, or of all.
Read = Callable[[Mapping[str, Part], Tensor | None], Features]
# Takes logits, which rows are unsure, and a function that scores such rows. Returns the new logits.
Redo = Callable[[Tensor, Tensor, Callable[[Tensor], Tensor]], Tensor]


def vectors_of(features: Features) -> Tensor:
    """Returns unit vectors that are near for texts that the frozen embedders take to be alike."""
    views = [v for v in sorted(features) if v.endswith(".vector") and not v.startswith(TUNED)]
    joined = torch.cat([features[view] for view in views or [f"{ENTAILMENT}.text"]], dim=1)
    return functional.normalize(joined, dim=1)


@dataclass(eq=False)
class Frozen:
    """Scores rows with linear heads on the features of its parts.

    Attributes:
        heads: The `FULL` head and, for a cascade, the `QUICK` one. With none, the entailment
            part's own logits are the scores.
        margins: Evenly spaced quantiles of the quick head's margins on held-out rows.
        boundary: The logit that a multi-label task's margins are measured from.
        effort: The share of such rows that the entailment part reads, the least sure first.
        novelty: Tells the texts that are in no class, if the model abstains.
        shortened: How many rows since the last report were too long to read whole.
    """

    spec: TaskSpec
    parts: Mapping[str, Part]
    heads: Mapping[str, Head] = field(default_factory=dict)
    margins: tuple[float, ...] = ()
    boundary: float = 0.0
    effort: float = 1.0
    novelty: Novelty | None = None
    shortened: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.effort, bool | str) or not 0 <= self.effort <= 1:
            raise UserError(f"The effort is {self.effort!r}. Give a share from 0 to 1.")
        for part in self.parts.values():
            part.room(self.spec)  # Refuses a task that the part cannot read.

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

    @property
    def abstains(self) -> bool:
        return self.novelty is not None

    @property
    def cascades(self) -> bool:
        return QUICK in self.heads and self.effort < 1

    @property
    def embedders(self) -> dict[str, Part]:
        return {name: part for name, part in self.parts.items() if name != ENTAILMENT}

    def on(self, device: str, precision: str) -> Self:
        parts = {name: part.on(device, precision) for name, part in self.parts.items()}
        return replace(self, parts=parts)

    def with_effort(self, effort: float) -> Self:
        return replace(self, effort=effort)

    def zero_shot(self, spec: TaskSpec) -> Self:
        if ENTAILMENT not in self.parts:
            raise UserError("This model has no entailment part, so it reads no new descriptions.")
        return type(self)(spec, {ENTAILMENT: self.parts[ENTAILMENT]})

    def scores(self, rows: Sequence[Example], *, cached: bool = False) -> Scores:
        self.shortened += sum(len(row.text) > MOST_CHARACTERS for row in rows)

        def read(parts: Mapping[str, Part], chosen: Tensor | None) -> Features:
            asked = rows if chosen is None else [rows[index] for index in chosen]
            return read_features(parts, asked, self.spec, cached=cached)

        return self.combine(read, _redo)

    def score_features(self, features: Features) -> Scores:
        """Returns the scores of rows whose features are all at hand."""
        # The first read gives every view, so a second has nothing to add.
        return self.combine(lambda _, rows: features if rows is None else {}, _redo)

    def combine(self, read: Read, redo: Redo) -> Scores:
        """Runs the cascade, apart from how texts are read, so that an export traces this code."""
        features = read(self.embedders if self.cascades else self.parts, None)
        if self.heads:
            logits = self.heads[QUICK if self.cascades else FULL].logits(features)
        else:
            logits = features[f"{ENTAILMENT}.logits"]

        def with_entailment(rows: Tensor) -> Tensor:
            entailment = read({ENTAILMENT: self.parts[ENTAILMENT]}, rows)
            return self.heads[FULL].logits(take(features, rows) | entailment)

        if self.cascades:
            logits = redo(logits, self.unsure(logits), with_entailment)
        if self.novelty is None:
            return Scores(logits)
        return Scores(logits, self.novelty.margin(vectors_of(features), logits) < 0)

    def unsure(self, quick_logits: Tensor) -> Tensor:
        """Marks the rows that the entailment part must read."""
        line = np.interp(self.effort, np.linspace(0, 1, len(self.margins)), self.margins)
        margin = margins(quick_logits - self.boundary, self.spec.kind)
        return margin < (float(line) if self.effort else 0.0)

    def vectors(self, rows: Sequence[Example], *, cached: bool = False) -> Tensor:
        parts = {name: part for name, part in self.embedders.items() if name != TUNED}
        return vectors_of(read_features(parts or self.parts, rows, self.spec, cached=cached))

    def report_shortened(self) -> None:
        warn_sampled(self.shortened)
        self.shortened = 0

    def settings(self) -> dict[str, Any]:
        """Returns what a model's record must say of it, beside its parts and its tensors."""
        return {"margins": self.margins, "boundary": self.boundary, "effort": self.effort}

    def tensors(self) -> dict[str, Tensor]:
        """Returns all that it has learnt, in tensors that share no memory."""
        groups = {name: head.tensors() for name, head in self.heads.items()}
        if self.novelty:
            groups[NOVELTY] = vars(self.novelty)
        return {f"{g}/{name}": x.clone() for g in groups for name, x in groups[g].items()}

    @classmethod
    def restore(
        cls,
        spec: TaskSpec,
        parts: Mapping[str, Part],
        settings: Mapping[str, Any],
        tensors: Mapping[str, Tensor],
    ) -> Self:
        """Makes the scorer that had these `settings` and `tensors`, in this or any older format."""
        groups = grouped({name: tensor.clone() for name, tensor in tensors.items()})
        novelty = Novelty(**groups.pop(NOVELTY)) if NOVELTY in groups else None
        heads = {name: Head.from_tensors(spec.kind, group) for name, group in groups.items()}
        quantiles, boundary = settings["margins"], settings.get("boundary", 0.0)
        if "tuned_weight" in settings:  # Version 2, whose heads and margins were not in logits.
            tuned, share = heads.pop(TUNED, None), settings["tuned_weight"]
            heads = {
                n: upgrade_head(h, groups[n]["numbers"], tuned, share) for n, h in heads.items()
            }
            if QUICK in heads:
                temperature, boundary = groups[QUICK]["numbers"].tolist()
                quantiles = [margin / temperature for margin in quantiles]
        return cls(spec, parts, heads, tuple(quantiles), boundary, settings["effort"], novelty)


def _redo(logits: Tensor, unsure: Tensor, better: Callable[[Tensor], Tensor]) -> Tensor:
    if len(rows := unsure.nonzero()[:, 0]):
        logits[rows] = better(rows)
    return logits


def warn_sampled(rows: int) -> None:
    """Tells the user how many texts were too long to read whole."""
    if rows:
        logger.warning(
            f"Shortened {counted(rows, 'long row')} to {MOST_CHARACTERS:,} characters, in passages "
            "from start to end."
        )
