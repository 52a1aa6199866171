"""The transformer encoder, on tokens that are packed end to end.

The linear layers, which take nearly all of the time, see no padding. The last layer computes only
the tokens that a head reads, unless their mean is wanted.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from efl_fairseq.network.embeddings import Embeddings, RelativePositions
from efl_fairseq.network.families import EncoderConfig
from efl_fairseq.network.packing import AttentionPattern, Batch, Block, split


class Layer(nn.Module):
    """One transformer layer. Only its attention sees the tokens as a grid."""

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

    def forward(self, x: Tensor, pattern: AttentionPattern) -> Tensor:
        """Takes every token's state, and returns the next state of those that are queries."""
        key_values = split(self.key_value(x), [block.keys for block in pattern.blocks])
        if pattern.rows is not None:
            x = x.index_select(0, pattern.rows)
        queries = split(self.query(x), [block.queries for block in pattern.blocks])
        table = pattern.table
        if table is not None and self.projected is not None:
            table = self.projected.narrow(2, pattern.first_row, table.shape[0])
        elif table is not None:
            table = self.project(table)
        blocks = zip(queries, key_values, pattern.blocks, strict=True)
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
    """The embeddings and the stack of layers."""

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
                assert isinstance(layer, Layer)
                layer.projected = layer.project(table)

    def layer_outputs(
        self, x: Tensor, batch: Batch, start: int = 0, *, reads_only: bool = False
    ) -> Iterator[Tensor]:
        """Yields the output of each layer, given the states `x` after `start` layers.

        With `reads_only`, the last layer's output has only the tokens that a head reads.
        """
        pattern = self.embeddings.with_distances(batch.everything, batch)
        for index in range(start, len(self.layers)):
            if reads_only and index == len(self.layers) - 1:
                pattern = self.embeddings.with_distances(batch.reads_only, batch)
            x = self.layers[index](x, pattern)
            yield x

    def states_after(self, batch: Batch, stop: int) -> Tensor:
        """Returns every token's state after `stop` layers: [tokens, width]."""
        x = self.embeddings(batch)
        outputs = self.layer_outputs(x, batch)
        for _ in range(stop):
            x = next(outputs)
        return x
