"""Scores from a network that fairseq trained, or a checkpoint as it is, and any embedder."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self, cast

import torch
from torch import Tensor

from efl_fairseq.classifier.decision import Scores
from efl_fairseq.classifier.formulation import DescriptionFormulation, formulate_for
from efl_fairseq.classifier.networks import head_outputs, ready, sample_for
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.network.device import fastest
from efl_fairseq.network.network import Network
from efl_fairseq.network.packing import TokenSequence
from efl_fairseq.zoo.folder import Checkpoint
from efl_fairseq.zoo.manifest import Blend
from efl_fairseq.zoo.tokenizer import Ids

# Far more than 512 tokens can span. The rest of a text is not even tokenized.
MOST_CHARACTERS = 20_000


class Logits(NamedTuple):
    """Before calibration. A model without an embedder has an empty `embedder`."""

    blended: Tensor  # [rows, labels]
    encoder: Tensor  # [rows, labels]
    embedder: Tensor  # [rows, the embedder's labels]


class FineTuned:
    """`name` is for messages. `embedder` is the checkpoint of a blend's second part.

    With `exact`, the precision "auto" is fp32 on any CPU, as it was for version 1 folders.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        spec: TaskSpec,
        name: str,
        embedder: Checkpoint | None = None,
        *,
        device: str = "auto",
        precision: str = "auto",
        one_pass: bool | None = None,
        compile: bool = False,
        exact: bool = False,
    ) -> None:
        self.checkpoint, self.name, self.exact = checkpoint, name, exact
        self.one_pass, self.compile = one_pass, compile
        width = 0 if exact else checkpoint.manifest.encoder.width
        self.device, self.precision = fastest(device, precision, width)
        manifest, outputs = checkpoint.manifest, self._take_task(spec)
        network = Network(
            manifest.encoder, manifest.scoring.head, outputs, manifest.reading.pooling
        )
        network.adopt(checkpoint.weights)
        sample = sample_for(checkpoint.tokenizer, manifest.encoder.max_positions)
        self.network = ready(network, self.device, self.precision, sample=sample, compile=compile)
        self.embedder: FineTuned | None = None
        if embedder and manifest.blend:
            own = embedder.manifest.spec
            if own is None or not set(own.labels) <= set(spec.labels):
                raise UserError(f"{name} is damaged: its embedder has other labels. Copy it again.")
            self.embedder = FineTuned(
                embedder, own, name, device=device, precision=self.precision, compile=compile
            )
            self.blender = Blender(manifest.blend, spec, own.labels)

    def _take_task(self, spec: TaskSpec) -> int | Sequence[Sequence[int]]:
        self.spec, self.manifest = spec, replace(self.checkpoint.manifest, spec=spec)
        tokenizer = self.checkpoint.tokenizer
        self.formulation = formulate_for(self.manifest, spec, tokenizer, self.one_pass)
        # How many rows since the last report were longer than the model reads.
        self.shortened = 0
        return head_outputs(self.manifest, self.formulation, self.name)

    def on(self, device: str, precision: str) -> Self:
        return type(self)(
            *(self.checkpoint, self.spec, self.name),
            self.embedder.checkpoint if self.embedder else None,
            device=device,
            precision=precision,
            one_pass=self.one_pass,
            compile=self.compile,
            exact=self.exact,
        )

    def zero_shot(self, spec: TaskSpec) -> Self:
        """The entailment network alone, shared, on another task."""
        if self.manifest.scoring.head != "entailment":
            raise UserError("This model does not read descriptions. Leave them out.")
        other = copy.copy(self)
        other.embedder = None
        other._take_task(spec)
        return other

    @property
    def multilingual(self) -> bool:
        return self.manifest.encoder.multilingual

    @property
    def shortlist(self) -> int:
        return self.blender.shortlist if self.embedder else 0

    @property
    def rows_per_step(self) -> int:
        """Enough rows to sort into even batches, and few enough to keep memory flat."""
        described = isinstance(self.formulation, DescriptionFormulation)
        asked = self.shortlist or (self.spec.outputs if described else 1)
        return max(16, self.network.pass_budget(training=False) // 4 // max(1, asked // 4))

    def scores(self, rows: Sequence[Example], *, cached: bool = False) -> Scores:
        """Tuned weights are seldom met twice, so nothing is cached."""
        return Scores(self.logits(rows).blended)

    @torch.no_grad()
    def logits(self, rows: Sequence[Example]) -> Logits:
        formulation, texts = self.formulation, self._encoded(rows)
        self.shortened += sum(formulation.fit(*text) != text for text in texts)
        other = self.embedder.logits(rows).blended if self.embedder else torch.empty(0, 0)

        def ask(candidates: Tensor | None) -> Tensor:
            if candidates is None:
                sequences = [s for text in texts for s in formulation.sequences(*text)]
            else:
                among = cast(DescriptionFormulation, formulation).among
                asked = zip(texts, candidates.tolist(), strict=True)
                sequences = [s for text, labels in asked for s in among(*text, labels)]
            return self.network(sequences).cpu()

        return self.combine(ask, other)

    def combine(self, ask: Callable[[Tensor | None], Tensor], other: Tensor) -> Logits:
        """The blend, apart from how texts are read, so that an export traces this same code.

        `ask` gives the network's logits for each row's candidates, or for all labels. `other` has
        the embedder's.
        """
        if self.shortlist:
            candidates = self.blender.candidates(other)
            each = cast(DescriptionFormulation, self.formulation).each
            own = self.blender.spread(each(ask(candidates), candidates.shape[1]), candidates)
        else:
            own = self.formulation.scores(ask(None))
        return Logits(self.blender.combine(own, other) if self.embedder else own, own, other)

    @torch.no_grad()
    def vectors(self, rows: Sequence[Example], *, cached: bool = False) -> Tensor:
        """Of unit length, and near for texts that the model takes to be alike."""
        if self.embedder:
            return self.embedder.vectors(rows)
        own = self.formulation
        texts = (own.fit(*text) for text in self._encoded(rows))
        plain = [
            TokenSequence((own.bos, *a, own.eos)) if not b else own.pair(a, b) for a, b in texts
        ]
        return self.network(plain, vectors=True).cpu()

    def _encoded(self, rows: Sequence[Example]) -> list[tuple[Ids, Ids]]:
        most = MOST_CHARACTERS
        cut = (Example(row.text[:most], second=row.second and row.second[:most]) for row in rows)
        return list(map(self.formulation.encode, cut))

    def report_shortened(self) -> None:
        self.formulation.warn_shortened(self.shortened)
        self.shortened = 0


class Blender:
    """`known` are the labels that the embedder knows, in the order of its logits.

    The other labels had no rows. They are always asked about, and entailment alone scores them.
    """

    def __init__(self, blend: Blend, spec: TaskSpec, known: Sequence[str]) -> None:
        column = {label: index for index, label in enumerate(spec.labels)}
        self.known = torch.tensor([column.pop(label) for label in known])
        self.others = torch.tensor(list(column.values()), dtype=torch.long)
        self.weight, self.compete = blend.weight, spec.kind == "classification"
        self.shortlist = blend.shortlist if blend.shortlist < len(known) else 0

    def candidates(self, embedded: Tensor) -> Tensor:
        """The labels to ask about for each row: the shortlist, then the others."""
        best = self.known[embedded.topk(self.shortlist).indices]
        if not len(self.others):
            return best
        return torch.cat([best, self.others.expand(best.shape[0], -1)], dim=1)

    def spread(self, asked: Tensor, candidates: Tensor) -> Tensor:
        """From scores of the candidates to scores of all labels.

        A label that is off the shortlist takes the lowest score on it, and so cannot win.
        """
        lowest = asked[:, : self.shortlist].amin(1, keepdim=True)
        labels = len(self.known) + len(self.others)
        return lowest.expand(-1, labels).scatter(1, candidates, asked)

    def combine(self, entailment: Tensor, embedded: Tensor) -> Tensor:
        """[rows, labels] and [rows, known] to [rows, labels]."""
        own = entailment[:, self.known]
        mixed = (1 - self.weight) * own + self.weight * embedded
        if self.compete and len(self.others):
            # The best known label keeps the score that entailment gave to the best of them.
            mixed = mixed - mixed.amax(1, keepdim=True) + own.amax(1, keepdim=True)
        return entailment.scatter(1, self.known.expand_as(mixed), mixed)
