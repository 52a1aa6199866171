"""Which rows to train on when not all can be, and how long training will take on this machine."""

import logging
import math
import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace

import torch

from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import strata
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.network.device import DTYPES
from efl_fairseq.network.families import EncoderConfig
from efl_fairseq.training import hyperparameters
from efl_fairseq.training.hyperparameters import Hyperparameters

logger = logging.getLogger(__name__)

# A draw starts with this many rows of each class, since a rare one could otherwise get none.
FIRST_ROWS = 4
# The share of the matrix-product rate that a training step reaches, and Adam's seconds for a
# parameter. They make an estimate, no more.
EFFICIENCY = {"cpu": 0.7, "cuda": 0.2}
SECONDS_PER_PARAMETER = {"cpu": 1.5e-9, "cuda": 1e-10}


def choose_rows(
    rows: Sequence[Example],
    spec: TaskSpec,
    seed: int,
    most: int,
    corrections: frozenset[str] = frozenset(),
) -> list[Example]:
    """Draws `most` rows, in an order in which any shorter draw is a prefix.

    The rows whose digests are in `corrections` come first, and then a few of each class. From there
    on, the draw keeps the class shares of `rows`. No budget is so small that it leaves out a
    correction or a whole class. The draw does not depend on how the file was sorted.
    """
    if not rows:
        return []
    shuffled = sorted(rows, key=lambda row: (row.text, row.second or "", str(row.label)))
    random.Random(seed).shuffle(shuffled)
    corrected = {i for i, row in enumerate(shuffled) if corrections and row.digest() in corrections}

    turns: dict[int, tuple[int, float]] = {}
    # A row with several labels counts for the rarest of them.
    for members in sorted(strata(shuffled, spec).values(), key=len):
        waiting = sorted((i for i in members if i not in turns), key=lambda i: i not in corrected)
        for rank, index in enumerate(waiting):
            if index in corrected:
                turns[index] = 0, 0
            elif rank < FIRST_ROWS:
                turns[index] = 1, rank
            else:
                turns[index] = 2, (rank + 0.5) / len(waiting)
    needed = sum(turn <= (1, 0) for turn in turns.values())
    order = sorted(turns, key=lambda index: (turns[index], index))
    return [shuffled[index] for index in order[: max(most, needed)]]


def report_draw(rows: Sequence[Example], given: int, spec: TaskSpec) -> None:
    """Tells the user when a budget has left some of the `given` rows out."""
    if len(rows) < given:
        sizes = [len(members) for members in strata(rows, spec).values() if members]
        logger.info(
            f"Training on a draw of {len(rows)} of the {given} rows, {min(sizes)} to {max(sizes)} "
            "a class. --max-rows or --max-minutes changes that."
        )


def duration(minutes: float) -> str:
    """Words a time as roughly as it is known."""
    return f"about {minutes:.0f} min" if minutes >= 1 else "under a minute"


def matrix_rate(device: torch.device, precision: str, rows: int = 512, repeats: int = 5) -> float:
    """Measures the median operations a second of a product shaped like RoBERTa-large's."""
    dtype = DTYPES[precision]
    x, weight = (torch.ones(n, 1024, device=device, dtype=dtype) for n in (rows, 4096))
    out = x @ weight.T
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        torch.mm(x, weight.T, out=out)[0, 0].item()
        times.append(time.perf_counter() - began)
    return 2 * rows * 1024 * 4096 / statistics.median(times)


class Pace:
    """Estimates minutes of work on a device, from its operations and the device's matrix rate."""

    def __init__(self, device: torch.device, precision: str) -> None:
        self.operations_a_minute = 60 * matrix_rate(device, precision) * EFFICIENCY[device.type]
        self.minutes_a_parameter = SECONDS_PER_PARAMETER[device.type] / 60

    def forward(self, encoder: EncoderConfig, tokens: float) -> float:
        """Returns the minutes that the encoder takes to read this many tokens."""
        return encoder.layers * tokens * encoder.layer_flops / self.operations_a_minute

    def training(
        self, encoder: EncoderConfig, settings: Hyperparameters, items: int, tokens: float
    ) -> float:
        """Returns the minutes to train on `items` items of `tokens` tokens each."""
        updates = settings.most_updates or math.ceil(items / settings.batch_size) * settings.epochs
        seen = min(items * settings.epochs, updates * settings.batch_size)
        trained = encoder.layers - settings.frozen_layers
        # A backward pass costs two forward passes. Frozen layers run once.
        layer_passes = settings.frozen_layers * min(items, seen) + 3 * trained * seen
        adam = updates * trained * encoder.layer_flops / 2 * self.minutes_a_parameter
        return self.forward(encoder, tokens * layer_passes / encoder.layers) + adam

    def embedder(self, encoder: EncoderConfig, spec: TaskSpec, lengths: Sequence[int]) -> float:
        """Returns the minutes to tune an embedder and its head on texts of these token counts."""
        sizes = hyperparameters.embedded_sizes(lengths)
        rows, tokens = len(sizes), statistics.fmean(sizes)
        settings = hyperparameters.contrastive(sizes=sizes, labels=spec.outputs)
        # Long texts fill a batch with fewer rows, so the same updates see fewer of them.
        batches = math.ceil(sum(sizes) / hyperparameters.CONTRASTIVE_TOKENS)
        settings = replace(settings, batch_size=min(settings.batch_size, math.ceil(rows / batches)))
        tuning = self.training(encoder, settings, rows, tokens)
        # The head takes 100 steps. Each score costs two products, and about as much as 500 more.
        head = 100 * rows * spec.outputs * (4 * encoder.width + 500) / self.operations_a_minute
        return tuning + self.forward(encoder, rows * tokens) + head
