"""From frozen parts and rows to a Classifier, in closed form."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from tqdm import tqdm

from efl_fairseq.classifier import estimate
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.frozen import ENTAILMENT, TUNED, Frozen, sureness, vectors_of
from efl_fairseq.classifier.novelty import fit_novelty
from efl_fairseq.classifier.parts.features import joined, read_features, take
from efl_fairseq.classifier.parts.part import Features, Part
from efl_fairseq.classifier.ridge import (
    LANDMARKS,
    Fitted,
    Ridge,
    anchors_of,
    calibrated,
    many_classes,
    targets_of,
)
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.sampling import strata
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.zoo.manifest import Calibration

# The first step is short, so that progress shows at once, and later ones fill the batches.
FIRST_STEP, LONGEST_STEP = 4, 128
# Of each class that a model gives to unlabelled texts, self-training trusts the surest share, and
# each such row counts for this much of a labelled one. More rounds drift on uneven classes.
TRUSTED, MODEL_LABELLED_WEIGHT, ROUNDS = 0.7, 0.3, 2
QUANTILES = 21
# With many classes there is no entailment part, and the tuned embedder has more to add.
MANY_CLASSES_TUNED_WEIGHT = 0.5


def reading_bar(rows: int, *, progress: bool) -> tqdm:
    every = 0.2 if progress and sys.stderr.isatty() else 5
    return tqdm(total=rows, desc="Reading", unit=" rows", disable=not progress, mininterval=every)


def in_steps(
    parts: Mapping[str, Part], rows: Sequence[Example], spec: TaskSpec, bar: tqdm
) -> Iterator[Features]:
    """Each step goes to the cache, so a run that is stopped loses little."""
    start, size = 0, FIRST_STEP
    while step := rows[start : start + size]:
        yield read_features(parts, step, spec, cached=True)
        bar.update(len(step))
        start, size = start + size, min(2 * size, LONGEST_STEP)


def fit_frozen(
    parts: Mapping[str, Part],
    rows: Sequence[Example],
    spec: TaskSpec,
    *,
    unlabelled: Sequence[Example] = (),
    none_of_these: bool = False,
    effort: float = 1.0,
    population: Mapping[Label | None, int] | None = None,
    progress: bool = False,
) -> Classifier:
    """Rows without a label are in no class. Any prefix of `rows` should hold every class."""
    labelled = [row for row in rows if row.label is not None]
    outsiders = [row for row in rows if row.label is None]
    taught = [*labelled, *described_rows(labelled, spec)]
    targets = targets_of([row.label for row in taught], spec)
    unlabelled = unlabelled[: max(0, LANDMARKS - len(taught))]
    anchors, scorer = anchors_of(parts, spec), Frozen(spec, parts, effort=effort)
    if many_classes(spec):
        scorer = replace(scorer, tuned_weight=MANY_CLASSES_TUNED_WEIGHT)

    with reading_bar(len(taught) + len(unlabelled) + len(outsiders), progress=progress) as bar:

        def read(some: Sequence[Example]) -> Features:
            return joined(list(in_steps(parts, some, spec, bar)))

        pool = read(unlabelled) if unlabelled else {}
        first = read(taught[:LANDMARKS]) if taught else take(pool, slice(0))
        # Labelled rows hold every class, so they centre better than texts in their natural shares.
        ridges = _ridges(first, spec, anchors, first if taught else pool)
        vectors = [vectors_of(first)] if none_of_these else []
        for features in in_steps(parts, taught[LANDMARKS:], spec, bar):
            vectors += [vectors_of(features)] if none_of_these else []
            for ridge in ridges.values():
                ridge.add(features)
        beyond = read(outsiders) if outsiders else None

    own = targets[: len(labelled)]
    fits = {name: calibrated(ridge.solve(targets), own) for name, ridge in ridges.items()}
    scorer = replace(scorer, heads={name: fit.head for name, fit in fits.items()})
    if "quick" in fits and taught:
        scorer = _with_margins(scorer, fits["quick"].held_out)
    calibration = Calibration(threshold=fits["full"].threshold)
    digests = frozenset(row.digest() for row in rows)
    made = Classifier(scorer, calibration, {"training_rows": len(labelled)}, digests, tuple(rows))
    if labelled:
        made = _judged(made, scorer, fits, labelled, population)
    if pool:
        scorer, added = _self_trained(made, scorer, first, targets, pool, anchors)
        made = made.noting(unlabelled_rows=len(unlabelled), model_labelled_rows=added)
    if none_of_these:
        if targets.sum(0).max() < 2:
            raise UserError("None of these needs two rows of some class, to know its spread.")
        known = beyond and (vectors_of(beyond), scorer.logits("full", beyond))
        scorer = replace(scorer, novelty=fit_novelty(torch.cat(vectors), targets, known or None))
        made = made.noting(none_of_these=True)
    return replace(made, scorer=scorer)


def refit(model: Classifier, scorer: Frozen, spec: TaskSpec) -> Classifier:
    """Fits a model's heads again on its own rows, for other descriptions."""
    rows, novel = model.rows or (), scorer.abstains
    new = fit_frozen(scorer.parts, rows, spec, none_of_these=novel, effort=scorer.effort)
    return replace(new, about={**model.about, **new.about})


def _with_margins(scorer: Frozen, quick: Tensor) -> Frozen:
    """`quick` are the quick head's scores of rows that it was not fitted on."""
    margins = sureness(quick, scorer.spec.kind).quantile(torch.linspace(0, 1, QUANTILES))
    return replace(scorer, margins=tuple(margins.tolist()))


def described_rows(rows: Sequence[Example], spec: TaskSpec) -> list[Example]:
    """A label that has no rows would lose to all that have, so its description stands for one."""
    if not rows or spec.kind == "regression" or spec.is_inference:
        return []
    members = strata(rows, spec)
    return [
        Example(
            text, label if spec.kind == "classification" else (label,), text if spec.pair else None
        )
        for label, text in zip(spec.labels, spec.descriptions, strict=True)
        if not members[label]
    ]


def _ridges(
    first: Features, spec: TaskSpec, anchors: Mapping[str, Tensor | None], centring: Features
) -> dict[str, Ridge]:
    """One for each head that these features call for."""
    frozen = [view for view in first if not view.startswith(TUNED)]
    quick = [view for view in frozen if not view.startswith(ENTAILMENT)]
    views = {"full": frozen}
    # Pairs and scores are where entailment does the work, so they have no cascade.
    if quick and quick != frozen and spec.suits_embedder:
        views["quick"] = quick
    if f"{TUNED}.vector" in first:
        views[TUNED] = [f"{TUNED}.vector"]
    return {
        name: Ridge({view: first[view] for view in own}, spec, anchors, centring)
        for name, own in views.items()
    }


def _judged(
    made: Classifier,
    scorer: Frozen,
    fits: Mapping[str, Fitted],
    rows: Sequence[Example],
    population: Mapping[Label | None, int] | None,
) -> Classifier:
    """By the frozen heads alone: a tuned embedder has seen every row, so it cannot hold one out."""
    logits = fits["full"].head.logits(fits["full"].held_out)
    if scorer.cascades:
        head, quick, _ = fits["quick"]
        logits = torch.where(scorer.unsure(quick)[:, None], logits, head.logits(quick))
    found = made.calibrated(logits[: len(rows)])
    labels, truth = made.decide(found), [row.label for row in rows]
    figures = estimate.estimate(truth, labels, made.spec, "leave-one-out", population)
    doubted = estimate.suspects(rows, labels, found, made.spec)
    return replace(made.noting(estimate=figures), suspects=doubted)


def surest(labels: Sequence[Label], sure: Sequence[float]) -> list[int]:
    """The rows to trust of each label, so that an easy class cannot crowd out a hard one."""
    room = {label: round(TRUSTED * count) for label, count in Counter(labels).items()}
    chosen = []
    for index in sorted(range(len(labels)), key=lambda index: -sure[index]):
        room[labels[index]] -= 1
        chosen += [index] if room[labels[index]] >= 0 else []
    return sorted(chosen)


def _self_trained(
    made: Classifier,
    scorer: Frozen,
    first: Features,
    targets: Tensor,
    pool: Features,
    anchors: Mapping[str, Tensor | None],
) -> tuple[Frozen, int]:
    """Fits the heads again, with the model's surest answers as further rows."""
    spec, heads, given = made.spec, dict(scorer.heads), len(targets)
    ridges = _ridges(joined([first, pool]), spec, anchors, first if given else pool)
    logits = scorer.logits("full", pool)
    for _ in range(ROUNDS):
        found = made.calibrated(logits)
        labels = made.decide(found)
        chosen = surest(labels, sureness(torch.from_numpy(found), spec.kind).tolist())
        more = torch.cat([targets, targets_of(labels, spec)])
        weights = torch.cat([torch.ones(given), torch.zeros(len(labels))])
        weights[given:][chosen] = MODEL_LABELLED_WEIGHT
        fits = {name: ridge.solve(more, weights) for name, ridge in ridges.items()}
        # Each text is judged without its own last answer, which would only confirm itself.
        scores = {name: fit.held_out[given:] for name, fit in fits.items()}
        logits = heads["full"].logits(scorer.mixed(scores["full"], scores.get(TUNED)))
    for name, before in scorer.heads.items():
        # The model's own answers would make it look surer than it is, so calibration stays.
        heads[name] = replace(fits[name].head, temperature=before.temperature, offset=before.offset)
    if "quick" in scores:
        scorer = _with_margins(scorer, scores["quick"])
    return replace(scorer, heads=heads), len(chosen)
