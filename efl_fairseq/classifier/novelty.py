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
    """Tells the texts that are in no class, by their cosine with their likeliest class's centre."""

    centres: Tensor  # [labels, size], of unit length
    least: Tensor  # [labels], the cosine with its centre that a text of the class must reach

    def margin(self, vectors: Tensor, logits: Tensor) -> Tensor:
        """Returns each text's margin, which is below zero outside its likeliest class."""
        margins = vectors @ self.centres.T - self.least
        return margins.gather(1, logits.argmax(1, keepdim=True))[:, 0]

    def held_out_margin(self, vectors: Tensor, marks: Tensor, logits: Tensor) -> Tensor:
        """Returns the margins of the rows that it was fitted on, as if each were a new text."""
        likeliest = logits.argmax(1)
        others = (marks.T @ vectors)[likeliest] - marks.gather(1, likeliest[:, None]) * vectors
        return functional.cosine_similarity(vectors, others) - self.least[likeliest]


def fit_novelty(vectors: Tensor, marks: Tensor, outsiders: tuple[Tensor, Tensor] | None) -> Novelty:
    """Draws the line around each class, of which some has two rows.

    `marks` is [rows, labels]. `outsiders` are the vectors and logits of texts that are in no class.
    """
    sums, classes, counts = marks.T @ vectors, marks.argmax(1), marks.sum(0)
    has_company = counts[classes] > 1
    # Each row against the centre of the other rows of its class, as a new text would be.
    cosines = functional.cosine_similarity(vectors, sums[classes] - vectors)[has_company]
    marks = marks[has_company]
    levels = (cosines @ marks + PULL * cosines.mean()) / (marks.sum(0) + PULL)
    gaps = cosines - marks @ levels
    # A new text falls below the k-th of n rows k times in n + 1, which a plain quantile overshoots.
    line = float(gaps.quantile(max(0, (GIVEN_UP * (len(gaps) + 1) - 1) / (len(gaps) - 1))))
    novelty = Novelty(functional.normalize(sums, dim=1), levels + line)
    if outsiders is None:
        return novelty
    inside, outside = gaps - line, novelty.margin(*outsiders)
    shifts = SHIFTS * gaps.std(correction=0)
    right = (inside >= shifts[:, None]).sum(1) + (outside < shifts[:, None]).sum(1)
    best = (right - ROWS_PER_DEVIATION * SHIFTS.abs()).argmax()
    return Novelty(novelty.centres, novelty.least + shifts[best])
