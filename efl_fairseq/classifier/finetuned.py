"""Scores rows with a network that fairseq trained, or with a checkpoint as it is.

A blend also has a tuned embedder, which has a share in each score and can shortlist the labels.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Self, cast

import torch
from torch import Tensor

from efl_fairseq.classifier.decision import Scores
from efl_fairseq.classifier.formulation import DescriptionFormulation, formulate_for
from efl_fairseq.classifier.networks import build, for_prediction, head_outputs
from efl_fairseq.classifier.parts.chunks import MOST_CHARACTERS
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.network.device import fastest
from efl_fairseq.network.network import Network
from efl_fairseq.network.packing import TokenSequence
from efl_fairseq.zoo.folder import Checkpoint
from efl_fairseq.zoo.manifest import Blend
from efl_fairseq.zoo.tokenizer import Ids


class Logits(NamedTuple):
    """Holds a model's scores before calibration. Without an embedder, `embedder` is empty."""

    blended: Tensor  # [rows, labels]
    encoder: Tensor  # [rows, labels]
    embedder: Tensor  # [rows, the embedder's labels]


class FineTuned:
    """A scorer whose network gives the scores itself.

    `name` is for messages. `embedder` is the checkpoint of a blend's second part.
    """

    # It has no rule for texts that are in no class.
    abstains = False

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
    ) -> None:
        self.checkpoint, self.name = checkpoint, name
        self.one_pass, self.compile = one_pass, compile
        self.device, self.precision = fastest(device, precision, checkpoint.manifest.encoder.width)
        self.spec, self.manifest = spec, replace(checkpoint.manifest, spec=spec)
        # How many rows since the last report were longer than the model reads.
        self.shortened = 0
        tokenizer = checkpoint.tokenizer
        network, self.formulation = build(self.manifest, tokenizer, name, Network, one_pass)
        self.network = for_prediction(
            network, checkpoint, self.device, self.precision, compile=compile
        )
        self.embedder: FineTuned | None = None
        if embedder and (blend := checkpoint.manifest.blend):
            taught = embedder.manifest.spec
            if taught is None or not set(taught.labels) <= set(spec.labels):
                raise UserError(f"{name} is damaged: its embedder has other labels. Copy it again.")
            self.embedder = FineTuned(
                embedder, taught, name, device=device, precision=self.precision, compile=compile
            )
            self.blender = Blender(blend, spec, taught.labels)

    def on(self, device: str, precision: str) -> Self:
        """Returns the same scorer on another device or in another precision."""
        return type(self)(
            self.checkpoint,
            self.spec,
            self.name,
            self.embedder.checkpoint if self.embedder else None,
            device=device,
            precision=precision,
            one_pass=self.one_pass,
            compile=self.compile,
        )

    def with_effort(self, effort: float) -> Self:
        """Returns the scorer as it is, since it has no cascade."""
        return self

    def zero_shot(self, spec: TaskSpec) -> Self:
        """Returns a scorer for another task, which shares the entailment network."""
        if self.manifest.scoring.head != "entailment":
            raise UserError("This model does not read descriptions. Leave them out.")
        other = copy.copy(self)
        other.embedder = None
        other.spec, other.shortened = spec, 0
        other.manifest = replace(self.manifest, spec=spec)
        tokenizer = self.checkpoint.tokenizer
        other.formulation = formulate_for(other.manifest, spec, tokenizer, self.one_pass)
        head_outputs(other.manifest, other.formulation, self.name)
        return other

    @property
    def multilingual(self) -> bool:
        return self.manifest.encoder.multilingual

    @property
    def shortlist(self) -> int:
        return self.blender.shortlist if self.embedder else 0

    @property
    def rows_per_step(self) -> int:
        """Gives enough rows to sort into even batches, and few enough to keep memory flat."""
        described = isinstance(self.formulation, DescriptionFormulation)
        asked = self.shortlist or (self.spec.outputs if described else 1)
        return max(16, self.network.pass_budget(training=False) // 4 // max(1, asked // 4))

    def scores(self, rows: Sequence[Example], *, cached: bool = False) -> Scores:
        """Returns the rows' logits. Tuned weights are seldom met twice, so nothing is cached."""
        return Scores(self.logits(rows).blended)

    @torch.no_grad()
    def logits(self, rows: Sequence[Example]) -> Logits:
        """Returns the scores of the encoder and of the embedder, and their blend."""
        formulation, texts = self.formulation, self._encoded(rows)
        self.shortened += sum(formulation.fit(*text) != text for text in texts)
        embedded = self.embedder.logits(rows).blended if self.embedder else torch.empty(0, 0)

        def forward(candidates: Tensor | None) -> Tensor:
            if candidates is None:
                sequences = [s for text in texts for s in formulation.sequences(*text)]
            else:
                among = cast(DescriptionFormulation, formulation).among
                asked = zip(texts, candidates.tolist(), strict=True)
                sequences = [s for text, labels in asked for s in among(*text, labels)]
            return self.network(sequences).cpu()

        return self.combine(forward, embedded)

    def combine(self, forward: Callable[[Tensor | None], Tensor], embedded: Tensor) -> Logits:
        """Blends the scores without reading a text itself, so that an export traces this same code.

        `forward` gives the network's logits for each row's candidates, or for all labels.
        `embedded` has the embedder's.
        """
        if self.shortlist:
            candidates = self.blender.candidates(embedded)
            each = cast(DescriptionFormulation, self.formulation).each
            asked = each(forward(candidates), candidates.shape[1])
            scores = self.blender.spread(asked, candidates)
        else:
            scores = self.formulation.scores(forward(None))
        blended = self.blender.combine(scores, embedded) if self.embedder else scores
        return Logits(blended, scores, embedded)

    @torch.no_grad()
    def vectors(self, rows: Sequence[Example], *, cached: bool = False) -> Tensor:
        """Returns unit vectors, which are near for texts that the model takes to be alike."""
        if self.embedder:
            return self.embedder.vectors(rows)
        form = self.formulation
        texts = (form.fit(*text) for text in self._encoded(rows))
        plain = [
            form.pair(a, b) if b else TokenSequence((form.bos, *a, form.eos)) for a, b in texts
        ]
        return self.network(plain, vectors=True).cpu()

    def _encoded(self, rows: Sequence[Example]) -> list[tuple[Ids, Ids]]:
        most = MOST_CHARACTERS
        cut = [Example(row.text[:most], second=row.second and row.second[:most]) for row in rows]
        return self.formulation.encode_all(cut)

    def report_shortened(self) -> None:
        self.formulation.warn_shortened(self.shortened)
        self.shortened = 0


class Blender:
    """Mixes an embedder's scores with entailment's, and makes the shortlists.

    `known` are the labels that the embedder knows, in the order of its logits. The other labels had
    no rows. They are always asked about, and entailment alone scores them.
    """

    def __init__(self, blend: Blend, spec: TaskSpec, known: Sequence[str]) -> None:
        column = {label: index for index, label in enumerate(spec.labels)}
        self.known = torch.tensor([column.pop(label) for label in known])
        self.others = torch.tensor(list(column.values()), dtype=torch.long)
        self.weight, self.compete = blend.weight, spec.kind == "classification"
        self.shortlist = blend.shortlist if blend.shortlist < len(known) else 0

    def candidates(self, embedded: Tensor) -> Tensor:
        """Returns the labels to ask about for each row: the shortlist, then the others."""
        best = self.known[embedded.topk(self.shortlist).indices]
        if not len(self.others):
            return best
        return torch.cat([best, self.others.expand(best.shape[0], -1)], dim=1)

    def spread(self, asked: Tensor, candidates: Tensor) -> Tensor:
        """Turns scores of the candidates into scores of all labels.

        A label that is off the shortlist takes the lowest score on it, and so cannot win.
        """
        lowest = asked[:, : self.shortlist].amin(1, keepdim=True)
        labels = len(self.known) + len(self.others)
        return lowest.expand(-1, labels).scatter(1, candidates, asked)

    def combine(self, entailment: Tensor, embedded: Tensor) -> Tensor:
        """Mixes [rows, labels] with [rows, known], and returns [rows, labels]."""
        entailed = entailment[:, self.known]
        mixed = (1 - self.weight) * entailed + self.weight * embedded
        if self.compete and len(self.others):
            # The best known label keeps the score that entailment gave to the best of them.
            mixed = mixed - mixed.amax(1, keepdim=True) + entailed.amax(1, keepdim=True)
        return entailment.scatter(1, self.known.expand_as(mixed), mixed)
