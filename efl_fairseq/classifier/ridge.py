"""Kernel ridge regression from a part's features to the labels.

The kernel is the mean of the views' cosines, plus a constant that gives an intercept. The fit has a
closed form, and so have the scores that each row would get if its fold were left out.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from efl_fairseq.classifier.head import Scaler
from efl_fairseq.classifier.parts.features import take
from efl_fairseq.classifier.parts.part import Features

RIDGE = 0.2
# The kernel is exact up to this many rows. Further rows are expressed through the first ones
# (Nyström's method), so that time and memory grow only in step with the rows.
LANDMARKS = 2000
# Makes the kernel positive definite, in spite of rounding and repeated rows.
JITTER = 1e-3
# A few features of an inner layer vary far more than the rest, and would be all that a cosine saw.
STANDARDIZED = ("inner", "text", "verdicts")
MOST_FOLDS = 200


class Solution(NamedTuple):
    """`held_out` has each row's scores from a fit that left its fold out."""

    coefficients: Tensor  # [landmarks, outputs]
    held_out: Tensor  # [rows, outputs]


class Ridge:
    """Holds the kernel of some rows, and solves for any targets and weights of them.

    `typical` are the features of the texts that each view is centred on.
    """

    def __init__(self, features: Features, typical: Features) -> None:
        self.scalers = {view: _scaler(view, typical[view]) for view in features}
        first = take(features, slice(LANDMARKS))
        self._landmarks = {view: scaler(first[view]) for view, scaler in self.scalers.items()}
        cosines = sum(
            self.scalers[view](features[view]) @ landmarks.T
            for view, landmarks in self._landmarks.items()
        )
        kernel = torch.as_tensor(cosines).double() / len(features) + 1
        square = kernel[:LANDMARKS]
        self._factor = torch.linalg.cholesky(square + JITTER * torch.eye(len(square)))
        # Each row in coordinates whose dot products are the kernel: [rows, landmarks].
        self._mapped = torch.linalg.solve_triangular(self._factor, kernel.T, upper=False).T

    def __len__(self) -> int:
        return len(self._mapped)

    def solve(self, targets: Tensor, weights: Tensor, fold_size: int) -> Solution:
        """Fits the first rows of `targets` and `weights`, as many as it holds.

        A row of no weight is in no fold, and gets the scores of the whole fit.
        """
        targets, weights = targets[: len(self)].double(), weights[: len(self)].double()
        counted = weights.nonzero()[:, 0]
        weighted = self._mapped[counted].T * weights[counted]
        gram = weighted @ self._mapped[counted] + RIDGE * torch.eye(len(self._factor))
        factor = torch.linalg.cholesky(gram)
        coefficients = torch.cholesky_solve(weighted @ targets[counted], factor)
        errors = targets - self._mapped @ coefficients

        for folds in deal(counted, targets, min(MOST_FOLDS, round(len(counted) / fold_size))):
            rows = self._mapped[folds.flatten()]
            whitened = torch.linalg.solve_triangular(factor, rows.T, upper=False).T
            whitened = whitened.unflatten(0, folds.shape)
            leverage = whitened @ whitened.mT * weights[folds][:, None]
            errors[folds] = torch.linalg.solve(torch.eye(folds.shape[1]) - leverage, errors[folds])
        return Solution(coefficients, (targets - errors).float())

    def linear_form(self, solution: Solution) -> tuple[dict[str, Tensor], Tensor]:
        """Returns a solution as a matrix for each scaled view, and a bias."""
        dual = torch.linalg.solve_triangular(self._factor.T, solution.coefficients, upper=True)
        share = dual.float() / len(self._landmarks)
        return {view: x.T @ share for view, x in self._landmarks.items()}, dual.sum(0).float()


def deal(rows: Tensor, targets: Tensor, hands: int) -> list[Tensor]:
    """Deals `rows` into two or more hands, each with its share of every class or range of values.

    Leaving out one row alone would make its class the smallest, and so count against it. The hands
    come as matrices, one for each size of hand.
    """
    hands = max(2, hands)
    keys = targets[rows, 0] if targets.shape[1] == 1 else targets[rows].argmax(1)
    ordered = rows[keys.argsort(stable=True)]
    dealt = [ordered[start::hands] for start in range(min(hands, len(rows)))]
    sizes = sorted({len(hand) for hand in dealt}, reverse=True)
    return [torch.stack([hand for hand in dealt if len(hand) == size]) for size in sizes]


def _scaler(view: str, x: Tensor) -> Scaler:
    scale = torch.ones(())
    if view.endswith(STANDARDIZED):
        spread = x.std(0, correction=0)
        scale = spread + spread.median() + 1e-6
    return Scaler(x.mean(0), scale)
