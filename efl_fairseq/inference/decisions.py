"""The one place that turns probabilities into labels."""

import numpy as np

from efl_fairseq.corpus.examples import Label
from efl_fairseq.corpus.spec import TaskSpec


def decide(probabilities: np.ndarray, spec: TaskSpec, threshold: float = 0.5) -> list[Label]:
    """`threshold` is the probability from which a multi-label row has a label."""
    if spec.value_range is not None:
        low, high = spec.value_range
        values = low + probabilities[:, 0].astype(float) * (high - low)
        return list(values.clip(low, high).tolist())
    if spec.kind == "multilabel":
        return [
            tuple(spec.labels[i] for i in np.flatnonzero(row >= threshold)) for row in probabilities
        ]
    return [spec.labels[index] for index in probabilities.argmax(1)]
