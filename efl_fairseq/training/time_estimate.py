"""How long training will take on this machine."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import torch

from efl_fairseq.classifier.formulation import DescriptionFormulation, formulate_for
from efl_fairseq.classifier.networks import head_outputs
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.network.device import DTYPES
from efl_fairseq.network.encoder import EncoderConfig
from efl_fairseq.network.packing import TokenSequence
from efl_fairseq.training import hyperparameters
from efl_fairseq.training.hyperparameters import Hyperparameters
from efl_fairseq.training.job import Job
from efl_fairseq.training.learner import Learner
from efl_fairseq.zoo.manifest import Scoring
from efl_fairseq.zoo.resolve import resolve
from efl_fairseq.zoo.tokenizer import Ids

# The share of the matrix-product rate that a training step reaches, and Adam's seconds for a
# parameter on a CPU. They make an estimate, no more.
EFFICIENCY = {"cpu": 0.7, "cuda": 0.2}
SECONDS_PER_PARAMETER = {"cpu": 1.5e-9, "cuda": 1e-10}


def matrix_rate(device: torch.device, precision: str, rows: int = 512, repeats: int = 5) -> float:
    """The median rate, in operations a second, of a product shaped like RoBERTa-large's."""
    dtype = DTYPES[precision]
    x, weight = (torch.ones(n, 1024, device=device, dtype=dtype) for n in (rows, 4096))
    out = x @ weight.T
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        torch.mm(x, weight.T, out=out)[0, 0].item()
        times.append(time.perf_counter() - began)
    return 2 * rows * 1024 * 4096 / statistics.median(times)


def duration(minutes: float) -> str:
    return f"about {minutes:.0f} min" if minutes >= 1 else "under a minute"


class Pace:
    """Seconds for an amount of work on a job's device."""

    def __init__(self, job: Job) -> None:
        self.device = job.device.type
        self.rate = matrix_rate(job.device, job.precision) * EFFICIENCY[self.device]

    def layers(self, encoder: EncoderConfig, token_layers: float) -> float:
        return token_layers * encoder.layer_flops / self.rate

    def training(
        self, encoder: EncoderConfig, recipe: Hyperparameters, items: int, tokens: float
    ) -> float:
        updates = recipe.most_updates or math.ceil(items / recipe.batch_size) * recipe.epochs
        seen = min(items * recipe.epochs, updates * recipe.batch_size)
        trained = encoder.layers - recipe.frozen_layers
        # A backward pass costs two forward passes. Frozen layers run once.
        passes = recipe.frozen_layers * min(items, seen) + 3 * trained * seen
        adam = updates * trained * encoder.layer_flops / 2 * SECONDS_PER_PARAMETER[self.device]
        return self.layers(encoder, passes * tokens) + adam

    def tuning(self, encoder: EncoderConfig, spec: TaskSpec, rows: int, tokens: float) -> float:
        """Of an embedder, with the pass that fits its head."""
        recipe = hyperparameters.contrastive(rows=rows, labels=spec.outputs)
        reading = self.layers(encoder, encoder.layers * rows * tokens)
        # The head takes 100 steps. Each score costs two products, and about as much as 500 more.
        head = 100 * rows * spec.outputs * (4 * encoder.width + 500) / self.rate
        return self.training(encoder, recipe, rows, tokens) + reading + head


def _embedded(lengths: Iterable[int]) -> float:
    return statistics.fmean(min(length, hyperparameters.EMBEDDED_TOKENS) for length in lengths)


def embedder_minutes(
    encoder: EncoderConfig, spec: TaskSpec, lengths: Sequence[int], job: Job
) -> float:
    """To tune an embedder on rows of these numbers of tokens."""
    return Pace(job).tuning(encoder, spec, len(lengths), _embedded(lengths)) / 60


class Clock:
    """Estimates the time that training on the first rows of a draw will take.

    It also loads every model that training will need, so that a wrong one is refused at once.
    """

    def __init__(
        self,
        learner: Learner,
        spec: TaskSpec,
        rows: Sequence[Example],
        unlabelled: int,
        job: Job,
    ) -> None:
        self.learner, self.spec, self.unlabelled = learner, spec, unlabelled
        self.pace = Pace(job)
        start, embedder = resolve(learner.model), learner.embedder_start(spec)
        self.encoder = start.manifest.encoder
        scoring = Scoring(separate_passes=learner.entailment(spec, 1).separate_passes)
        self.formulation = formulation = formulate_for(
            replace(start.manifest, scoring=scoring), spec, start.tokenizer()
        )
        head_outputs(start.manifest, formulation, learner.model)
        try:
            self.embedder = resolve(embedder).manifest.encoder if embedder else None
        except UserError as error:
            raise UserError(f"{error} To train without it, add --embedder none.") from error
        self.shortlist = learner.shortlist(spec, rows)

        texts = [formulation.encode(row) for row in rows]
        self.shortened = [formulation.fit(*text) != text for text in texts]
        sequences: Callable[[Ids, Ids], Sequence[TokenSequence]] = formulation.sequences
        if self.shortlist and isinstance(formulation, DescriptionFormulation):
            sequences = partial(formulation.among, labels=range(self.shortlist))
        self.tokens = statistics.fmean(sum(map(len, sequences(*text))) for text in texts)
        self.embedded = _embedded(len(first) for first, _ in texts)

    def warn_shortened(self, rows: int) -> None:
        self.formulation.warn_shortened(sum(self.shortened[:rows]))

    def minutes(self, rows: int, *, folds: bool) -> float:
        """With `folds`, two more models are trained, each on half of the rows."""
        seconds = self._seconds(rows, self.unlabelled)
        return (seconds + (2 * self._seconds(rows // 2, 0) if folds else 0)) / 60

    def _seconds(self, rows: int, unlabelled: int) -> float:
        own = min(rows, hyperparameters.USUAL_ROWS) if self.shortlist else rows
        recipe = self.learner.entailment(self.spec, own)
        items = hyperparameters.items_per_row(self.spec, recipe)
        tokens = self.tokens / self.spec.outputs if items > 1 else self.tokens
        last = total = self.pace.training(self.encoder, recipe, own * items, tokens)
        if self.embedder:
            last = self.pace.tuning(self.embedder, self.spec, rows, self.embedded)
            total += last
        if unlabelled:
            labelling = self.encoder.layers * unlabelled * self.tokens
            total += self.pace.layers(self.encoder, labelling) + 2 * last
        return total
