"""A Classifier as one traceable function from padded token ids to answers.

Only the reading of tokens is its own. The networks, and the way that their scores combine, are the
Classifier's.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.decision import Scores, Status, probabilities
from efl_fairseq.classifier.finetuned import FineTuned
from efl_fairseq.classifier.formulation import Formulation
from efl_fairseq.classifier.frozen import ENTAILMENT, Frozen
from efl_fairseq.classifier.parts.features import of_chunks, pair_views
from efl_fairseq.classifier.parts.packed import PackedPart
from efl_fairseq.classifier.parts.part import Features, Part
from efl_fairseq.errors import UserError
from efl_fairseq.export.branching import only_if
from efl_fairseq.export.layout import lay_out, prompt_of
from efl_fairseq.export.spans import Spans, chunked, texts_in
from efl_fairseq.network.network import Network

STATUSES: tuple[Status, ...] = ("ok", "none", "empty")
EMBEDDER = "embedder"
# Each row's text and its second text, in the tokens of each encoder.
Texts = Mapping[str, tuple[Spans, Spans]]


class Reader(NamedTuple):
    network: Network
    formulation: Formulation


def readers_of(scorer: Frozen | FineTuned) -> dict[str, Reader]:
    """Each encoder that has a say in an answer, the main one first."""
    if isinstance(scorer, FineTuned):
        own = {"main": scorer, EMBEDDER: scorer.embedder}
        return {name: Reader(s.network, s.formulation) for name, s in own.items() if s}
    parts = scorer.embedders if scorer.cascades and not scorer.effort else scorer.parts
    packed = {name: _packed(parts[name]) for name in sorted(parts, key=ENTAILMENT.__ne__)}
    return {name: Reader(p.network, p.formulation(scorer.spec)) for name, p in packed.items()}


def _packed(part: Part) -> PackedPart:
    if not isinstance(part, PackedPart):
        raise UserError(
            f"{part.name} runs through its own library, so it cannot be exported. Train with parts "
            "of the RoBERTa, XLM-R, BERT or MPNet families, or export a student of `efl distill`."
        )
    return part


class Graph(nn.Module):
    """It takes the tokens of each of `readers`. A regression model gives its value."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier, self.readers = classifier, readers_of(classifier.scorer)
        self.networks = nn.ModuleList(reader.network for reader in self.readers.values())
        self.outputs = ("probabilities", "status", "chosen")[: 3 if classifier.labels else 2]

    def forward(self, *tokens: Tensor) -> tuple[Tensor, ...]:
        texts = {
            name: texts_in(ids, reader.formulation.tokenizer)
            for (name, reader), ids in zip(self.readers.items(), tokens, strict=True)
        }
        scorer = self.classifier.scorer
        if isinstance(scorer, FineTuned):
            scores = Scores(_finetuned(scorer, texts, "main"))
        else:
            scores = _frozen(scorer, texts)
        # A tokenizer may drop what it does not know, so a text is empty only if all find it so.
        sides = range(1 + self.classifier.spec.pair)
        sizes = [torch.stack([own[side].size for own in texts.values()]).sum(0) for side in sides]
        return self._decided(scores, torch.stack(sizes).amin(0) == 0)

    def _decided(self, scores: Scores, empty: Tensor) -> tuple[Tensor, ...]:
        spec, calibration = self.classifier.spec, self.classifier.calibration
        found = probabilities(scores.logits, spec.kind, calibration)
        status = torch.zeros_like(empty, dtype=torch.long)
        if scores.outside is not None:
            status = status.masked_fill(scores.outside, STATUSES.index("none"))
        status = status.masked_fill(empty, STATUSES.index("empty"))
        low, high = spec.value_range or (0, 1)
        values = (low + found * (high - low)).masked_fill(empty[:, None], torch.nan)
        if spec.kind == "regression":
            return values, status
        if spec.kind == "multilabel":
            chosen = found >= calibration.threshold
        else:
            chosen = found.argmax(1, keepdim=True) == torch.arange(spec.outputs)
        return values, status, chosen & (status == 0)[:, None]


def _finetuned(scorer: FineTuned, texts: Texts, name: str) -> Tensor:
    def ask(candidates: Tensor | None) -> Tensor:
        batch = lay_out(scorer.formulation, *texts[name], candidates).batch
        return scorer.network.finish(scorer.network.encoder.lower(batch, 0), batch)

    other = _finetuned(scorer.embedder, texts, EMBEDDER) if scorer.embedder else torch.empty(0, 0)
    return scorer.combine(ask, other).blended


def _frozen(scorer: Frozen, texts: Texts) -> Scores:
    def read(parts: Mapping[str, Part], rows: Tensor | None) -> Features:
        found: Features = {}
        for name, part in parts.items():
            first, second = (own if rows is None else own.take(rows) for own in texts[name])
            views = _views(_packed(part), scorer, first, second)
            found |= {f"{name}.{view}": x for view, x in views.items()}
        return found

    def redo(logits: Tensor, unsure: Tensor, better: Callable[[Tensor], Tensor]) -> Tensor:
        if not scorer.effort:
            return logits
        # If none is unsure, the first row is taken, since a trace must pass through every step.
        needed = unsure.long().sum() > 0
        rows = (unsure | ((torch.arange(unsure.shape[0]) == 0) & ~needed)).nonzero()[:, 0]
        found = better(rows)
        return only_if(needed, logits.scatter(0, rows[:, None].expand_as(found), found), logits)

    return scorer.combine(read, redo)


def _views(part: PackedPart, scorer: Frozen, first: Spans, second: Spans) -> Features:
    spec, formulation = scorer.spec, part.formulation(scorer.spec)

    def whole(text: Spans, other: Spans) -> Features:
        prompt, _ = prompt_of(formulation)
        text, other, shares = chunked(text, other, formulation.room, len(prompt))
        batch, pool, each = lay_out(formulation, text, other)
        return of_chunks(part.views(*part.states(batch, pool, spec), spec, each), shares)

    if part.role == "entailment" or not spec.pair:
        return whole(first, second)
    nothing = Spans(first.ids, first.start, torch.zeros_like(first.size))
    return pair_views(whole(first, nothing), whole(second, nothing))
