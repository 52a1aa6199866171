"""RoBERTa's encoder, on packed tokens. BERT has the same layers, and MPNet adds one bias."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from efl_fairseq.network.families import FAMILIES, EncoderConfig
from efl_fairseq.network.packing import Batch, Block, View, split

OFFSET_BUCKETS, FARTHEST_OFFSET = 32, 128


def _table(rows: int, width: int) -> nn.Embedding:
    # The plain constructor draws random numbers, which is slow even on the meta device.
    return nn.Embedding.from_pretrained(torch.empty(rows, width), freeze=False)


def _offset_buckets(length: int) -> Tensor:
    """MPNet's bucket for each query and key: exact nearby, logarithmic far off, half a side."""
    places = torch.arange(length, device="cpu")
    offset = places - places[:, None]
    side, near = OFFSET_BUCKETS // 2, OFFSET_BUCKETS // 4
    distance = offset.abs()
    far = (distance.clamp(min=near) / near).log() / math.log(FARTHEST_OFFSET / near) * (side - near)
    bucket = torch.where(distance < near, distance, (near + far.long()).clamp(max=side - 1))
    return bucket + side * (offset > 0)


class OffsetBias(nn.Module):
    """What MPNet adds to attention in every layer. The tokens that ask must be the first ones."""

    buckets: Tensor

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(OFFSET_BUCKETS, config.attention_heads))
        self.register_buffer("buckets", _offset_buckets(config.max_positions), persistent=False)

    def forward(self, view: View, positions: Tensor) -> View:
        blocks = []
        for block in view.blocks:
            queries, keys = block.bias.shape[2:]
            added = functional.embedding(self.buckets[:queries, :keys], self.weight)
            # A GPU's fused attention takes only a bias whose last stride is 1.
            bias = block.bias + added.permute(2, 0, 1).contiguous()
            blocks.append(replace(block, bias=bias, masked=True))
        return replace(view, blocks=tuple(blocks))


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
    """DeBERTa's vector for each distance between two tokens: exact nearby, logarithmic far off."""

    rows: Tensor

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(2 * config.position_buckets, config.width))
        self.norm = nn.LayerNorm(config.width, config.norm_eps)
        self.farthest = config.max_positions - 1
        self.register_buffer("rows", _distance_rows(config), persistent=False)
        self._row_list: list[int] = self.rows.tolist()

    def forward(self, view: View, positions: Tensor) -> View:
        """Adds the rows that the view's distances need, and each query and key's place in them."""
        reach = self.farthest if view.reach is None else view.reach
        first, last = (self._row_list[self.farthest + end] for end in (-reach, reach))
        asking = positions if view.rows is None else positions.index_select(0, view.rows)
        queries = split(asking, [block.queries for block in view.blocks])
        keys = split(positions, [block.keys for block in view.blocks])
        blocks = []
        for block, query, key in zip(view.blocks, queries, keys, strict=True):
            distance = block.queries.spread(query)[:, :, None] - block.keys.spread(key)[:, None]
            index = self.rows[distance + self.farthest] - first
            blocks.append(replace(block, distances=index[:, None]))
        used = slice(first, last + 1)
        return replace(view, blocks=tuple(blocks), table=self.norm(self.weight[used]), used=used)


class TokenTypes(nn.Module):
    """What BERT adds to a pair's second text. The first's row is zero: the positions hold it."""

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
        x = self.tokens(batch.tokens)
        if self.positions is not None:
            x = x + self.positions(batch.positions + self.first_position)
        return self.dropout(self.norm(x if self.types is None else x + self.types(batch)))

    def placed(self, view: View, batch: Batch) -> View:
        """Adds to a view what the family's attention knows of distances. All layers share it."""
        return view if self.offsets is None else self.offsets(view, batch.positions)


class Layer(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        width = config.width
        self.heads, self.head_width = config.attention_heads, width // config.attention_heads
        self.attention_dropout = config.attention_dropout
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.attended = nn.Linear(width, width)
        self.attended_norm = nn.LayerNorm(width, config.norm_eps)
        self.expand = nn.Linear(width, config.hidden_width)
        self.contract = nn.Linear(config.hidden_width, width)
        self.norm = nn.LayerNorm(width, config.norm_eps)
        self.dropout = nn.Dropout(config.dropout)
        # DeBERTa's whole table as `project` gives it, once the weights no longer change.
        self.projected: Tensor | None
        self.register_buffer("projected", None, persistent=False)

    def project(self, table: Tensor) -> Tensor:
        """Returns distances as this layer's scaled queries and keys: [2, heads, rows, size]."""
        table, width = self.dropout(table), table.shape[1]
        keys = functional.linear(table, self.key_value.weight[:width], self.key_value.bias[:width])
        both = torch.stack([self.query(table), keys]) * (3 * self.head_width) ** -0.5
        return both.unflatten(2, (self.heads, -1)).transpose(1, 2).contiguous()

    def forward(self, x: Tensor, view: View) -> Tensor:
        """[N, width] to [rows that ask, width]."""
        key_values = split(self.key_value(x), [block.keys for block in view.blocks])
        if view.rows is not None:
            x = x.index_select(0, view.rows)
        queries = split(self.query(x), [block.queries for block in view.blocks])
        table = view.table
        if table is not None:
            stored = self.projected
            table = self.project(table) if stored is None else stored[:, :, view.used]
        blocks = zip(queries, key_values, view.blocks, strict=True)
        parts = [self._attend(*part, table) for part in blocks]
        mixed = torch.cat(parts) if len(parts) > 1 else parts[0]
        x = self.attended_norm(self.dropout(self.attended(mixed)).add_(x))
        hidden = self.expand(x)
        hidden = functional.gelu(hidden) if hidden.requires_grad else torch.ops.aten.gelu_(hidden)
        return self.norm(self.dropout(self.contract(hidden)).add_(x))

    def _attend(
        self, query: Tensor, key_value: Tensor, block: Block, table: Tensor | None
    ) -> Tensor:
        key_value = block.keys.spread(key_value).unflatten(2, (2, self.heads, -1))
        key, value = key_value.permute(2, 0, 3, 1, 4)  # each [B, heads, T, head width]
        query = block.queries.spread(query).unflatten(2, (self.heads, -1)).transpose(1, 2)
        bias, scale = block.bias if block.masked else None, None
        if table is not None and block.distances is not None:
            index = block.distances.expand(-1, self.heads, -1, -1)
            by_query = (query @ table[1].transpose(1, 2)).gather(3, index)
            by_key = (table[0] @ key.transpose(2, 3)).gather(2, index)
            bias = by_query.add_(by_key).add_(block.bias)
            scale = (3 * self.head_width) ** -0.5
        dropout = self.attention_dropout if self.training else 0.0
        mixed = functional.scaled_dot_product_attention(
            query, key, value, bias, dropout, scale=scale
        )
        return block.queries.gather(mixed.transpose(1, 2).flatten(2))


class Encoder(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.embeddings = Embeddings(config)
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.layers))

    @torch.no_grad()
    def fix_distances(self) -> None:
        """Projects DeBERTa's table once for each layer. The weights must not change afterwards."""
        offsets = self.embeddings.offsets
        if isinstance(offsets, RelativePositions):
            table = offsets.norm(offsets.weight)
            for layer in self.layers:
                layer.projected = layer.project(table)

    def lower(self, batch: Batch, stop: int) -> Tensor:
        """Every token's state after `stop` layers: [N, width]."""
        return self._through(self.embeddings(batch), batch, range(stop))

    def upper(self, x: Tensor, batch: Batch, start: int) -> Tensor:
        """The final states of the tokens that are read. The last layer computes no others."""
        x = self._through(x, batch, range(start, len(self.layers) - 1))
        return self.layers[-1](x, self.embeddings.placed(batch.reads_only, batch))

    def upper_mean(self, x: Tensor, batch: Batch, start: int) -> Tensor:
        """The mean of each sequence's final states: [sequences, width]."""
        x, blocks = self._through(x, batch, range(start, len(self.layers))), batch.everything.blocks
        parts = zip(split(x, [block.keys for block in blocks]), blocks, strict=True)
        # The bias is 0 for a token and -inf for padding, so its softmax weighs tokens alike.
        means = [b.bias[:, 0, :1].softmax(2) @ b.keys.spread(part) for part, b in parts]
        return torch.cat(means)[:, 0]

    def _through(self, x: Tensor, batch: Batch, layers: range) -> Tensor:
        view = self.embeddings.placed(batch.everything, batch)
        for index in layers:
            x = self.layers[index](x, view)
        return x
