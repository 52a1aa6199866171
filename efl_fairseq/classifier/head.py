"""A linear head on frozen features: a zero-shot prior, and what the rows add to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from efl_fairseq.classifier.parts.part import Features
from efl_fairseq.corpus.spec import Kind

# Keeps a regression's logit finite at the ends of its range.
EDGE = 1e-6


@dataclass(frozen=True, eq=False)
class Scaler:
    """Puts a view on the unit sphere, so that a dot product is a cosine after centring."""

    centre: Tensor
    scale: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return functional.normalize((x - self.centre) / self.scale, dim=1, eps=1e-6)


@dataclass(frozen=True, eq=False)
class Prior:
    """Standardized zero-shot scores, which have this `weight` in a head's.

    `anchors` [size, outputs] make them from a view, if needed.
    """

    centre: Tensor
    scale: Tensor
    weight: Tensor
    anchors: Tensor | None = None

    def __call__(self, x: Tensor) -> Tensor:
        return ((x if self.anchors is None else x @ self.anchors) - self.centre) / self.scale


@dataclass(frozen=True, eq=False)
class Head:
    """Scores aim at 1 for a label that applies and at 0 for the others, or at a scaled target.

    `scalers`, `weights` and `priors` are keyed by view. `temperature` and `offset` turn scores into
    calibrated logits.
    """

    kind: Kind
    scalers: Mapping[str, Scaler]
    priors: Mapping[str, Prior]
    bias: Tensor
    weights: Mapping[str, Tensor] = field(default_factory=dict)
    temperature: float = 1.0
    offset: float = 0.0

    def guess(self, view: str, features: Features) -> Tensor:
        """One prior's probabilities, [rows, outputs]."""
        scores = self.priors[view](features[view])
        return scores.softmax(1) if self.kind == "classification" else scores.sigmoid()

    def scores(self, features: Features) -> Tensor:
        scores = self.bias
        for view, prior in self.priors.items():
            scores = scores + prior.weight * self.guess(view, features)
        for view, weight in self.weights.items():
            scores = scores + self.scalers[view](features[view]) @ weight
        return scores

    def logits(self, scores: Tensor) -> Tensor:
        if self.kind == "regression":
            share = scores.clamp(EDGE, 1 - EDGE)
            return share.log() - (1 - share).log()
        return (scores - 0.5) / self.temperature + self.offset

    def tensors(self) -> dict[str, Tensor]:
        numbers = torch.tensor([self.temperature, self.offset])
        found = {"bias": self.bias, "numbers": numbers}
        found |= {f"weights/{view}/matrix": weight for view, weight in self.weights.items()}
        for group in ("scalers", "priors"):
            for view, value in getattr(self, group).items():
                own = {name: x for name, x in vars(value).items() if x is not None}
                found |= {f"{group}/{view}/{name}": x for name, x in own.items()}
        return found

    @classmethod
    def from_tensors(cls, kind: Kind, tensors: Mapping[str, Tensor]) -> Self:
        groups: dict[str, dict[str, dict[str, Tensor]]] = {
            "scalers": {},
            "priors": {},
            "weights": {},
        }
        for key, tensor in sorted(tensors.items()):
            if "/" in key:
                group, view, name = key.split("/")
                groups[group].setdefault(view, {})[name] = tensor
        temperature, offset = tensors["numbers"].tolist()
        return cls(
            kind,
            {view: Scaler(**own) for view, own in groups["scalers"].items()},
            {view: Prior(**own) for view, own in groups["priors"].items()},
            tensors["bias"],
            {view: own["matrix"] for view, own in groups["weights"].items()},
            temperature,
            offset,
        )
