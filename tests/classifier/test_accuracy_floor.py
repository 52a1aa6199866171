"""Accuracy and calibration on a real small encoder, so that a bad constant fails. It is 90 MB."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from efl_fairseq.corpus.descriptions import make_spec
from efl_fairseq.corpus.sampling import draw_shots
from efl_fairseq.tables.readers import ReadOptions, read_labelled
from efl_fairseq.training.options import Options
from efl_fairseq.training.train import fit

SAMPLE = Path(__file__).parents[2] / "examples" / "quickstart"
TRAIN, TEST = (
    read_labelled(SAMPLE / f"{name}.csv", ReadOptions()) for name in ("train", "heldout")
)
LINES = (SAMPLE / "descriptions.txt").read_text().splitlines()
SPEC = make_spec(TRAIN, dict(line.split("=") for line in LINES))


@pytest.mark.parametrize(
    ("recipe", "k", "least_right", "most_loss"),
    [("fast", 0, 22, 0.52), ("fast", 1, 21, 0.7), ("fast", 8, 23, 0.07), ("default", 8, 23, 0.06)],
)
def test_the_sample_tickets_are_learnt(nli, recipe, k, least_right, most_loss):
    """The entailment part of `default` is a random one here, which the head must see through."""
    options = Options(recipe, str(nli), "minilm.l6", precision="fp32", owns_process=True)
    if not k:
        options = replace(options, unlabelled=[replace(row, label=None) for row in TRAIN.examples])
    model = fit(draw_shots(TRAIN.examples, SPEC, k, seed=1) if k else [], SPEC, options)
    chances = model.probabilities(TEST.examples)
    true = [SPEC.labels.index(row.label) for row in TEST.examples]
    assert (chances.argmax(1) == true).sum() >= least_right
    assert -np.log(chances[range(len(true)), true]).mean() < most_loss
