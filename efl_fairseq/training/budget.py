"""Which rows to train on, and how long that will take."""

import math
import statistics
import time
from collections.abc import Sequence

import torch

from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import draw_balanced, strata
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.inference.formulation import Formulation
from efl_fairseq.network.encoder import EncoderConfig
from efl_fairseq.training.recipes import Recipe, items_per_row

USUAL_ROWS = 256
# The share of the matrix-product rate that a training step reaches, and Adam's seconds for a
# parameter on a CPU. They make an estimate, no more.
EFFICIENCY = {"cpu": 0.7, "cuda": 0.2}
SECONDS_PER_PARAMETER = {"cpu": 1.5e-9, "cuda": 1e-10}


def choose_rows(
    examples: Sequence[Example], spec: TaskSpec, seed: int, *, most: int | None, timed: bool
) -> list[Example]:
    """In the order of the draw, which does not depend on how the file was sorted.

    Unless `most` is given, no class grows far beyond the typical one, and there are 256 rows or
    eight a label. A `timed` budget lifts that last limit, and is applied by the caller.
    """
    ordered = sorted(examples, key=lambda e: (e.text, e.second or "", str(e.label)))
    if most is None:
        sizes = [len(rows) for rows in strata(ordered, spec).values() if rows]
        most_of_one = max(16, 2 * statistics.median_low(sizes))
        most = sum(min(size, most_of_one) for size in sizes)
        most = most if timed else min(most, max(USUAL_ROWS, 8 * len(sizes)))
    return draw_balanced(ordered, spec, most, seed)


def matrix_rate(device: torch.device, rows: int = 512, repeats: int = 5) -> float:
    """The median rate, in operations a second, of a product shaped like RoBERTa-large's."""
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    x, weight = (torch.ones(n, 1024, device=device, dtype=dtype) for n in (rows, 4096))
    out = x @ weight.T
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        torch.mm(x, weight.T, out=out)[0, 0].item()
        times.append(time.perf_counter() - began)
    return 2 * rows * 1024 * 4096 / statistics.median(times)


class Clock:
    """Estimates the seconds that training on the first rows of a draw will take."""

    def __init__(
        self,
        rows: Sequence[Example],
        formulation: Formulation,
        encoder: EncoderConfig,
        device: torch.device,
    ) -> None:
        self.spec, self.encoder, self.device = formulation.spec, encoder, device.type
        self.rate = matrix_rate(device) * EFFICIENCY[device.type]
        texts = [formulation.encode(row) for row in rows]
        self.shortened = [formulation.fit(*text) != text for text in texts]
        self.tokens = [sum(map(len, formulation.sequences(*text))) for text in texts]

    def seconds(self, rows: int, recipe: Recipe) -> float:
        items = items_per_row(self.spec, recipe)
        tokens = sum(self.tokens[:rows]) * (items / self.spec.outputs if items > 1 else 1)
        trained = self.encoder.layers - recipe.frozen_layers
        # A backward pass costs two forward passes. Frozen layers run once.
        passes = recipe.frozen_layers + 3 * trained * recipe.epochs
        updates = math.ceil(rows * items / recipe.batch_size) * recipe.epochs
        parameters = trained * self.encoder.layer_flops / 2
        arithmetic = tokens * passes * self.encoder.layer_flops / self.rate
        return arithmetic + updates * parameters * SECONDS_PER_PARAMETER[self.device]
