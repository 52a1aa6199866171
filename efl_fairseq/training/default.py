"""The parts of `instant`, an embedder that is tuned on the rows, and a cascade."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.frozen import TUNED
from efl_fairseq.classifier.parts.opening import load_part
from efl_fairseq.classifier.parts.packed import PackedPart
from efl_fairseq.classifier.parts.part import Part
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import labels_with_rows
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.network.device import training_precision
from efl_fairseq.training import instant
from efl_fairseq.training.hyperparameters import USUAL_ROWS
from efl_fairseq.training.job import open_job, settle
from efl_fairseq.training.learner import tune_embedder
from efl_fairseq.training.options import Options
from efl_fairseq.training.planning import Plan, plan_frozen
from efl_fairseq.training.sources import FIRST_EMBEDDER
from efl_fairseq.training.time_estimate import duration, embedder_minutes

logger = logging.getLogger(__name__)

# The most that entailment reads, as a share of the rows. More gained nothing on validation rows.
EFFORT = 0.4


def fit(rows: Sequence[Example], spec: TaskSpec, options: Options) -> Classifier:
    # Half of a time limit goes to reading, and half to tuning.
    limits = replace(options, max_minutes=options.max_minutes and options.max_minutes / 2)
    plan = plan_frozen(rows, spec, limits, entailment=True, usual_rows=instant.USUAL_ROWS)
    if tuned := _tuned_embedder(plan):
        plan = replace(plan, parts={**plan.parts, TUNED: tuned})
    return plan.fit(effort=EFFORT)


def _tuned_embedder(plan: Plan) -> Part | None:
    """None where a contrastive loss has no classes to draw together, or no time."""
    spec, options, start = plan.spec, plan.options, plan.parts.get(FIRST_EMBEDDER)
    if not (isinstance(start, PackedPart) and spec.suits_embedder and plan.rows):
        return None
    rows = plan.rows[: max(USUAL_ROWS, 8 * len(spec.labels))]
    if not 1 < len(labels_with_rows(rows, spec)) < len(rows):
        return None
    encoder = start.checkpoint.manifest.encoder
    precision = training_precision(start.device, encoder.width, options.precision)
    with open_job(options, start.device, precision) as job:
        lengths = [start.count_tokens(row.text[:2000]) for row in rows]
        minutes = embedder_minutes(encoder, spec, lengths, job)
        if options.max_minutes and minutes > options.max_minutes:
            logger.info("There is no time to tune an embedder: it takes %s.", duration(minutes))
            return None
        settle(job, (rows, spec, start.fingerprint), options, len(rows))
        logger.info("Tuning should take %s. The recipe instant does without.", duration(minutes))
        folder = tune_embedder(job, plan.sources[FIRST_EMBEDDER].place, spec, rows)
        name = f"{start.name}, tuned"
        return load_part(folder, "embedder", name, options.device, options.precision, mapped=False)
