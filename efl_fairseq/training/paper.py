"""The paper's recipe: all of the entailment model is fine-tuned, on one pair for each label."""

from collections.abc import Sequence

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.training import holdout
from efl_fairseq.training.fine_tuning import fine_tuned
from efl_fairseq.training.options import Options


def fit(rows: Sequence[Example], spec: TaskSpec, options: Options) -> Classifier:
    with fine_tuned(rows, spec, options) as (made, learner, job):
        return holdout.validated(made, job, learner, rows)
