"""What validation rows tell of a fine-tuned model: its calibration, and how good it is."""

import logging
from collections.abc import Sequence
from dataclasses import replace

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
from efl_fairseq.training.learner import Learner
from efl_fairseq.zoo.manifest import Calibration

logger = logging.getLogger(__name__)

MOST_SCORED_ROWS = 200
FEWEST_TO_CALIBRATE = 30
FEWEST_TO_FOLD = 16


def validated(made: Classifier, job: Job, learner: Learner, given: Sequence[Example]) -> Classifier:
    """The validation rows are those of `given` that it was not trained on."""
    spec, trained = made.spec, made.rows or ()
    rows = cap(_unseen(made, given), MOST_SCORED_ROWS, job.seed)
    if needs_folds(learner, spec, len(trained), rows):
        found = _fit(*_cross_validate(job, learner, spec, trained), spec, made.calibration)
        made = replace(made, calibration=found).noting(
            calibrated_on="two folds of the training rows"
        )
    if not rows:
        return made

    logger.info("Scoring on %d rows that were not trained on.", len(rows))
    logits, usual = made.scores(rows).logits, made.calibration
    labels = _labels(logits, spec, usual)
    if learner.recipe == "blend" and spec.kind != "regression" and _enough(rows, spec):
        # A row must not choose its own threshold, so each half is judged by the other's.
        for own, other in ((0, 1), (1, 0)):
            theirs = _fit(logits[other::2], rows[other::2], spec, usual)
            labels[own::2] = _labels(logits[own::2], spec, theirs)
        made = replace(made, calibration=_fit(logits, rows, spec, usual))
        made = made.noting(calibrated_on=f"{len(rows)} held-out rows")
    present = _present(rows, spec)
    if absent := [label for label in spec.labels if label not in present]:
        logger.info("The score leaves out %s: no such rows were left over.", listed(absent))
    truth = [row.label for row in rows]
    return made.noting(
        held_out={"rows": len(rows), **measure(truth, labels, spec.kind, spec.labels)},
        estimate=estimate(truth, labels, spec, "rows that were not trained on"),
    )


def covers_the_labels(made: Classifier, given: Sequence[Example]) -> bool:
    """Whether the validation rows are enough to speak for the whole task."""
    return _enough(_unseen(made, given), made.spec)


def needs_folds(learner: Learner, spec: TaskSpec, trained: int, left: Sequence[Example]) -> bool:
    """Whether a threshold must come from the training rows, since too few others are `left`."""
    wanted = learner.recipe == "blend" and spec.kind == "multilabel"
    return wanted and trained >= FEWEST_TO_FOLD and not _enough(left, spec)


def _unseen(made: Classifier, given: Sequence[Example]) -> list[Example]:
    return [row for row in given if row.digest() not in made.trained_on]


def _enough(rows: Sequence[Example], spec: TaskSpec) -> bool:
    """Small classes are used up first, and the large ones alone would skew a calibration."""
    if len(rows) < FEWEST_TO_CALIBRATE:
        return False
    return not spec.labels or len(_present(rows, spec)) > len(spec.labels) / 2


def _present(rows: Sequence[Example], spec: TaskSpec) -> set[str]:
    return {spec.labels[index] for index in labels_with_rows(rows, spec)}


def _cross_validate(
    job: Job, learner: Learner, spec: TaskSpec, rows: Sequence[Example]
) -> tuple[Tensor, list[Example]]:
    """Each row's logits from a model that was trained on the other half."""
    logger.info("Too few rows are left over to set a threshold, so training twice more, on halves.")
    # Any prefix of this order is balanced.
    rows = draw_balanced(rows, spec, len(rows), job.seed)
    halves, logits = (rows[: len(rows) // 2], rows[len(rows) // 2 :]), []
    for index, half in enumerate(halves):
        fold = job.within(f"fold{index}")
        model = fold.load(learner.train(fold, spec, {"train": halves[1 - index]}))
        logits.append(model.scores(half).logits)
    return torch.cat(logits), rows


def _fit(
    logits: Tensor, rows: Sequence[Example], spec: TaskSpec, usual: Calibration
) -> Calibration:
    true = indicators([row.label for row in rows], spec.labels)
    return calibrate(logits, torch.from_numpy(true), spec.kind, usual)


def _labels(logits: Tensor, spec: TaskSpec, calibration: Calibration) -> list[Label]:
    found = probabilities(logits, spec.kind, calibration).numpy()
    return decide(found, spec, calibration.threshold)
