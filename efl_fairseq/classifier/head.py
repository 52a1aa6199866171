"""The linear head that turns frozen features into logits, and its form in a model folder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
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
    """Standardizes a part's zero-shot scores, which have this `weight` in the head.

    An embedder's scores are its cosines with `anchors`, the descriptions' vectors [size, outputs].
    """

    centre: Tensor
    scale: Tensor
    weight: Tensor
    anchors: Tensor | None = None

    def __call__(self, x: Tensor) -> Tensor:
        return ((x if self.anchors is None else x @ self.anchors) - self.centre) / self.scale


@dataclass(frozen=True, eq=False)
class Head:
    """Adds up a bias, the zero-shot scores, and what the rows taught about each view.

    `scalers`, `weights` and `priors` are keyed by view. The heads of version 2 folders are
    `squashed`: they add their zero-shot scores as probabilities.
    """

    kind: Kind
    scalers: Mapping[str, Scaler]
    weights: Mapping[str, Tensor]
    priors: Mapping[str, Prior]
    bias: Tensor
    squashed: bool = False

    def logits(self, features: Features) -> Tensor:
        total = self.bias
        for view, prior in self.priors.items():
            scores = prior(features[view])
            if self.squashed:
                scores = scores.softmax(1) if self.kind == "classification" else scores.sigmoid()
            total = total + prior.weight * scores
        for view, weight in self.weights.items():
            total = total + self.scalers[view](features[view]) @ weight
        return as_logits(total, self.kind)

    def tensors(self) -> dict[str, Tensor]:
        tensors = {"bias": self.bias, "squashed": torch.tensor(float(self.squashed))}
        tensors |= {f"weights/{view}/matrix": weight for view, weight in self.weights.items()}
        for group, members in (("scalers", self.scalers), ("priors", self.priors)):
            for view, member in members.items():
                fields = {name: x for name, x in vars(member).items() if x is not None}
                tensors |= {f"{group}/{view}/{name}": x for name, x in fields.items()}
        return tensors

    @classmethod
    def from_tensors(cls, kind: Kind, tensors: Mapping[str, Tensor]) -> Self:
        def group(name: str) -> dict[str, dict[str, Tensor]]:
            return grouped(grouped(tensors).get(name, {}))

        return cls(
            kind,
            {view: Scaler(**fields) for view, fields in group("scalers").items()},
            {view: fields["matrix"] for view, fields in group("weights").items()},
            {view: Prior(**fields) for view, fields in group("priors").items()},
            tensors["bias"],
            squashed=bool(tensors.get("squashed", True)),
        )


def as_logits(total: Tensor, kind: Kind) -> Tensor:
    """Returns a head's sum as logits. In regression, that sum is a share of the target's range."""
    if kind != "regression":
        return total
    share = total.clamp(EDGE, 1 - EDGE)
    return share.log() - (1 - share).log()


def grouped(tensors: Mapping[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    """Groups tensors by the first step of their names, which are paths."""
    groups: dict[str, dict[str, Tensor]] = {}
    for path, tensor in sorted(tensors.items()):
        first, _, rest = path.partition("/")
        groups.setdefault(first, {})[rest] = tensor
    return groups


def upgrade_head(head: Head, calibration: Tensor, tuned: Head | None, tuned_share: float) -> Head:
    """Folds into a version 2 head what stood beside it: a tuned head, a temperature and an offset.

    Its scores aimed at 0 and 1, and were mixed with the tuned head's before they became logits.
    """
    temperature, offset = (1, 0.5) if head.kind == "regression" else calibration.tolist()
    mixed = [(head, 1 - tuned_share), (tuned, tuned_share)] if tuned else [(head, 1)]
    scalers: dict[str, Scaler] = {}
    weights: dict[str, Tensor] = {}
    priors: dict[str, Prior] = {}
    bias = torch.tensor(offset - 0.5 / temperature)
    for member, share in mixed:
        gain = share / temperature
        scalers |= member.scalers
        weights |= {view: gain * weight for view, weight in member.weights.items()}
        priors |= {view: replace(p, weight=gain * p.weight) for view, p in member.priors.items()}
        bias = bias + gain * member.bias
    return Head(head.kind, scalers, weights, priors, bias, squashed=True)
