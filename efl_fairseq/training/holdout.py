"""Calibrates a fine-tuned model and states how good it is, from rows that it did not learn from.

Tuned weights remember their rows, so only held-out ones can judge them. A model that had too few
rows to spare any states no range: a range from any other model would not be its own. Nor is there
a learning curve, since each of its points would be another run of fairseq.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.decision import calibrate, decide, probabilities
from efl_fairseq.classifier.estimate import estimate
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.metrics import indicators, measure
from efl_fairseq.corpus.sampling import cap, draw_balanced, labels_with_rows
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import listed
from efl_fairseq.training.job import Job
from efl_fairseq.training.options import Options
from efl_fairseq.training.recipes import Recipe
from efl_fairseq.zoo.manifest import Calibration

logger = logging.getLogger(__name__)

# One row in this many is held out. A model hardly misses a tenth, if its classes are not small.
HELD_OUT_ONE_IN, FEWEST_A_CLASS_TO_HOLD_OUT = 10, 16
# Fewer rows than the first cannot set a temperature. More than the second add little but time.
FEWEST_TO_CALIBRATE, MOST_SCORED_ROWS = 30, 200
# Half of fewer rows than this teaches too little to set a threshold by.
FEWEST_TO_FOLD = 16


def rows_to_hold_out(recipe: Recipe, spec: TaskSpec, rows: int) -> int:
    """Returns how many of `rows` rows to keep from training: none, unless they can be spared."""
    spare = min(rows // HELD_OUT_ONE_IN, MOST_SCORED_ROWS)
    plenty = spare >= FEWEST_TO_CALIBRATE and rows >= FEWEST_A_CLASS_TO_HOLD_OUT * spec.outputs
    return spare if plenty and not recipe.follows_paper else 0


def unseen_rows(
    classifier: Classifier, left_over: Sequence[Example], options: Options
) -> list[Example]:
    """Draws the rows to judge by. A text that the model met as another row does not count."""
    unseen = [row for row in left_over if row.digest() not in classifier.trained_on]
    if options.measured_on is not None:
        unseen = [row for row in unseen if row.digest() in options.measured_on]
    return cap(unseen, MOST_SCORED_ROWS, options.seed)


def judge(classifier: Classifier, rows: Sequence[Example], recipe: Recipe) -> Classifier:
    """Returns the model with its calibration and its stated range, both from held-out `rows`."""
    if not rows:
        logger.info("No row was held out, so no accuracy is stated. `efl evaluate` measures it.")
        return classifier
    logger.info("Scoring on %d rows that were not trained on.", len(rows))
    spec, usual = classifier.spec, classifier.calibration
    logits = classifier.scores(rows).logits
    labels = _labels(logits, spec, usual)
    if not recipe.follows_paper and spec.kind != "regression" and _can_calibrate(rows, spec):
        # A row must not choose its own threshold, so each half is judged by the other's.
        for half, other in ((0, 1), (1, 0)):
            calibration = _calibration(logits[other::2], rows[other::2], spec, usual)
            labels[half::2] = _labels(logits[half::2], spec, calibration)
        classifier = replace(classifier, calibration=_calibration(logits, rows, spec, usual))
        classifier = classifier.noting(calibrated_on=f"{len(rows)} held-out rows")
    present = set(labels_with_rows(rows, spec))
    if absent := [label for index, label in enumerate(spec.labels) if index not in present]:
        logger.info("The score leaves out %s: no such rows were left over.", listed(absent))
    truth = [row.label for row in rows]
    return classifier.noting(
        held_out={"rows": len(rows), **measure(truth, labels, spec.kind, spec.labels)},
        estimate=estimate(truth, labels, spec, "rows that were not trained on"),
    )


def needs_folds(recipe: Recipe, spec: TaskSpec, trained: int, held_out: Sequence[Example]) -> bool:
    """Tells whether a multi-label threshold must come from training rows, for want of others."""
    wanted = spec.kind == "multilabel" and not recipe.follows_paper
    return wanted and trained >= FEWEST_TO_FOLD and not _can_calibrate(held_out, spec)


def calibrate_on_folds(
    classifier: Classifier,
    rows: Sequence[Example],
    job: Job,
    train: Callable[[Job, TaskSpec, Sequence[Example]], Path],
) -> Classifier:
    """Calibrates by each training row's logits from a model that learnt the other half."""
    logger.info("Too few rows are left over to set a threshold, so training twice more, on halves.")
    spec = classifier.spec
    rows = draw_balanced(rows, spec, len(rows), job.seed)  # The first half has every label.
    halves, logits = (rows[: len(rows) // 2], rows[len(rows) // 2 :]), []
    for index, half in enumerate(halves):
        fold = job.within(f"fold{index}")
        logits.append(fold.load(train(fold, spec, halves[1 - index])).scores(half).logits)
    calibration = _calibration(torch.cat(logits), rows, spec, classifier.calibration)
    classifier = replace(classifier, calibration=calibration)
    return classifier.noting(calibrated_on="two folds of the training rows")


def _can_calibrate(rows: Sequence[Example], spec: TaskSpec) -> bool:
    """Tells whether there are enough rows, and of most labels.

    A small budget uses up the small classes, and the large ones alone would skew the fit.
    """
    enough = len(rows) >= FEWEST_TO_CALIBRATE
    return enough and len(labels_with_rows(rows, spec)) > len(spec.labels) / 2


def _calibration(
    logits: Tensor, rows: Sequence[Example], spec: TaskSpec, usual: Calibration
) -> Calibration:
    true = indicators([row.label for row in rows], spec.labels)
    return calibrate(logits, torch.from_numpy(true), spec.kind, usual)


def _labels(logits: Tensor, spec: TaskSpec, calibration: Calibration) -> list[Label]:
    scores = probabilities(logits, spec.kind, calibration).numpy()
    return decide(scores, spec, calibration.threshold)
