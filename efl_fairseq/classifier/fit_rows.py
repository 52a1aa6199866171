"""Makes a Classifier from frozen parts and rows: reads their features, and fits heads on them."""

import random
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from tqdm import tqdm

from efl_fairseq.classifier import estimate
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.fitting import Sample, anchors_of, fit_features
from efl_fairseq.classifier.frozen import TUNED, Frozen
from efl_fairseq.classifier.parts.features import joined, read_features, take
from efl_fairseq.classifier.parts.part import Features, Part
from efl_fairseq.classifier.ridge import LANDMARKS
from efl_fairseq.classifier.stacking import Tuning
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import strata
from efl_fairseq.corpus.spec import TaskSpec

# The first step of reading is short, so that progress shows at once. Later ones fill the batches.
FIRST_STEP, LONGEST_STEP = 4, 128


def fit_frozen(
    parts: Mapping[str, Part],
    rows: Sequence[Example],
    spec: TaskSpec,
    *,
    unlabelled: Sequence[Example] = (),
    none_of_these: bool = False,
    effort: float | None = 1.0,
    class_shares: Mapping[str, float] | None = None,
    tuning: Tuning | None = None,
    entailment_rows: int = LANDMARKS,
    measured_on: frozenset[str] | None = None,
    progress: bool = False,
) -> Classifier:
    """Reads the rows with frozen parts, fits heads on them, and says how good the model is.

    Rows without a label are in no class. The entailment part reads the first `entailment_rows` of
    the others, so any prefix should hold every class. `measured_on` has the digests of the rows
    that the accuracy may be measured on, if not all. An `effort` of None suits the task.
    """
    labelled = [row for row in rows if row.label is not None]
    rows = [*(row for row in rows if row.label is None), *labelled]
    unlabelled = unlabelled[: max(0, entailment_rows - len(labelled))]
    scorer = Frozen(spec, parts, effort=1.0 if effort is None else effort)
    read_by_all = len(rows) - len(labelled) + entailment_rows if scorer.embedders else len(rows)

    with reading_bar(len(rows) + len(unlabelled), progress=progress) as bar:
        pool = _read(parts, unlabelled, spec, bar)
        features = _read(parts, rows[:read_by_all], spec, bar) or take(pool, slice(0))
        others = _read(scorer.embedders, rows[read_by_all:], spec, bar)
        features |= {view: torch.cat([features[view], x]) for view, x in others.items()}
    described = {
        label: read_features(parts, [row], spec, cached=True)
        for label, row in _stand_ins(labelled, spec).items()
    }
    sample = Sample(
        features,
        [row.label for row in rows],
        anchors_of(parts, spec),
        torch.tensor([row.weight for row in rows], dtype=torch.float32),
        described,
        pool or None,
        tuning or Tuning(),
    )
    fit = fit_features(
        scorer,
        sample,
        class_shares=class_shares,
        none_of_these=none_of_these,
        choose_effort=effort is None,
        self_train=True,
    )

    digests = [row.digest() for row in rows]
    measured = torch.tensor([measured_on is None or x in measured_on for x in digests]).bool()
    about = {
        "training_rows": len(labelled),
        "estimate": fit.estimate(measured),
        "learning_curve": fit.learning_curve(measured),
        "unlabelled_rows": len(unlabelled) or None,
        "model_labelled_rows": fit.pseudo_labelled if unlabelled else None,
        "none_of_these": none_of_these or None,
    }
    return Classifier(
        fit.scorer,
        fit.calibration,
        {name: value for name, value in about.items() if value is not None},
        frozenset(digests),
        tuple(rows),
        estimate.suspects(rows, fit.held_out, spec, fit.calibration),
        estimate.mistakes(rows, fit.held_out, spec, fit.calibration),
    )


def refit(model: Classifier, scorer: Frozen, spec: TaskSpec) -> Classifier:
    """Fits a model's heads again on its own rows, for other descriptions."""
    class_weight, shares = model.about.get("class_weight", {}), model.about.get("class_shares")
    rows = [
        replace(row, weight=weight)
        for row in distinct(model.rows or ())
        if (weight := row.weight * class_weight.get(row.label, 1))
    ]
    random.Random(0).shuffle(rows)
    if shares:  # A class that is new is taken to be as common as the rarest.
        shares = {label: shares.get(label, min(shares.values())) for label in spec.labels}
    tuning, stale = None, {"estimate", "learning_curve"}
    if TUNED in scorer.parts:
        # The embedders that spoke for the tuned one are gone, so the frozen ones stand in.
        labelled = [row for row in rows if row.label is not None]
        untuned = {f"{TUNED}.vector": scorer.vectors(labelled, cached=True)}
        first_half = torch.arange(len(labelled)) % 2 == 0
        tuning = Tuning(len(labelled), [(first_half, untuned), (~first_half, untuned)])
    refitted = fit_frozen(
        scorer.parts,
        rows,
        spec,
        none_of_these=scorer.abstains,
        effort=scorer.effort,
        class_shares=shares,
        tuning=tuning,
    )
    about = {name: value for name, value in model.about.items() if name not in stale}
    return replace(refitted, about=about, rows=model.rows, trained_on=model.trained_on)


def distinct(rows: Sequence[Example]) -> list[Example]:
    """Drops repeated rows, each of which would vouch for the other when that is left out."""
    return list({(row.text, row.second, row.label): row for row in reversed(rows)}.values())[::-1]


def reading_bar(rows: int, *, progress: bool) -> tqdm:
    """Returns the progress bar for reading rows, which is slow to update in a log."""
    every = 0.2 if progress and sys.stderr.isatty() else 5
    return tqdm(total=rows, desc="Reading", unit=" rows", disable=not progress, mininterval=every)


def _read(
    parts: Mapping[str, Part], rows: Sequence[Example], spec: TaskSpec, bar: tqdm
) -> Features:
    """Reads in steps that each go to the cache, so that a run that is stopped loses little."""
    steps, start, size = [], 0, FIRST_STEP
    while step := rows[start : start + size]:
        steps.append(read_features(parts, step, spec, cached=True))
        bar.update(len(step))
        start, size = start + size, min(2 * size, LONGEST_STEP)
    return joined(steps) if steps else {}


def _stand_ins(rows: Sequence[Example], spec: TaskSpec) -> dict[str, Example]:
    """Returns a description as a row for each label without rows, which could never win."""
    if not rows or spec.kind == "regression" or spec.is_inference:
        return {}
    members = strata(rows, spec)
    return {
        label: Example(text, second=text if spec.pair else None)
        for label, text in zip(spec.labels, spec.descriptions, strict=True)
        if not members[label]
    }
