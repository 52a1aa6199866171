"""The part of the GPU check that runs the recipes on frozen features, on random weights."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from efl_fairseq.benchmarks.speed.timing import timed
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.training.options import Options
from efl_fairseq.training.train import fit

RECIPES = ("instant", "fast", "default")


def check_recipes(
    start: Path, spec: TaskSpec, train: Sequence[Example], unseen: Sequence[Example], *where: str
) -> dict[str, dict[str, float]]:
    """`start` serves as the entailment model and the embedder. `where` is device and precision."""
    (device, precision), found = where, {}
    for name in RECIPES:
        model = None if name == "fast" else str(start)
        options = Options(
            name, model, str(start), device=device, precision=precision, owns_process=True
        )
        made, training = timed(partial(fit, train, spec, options))
        half, predicting = timed(partial(made.probabilities, unseen))
        full = made.on(device, "fp32").probabilities(unseen)
        right = [said == row.label for said, row in zip(made.decide(half), unseen, strict=True)]
        found[name] = {
            "accuracy": float(np.mean(right)),
            "mean_probability_gap": float(np.abs(half - full).mean()),
            "seconds_to_train": training,
            "texts_per_second": len(unseen) / predicting,
        }
    return found
