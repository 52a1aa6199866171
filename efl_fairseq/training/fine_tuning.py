"""What the recipes that fine-tune entailment share: the rows, the time and the run."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.parts.opening import open_part
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.language import HINT, looks_foreign
from efl_fairseq.corpus.sampling import cap, labels_with_rows
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.network.device import training_device
from efl_fairseq.training import budget, holdout, hyperparameters
from efl_fairseq.training.descriptions import best_descriptions
from efl_fairseq.training.job import Job, open_job, settle
from efl_fairseq.training.learner import Learner
from efl_fairseq.training.options import Options
from efl_fairseq.training.pseudo_labels import unlabelled_pool
from efl_fairseq.training.time_estimate import Clock, duration
from efl_fairseq.zoo.names import DEFAULT
from efl_fairseq.zoo.resolve import resolve

logger = logging.getLogger(__name__)


@contextmanager
def fine_tuned(
    given: Sequence[Example], spec: TaskSpec, options: Options
) -> Iterator[tuple[Classifier, Learner, Job]]:
    """Yields the new model while the job's folder is still there, for validation to train in."""
    start, pool = options.model or DEFAULT, []
    learner = Learner(
        start, options.recipe, options.embedder, options.epochs, options.learning_rate
    )
    if options.unlabelled is not None:
        most = hyperparameters.SELF_TRAINING_ROWS
        pool = unlabelled_pool(options.unlabelled, most, options.seed, labelled=given)
    device = training_device(options.device, options.precision)
    with open_job(options, device, learner.precision(device, options.precision)) as job:
        rows = _choose_rows(given, spec, learner, job, options, len(pool))
        spec, about = best_descriptions(
            lambda: open_part(start, "entailment", str(device)), rows, spec, options
        )
        made = job.load(learner.train(job, spec, {"train": rows}, pool))
        yield replace(made.noting(**about), rows=tuple(rows)), learner, job


def _choose_rows(
    given: Sequence[Example],
    spec: TaskSpec,
    learner: Learner,
    job: Job,
    options: Options,
    unlabelled: int,
) -> list[Example]:
    """Says what will happen. A stopped run keeps its choice."""
    start, limit = resolve(learner.model).manifest, options.max_minutes
    if not start.encoder.multilingual and looks_foreign(row.text for row in given):
        logger.warning(HINT)
    most = options.max_rows or budget.fine_tuning_budget(given, spec, timed=bool(limit))
    rows = budget.choose_rows(given, spec, options.seed, most)
    clock = Clock(learner, spec, rows, unlabelled, job)
    drawn = set(map(id, rows))
    undrawn = [row for row in given if id(row) not in drawn]

    def minutes(count: int) -> float:
        left = cap(rows[count:] + undrawn, holdout.MOST_SCORED_ROWS)
        return clock.minutes(count, folds=holdout.needs_folds(learner, spec, count, left))

    count, fewest = len(rows), len(labels_with_rows(given, spec)) or 2
    while limit and count > fewest and minutes(count) > limit:
        count = max(fewest, int(count * 0.95))
    count = settle(job, (rows, spec, start.to_dict()), options, count)
    if limit and minutes(count) > limit:
        logger.warning("One row of each label takes longer than the time allowed.")
    budget.report_draw(rows[:count], len(given), spec)
    clock.warn_shortened(count)
    time = duration(minutes(count))
    logger.info("Training on %d rows should take %s. The log is %s.", count, time, job.log)
    return rows[:count]
