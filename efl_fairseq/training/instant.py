"""Frozen entailment and embedders, and a closed-form head. No weight is tuned."""

from collections.abc import Sequence

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.training.options import Options
from efl_fairseq.training.planning import plan_frozen

# Entailment reads a few rows a second on a CPU, and a head gains little from more than this.
USUAL_ROWS = 1000


def fit(rows: Sequence[Example], spec: TaskSpec, options: Options) -> Classifier:
    return plan_frozen(rows, spec, options, entailment=True, usual_rows=USUAL_ROWS).fit()
