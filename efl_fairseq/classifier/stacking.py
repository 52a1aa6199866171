"""Fits a head by stacking: each part gives opinions, and a logistic regression weighs them.

A part has up to two opinions of a row. Its zero-shot scores say what the descriptions know, and a
kernel ridge regression on its features says what the labelled rows know. The regression on top sees
only scores that were made without the row itself, so its logits are calibrated. Each weight has a
prior: with no labels the head is the zero-shot model, with a few it stays near the usual mix, and
with many it follows whichever opinions prove right.

The priors were chosen on spare training rows. Accuracy changes little within a factor of 1.5.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from efl_fairseq.classifier.frozen import ENTAILMENT, TUNED
from efl_fairseq.classifier.head import Head, Prior, Scaler, as_logits
from efl_fairseq.classifier.parts.part import Features
from efl_fairseq.classifier.ridge import Ridge, Solution
from efl_fairseq.corpus.spec import Kind, TaskSpec

# The usual weight of standardized zero-shot scores: an entailment model's, and the embedders'.
ENTAILMENT_PRIOR, EMBEDDER_PRIOR = 0.8, 0.2
# The embedders' count for more where no entailment model knows better, and twice that with no rows.
LONE_EMBEDDER_PRIOR = 0.45
# Where a pair brings its own hypothesis, no description can mislead, and both count for more.
INFERENCE_PRIOR, SIMILARITY_PRIOR = 2.0, 1.0
# The usual weight of all ridge regressions together, and the tuned embedder's against another's.
LEARNT, TUNED_SHARE = 6.0, 1.3
# With this many rows a label, they have half of that weight.
HALF_TRUST_ROWS = 2.0
# Those weights are for logits of classes. These gains suit them to other kinds of output.
GAINS = {"classification": (1.0, 1.0), "multilabel": (1.5, 1.0), "regression": (0.05, 0.15)}
# The deviation of the weights' logarithms: what they have in common, and each one's own.
COMMON_SPREAD, OWN_SPREAD = 0.4, 0.5
# The deviation of a bias from what the labels' shares suggest.
BIAS_SPREAD = {"classification": 0.3, "multilabel": 1.0, "regression": 0.1}
# A regression's usual error, as a share of its range.
NOISE = 0.2
# Each class is taken to have this many more rows, so that a few rows cannot state extreme shares.
PSEUDO_ROWS = 2.0
# Rare classes weigh more in a ridge regression, by this power of their rarity.
BALANCE = 0.5
# The unlabelled texts together count as this many rows in centring the zero-shot scores.
TYPICAL_ROWS = 4.0


@dataclass(frozen=True)
class Tuning:
    """Says which rows the tuned embedder has seen, since its view of them flatters it.

    Those are `rows` rows, from `start`. Each of `halves` marks those of them that another embedder
    was tuned on, and has that one's features of them all: it speaks for the rows it did not see.
    """

    rows: int = 0
    halves: Sequence[tuple[Tensor, Features]] = ()
    start: int = 0


class Opinion(NamedTuple):
    """Centred scores of the rows, and what gave them: zero-shot scores, or a ridge's solution."""

    name: str
    part: str
    held_out: Tensor  # [rows, outputs]
    source: Prior | Solution
    centre: Tensor


class Mix(NamedTuple):
    """The weights of some opinions, and the held-out logits of the rows that all of them cover."""

    opinions: Sequence[Opinion]
    weights: Tensor
    bias: Tensor
    held_out: Tensor


def part_of(view: str) -> str:
    """Returns the name of the part that a view, `PART.VIEW`, comes from."""
    return view.rpartition(".")[0]


class Stack:
    """Holds the kernels of some rows, and fits heads for any targets and weights of them.

    An entailment part's views may cover only the first rows. `anchors` name the views that give
    zero-shot scores. `typical` texts centre the kernels, and `unlabelled` ones help to centre those
    scores.
    """

    def __init__(
        self,
        features: Features,
        spec: TaskSpec,
        anchors: Mapping[str, Tensor | None],
        typical: Features,
        unlabelled: Features | None,
        tuning: Tuning,
    ) -> None:
        self.spec, self.tuning, self._anchors = spec, tuning, anchors
        self._zero_shot = _zero_shot_scores(features, anchors)
        self._unlabelled = _zero_shot_scores(unlabelled, anchors) if unlabelled else {}
        views = _kernel_views(features, spec)
        self._ridges = {
            part: Ridge({view: features[view] for view in views if part_of(view) == part}, typical)
            for part in sorted(set(map(part_of, views)))
        }
        self._halves = []
        for seen, half in tuning.halves:
            tuned = {view: half[view] for view in _kernel_views(half, spec)}
            self._halves.append((seen, Ridge(tuned, tuned)))

    def opinions(self, targets: Tensor, weights: Tensor, labelled: Tensor) -> list[Opinion]:
        """Returns every opinion of the rows. Only the `labelled` ones have given labels."""
        balanced = self._balanced(targets, weights * labelled, 1)
        opinions = [self._zero_shot_opinion(view, balanced) for view in self._zero_shot]
        if not weights.any():
            return opinions
        is_single = self.spec.kind == "classification"
        fold_size = self.spec.outputs if is_single else 2
        weights = self._balanced(targets, weights, BALANCE)
        # With its own row left out, a class of one row is unknown, and the ridge has no opinion.
        alone = (targets @ ((weights > 0).float() @ targets) == 1) & (weights > 0) & is_single
        centring = (balanced if balanced.any() else weights) * ~alone
        for part, ridge in self._ridges.items():
            solution = ridge.solve(targets, weights, fold_size)
            scores = solution.held_out.clone()
            if part == TUNED:
                self._cross_fit(scores, targets, weights)
            centre = _mean(scores, centring, _mean(targets, weights, targets[0]))
            scores = (scores - centre) * ~alone[: len(scores), None]
            opinions.append(Opinion(part, part, scores, solution, centre))
        return opinions

    def _zero_shot_opinion(self, view: str, balanced: Tensor) -> Opinion:
        """Standardizes zero-shot scores, since some descriptions score high on every text."""
        scores = sample = self._zero_shot[view]
        weights = balanced[: len(scores)]
        if view in self._unlabelled:
            others = self._unlabelled[view]
            sample = torch.cat([scores, others])
            weights = torch.cat([weights, torch.full((len(others),), TYPICAL_ROWS / len(others))])
        centre = _mean(sample, weights, sample[0])
        spread = sample - centre
        if self.spec.kind == "classification":
            spread = spread - spread.mean(1, keepdim=True)
        # A few rows lie nearer to their own centre than new texts will, and two may even agree.
        count = max(2, int(weights.count_nonzero()))
        variance = _mean(spread.square(), weights, centre).mean() * count / (count - 1)
        scale = (variance + 2 * sample.var(correction=0) / count**2).sqrt() + 1e-6
        prior = Prior(centre, scale, torch.ones(()), self._anchors[view])
        return Opinion(view, part_of(view), (scores - centre) / scale, prior, torch.zeros(()))

    def _cross_fit(self, scores: Tensor, targets: Tensor, weights: Tensor) -> None:
        """Replaces the tuned embedder's scores of the rows that it saw, by those of the halves."""
        rows = slice(self.tuning.start, self.tuning.start + self.tuning.rows)
        for seen, ridge in self._halves:
            solution = ridge.solve(targets[rows], weights[rows] * seen, fold_size=len(ridge))
            scores[rows][~seen] = solution.held_out[~seen]

    def _balanced(self, targets: Tensor, weights: Tensor, power: float) -> Tensor:
        """Raises the weights of rare classes' rows. Their total stays as it is."""
        if self.spec.kind != "classification" or not weights.any():
            return weights
        raised = weights / (targets @ (weights @ targets)).clamp(min=1e-6) ** power
        return raised * weights.sum() / raised.sum()

    def mix(
        self,
        opinions: Sequence[Opinion],
        targets: Tensor,
        weights: Tensor,
        judged: Tensor,
        shares: Tensor | None,
    ) -> Mix:
        """Weighs the opinions by how they did on the `judged` rows.

        `weights` are those of the labelled rows. `shares` are the classes' among new texts, if they
        are known to differ from the rows'.
        """
        kind, covered = self.spec.kind, min(len(opinion.held_out) for opinion in opinions)
        scores = torch.stack([opinion.held_out[:covered] for opinion in opinions], dim=2)
        usual_weights = self._usual_weights(opinions, int(weights.count_nonzero()))
        usual_bias = self._usual_bias(targets, weights)
        rows = (weights * judged)[:covered].nonzero()[:, 0]
        # A label without rows would only ever be wrong, and soon never be predicted.
        taught = (weights @ targets > 0) | (kind == "regression")
        mix_weights, bias = usual_weights, usual_bias.clone()
        if len(rows) and taught.any():
            known = scores[rows][:, taught], targets[rows][:, taught], weights[rows]
            mix_weights, bias[taught] = _regress(*known, usual_weights, bias[taught], kind)
        if shares is not None:
            bias += shares.log() - usual_bias
        return Mix(opinions, mix_weights, bias, as_logits(scores @ mix_weights + bias, kind))

    def _usual_weights(self, opinions: Sequence[Opinion], rows: int) -> Tensor:
        zero_shot_gain, learnt_gain = GAINS[self.spec.kind]
        # Self-training can give a ridge rows where no row has a label.
        rows_a_label = max(rows / self.spec.outputs, 0.5)
        learnt_gain *= rows_a_label / (rows_a_label + HALF_TRUST_ROWS)
        embedders = sum(isinstance(o.source, Prior) and o.part != ENTAILMENT for o in opinions)
        embedder_prior = SIMILARITY_PRIOR if self.spec.is_inference else EMBEDDER_PRIOR
        if not (self.spec.is_inference or any(o.part == ENTAILMENT for o in opinions)):
            embedder_prior = LONE_EMBEDDER_PRIOR * (1 if rows else 2)
        learners = [o.part for o in opinions if isinstance(o.source, Solution)]
        learnt_shares = {part: TUNED_SHARE if part == TUNED else 1.0 for part in learners}

        def usual(opinion: Opinion) -> float:
            if isinstance(opinion.source, Solution):
                share = learnt_shares[opinion.part] / sum(learnt_shares.values())
                return learnt_gain * LEARNT * share
            if opinion.part != ENTAILMENT:
                return zero_shot_gain * embedder_prior / embedders
            is_nli = self.spec.is_inference and self.spec.kind == "classification"
            return zero_shot_gain * (INFERENCE_PRIOR if is_nli else ENTAILMENT_PRIOR)

        return torch.tensor([usual(opinion) for opinion in opinions])

    def _usual_bias(self, targets: Tensor, weights: Tensor) -> Tensor:
        """Returns the bias that gives each label its share of the rows."""
        counts, total = weights @ targets, weights.sum()
        if self.spec.kind == "regression":
            return counts / total
        if self.spec.kind == "multilabel":
            # Until rows say otherwise, a text is taken to have about one label.
            usual_share = 1 / max(2, self.spec.outputs)
            return ((counts + PSEUDO_ROWS * usual_share) / (total + PSEUDO_ROWS)).logit()
        if total:
            counts = counts.clamp(min=counts[counts > 0].min())
        return (counts + PSEUDO_ROWS).log().log_softmax(0)

    def head(self, mix: Mix) -> Head:
        """Returns the linear head that gives a mix's logits from the features of new rows."""
        scalers: dict[str, Scaler] = {}
        matrices: dict[str, Tensor] = {}
        priors, bias = {}, mix.bias
        for opinion, weight in zip(mix.opinions, mix.weights, strict=True):
            if isinstance(opinion.source, Prior):
                priors[opinion.name] = replace(opinion.source, weight=weight)
                continue
            ridge = self._ridges[opinion.part]
            views, intercept = ridge.linear_form(opinion.source)
            scalers |= ridge.scalers
            matrices |= {view: weight * matrix for view, matrix in views.items()}
            bias = bias + weight * (intercept - opinion.centre)
        return Head(self.spec.kind, scalers, matrices, priors, bias)


def _zero_shot_scores(features: Features, anchors: Mapping[str, Tensor | None]) -> Features:
    return {
        view: features[view] if anchor is None else features[view] @ anchor
        for view, anchor in sorted(anchors.items())
        if view in features
    }


def _kernel_views(features: Features, spec: TaskSpec) -> Collection[str]:
    def counts(view: str) -> bool:
        part, _, name = view.rpartition(".")
        if part == TUNED:
            return name == "vector"
        if name == "logits":  # The verdicts hold the same and more.
            return f"{part}.verdicts" not in features
        return not (name == "vector" and spec.is_inference)

    return sorted(view for view in features if len(features[view]) and counts(view))


def _mean(scores: Tensor, weights: Tensor, otherwise: Tensor) -> Tensor:
    """Returns the weighted mean of the rows of `scores`, or `otherwise` if they weigh nothing."""
    weights = weights[: len(scores)]
    return weights @ scores / weights.sum() if weights.any() else otherwise


def _regress(
    scores: Tensor,
    targets: Tensor,
    row_weights: Tensor,
    usual_weights: Tensor,
    usual_bias: Tensor,
    kind: Kind,
) -> tuple[Tensor, Tensor]:
    """Returns the likeliest weights and bias. `scores` are [rows, outputs, opinions]."""
    from scipy import optimize, special  # Slow to import, and prediction does without.

    x, y, row_weight = (a.double().numpy() for a in (scores, targets, row_weights[:, None]))
    count = len(usual_weights)

    def unpacked(deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        common, each, bias = np.split(deviations, [1, 1 + count])
        weights = usual_weights.numpy() * np.exp(COMMON_SPREAD * common + OWN_SPREAD * each)
        return weights, usual_bias.numpy() + BIAS_SPREAD[kind] * bias

    def cost(deviations: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias = unpacked(deviations)
        total = x @ weights + bias
        if kind == "regression":
            losses, slopes = (total - y) ** 2 / (2 * NOISE**2), (total - y) / NOISE**2
        elif kind == "multilabel":
            losses, slopes = np.logaddexp(0, total) - y * total, special.expit(total) - y
        else:
            logs = total - np.logaddexp.reduce(total, axis=1, keepdims=True)
            losses, slopes = -y * logs, np.exp(logs) - y
        slopes = slopes * row_weight
        by_log = np.tensordot(slopes, x) * weights
        by_bias = BIAS_SPREAD[kind] * slopes.sum(0)
        gradient = np.concatenate([[COMMON_SPREAD * by_log.sum()], OWN_SPREAD * by_log, by_bias])
        return (losses * row_weight).sum() + deviations @ deviations / 2, gradient + deviations

    start = np.zeros(1 + count + len(usual_bias))
    bounds = optimize.Bounds(-20, 20)  # A first step that is too long would overflow.
    best = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds)
    weights, bias = unpacked(best.x)
    return torch.from_numpy(weights).float(), torch.from_numpy(bias).float()
