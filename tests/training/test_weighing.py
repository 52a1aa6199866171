import numpy as np
import pytest

from efl_fairseq.training.weighing import share


@pytest.mark.parametrize(("right", "weight"), [(8, 0.3), (5, 0.5), (4, 0.67), (2, 0.9), (0, 0.9)])
def test_the_embedder_counts_for_more_as_the_descriptions_explain_less(right, weight):
    true = np.tile(np.eye(4, dtype=bool), (2, 1))
    scores = np.concatenate([true[:right], np.roll(true[right:], 1, axis=1)])
    assert share(scores, true) == weight
