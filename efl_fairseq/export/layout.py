"""The `Batch` that a formulation's sequences make.

Prediction packs its batches in Python, and a graph has to do that in tensor operations.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from efl_fairseq.classifier.formulation import DescriptionFormulation, Formulation
from efl_fairseq.export.spans import Spans, fitted
from efl_fairseq.network.packing import Batch, Block, Grid, View, attention_bias
from efl_fairseq.zoo.tokenizer import Ids


class Layout(NamedTuple):
    batch: Batch
    # [sequences, tokens]: averages each sequence's text, without the descriptions.
    pool: Tensor
    sequences_a_row: int


def prompt_of(formulation: Formulation) -> tuple[Ids, str]:
    """An embedder's prompt, and the space after it, which is tokenized with the text."""
    prompt = getattr(formulation, "prompt", "")
    words = prompt.rstrip()
    return formulation.tokenizer.encode([words])[0], prompt[len(words) :]


def lay_out(
    formulation: Formulation, first: Spans, second: Spans, candidates: Tensor | None = None
) -> Layout:
    """`candidates` are the labels to ask about for each row, if not all."""
    (prompt, _), pair = prompt_of(formulation), formulation.spec.pair
    bos, eos, pad = formulation.bos, formulation.eos, formulation.tokenizer.pad
    text, other = (own.padded() for own in fitted(first, second, formulation, len(prompt)))
    if not isinstance(formulation, DescriptionFormulation):
        rest: list[Tensor | tuple[int, ...]] = [formulation.between, other] if pair else []
        tokens = _joined(text, [(bos, *prompt), text, *rest, (eos,)])
        positions, zeros = (tokens != pad).long().cumsum(1) - 1, torch.zeros_like(tokens)
        return _packed(tokens, positions, zeros, pad, zeros[:, :1], 1)
    if candidates is None:
        labels = _table(formulation.groups, -1).expand(text.shape[0], -1, -1)
    else:
        count = int(candidates.shape[1])
        # A place past the last picks the column of -1 that is added here.
        padded = torch.cat([candidates, torch.full_like(candidates[:, :1], -1)], dim=1)
        labels = padded[:, _table(formulation.shortlist_groups(range(count)), count)]
    rest = [(eos,), other] if pair else []
    trunk = _joined(text, [text, *rest, (eos,)])
    return _branched(trunk, labels, _table([(), *formulation.branches], pad), pad)


def _joined(like: Tensor, pieces: Sequence[Tensor | Ids]) -> Tensor:
    rows = like.shape[0]
    columns = [x if isinstance(x, Tensor) else torch.tensor([x]).expand(rows, -1) for x in pieces]
    return torch.cat(columns, dim=1)


def _table(rows: Sequence[Sequence[int]], padding: int) -> Tensor:
    width = max(map(len, rows))
    return torch.tensor([[*row, *[padding] * (width - len(row))] for row in rows])


def _branched(trunk: Tensor, labels: Tensor, table: Tensor, pad: int) -> Layout:
    """`labels` is [rows, sequences a row, branches], with -1 where a sequence has fewer."""
    each, branches = int(labels.shape[1]), int(labels.shape[2])
    trunk, labels = trunk[:, None].expand(-1, each, -1).flatten(0, 1), labels.flatten(0, 1)
    tokens = torch.nn.functional.embedding(labels + 1, table)  # [sequences, branches, cells]
    steps, numbers = torch.arange(table.shape[1]), torch.arange(1, branches + 1)
    places = (trunk != pad).long().cumsum(1)
    positions = ((places[:, -1:, None] + steps) * (steps > 0).long()).expand_as(tokens)
    return _packed(
        torch.cat([trunk, tokens.flatten(1)], dim=1),
        torch.cat([places, positions.flatten(1)], dim=1),
        torch.cat([torch.zeros_like(trunk), numbers[:, None].expand_as(tokens).flatten(1)], dim=1),
        pad,
        (numbers + 1) * (labels >= 0).long() - 1,
        each,
    )


def _grid(real: Tensor) -> Grid:
    flat = real.flatten()
    slots = (flat.long().cumsum(0) - 1).clamp(min=0)
    return Grid(slots.view_as(real), flat.nonzero()[:, 0], ragged=True)


def _packed(
    tokens: Tensor, positions: Tensor, groups: Tensor, pad: int, reads: Tensor, each: int
) -> Layout:
    """The first three are [sequences, cells], with padding anywhere.

    `reads` has the branch of each token that is read, or -1. All of those stand at position 0.
    """
    given, lengths, asking = _grid(tokens != pad), (tokens != pad).long().sum(1), reads >= 0
    tokens, positions, groups = map(given.gather, (tokens, positions, groups))
    real = torch.arange(lengths.max()) < lengths[:, None]  # type: ignore[call-overload]
    keys, share = _grid(real), -asking.float().sum(1).log()
    cells = groups[keys.slots]
    everything = Block(keys, keys, attention_bias(cells, cells, real, share))
    last = Block(keys, _grid(asking), attention_bias(reads, cells, real, share))
    rows = (positions == 0).nonzero()[:, 0]
    numbers = torch.arange(lengths.shape[0])[:, None]
    pool = ((keys.gather(numbers.expand_as(real)) == numbers) & (groups == 0)).float()
    batch = Batch(tokens, positions, View((everything,)), View((last,), rows))
    return Layout(batch, pool / pool.sum(1, keepdim=True), each)
