"""Fits the heads of a frozen scorer, and finds out how good they are.

`fit_features` is the one fit, under the recipes and the labelling page. It lays the rows out for
`stacking`, and adds what depends on the whole scorer: the cascade, self-training and abstaining.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from efl_fairseq.classifier import estimate
from efl_fairseq.classifier.decision import Scores, best_threshold, labels_of, margins
from efl_fairseq.classifier.frozen import ENTAILMENT, FULL, QUICK, TUNED, Frozen, vectors_of
from efl_fairseq.classifier.novelty import fit_novelty
from efl_fairseq.classifier.parts.features import joined, read_features, take
from efl_fairseq.classifier.parts.part import Features, Part
from efl_fairseq.classifier.ridge import deal
from efl_fairseq.classifier.stacking import Mix, Stack, Tuning
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.metrics import indicators
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.zoo.manifest import Calibration

# Of each class that a model gives to unlabelled texts, self-training trusts the surest share, and
# each such row counts for this much of a labelled one. More rounds drift on uneven classes.
TRUSTED, PSEUDO_LABEL_WEIGHT, ROUNDS = 0.7, 0.3, 2
# With fewer labelled rows than this, unlabelled texts show better what a typical one is like.
FEWEST_TYPICAL = 16
# Fewer rows than this leave a multi-label task's threshold at one half.
FEWEST_FOR_THRESHOLD = 8
QUANTILES = 21
# Unless an effort is asked for, entailment reads the rows whose margin in logits is below this, and
# at least this share. A hard task then gets more of it than an easy one.
SURE_MARGIN, LEAST_EFFORT = {"classification": 1.5, "multilabel": 1.0}, 0.1


@dataclass(frozen=True)
class Sample:
    """The features of the rows that a head learns from.

    Attributes:
        features: Those of the labelled rows. An entailment part's may cover only the first ones.
        labels: Each row's. None says that a row is in no class.
        anchors: What `anchors_of` returns.
        weights: How much each row counts, if not all count alike.
        described: For some labels, the features of the description, which stands in for a label
            that has no rows.
        unlabelled: The features of further texts. They are needed where no row has a label.
        tuning: Which of the rows the tuned embedder has seen.
    """

    features: Features
    labels: Sequence[Label | None]
    anchors: Mapping[str, Tensor | None]
    weights: Tensor | None = None
    described: Mapping[str, Features] = field(default_factory=dict)
    unlabelled: Features | None = None
    tuning: Tuning = field(default_factory=Tuning)


class Fit:
    """A scorer that was fitted on a sample, and what it says of each row without knowing it.

    Attributes:
        scorer: The frozen scorer, with its heads.
        calibration: Its multi-label threshold. The heads' logits need no temperature.
        held_out: The scores of the sample's rows, each from heads that did not learn from it.
        judged: Marks the rows whose held-out scores are what a new text would get.
        pseudo_labelled: How many unlabelled texts it learnt from.
    """

    def __init__(
        self,
        scorer: Frozen,
        sample: Sample,
        class_shares: Mapping[str, float] | None,
        *,
        choose_effort: bool,
        self_train: bool,
    ) -> None:
        spec, self._choose_effort = scorer.spec, choose_effort
        self.scorer, self.labels, self.class_shares = scorer, sample.labels, class_shares
        self._inside = torch.tensor(
            [label is not None for label in sample.labels], dtype=torch.bool
        )
        labels = [label for label in sample.labels if label is not None]
        given = {view: x[self._inside[: len(x)]] for view, x in sample.features.items()}

        # The stack's rows are the stand-ins for labels without rows, the given rows, and then any
        # texts to self-train on.
        counts = targets_of(labels, spec).sum(0)
        absent = [x for x in sample.described if labels and not counts[spec.labels.index(x)]]
        self._known = joined([*(sample.described[label] for label in absent), given])
        pool = sample.unlabelled if self_train else None
        self._given = slice(len(absent), len(absent) + len(labels))
        features = joined([self._known, pool]) if pool else self._known
        typical = given
        if sample.unlabelled and len(labels) < FEWEST_TYPICAL:
            typical = joined([given, sample.unlabelled])
        tuning = replace(sample.tuning, start=len(absent))
        self._stack = Stack(features, spec, sample.anchors, typical, sample.unlabelled, tuning)

        size = max(map(len, features.values()))
        self._targets, self._weights = torch.zeros(size, spec.outputs), torch.zeros(size)
        self._targets[: self._given.stop] = targets_of([*((x,) for x in absent), *labels], spec)
        self._weights[: self._given.stop] = 1
        if sample.weights is not None and labels:
            weights = sample.weights[self._inside]
            self._weights[self._given] = weights / weights.mean()
        index = torch.arange(size)
        self._labelled = (index >= self._given.start) & (index < self._given.stop)
        self._is_fair = self._labelled & (
            (index >= tuning.start + tuning.rows) | bool(tuning.halves)
        )

        mixes = self._mixes(self._targets, self._weights)
        self.calibration = self._calibration(mixes[FULL])
        logits = self._cascade(mixes)
        self.pseudo_labelled = 0
        if pool:
            # Pseudo-labels echo the held-out rows' labels, so the scores from before them stand.
            mixes = self._self_trained(mixes)
        heads = {name: self._stack.head(mix) for name, mix in mixes.items()}
        self.scorer = replace(self._with_margins(mixes), heads=heads)

        self.held_out = Scores(self._in_sample_order(logits[self._given], 0.0))
        is_read = index < len(mixes[FULL].held_out)
        self.judged = self._in_sample_order((self._is_fair & is_read)[self._given], True)

    def _mixes(self, targets: Tensor, weights: Tensor) -> dict[str, Mix]:
        """Fits the full head and, if there is an entailment part to spare, the quick one."""
        spec, shares = self.scorer.spec, None
        if self.class_shares:
            shares = torch.tensor([self.class_shares[label] for label in spec.labels])
        opinions = {FULL: self._stack.opinions(targets, weights, self._labelled)}
        quick = [opinion for opinion in opinions[FULL] if opinion.part != ENTAILMENT]
        # Pairs and scores are where entailment does the work, so they have no cascade.
        if spec.suits_embedder and 0 < len(quick) < len(opinions[FULL]):
            opinions[QUICK] = quick
        labelled = weights * self._labelled
        return {
            name: self._stack.mix(heard, targets, labelled, self._is_fair, shares)
            for name, heard in opinions.items()
        }

    def _calibration(self, mix: Mix) -> Calibration:
        rows = self._is_fair[: len(mix.held_out)].nonzero()[:, 0]
        if self.scorer.spec.kind != "multilabel" or len(rows) < FEWEST_FOR_THRESHOLD:
            return Calibration()
        threshold = best_threshold(mix.held_out[rows].sigmoid(), self._targets[rows] > 0.5)
        return Calibration(threshold=threshold)

    def _with_margins(self, mixes: Mapping[str, Mix]) -> Frozen:
        """Returns the scorer with the quick head's margins, from which an effort draws its line."""
        if QUICK not in mixes:
            return self.scorer
        logits, boundary = mixes[QUICK].held_out, torch.tensor(self.calibration.threshold).logit()
        is_pool = torch.arange(len(logits)) >= self._given.stop
        logits = logits[self._is_fair | is_pool]
        if not len(logits):  # No row shows how sure the quick head is, so entailment reads all.
            return replace(self.scorer, effort=1.0, margins=(0.0, 0.0))
        spread = margins(logits - boundary, self.scorer.spec.kind)
        quantiles = spread.quantile(torch.linspace(0, 1, QUANTILES)).tolist()
        scorer = replace(self.scorer, margins=tuple(quantiles), boundary=float(boundary))
        if not self._choose_effort:
            return scorer
        effort = np.interp(SURE_MARGIN[scorer.spec.kind], quantiles, np.linspace(0, 1, QUANTILES))
        return scorer.with_effort(max(LEAST_EFFORT, round(float(effort), 2)))

    def _cascade(self, mixes: Mapping[str, Mix]) -> Tensor:
        """Returns the held-out logits that the scorer gives at its effort."""
        full, scorer = mixes[FULL].held_out, self._with_margins(mixes)
        if QUICK not in mixes:
            return full
        logits = mixes[QUICK].held_out.clone()
        is_read = scorer.unsure(logits[: len(full)]) if scorer.effort < 1 else slice(None)
        logits[: len(full)][is_read] = full[is_read]
        return logits

    def _self_trained(self, mixes: dict[str, Mix]) -> dict[str, Mix]:
        """Fits again, with the model's surest answers on the unlabelled texts as further rows."""
        spec, pool = self.scorer.spec, slice(self._given.stop, None)
        targets, weights = self._targets.clone(), self._weights.clone()
        for _ in range(ROUNDS):
            # Each text is judged without its own last answer, which would only confirm itself.
            logits = mixes[FULL].held_out[pool]
            labels = labels_of(Scores(logits), spec, self.calibration)
            trusted = surest(labels, margins(logits, spec.kind).tolist())
            targets[pool], weights[pool] = targets_of(labels, spec), 0
            weights[pool][trusted] = PSEUDO_LABEL_WEIGHT
            mixes, self.pseudo_labelled = self._mixes(targets, weights), len(trusted)
        return mixes

    def _in_sample_order(self, values: Tensor, for_outsiders: float) -> Tensor:
        ordered = values.new_full((len(self.labels), *values.shape[1:]), for_outsiders)
        ordered[self._inside] = values
        return ordered

    def finish(self, outsiders: Features | None, *, abstain: bool) -> None:
        """Scores the rows that are in no class and, to `abstain`, draws the line around each."""
        logits, outside = self.held_out.logits, None
        if outsiders:
            logits[~self._inside] = self.scorer.score_features(outsiders).logits
        if abstain:
            vectors, marks = vectors_of(self._known), self._targets[: self._given.stop]
            known = (vectors_of(outsiders), logits[~self._inside]) if outsiders else None
            novelty = fit_novelty(vectors, marks, known)
            self.scorer = replace(self.scorer, novelty=novelty)
            given = vectors[self._given], marks[self._given], logits[self._inside]
            outside = self._in_sample_order(novelty.held_out_margin(*given) < 0, False)
            if known:
                outside[~self._inside] = novelty.margin(*known) < 0
        self.held_out = Scores(logits, outside)

    def estimate(
        self, measured: Tensor | None = None, scores: Scores | None = None
    ) -> dict[str, Any] | None:
        """Returns the accuracy range on the `measured` rows, or None if there are none."""
        rows = (self.judged if measured is None else self.judged & measured).nonzero()[:, 0]
        if not len(rows):
            return None
        spec = self.scorer.spec
        answers = labels_of(scores or self.held_out, spec, self.calibration)
        truth, answers = [self.labels[row] for row in rows], [answers[row] for row in rows]
        return estimate.estimate(truth, answers, spec, "cross-validation", self.class_shares)

    def learning_curve(self, measured: Tensor | None = None) -> dict[str, Any] | None:
        """Fits the heads again on shares of the rows, and says what more rows would bring."""
        spec, whole = self.scorer.spec, self.estimate(measured)
        rows, points = self._labelled.nonzero()[:, 0], []
        for hands in estimate.curve_steps(len(rows), spec) if whole else ():
            figures = []
            for hand in self._draws(rows, hands):
                weights = self._weights * ~self._labelled
                weights[hand] = self._weights[hand]
                logits = self.held_out.logits.clone()
                logits[self._inside] = self._cascade(self._mixes(self._targets, weights))[
                    self._given
                ]
                figures.append(self.estimate(measured, Scores(logits, self.held_out.outside)))
            points.append((round(len(rows) / hands), [figure for figure in figures if figure]))
        return estimate.learning_curve(points, len(rows), whole) if whole and points else None

    def _draws(self, rows: Tensor, hands: int) -> list[Tensor]:
        """Returns several draws of one in `hands` of the rows. Few rows need more draws."""
        draws: list[Tensor] = []
        generator, wanted = torch.Generator().manual_seed(0), 4 if len(rows) < 500 else 1
        while len(draws) < wanted:
            shuffled = rows[torch.randperm(len(rows), generator=generator)]
            draws += [hand for like in deal(shuffled, self._targets, hands) for hand in like]
        return draws[:wanted]


def fit_features(
    scorer: Frozen,
    sample: Sample,
    *,
    class_shares: Mapping[str, float] | None = None,
    none_of_these: bool = False,
    choose_effort: bool = False,
    self_train: bool = False,
) -> Fit:
    """Fits heads for a scorer's task and effort on features that are at hand.

    `class_shares` say how common each class is among new texts, if the rows do not show it. With
    `choose_effort`, the effort follows how hard the task is. With `self_train`, the sample's
    unlabelled texts are learnt from too.
    """
    repeats = Counter(label for label in sample.labels if label is not None)
    if none_of_these and max(repeats.values(), default=0) < 2:
        raise UserError("None of these needs two rows of some class, to know its spread.")
    fit = Fit(scorer, sample, class_shares, choose_effort=choose_effort, self_train=self_train)
    outsiders = [index for index, label in enumerate(sample.labels) if label is None]
    fit.finish(take(sample.features, outsiders) if outsiders else None, abstain=none_of_these)
    return fit


def anchors_of(parts: Mapping[str, Part], spec: TaskSpec) -> dict[str, Tensor | None]:
    """Returns the views that give zero-shot scores, each with any matrix that makes them."""
    anchors: dict[str, Tensor | None] = {}
    for name, part in parts.items():
        if part.role == "entailment":
            anchors[f"{name}.logits"] = None
        elif name != TUNED:
            texts = [Example(text) for text in spec.descriptions or ("A text.",)]
            vectors = read_features({name: part}, texts, cached=True)[f"{name}.vector"]
            if spec.is_inference:
                # The product's sum is the two texts' cosine, which speaks for the last label.
                signs = torch.linspace(1, -1, spec.outputs).flip(0)
                anchors[f"{name}.product"] = signs.expand(vectors.shape[1], -1).clone()
            else:
                anchors[f"{name}.vector"] = vectors.T.contiguous()
    return anchors


def targets_of(labels: Sequence[Label | None], spec: TaskSpec) -> Tensor:
    """Returns what a head aims at for these labels: [rows, outputs], from 0 to 1."""
    if spec.value_range is None:
        return torch.from_numpy(indicators(labels, spec.labels)).float()
    low, high = spec.value_range
    return ((torch.tensor(labels, dtype=torch.float64) - low) / (high - low)).float()[:, None]


def surest(labels: Sequence[Label | None], margin: Sequence[float]) -> list[int]:
    """Picks the rows to trust of each label, so that no easy class crowds out a hard one."""
    room = {label: round(TRUSTED * count) for label, count in Counter(labels).items()}
    trusted = []
    for index in sorted(range(len(labels)), key=lambda index: -margin[index]):
        if room[labels[index]]:
            room[labels[index]] -= 1
            trusted.append(index)
    return sorted(trusted)
