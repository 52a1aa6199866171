"""Token sequences, and batches of them laid end to end without padding.

One sequence can ask about many labels. Its trunk is the text, and each label's description is a
branch that sees the trunk and itself, so the text goes through the encoder once.
"""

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

    With branches, `trunk` is `text </s>` and each branch is `<s> </s> description </s>`, or
    DeBERTa's `[CLS] description [SEP]`. A branch starts at position 0, where the head reads it, and
    continues from the end of the trunk. So the trunk with any one branch has the tokens and
    positions of an ordinary pair.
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
        """Returns each token's id, position and branch (0 is the trunk), and the places read."""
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

    def spread(self, packed: Tensor) -> Tensor:
        if self.ragged:
            packed = packed.index_select(0, self.slots.flatten())
        return packed.unflatten(0, self.slots.shape)

    def gather(self, spread: Tensor) -> Tensor:
        flat = spread.flatten(0, 1)
        return flat.index_select(0, self.filled) if self.ragged else flat


def split(packed: Tensor, grids: Sequence[Grid]) -> Sequence[Tensor]:
    """Cuts packed rows into those of each grid."""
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
    # For DeBERTa, the row of the pattern's `table` for each query and key: [B, 1, queries, keys].
    distances: Tensor | None = None


@dataclass(frozen=True)
class AttentionPattern:
    """Says which tokens are queries in attention, and what each may see."""

    blocks: tuple[Block, ...]
    rows: Tensor | None = None  # the packed rows that ask, if not all do
    reach: int | None = None  # the farthest distance between two positions, if it is known
    table: Tensor | None = None  # DeBERTa's vectors for the distances within reach
    first_row: int = 0  # where those begin in its whole table


@dataclass(frozen=True)
class Batch:
    """Holds packed sequences, and the attention patterns of all tokens and of those read."""

    tokens: Tensor  # [N]
    positions: Tensor  # [N]
    everything: AttentionPattern
    reads_only: AttentionPattern


def pack(
    sequences: Sequence[TokenSequence], device: torch.device, dtype: torch.dtype, *, exact: bool
) -> Batch:
    """Lays sequences end to end, and sends them to the device in one copy.

    With `exact`, only sequences of one length share a block, so even attention has no padding.
    Otherwise there is one block: one kernel launch, and one node in the backward pass.
    """
    layouts = [sequence.layout() for sequence in sequences]
    arrays = [np.concatenate([layout[part] for layout in layouts]) for part in range(3)]
    starts = np.cumsum([0, *map(len, sequences)])
    arrays.append(np.concatenate([s + x[3] for s, x in zip(starts, layouts, strict=False)]))
    runs = [list(run) for _, run in groupby(sequences, len)] if exact else [sequences]
    for run in runs:
        arrays += [*_cells([len(s) for s in run]), *_cells([s.outputs for s in run])]
    tokens, positions, groups, reads, *cells = _upload(arrays, device)

    grids = [(_grid(*cells[i : i + 3]), cells[i + 2]) for i in range(0, len(cells), 3)]
    everything, reads_only = [], []
    key_groups = split(groups, [grid for grid, _ in grids[::2]])
    read_groups = split(groups[reads], [grid for grid, _ in grids[1::2]])
    for number, run in enumerate(runs):
        (keys, lengths), (queries, outputs) = grids[2 * number : 2 * number + 2]
        real = torch.arange(keys.slots.shape[1], device=device) < lengths[:, None]
        share = outputs.float().log().neg_().to(dtype)
        masked = keys.ragged or any(sequence.outputs > 1 for sequence in run)
        key, read = keys.spread(key_groups[number]), queries.spread(read_groups[number])
        everything.append(Block(keys, keys, attention_bias(key, key, real, share), masked))
        reads_only.append(Block(keys, queries, attention_bias(read, key, real, share), masked))
    reach = int(arrays[1].max())
    of_all = AttentionPattern(tuple(everything), None, reach)
    return Batch(tokens, positions, of_all, AttentionPattern(tuple(reads_only), reads, reach))


def _cells(lengths: Sequence[int]) -> list[np.ndarray]:
    """Returns the `slots` and the `filled` of a grid with such rows, and their lengths."""
    real = np.arange(max(lengths)) < np.array(lengths)[:, None]
    return [real.cumsum() - 1, np.flatnonzero(real), np.array(lengths)]


def _grid(slots: Tensor, filled: Tensor, lengths: Tensor) -> Grid:
    return Grid(slots.view(len(lengths), -1), filled, ragged=len(filled) < len(slots))


def _upload(arrays: Sequence[np.ndarray], device: torch.device) -> Sequence[Tensor]:
    joined = torch.from_numpy(np.concatenate(arrays, dtype=np.int64))
    return joined.to(device, non_blocking=True).split([len(array) for array in arrays])


def text_means(x: Tensor, batch: Batch) -> Tensor:
    """Returns the float32 mean of each sequence's states, without the branches' states."""
    grids = [block.keys for block in batch.everything.blocks]
    parts = zip(
        batch.everything.blocks, split(x, grids), split(batch.positions, grids), strict=True
    )
    means = []
    for block, states, positions in parts:
        # The first token sees all but padding, and each branch starts again from position 0.
        real, places = block.bias[:, 0, 0] > -torch.inf, block.keys.spread(positions)
        restarts = (places == 0).long()
        text = (real & (restarts.cumsum(1) == restarts[:, :1])).float()[:, None]
        means.append((text / text.sum(2, keepdim=True)) @ block.keys.spread(states).float())
    return torch.cat(means)[:, 0]


def attention_bias(query: Tensor, key: Tensor, real: Tensor, share: Tensor) -> Tensor:
    """Returns what is added to the attention scores: [B, 1, queries, keys].

    `query` and `key` give each cell's branch, and `share` is -log(branches) of each sequence.
    A branch sees the trunk and itself. The trunk sees everything, and the branches together weigh
    as much as one would.
    """
    query, key = query[:, :, None], key[:, None, :]
    seen = real[:, None, :] & ((key == 0) | (query == 0) | (query == key))
    weight = share[:, None, None] * ((query == 0) & (key > 0))
    return weight.masked_fill(~seen, -torch.inf)[:, None]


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
    """Cuts `indices` into as few runs as `within_budget` does, with no small one at the end."""
    indices = list(indices)
    runs = list(within_budget(indices, sizes, max_tokens))
    share = sum(sizes) // max(len(runs), 1) + max(sizes, default=0)
    return list(within_budget(indices, sizes, min(share, max_tokens)))


def by_length(sizes: Sequence[int], max_tokens: int) -> list[list[int]]:
    """Groups rows of like length into batches, and returns their indices."""
    return even_runs(sorted(range(len(sizes)), key=sizes.__getitem__), sizes, max_tokens)
