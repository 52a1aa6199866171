"""The embedder's share of a score: the more, the less the descriptions explain by themselves.

Both parts end up fitting their training rows, so those cannot choose between them. But before
training, every row is held out from the entailment model, and how it does on them says whether its
descriptions capture the classes.
"""

from collections.abc import Sequence

import numpy as np

from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.metrics import indicators
from efl_fairseq.corpus.sampling import draw_balanced
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.training.job import Job

LEAST, MOST, UNDECIDED = 0.3, 0.9, 0.5
MOST_ROWS = 64


def share(scores: np.ndarray, true: np.ndarray) -> float:
    """One minus the skill, which is 0 when the best label is right by chance and 1 when always."""
    hits, chance = true[np.arange(len(true)), scores.argmax(1)].mean(), true.mean()
    if chance == 1:
        return UNDECIDED
    return round(float(np.clip((1 - hits) / (1 - chance), LEAST, MOST)), 2)


def embedder_weight(job: Job, model: str, spec: TaskSpec, rows: Sequence[Example]) -> float:
    """`spec` has only the labels that have rows."""
    judge = job.predictor(model, task=spec, one_pass=True)
    fresh = [row for row in rows if row.label and row.digest() not in judge.manifest.trained_on]
    rows = draw_balanced(fresh, spec, MOST_ROWS, job.seed)
    if not rows:
        return judge.manifest.blend.weight if judge.manifest.blend else UNDECIDED
    true = indicators([row.label for row in rows], spec.labels)
    return share(judge.scores(rows).blended.numpy(), true)
