"""A frozen part that runs on our own packed encoder."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from efl_fairseq.classifier.formulation import Formulation, formulate_for
from efl_fairseq.classifier.networks import head_outputs, ready
from efl_fairseq.classifier.parts.part import (
    MOST_DESCRIBED,
    TEXT_DEPTHS,
    VERDICT_DEPTHS,
    Features,
    Role,
    layers_at,
)
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.network.device import fastest
from efl_fairseq.network.network import Network
from efl_fairseq.network.packing import Batch, TokenSequence, by_length
from efl_fairseq.network.states import read_states
from efl_fairseq.zoo.folder import Checkpoint
from efl_fairseq.zoo.manifest import Calibration, Scoring

# An embedder reads every text alike, whatever the task.
ANY_TASK = TaskSpec("multilabel", ("text",), ("A text.",))
# Shows int8 which channels stand out.
SAMPLE = "The parcel came late, so I asked for a refund of $20. Was that wrong? Nobody knows."


class PackedPart:
    def __init__(
        self,
        checkpoint: Checkpoint,
        role: Role,
        name: str,
        device: str = "auto",
        precision: str = "auto",
        *,
        one_pass: bool = True,
        compile: bool = False,
    ) -> None:
        # What the checkpoint knew of a task of its own plays no part here.
        manifest = replace(
            checkpoint.manifest,
            spec=None,
            blend=None,
            calibration=Calibration(),
            trained_on=frozenset(),
            scoring=Scoring("entailment" if role == "entailment" else "embedding"),
        )
        self.checkpoint = replace(checkpoint, manifest=manifest)
        self.role, self.name, self.one_pass, self.compile = role, name, one_pass, compile
        self.fingerprint = f"{checkpoint.fingerprint}/{role}/{one_pass}"
        self.multilingual = manifest.encoder.multilingual
        width = manifest.encoder.width
        self.device, self.precision = fastest(device, precision, width, int8=True)
        self.formulation = lru_cache(maxsize=8)(self._formulation)

    def _formulation(self, spec: TaskSpec) -> Formulation:
        manifest, entails = self.checkpoint.manifest, self.role == "entailment"
        task = spec if entails else ANY_TASK
        formulation = formulate_for(manifest, task, self.checkpoint.tokenizer, self.one_pass)
        if entails:
            head_outputs(manifest, formulation, self.name)
        return formulation

    @cached_property
    def network(self) -> Network:
        """Built on first use: a cascade or a full cache may never need it."""
        manifest, weights = self.checkpoint.manifest, dict(self.checkpoint.weights)
        if self.role == "entailment":
            network = Network(manifest.encoder, "entailment", manifest.heads["entailment"])
        else:
            network = Network(manifest.encoder, "embedding", 1)
            unused = network.heads.state_dict(prefix="heads.")
            weights |= {name: torch.zeros(tensor.shape) for name, tensor in unused.items()}
        where = self.device, self.precision
        return ready(network.adopt(weights), *where, sample=self.sample, compile=self.compile)

    @property
    def sample(self) -> TokenSequence:
        tokenizer = self.checkpoint.tokenizer
        ids = tokenizer.encode([SAMPLE])[0][: self.checkpoint.manifest.encoder.max_positions - 2]
        return TokenSequence((tokenizer.bos, *ids, tokenizer.eos))

    def count_tokens(self, text: str) -> int:
        prompt = self.checkpoint.manifest.reading.prompt if self.role == "embedder" else ""
        return len(self.checkpoint.tokenizer.encode([prompt + text])[0])

    def room(self, spec: TaskSpec) -> int:
        return self.formulation(spec).room

    @torch.no_grad()
    def read(self, rows: Sequence[Example], spec: TaskSpec) -> Features:
        formulation, network = self.formulation(spec), self.network
        sequences = [s for row in rows for s in formulation.sequences(*formulation.encode(row))]
        found: dict[int, tuple[Tensor, ...]] = {}
        for indices in by_length([*map(len, sequences)], network.pass_budget(training=False)):
            chosen = [sequences[index] for index in indices]
            pool = _pool(chosen).to(self.device)
            means, reads, last = (x.cpu() for x in self.states(network._pack(chosen), pool, spec))
            sizes = [sequence.outputs for sequence in chosen]
            own = zip(means.split(1), reads.split(sizes), last.split(sizes), strict=True)
            found.update(zip(indices, own, strict=True))
        means, reads, last = map(torch.cat, zip(*map(found.get, sorted(found)), strict=True))
        return self.views(means, reads, last, spec, len(sequences) // len(rows))

    def states(self, batch: Batch, pool: Tensor, spec: TaskSpec) -> tuple[Tensor, Tensor, Tensor]:
        """The tokens' means, the states that are judged, and the logits or the sentence vector."""
        network, entails = self.network, self.role == "entailment"
        layers, judged = network.config.layers, entails and spec.outputs <= MOST_DESCRIBED
        means, reads, last = read_states(
            network.encoder,
            batch,
            pool,
            layers_at(TEXT_DEPTHS[self.role], layers),
            layers_at(VERDICT_DEPTHS, layers) if judged else (),
            pool_last=not entails and self.checkpoint.manifest.reading.pooling == "mean",
        )
        return means, reads, (network.heads["entailment"](last, None) if entails else last).float()

    def views(
        self, means: Tensor, reads: Tensor, last: Tensor, spec: TaskSpec, each: int
    ) -> Features:
        """From the `states` of some rows, which have `each` sequences apiece."""
        if self.role == "embedder":
            return {"vector": functional.normalize(last, dim=1), "inner": means}
        logits = self.formulation(spec).scores(last)
        found = {"logits": logits, "text": means.unflatten(0, (-1, each)).mean(1)}
        if spec.outputs <= MOST_DESCRIBED:
            found["verdicts"] = reads.reshape(logits.shape[0], -1)
        return found

    def on(self, device: str, precision: str) -> Self:
        return type(self)(
            *(self.checkpoint, self.role, self.name, device, precision),
            one_pass=self.one_pass,
            compile=self.compile,
        )

    def save(self, folder: Path) -> None:
        self.checkpoint.save(folder)


def _pool(sequences: Sequence[TokenSequence]) -> Tensor:
    """Averages each sequence's text, without the descriptions that branch from it."""
    pool, start = torch.zeros(len(sequences), sum(map(len, sequences))), 0
    for row, sequence in zip(pool, sequences, strict=True):
        row[start : start + len(sequence.trunk)] = 1 / len(sequence.trunk)
        start += len(sequence)
    return pool
