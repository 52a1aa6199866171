"""Frozen embedders and a closed-form head, for many rows on a CPU."""

from collections.abc import Sequence

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.training.options import Options
from efl_fairseq.training.planning import plan_frozen

USUAL_ROWS = 10_000


def fit(rows: Sequence[Example], spec: TaskSpec, options: Options) -> Classifier:
    return plan_frozen(rows, spec, options, entailment=False, usual_rows=USUAL_ROWS).fit()
