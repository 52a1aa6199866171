"""None of these: a text is in no class if it lies farther from it than that class's rows do."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

# The share of a class's own texts that are given up, to catch those outside it.
GIVEN_UP = 0.1
# A class's own spread counts as much as that of all classes once it has this many rows.
PULL = 8
# Known outsiders move the line by at most this many of the rows' deviations.
SHIFTS = torch.linspace(-2, 2, 41)
# From a few outsiders, each step of the line must win this many rows to be taken.
ROWS_PER_DEVIATION = 2.0


@dataclass(frozen=True, eq=False)
class Novelty:
    centres: Tensor  # [labels, size], of unit length
    least: Tensor  # [labels], the cosine with its centre that a text of the class must reach

    def margin(self, vectors: Tensor, logits: Tensor) -> Tensor:
        """Below zero for a text outside its likeliest class."""
        return (vectors @ self.centres.T - self.least).gather(1, logits.argmax(1, keepdim=True))[
            :, 0
        ]


def fit_novelty(vectors: Tensor, marks: Tensor, outsiders: tuple[Tensor, Tensor] | None) -> Novelty:
    """`marks` is [rows, labels]; some class has two rows. `outsiders` are vectors and logits."""
    sums, own, counts = marks.T @ vectors, marks.argmax(1), marks.sum(0)
    known = counts[own] > 1
    # Each row against the centre of the other rows of its class, as a new text would be.
    cosines = (vectors * functional.normalize(sums[own] - vectors, dim=1)).sum(1)[known]
    marks = marks[known]
    levels = (cosines @ marks + PULL * cosines.mean()) / (marks.sum(0) + PULL)
    gaps = cosines - marks @ levels
    novelty = Novelty(functional.normalize(sums, dim=1), levels + gaps.quantile(GIVEN_UP))
    if outsiders is None:
        return novelty
    inside, outside = gaps - gaps.quantile(GIVEN_UP), novelty.margin(*outsiders)
    shifts = SHIFTS * gaps.std(correction=0)
    right = (inside >= shifts[:, None]).sum(1) + (outside < shifts[:, None]).sum(1)
    best = (right - ROWS_PER_DEVIATION * SHIFTS.abs()).argmax()
    return Novelty(novelty.centres, novelty.least + shifts[best])
