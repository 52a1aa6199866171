"""Fits a head in closed form: kernel ridge regression on what the zero-shot prior leaves over.

The kernel is the mean of the views' cosines. Each row's leave-one-out scores come with the fit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from efl_fairseq.classifier.decision import calibrate
from efl_fairseq.classifier.head import Head, Prior, Scaler
from efl_fairseq.classifier.parts.features import read_features
from efl_fairseq.classifier.parts.part import MOST_DESCRIBED, Features, Part
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.metrics import indicators
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.zoo.manifest import Calibration

RIDGE = 0.2
# A prior's weight is this, times its correlation with the labels. So a description that misleads
# does no harm. The usual correlation counts as much as a few rows.
PRIOR_WEIGHT, USUAL_CORRELATION, USUAL_ROWS = 0.8, 0.6, 2
# A softmax over many classes gives each of them little, so there a prior counts this many times.
MANY_CLASSES_GAIN = 2.0
# Where a pair brings its own hypothesis, the task is the one that entailment was trained for.
INFERENCE_PRIOR_WEIGHT = 1.0
# The kernel is exact up to this many rows. Further rows are expressed through the first ones
# (Nyström's method), which keeps memory nearly flat.
LANDMARKS = 2000
# Makes the kernel positive definite, in spite of rounding and repeated rows.
JITTER = 1e-3
# Where calibration starts from. A few rows move it only a little.
TEMPERATURE = 0.15
# A few features of an inner layer vary far more than the rest, and would be all that a cosine saw.
STANDARDIZED = ("inner", "text", "verdicts")


class Fitted(NamedTuple):
    """`held_out` are each row's scores from the head that was fitted on all the others."""

    head: Head
    held_out: Tensor
    threshold: float


def targets_of(labels: Sequence[Label | None], spec: TaskSpec) -> Tensor:
    """[rows, outputs], from 0 to 1."""
    if spec.value_range is None:
        return torch.from_numpy(indicators(labels, spec.labels)).float()
    low, high = spec.value_range
    return ((torch.tensor(labels, dtype=torch.float64) - low) / (high - low)).float()[:, None]


def many_classes(spec: TaskSpec) -> bool:
    return spec.kind == "classification" and spec.outputs > MOST_DESCRIBED


def anchors_of(parts: Mapping[str, Part], spec: TaskSpec) -> dict[str, Tensor | None]:
    """The views that give a zero-shot prior, each with what turns it into a score a label."""
    found: dict[str, Tensor | None] = {
        f"{name}.logits": None for name, part in parts.items() if part.role == "entailment"
    }
    if found and spec.is_inference and spec.kind == "classification":
        return found
    embedders = {name: part for name, part in parts.items() if part.role == "embedder"}
    texts = [Example(text) for text in spec.descriptions or ("A text.",)]
    single = TaskSpec("multilabel", ("text",), ("A text.",))
    for view, x in read_features(embedders, texts, single, cached=True).items():
        if view.endswith(".vector") and spec.is_inference:
            # The product's sum is the two texts' cosine, which speaks for the last label.
            signs = torch.linspace(1, -1, spec.outputs).flip(0)
            found[view.replace(".vector", ".product")] = signs.expand(x.shape[1], -1).clone()
        elif view.endswith(".vector"):
            found[view] = x.T.contiguous()
    return found


def _scaler(view: str, x: Tensor) -> Scaler:
    scale = torch.ones(())
    if view.endswith(STANDARDIZED):
        spread = x.std(0, correction=0)
        scale = spread + spread.median() + 1e-6
    return Scaler(x.mean(0), scale)


def _prior(x: Tensor, anchors: Tensor | None, spec: TaskSpec) -> Prior:
    """Some descriptions score high on every text, so each label's mean is taken off."""
    scores = x if anchors is None else x @ anchors
    centre = scores.mean(0)
    left = scores - centre
    if spec.kind == "classification":
        left = left - left.mean(1, keepdim=True)
    return Prior(centre, left.square().mean().sqrt() + 1e-6, torch.zeros(()), anchors)


def _trust(guesses: Tensor, targets: Tensor) -> Tensor:
    a, b = ((x - x.mean(0)).flatten() for x in (guesses, targets))
    correlation = functional.cosine_similarity(a, b, dim=0).clamp(min=0) * len(targets)
    pulled = (correlation + USUAL_CORRELATION * USUAL_ROWS) / (len(targets) + USUAL_ROWS)
    return PRIOR_WEIGHT * pulled


def _kernel_views(features: Features, spec: TaskSpec) -> list[str]:
    def counts(view: str) -> bool:
        part, name = view.rsplit(".", 1)
        if name == "logits":  # The verdicts hold the same and more.
            return f"{part}.verdicts" not in features
        return not (name == "vector" and spec.is_inference)

    return sorted(filter(counts, features))


class Ridge:
    """Takes the rows in batches, and keeps the features of only the first.

    `centring` are the features of typical texts, with or without labels. By default they are the
    first batch.
    """

    def __init__(
        self,
        first: Features,
        spec: TaskSpec,
        anchors: Mapping[str, Tensor | None],
        centring: Features | None = None,
    ) -> None:
        typical = centring or first
        self.head = Head(
            spec.kind,
            {view: _scaler(view, typical[view]) for view in _kernel_views(first, spec)},
            {v: _prior(typical[v], anchors[v], spec) for v in sorted(anchors) if v in first},
            torch.zeros(spec.outputs),
            temperature=TEMPERATURE,
        )
        self.is_inference = spec.is_inference
        self.gain = MANY_CLASSES_GAIN if many_classes(spec) else 1.0
        self.landmarks = {view: scaler(first[view]) for view, scaler in self.head.scalers.items()}
        kernel = self._kernel(first)
        kernel.diagonal().add_(JITTER)
        self.factor = torch.linalg.cholesky(kernel)
        self.mapped: list[Tensor] = []
        self.guesses: dict[str, list[Tensor]] = {view: [] for view in self.head.priors}
        self.add(first)

    def _kernel(self, features: Features) -> Tensor:
        """The constant gives the head an intercept."""
        scalers = self.head.scalers
        cosines = (scalers[view](features[view]) @ own.T for view, own in self.landmarks.items())
        return sum(cosines, torch.zeros(())).double() / len(scalers) + 1

    def add(self, features: Features) -> None:
        kernel = self._kernel(features)
        self.mapped.append(
            torch.linalg.solve_triangular(self.factor, kernel.T, upper=False).T.float()
        )
        for view, batches in self.guesses.items():
            batches.append(self.head.guess(view, features))

    def _weigh_priors(self, targets: Tensor, labelled: Tensor) -> tuple[dict[str, Prior], Tensor]:
        """The priors with their weights, and what they leave of the targets."""
        priors, left = {}, targets
        for view, batches in self.guesses.items():
            guesses, weight = torch.cat(batches), torch.tensor(INFERENCE_PRIOR_WEIGHT)
            if not self.is_inference:
                weight = self.gain * _trust(guesses[labelled], targets[labelled])
            priors[view] = replace(self.head.priors[view], weight=weight / len(self.guesses))
            left = left - priors[view].weight * guesses
        return priors, left.double()

    def solve(self, targets: Tensor, weights: Tensor | None = None) -> Fitted:
        """`targets` and `weights` follow the rows of all batches. A labelled row weighs 1."""
        sizes = [len(batch) for batch in self.mapped]
        weights = torch.ones(len(targets)) if weights is None else weights
        roots = weights.double().sqrt()[:, None]
        priors, left = self._weigh_priors(targets, weights == 1)
        batches = list(zip(self.mapped, roots.split(sizes), left.split(sizes), strict=True))
        gram = RIDGE * torch.eye(len(self.factor), dtype=torch.float64)
        moments = gram.new_zeros(len(gram), targets.shape[1])
        for mapped, root, own in batches:
            z = mapped * root
            gram.addmm_(z.T, z)
            moments.addmm_(z.T, own * root)
        factor = torch.linalg.cholesky(gram)
        solution = torch.cholesky_solve(moments, factor)

        errors = []
        for mapped, root, own in batches:
            spread = torch.linalg.solve_triangular(factor, (mapped * root).T, upper=False)
            errors.append(
                (own - mapped.double() @ solution) / (1 - spread.square().sum(0))[:, None]
            )
        dual = torch.linalg.solve_triangular(self.factor.T, solution, upper=True)
        share = 1 / len(self.landmarks)
        head = replace(
            self.head,
            weights={v: share * (x.T @ dual.float()) for v, x in self.landmarks.items()},
            bias=dual.sum(0).float(),
            priors=priors,
        )
        return Fitted(head, targets - torch.cat(errors).float(), 0.5)


def calibrated(fitted: Fitted, targets: Tensor) -> Fitted:
    """Sets the temperature, and a multi-label threshold, by the first rows' held-out scores."""
    head = fitted.head
    if head.kind == "regression" or not len(targets):
        return fitted
    scores = fitted.held_out[: len(targets)] - 0.5
    found = calibrate(scores, targets > 0.5, head.kind, Calibration(TEMPERATURE))
    # As float32, in which they are stored.
    temperature, offset = torch.tensor([found.temperature, found.offset]).tolist()
    head = replace(head, temperature=temperature, offset=offset)
    return Fitted(head, fitted.held_out, found.threshold)


def fit_head(
    features: Features,
    targets: Tensor,
    spec: TaskSpec,
    anchors: Mapping[str, Tensor | None],
    centring: Features | None = None,
) -> Fitted:
    """For features that are all at hand. With no rows and some `centring`, it is the prior."""
    return calibrated(Ridge(features, spec, anchors, centring).solve(targets), targets)
