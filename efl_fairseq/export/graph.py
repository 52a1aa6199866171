"""Turns a Classifier into one traceable function from padded token ids to answers.

Only the reading of tokens is its own. The networks, and the way that their scores combine, are the
Classifier's.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.decision import Scores, Status, probabilities
from efl_fairseq.classifier.finetuned import FineTuned
from efl_fairseq.classifier.formulation import TextFormat
from efl_fairseq.classifier.frozen import ENTAILMENT, Frozen
from efl_fairseq.classifier.parts.chunks import MOST_CHARACTERS
from efl_fairseq.classifier.parts.features import of_chunks, pair_views
from efl_fairseq.classifier.parts.packed import PackedPart
from efl_fairseq.classifier.parts.part import Features, Part
from efl_fairseq.errors import UserError
from efl_fairseq.export.layout import Spans, chunked, lay_out, prompt_of, texts_in
from efl_fairseq.export.onnx_file import only_if
from efl_fairseq.export.report import PROMPT_REFUSAL
from efl_fairseq.network.network import Network

STATUSES: tuple[Status, ...] = ("ok", "none", "empty")
MAIN, EMBEDDER = "main", "embedder"
# Of a text that is read in chunks. Few scripts need more for all the characters that we read.
MOST_TOKENS = MOST_CHARACTERS // 2
# Each row's text and its second text, in the tokens of each encoder.
Texts = Mapping[str, tuple[Spans, Spans]]


class GraphEncoder(NamedTuple):
    """An encoder that has a say in an answer, and the most tokens that it takes of one text."""

    network: Network
    formulation: TextFormat
    most_tokens: int


def graph_of(classifier: Classifier) -> "Graph":
    """Returns the graph for this kind of model."""
    scorer = classifier.scorer
    if isinstance(scorer, FineTuned):
        return FineTunedGraph(classifier, scorer)
    return FrozenGraph(classifier, cast(Frozen, scorer))


class Graph(nn.Module, ABC):
    """Takes the tokens of each of `encoders`, the main one first, and gives its `outputs`."""

    def __init__(self, classifier: Classifier, encoders: Mapping[str, GraphEncoder]) -> None:
        super().__init__()
        self.classifier, self.encoders = classifier, encoders
        self.networks = nn.ModuleList(encoder.network for encoder in encoders.values())
        # A regression model gives its value in place of probabilities.
        self.outputs = ("probabilities", "status", "chosen")[: 3 if classifier.labels else 2]

    @abstractmethod
    def scores(self, texts: Texts) -> Scores: ...

    def forward(self, *tokens: Tensor) -> tuple[Tensor, ...]:
        texts = {
            name: texts_in(ids, encoder.formulation.tokenizer)
            for (name, encoder), ids in zip(self.encoders.items(), tokens, strict=True)
        }
        # A tokenizer may drop what it does not know, so a text is empty only if all find it so.
        sides = range(1 + self.classifier.spec.pair)
        sizes = [torch.stack([row[side].size for row in texts.values()]).sum(0) for side in sides]
        return self._decided(self.scores(texts), torch.stack(sizes).amin(0) == 0)

    def _decided(self, scores: Scores, empty: Tensor) -> tuple[Tensor, ...]:
        spec, calibration = self.classifier.spec, self.classifier.calibration
        shares = probabilities(scores.logits, spec.kind, calibration)
        status = torch.zeros_like(empty, dtype=torch.long)
        if scores.outside is not None:
            status = status.masked_fill(scores.outside, STATUSES.index("none"))
        status = status.masked_fill(empty, STATUSES.index("empty"))
        low, high = spec.value_range or (0, 1)
        values = (low + shares * (high - low)).masked_fill(empty[:, None], torch.nan)
        if spec.kind == "regression":
            return values, status
        if spec.kind == "multilabel":
            chosen = shares >= calibration.threshold
        else:
            chosen = shares.argmax(1, keepdim=True) == torch.arange(spec.outputs)
        return values, status, chosen & (status == 0)[:, None]


class FineTunedGraph(Graph):
    """Runs one network, and a blend's embedder before it."""

    def __init__(self, classifier: Classifier, scorer: FineTuned) -> None:
        if scorer.manifest.scoring.head == "prompt":
            raise UserError(PROMPT_REFUSAL)
        self.scorers = {name: s for name, s in ((MAIN, scorer), (EMBEDDER, scorer.embedder)) if s}
        encoders = {
            name: GraphEncoder(s.network, s.formulation, s.formulation.room)
            for name, s in self.scorers.items()
        }
        super().__init__(classifier, encoders)

    def scores(self, texts: Texts) -> Scores:
        embedded = torch.empty(0, 0)
        if EMBEDDER in self.scorers:
            # After pooling, the exporter takes the traced number of rows to be fixed. Picking
            # every row by its number makes that a variable again.
            rows = torch.arange(texts[MAIN][0].size.shape[0])
            embedded = self._logits(EMBEDDER, texts, embedded).index_select(0, rows)
        return Scores(self._logits(MAIN, texts, embedded))

    def _logits(self, name: str, texts: Texts, embedded: Tensor) -> Tensor:
        scorer = self.scorers[name]

        def forward(candidates: Tensor | None) -> Tensor:
            batch = lay_out(scorer.formulation, *texts[name], candidates).batch
            return scorer.network.finish(scorer.network.encoder.states_after(batch, 0), batch)

        return scorer.combine(forward, embedded).blended


class FrozenGraph(Graph):
    """Runs frozen parts and their heads, and skips entailment for a batch that is sure enough."""

    def __init__(self, classifier: Classifier, scorer: Frozen) -> None:
        parts = scorer.embedders if scorer.cascades and not scorer.effort else scorer.parts
        self.scorer = scorer
        self.parts = {name: _packed(parts[name]) for name in sorted(parts, key=ENTAILMENT.__ne__)}
        encoders = {
            name: GraphEncoder(part.network, part.formulation(scorer.spec), MOST_TOKENS)
            for name, part in self.parts.items()
        }
        super().__init__(classifier, encoders)

    def scores(self, texts: Texts) -> Scores:
        def read(parts: Mapping[str, Part], rows: Tensor | None) -> Features:
            features: Features = {}
            for name in parts:
                first, second = (x if rows is None else x.take(rows) for x in texts[name])
                views = self._views(self.parts[name], first, second)
                features |= {f"{name}.{view}": x for view, x in views.items()}
            return features

        return self.scorer.combine(read, self._redo)

    def _redo(self, logits: Tensor, unsure: Tensor, better: Callable[[Tensor], Tensor]) -> Tensor:
        if not self.scorer.effort:
            return logits
        # If none is unsure, the first row is taken, since a trace must pass through every step.
        needed = unsure.long().sum() > 0
        rows = (unsure | ((torch.arange(unsure.shape[0]) == 0) & ~needed)).nonzero()[:, 0]
        redone = better(rows)
        return only_if(needed, logits.scatter(0, rows[:, None].expand_as(redone), redone), logits)

    def _views(self, part: PackedPart, first: Spans, second: Spans) -> Features:
        spec = self.scorer.spec
        formulation = part.formulation(spec)

        def whole(text: Spans, other: Spans) -> Features:
            prompt, _ = prompt_of(formulation)
            text, other, shares = chunked(text, other, formulation.room, len(prompt))
            batch, each = lay_out(formulation, text, other)
            return of_chunks(part.views(*part.states(batch, spec), spec, each), shares)

        if part.role == "entailment" or not spec.pair:
            return whole(first, second)
        nothing = Spans(first.ids, first.start, torch.zeros_like(first.size))
        return pair_views(whole(first, nothing), whole(second, nothing))


def _packed(part: Part) -> PackedPart:
    if not isinstance(part, PackedPart):
        raise UserError(
            f"{part.name} runs through its own library, so it cannot be exported. Train with parts "
            "of the RoBERTa, XLM-R, DeBERTa-v3, BERT or MPNet families, or export a student of "
            "`efl distill`."
        )
    return part
