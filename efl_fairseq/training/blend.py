"""The upper half of the entailment model and an embedder are fine-tuned, and their logits added."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.fitting import fit_frozen
from efl_fairseq.classifier.frozen import ENTAILMENT
from efl_fairseq.classifier.parts.opening import open_part
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.training import holdout
from efl_fairseq.training.fine_tuning import fine_tuned
from efl_fairseq.training.learner import Learner
from efl_fairseq.training.options import Options
from efl_fairseq.training.sources import FIRST_EMBEDDER
from efl_fairseq.zoo.resolve import resolve

logger = logging.getLogger(__name__)


def fit(rows: Sequence[Example], spec: TaskSpec, options: Options) -> Classifier:
    with fine_tuned(rows, spec, options) as (made, learner, job):
        made = holdout.validated(made, job, learner, rows)
    if "estimate" in made.about and holdout.covers_the_labels(made, rows):
        return made
    return _estimated_by_untuned_parts(made, learner, options)


def _estimated_by_untuned_parts(made: Classifier, learner: Learner, options: Options) -> Classifier:
    """Cross-validating the tuning would multiply its time. A frozen head is about as accurate."""
    rows, spec, parts = made.rows or (), made.spec, {}
    if resolve(learner.model).manifest.trained_on & {row.digest() for row in rows}:
        return made
    where = options.device, options.precision
    if not learner.shortlist(spec, rows):
        parts[ENTAILMENT] = open_part(learner.model, "entailment", *where)
    if embedder := learner.embedder_start(spec):
        parts[FIRST_EMBEDDER] = open_part(embedder, "embedder", *where)
    logger.info("Too few rows are left over to score on, so the untuned parts give the estimate.")
    distinct = list({(row.text, row.second, row.label): row for row in rows}.values())
    frozen = fit_frozen(parts, distinct, spec, progress=options.progress)
    figures = {**frozen.about["estimate"], "method": "leave-one-out with the untuned parts"}
    return replace(made.noting(estimate=figures), suspects=frozen.suspects)
