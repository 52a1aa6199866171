"""Token embeddings, and the ways in which the families tell a token's place.

RoBERTa and BERT add a vector for each position, and BERT one for the second text of a pair. MPNet
also biases attention by distance. DeBERTa has distances alone, which each layer reads.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from efl_fairseq.network.families import FAMILIES, EncoderConfig
from efl_fairseq.network.packing import AttentionPattern, Batch, split

# MPNet's, which its configuration does not state.
OFFSET_BUCKETS, FARTHEST_OFFSET = 32, 128


def _table(rows: int, width: int) -> nn.Embedding:
    # The plain constructor draws random numbers, which is slow even on the meta device.
    return nn.Embedding.from_pretrained(torch.empty(rows, width), freeze=False)


def _offset_buckets(length: int) -> Tensor:
    """Returns MPNet's bucket for each query and key: exact nearby, and logarithmic far off."""
    places = torch.arange(length, device="cpu")
    offset = places - places[:, None]
    side, near = OFFSET_BUCKETS // 2, OFFSET_BUCKETS // 4
    distance = offset.abs()
    far = (distance.clamp(min=near) / near).log() / math.log(FARTHEST_OFFSET / near) * (side - near)
    bucket = torch.where(distance < near, distance, (near + far.long()).clamp(max=side - 1))
    return bucket + side * (offset > 0)


class OffsetBias(nn.Module):
    """Adds MPNet's bias for each distance to attention. The queries must be the first tokens."""

    buckets: Tensor

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(OFFSET_BUCKETS, config.attention_heads))
        self.register_buffer("buckets", _offset_buckets(config.max_positions), persistent=False)

    def forward(self, pattern: AttentionPattern, positions: Tensor) -> AttentionPattern:
        blocks = []
        for block in pattern.blocks:
            queries, keys = block.bias.shape[2:]
            added = functional.embedding(self.buckets[:queries, :keys], self.weight)
            # A GPU's fused attention takes only a bias whose last stride is 1.
            bias = block.bias + added.permute(2, 0, 1).contiguous()
            blocks.append(replace(block, bias=bias, masked=True))
        return replace(pattern, blocks=tuple(blocks))


def _distance_rows(config: EncoderConfig) -> Tensor:
    """Returns the row of DeBERTa's table for each distance, from the most negative one up."""
    span, farthest = config.position_buckets, config.max_positions - 1
    near = span // 2
    distance = torch.arange(-farthest, farthest + 1, device="cpu")
    ratio = distance.abs().clamp(min=near) / near
    far = ratio.log() / torch.tensor(farthest / near, device="cpu").log() * (near - 1)
    bucket = torch.where(distance.abs() <= near, distance, (far.ceil() + near) * distance.sign())
    return (bucket.long() + span).clamp(0, 2 * span - 1)


class RelativePositions(nn.Module):
    """Holds DeBERTa's vector for each distance: exact nearby, and logarithmic far off."""

    rows: Tensor

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(2 * config.position_buckets, config.width))
        self.norm = nn.LayerNorm(config.width, config.norm_eps)
        self.farthest = config.max_positions - 1
        self.register_buffer("rows", _distance_rows(config), persistent=False)
        self._row_list: list[int] = self.rows.tolist()

    def forward(self, pattern: AttentionPattern, positions: Tensor) -> AttentionPattern:
        """Adds the rows that the distances need, and each query and key's place in them."""
        reach = self.farthest if pattern.reach is None else pattern.reach
        first, last = (self._row_list[self.farthest + end] for end in (-reach, reach))
        asking = positions if pattern.rows is None else positions.index_select(0, pattern.rows)
        queries = split(asking, [block.queries for block in pattern.blocks])
        keys = split(positions, [block.keys for block in pattern.blocks])
        blocks = []
        for block, query, key in zip(pattern.blocks, queries, keys, strict=True):
            distance = block.queries.spread(query)[:, :, None] - block.keys.spread(key)[:, None]
            index = self.rows[distance + self.farthest] - first
            blocks.append(replace(block, distances=index[:, None]))
        table = self.norm(self.weight[first : last + 1])
        return replace(pattern, blocks=tuple(blocks), table=table, first_row=first)


class TokenTypes(nn.Module):
    """Marks the second text of a BERT pair. The first's row is zero: the positions hold it."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.separator = config.separator or 0
        self.weight = nn.Parameter(torch.empty(2, config.width))

    def forward(self, batch: Batch) -> Tensor:
        ends = batch.tokens.eq(self.separator).long()
        earlier = ends.cumsum(0) - ends
        starts = torch.ones_like(ends).cumsum(0) - 1 - batch.positions
        return functional.embedding((earlier > earlier[starts]).long(), self.weight, padding_idx=0)


class Embeddings(nn.Module):
    """Turns tokens into the first layer's input, with whichever positions the family has."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.first_position = config.first_position
        self.tokens = _table(config.vocabulary, config.width)
        attention = FAMILIES[config.family].attention
        relative = attention == "disentangled"
        self.positions = None if relative else _table(config.position_rows, config.width)
        self.norm = nn.LayerNorm(config.width, config.norm_eps)
        self.dropout = nn.Dropout(config.dropout)
        kind = {"biased": OffsetBias, "disentangled": RelativePositions}.get(attention)
        self.offsets = kind(config) if kind else None
        self.types = None if config.separator is None else TokenTypes(config)

    def forward(self, batch: Batch) -> Tensor:
        x = self.tokens(batch.tokens).to(self.norm.weight.dtype)
        if self.positions is not None:
            x = x + self.positions(batch.positions + self.first_position)
        return self.dropout(self.norm(x if self.types is None else x + self.types(batch)))

    def with_distances(self, pattern: AttentionPattern, batch: Batch) -> AttentionPattern:
        """Adds what the family's attention knows of distances. All layers share the result."""
        return pattern if self.offsets is None else self.offsets(pattern, batch.positions)
