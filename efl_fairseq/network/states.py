"""One forward pass that keeps what frozen features are made of."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from efl_fairseq.network.encoder import Encoder
from efl_fairseq.network.packing import Batch


class States(NamedTuple):
    """The layers are laid side by side, in float32. `last` keeps the encoder's precision."""

    means: Tensor  # [sequences, layers * width]
    reads: Tensor  # [reads, layers * width]
    last: Tensor  # [reads, width], or [sequences, width] if the last layer is pooled


def read_states(
    encoder: Encoder,
    batch: Batch,
    pool: Tensor,
    mean_layers: Sequence[int],
    read_layers: Sequence[int],
    *,
    pool_last: bool,
) -> States:
    """`pool` is [sequences, tokens]: each token's weight in a mean. Layers are counted from 1."""
    x, view = encoder.embeddings(batch), encoder.embeddings.placed(batch.everything, batch)
    rows = batch.reads_only.rows
    assert rows is not None
    means, reads = [], [x.index_select(0, rows)[:, :0].float()]
    for number, layer in enumerate(encoder.layers, 1):
        if number == len(encoder.layers) and not pool_last and number not in mean_layers:
            last = layer(x, encoder.embeddings.placed(batch.reads_only, batch))
            break
        x = layer(x, view)
        if number in mean_layers:
            means.append(pool @ x.float())
        if number in read_layers:
            reads.append(x.index_select(0, rows).float())
    else:
        last = pool @ x.float() if pool_last else x.index_select(0, rows)
    return States(torch.cat(means, dim=1), torch.cat(reads, dim=1), last)
