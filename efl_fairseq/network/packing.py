"""Token sequences, and batches of them laid end to end without padding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True, slots=True)
class TokenSequence:
    """An ordinary sequence, or a text that several descriptions share.

    Without branches, `trunk` is the whole sequence, and the head reads the token at `read`.

    With branches, `trunk` is `text </s>` and each branch is `<s> </s> description </s>`. A branch
    starts at position 0, where the head reads it, and continues from the end of the trunk. So the
    trunk with any one branch has the tokens and positions of an ordinary pair.
    """

    trunk: tuple[int, ...]
    branches: tuple[tuple[int, ...], ...] = ()
    read: int = 0

    def __len__(self) -> int:
        return len(self.trunk) + sum(map(len, self.branches))

    @property
    def outputs(self) -> int:
        return len(self.branches) or 1

    def layout(self) -> tuple[list[int], list[int], list[int], list[int]]:
        """Each token's id, position and branch (0 in the trunk), and the places that are read."""
        tokens, size = list(self.trunk), len(self.trunk)
        if not self.branches:
            return tokens, list(range(size)), [0] * size, [self.read]
        positions, groups, reads = list(range(1, size + 1)), [0] * size, []
        for group, branch in enumerate(self.branches, 1):
            reads.append(len(tokens))
            tokens += branch
            positions += [0, *range(size + 1, size + len(branch))]
            groups += [group] * len(branch)
        return tokens, positions, groups, reads


@dataclass(frozen=True)
class Grid:
    """Moves rows between the packed form [N, ...] and the [B, T, ...] that attention needs."""

    slots: Tensor  # [B, T] the packed row in each cell
    filled: Tensor  # [N] the cell of each packed row
    ragged: bool

    @classmethod
    def of(cls, lengths: Sequence[int], device: torch.device) -> "Grid":
        real = np.arange(max(lengths)) < np.array(lengths)[:, None]
        slots = (real.cumsum() - 1).reshape(real.shape)
        filled = np.flatnonzero(real)
        return cls(_on(device, slots), _on(device, filled), ragged=not real.all())

    def spread(self, packed: Tensor) -> Tensor:
        if self.ragged:
            packed = packed.index_select(0, self.slots.flatten())
        return packed.unflatten(0, self.slots.shape)

    def gather(self, spread: Tensor) -> Tensor:
        flat = spread.flatten(0, 1)
        return flat.index_select(0, self.filled) if self.ragged else flat


def split(packed: Tensor, grids: Sequence[Grid]) -> Sequence[Tensor]:
    # One part is passed through, so that a traced graph does not fix its size.
    return packed.split([len(grid.filled) for grid in grids]) if len(grids) > 1 else [packed]


@dataclass(frozen=True)
class Block:
    """Neighbouring sequences that go through attention together, and what each token may see."""

    keys: Grid
    queries: Grid
    bias: Tensor  # [B, 1, queries, keys]
    # False if the bias is all zero. FlashAttention runs only when none is passed.
    masked: bool = True
    # For DeBERTa, the row of `View.table` for each query and key: [B, 1, queries, keys].
    distances: Tensor | None = None


@dataclass(frozen=True)
class View:
    """Which tokens ask in attention."""

    blocks: tuple[Block, ...]
    rows: Tensor | None = None  # the packed rows that ask, if not all do
    reach: int | None = None  # the farthest distance between two positions, if it is known
    table: Tensor | None = None  # DeBERTa's vectors for the distances within reach
    used: slice | None = None  # which rows of its whole table those are


@dataclass(frozen=True)
class Batch:
    tokens: Tensor  # [N]
    positions: Tensor  # [N]
    everything: View
    reads_only: View


def pack(
    sequences: Sequence[TokenSequence], device: torch.device, dtype: torch.dtype, *, exact: bool
) -> Batch:
    """With `exact`, only sequences of one length share a block, so even attention has no padding.

    Otherwise there is one block: one kernel launch, and one node in the backward pass.
    """
    layouts = [sequence.layout() for sequence in sequences]
    tokens, positions, groups = (
        _on(device, np.concatenate([layout[part] for layout in layouts])) for part in range(3)
    )
    starts = np.cumsum([0, *map(len, sequences)])
    reads = _on(device, np.concatenate([s + x[3] for s, x in zip(starts, layouts, strict=False)]))

    runs = [list(run) for _, run in groupby(sequences, len)] if exact else [sequences]
    key_groups = groups.split([sum(map(len, run)) for run in runs])
    read_groups = groups[reads].split([sum(s.outputs for s in run) for run in runs])
    everything, reads_only = [], []
    for run, keys, read in zip(runs, key_groups, read_groups, strict=True):
        everything.append(_block(run, keys, keys, [len(s) for s in run], dtype))
        reads_only.append(_block(run, keys, read, [s.outputs for s in run], dtype))
    reach = max(max(layout[1]) for layout in layouts)
    views = View(tuple(everything), None, reach), View(tuple(reads_only), reads, reach)
    return Batch(tokens, positions, *views)


def _block(
    sequences: Sequence[TokenSequence],
    key_groups: Tensor,
    query_groups: Tensor,
    query_counts: Sequence[int],
    dtype: torch.dtype,
) -> Block:
    device, lengths = key_groups.device, [len(sequence) for sequence in sequences]
    keys, queries = Grid.of(lengths, device), Grid.of(query_counts, device)
    real = torch.arange(max(lengths), device=device) < _on(device, np.array(lengths))[:, None]
    share = _on(device, -np.log([sequence.outputs for sequence in sequences])).to(dtype)
    bias = attention_bias(queries.spread(query_groups), keys.spread(key_groups), real, share)
    return Block(keys, queries, bias, keys.ragged or any(s.outputs > 1 for s in sequences))


def attention_bias(query: Tensor, key: Tensor, real: Tensor, share: Tensor) -> Tensor:
    """`query` and `key` give each cell's branch, and `share` is -log(branches) of each sequence.

    A branch sees the trunk and itself. The trunk sees everything, and the branches together weigh
    as much as one would.
    """
    query, key = query[:, :, None], key[:, None, :]
    seen = real[:, None, :] & ((key == 0) | (query == 0) | (query == key))
    weight = share[:, None, None] * ((query == 0) & (key > 0))
    return weight.masked_fill(~seen, -torch.inf)[:, None]


def _on(device: torch.device, array: np.ndarray) -> Tensor:
    return torch.from_numpy(array).to(device, non_blocking=True)


def within_budget(
    indices: Iterable[int],
    sizes: Sequence[int] | None,
    max_tokens: int | None,
    max_rows: int | None = None,
) -> Iterator[list[int]]:
    """Cuts `indices` into runs that fit both limits. A row above the token limit runs alone."""
    run: list[int] = []
    tokens = 0
    for index in indices:
        size = sizes[index] if sizes else 0
        if run and (len(run) == max_rows or (max_tokens and tokens + size > max_tokens)):
            yield run
            run, tokens = [], 0
        run.append(index)
        tokens += size
    if run:
        yield run


def even_runs(indices: Iterable[int], sizes: Sequence[int], max_tokens: int) -> list[list[int]]:
    """As few runs as `within_budget` makes, but without a small one left over at the end."""
    indices = list(indices)
    runs = list(within_budget(indices, sizes, max_tokens))
    share = sum(sizes) // max(len(runs), 1) + max(sizes, default=0)
    return list(within_budget(indices, sizes, min(share, max_tokens)))


def by_length(sizes: Sequence[int], max_tokens: int) -> list[list[int]]:
    """Batches of rows of like length."""
    return even_runs(sorted(range(len(sizes)), key=sizes.__getitem__), sizes, max_tokens)
