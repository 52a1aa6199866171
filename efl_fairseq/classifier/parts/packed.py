"""A frozen part that runs on the packed encoder, and so reads all labels in one pass."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from efl_fairseq.classifier.formulation import Formulation, TextFormat, formulate_for
from efl_fairseq.classifier.networks import build_network, for_prediction, head_outputs
from efl_fairseq.classifier.parts.part import (
    MOST_DESCRIBED,
    TEXT_DEPTHS,
    VERDICT_DEPTHS,
    Features,
    Role,
    Tokenized,
    layers_at,
)
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.network.device import fastest
from efl_fairseq.network.network import Network, States
from efl_fairseq.network.packing import Batch
from efl_fairseq.zoo.folder import Checkpoint
from efl_fairseq.zoo.manifest import Calibration, Scoring


class PackedPart:
    """Runs an entailment encoder or an embedder of a known family. `Part` describes its calls."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        role: Role,
        name: str,
        device: str = "auto",
        precision: str = "auto",
        *,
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
        self.role, self.name, self.compile = role, name, compile
        # The last word says that it reads all labels in one pass.
        self.fingerprint = f"{checkpoint.fingerprint}/{role}/True"
        self.multilingual, self.origin = manifest.encoder.multilingual, manifest.origin
        self.device, self.precision = fastest(device, precision, manifest.encoder.width, int8=True)
        self._format = TextFormat(manifest, checkpoint.tokenizer)
        self.formulation = lru_cache(maxsize=8)(self._formulation)

    def _formulation(self, spec: TaskSpec | None) -> TextFormat:
        if self.role == "embedder" or spec is None:
            return self._format
        manifest = self.checkpoint.manifest
        formulation = formulate_for(manifest, spec, self.checkpoint.tokenizer)
        head_outputs(manifest, formulation, self.name)
        return formulation

    @cached_property
    def network(self) -> Network:
        """Builds the network on first use, since a cascade or a full cache may never need it."""
        manifest = self.checkpoint.manifest
        outputs = manifest.heads["entailment"] if self.role == "entailment" else 0
        network = build_network(manifest, outputs, Network)
        return for_prediction(
            network, self.checkpoint, self.device, self.precision, compile=self.compile
        )

    def tokenize(self, rows: Sequence[Example]) -> list[Tokenized]:
        both = zip(rows, self._format.encode_all(rows), strict=True)
        return [Tokenized(row.text, second=row.second, ids=ids) for row, ids in both]

    def room(self, spec: TaskSpec | None = None) -> int:
        return self.formulation(spec).room

    @torch.no_grad()
    def read(self, rows: Sequence[Example], spec: TaskSpec | None = None) -> Features:
        formulation = self.formulation(spec)
        tokenized = [row for row in rows if isinstance(row, Tokenized)]
        if len(tokenized) < len(rows):
            tokenized = self.tokenize(rows)
        sequences = [s for row in tokenized for s in formulation.sequences(*row.ids)]
        states = self.network.in_batches(sequences, lambda _, batch: self.states(batch, spec))
        means, reads, last = (x.cpu() for x in states)
        return self.views(means, reads, last, spec, len(sequences) // len(rows))

    def states(self, batch: Batch, spec: TaskSpec | None) -> States:
        """Runs one batch, and keeps the layers that the part's views are made of."""
        layers = self.network.config.layers
        judged = layers_at(VERDICT_DEPTHS, layers) if self._judges(spec) else []
        return self.network.states(batch, layers_at(TEXT_DEPTHS[self.role], layers), judged)

    def views(
        self, means: Tensor, reads: Tensor, last: Tensor, spec: TaskSpec | None, each: int
    ) -> Features:
        """Returns the features of rows from their `states`. A row has `each` sequences."""
        formulation = self.formulation(spec)
        if not isinstance(formulation, Formulation):
            return {"vector": last, "inner": means}
        logits = formulation.scores(last)
        features = {"logits": logits, "text": means.unflatten(0, (-1, each)).mean(1)}
        if self._judges(spec):
            features["verdicts"] = reads.reshape(logits.shape[0], -1)
        return features

    def _judges(self, spec: TaskSpec | None) -> bool:
        return self.role == "entailment" and spec is not None and spec.outputs <= MOST_DESCRIBED

    def on(self, device: str, precision: str) -> Self:
        return type(self)(
            self.checkpoint, self.role, self.name, device, precision, compile=self.compile
        )

    def save(self, folder: Path) -> None:
        self.checkpoint.save(folder)
