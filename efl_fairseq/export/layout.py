"""Does in tokenizer settings and tensor operations what prediction does to a text in Python.

A graph cannot call a formulation. So an exported tokenizer cleans and marks each text, and the
functions here shorten it, cut it into chunks, and pack it with the descriptions into a `Batch`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import tokenizers
import torch
from tokenizers import normalizers
from tokenizers.processors import TemplateProcessing
from torch import Tensor

from efl_fairseq.classifier.formulation import DescriptionFormulation, TextFormat
from efl_fairseq.classifier.parts.chunks import FILL
from efl_fairseq.network.packing import AttentionPattern, Batch, Block, Grid, attention_bias
from efl_fairseq.zoo.tokenizer import Ids, Tokenizer

# What `cell_text` replaces.
CLEANED = {"\r\n": "\n", "\r": "\n", "\0": "", "\xa0": " ", "\ufeff": ""}


def with_template(tokenizer: Tokenizer, separators: int) -> tokenizers.Tokenizer:
    """Returns a tokenizer that adds the special tokens itself, as other libraries expect."""
    portable = tokenizer.portable()
    bos, eos = (portable.id_to_token(token) for token in (tokenizer.bos, tokenizer.eos))
    portable.post_processor = TemplateProcessing(
        single=[bos, "$A", eos],
        pair=[bos, "$A", *[eos] * separators, "$B:1", f"{eos}:1"],
        special_tokens=[(bos, tokenizer.bos), (eos, tokenizer.eos)],
    )
    return portable


def graph_tokenizer(
    formulation: TextFormat, most_tokens: int, *, pair: bool
) -> tokenizers.Tokenizer:
    """Returns a tokenizer that cleans, shortens each text to `most_tokens`, and pads."""
    tokenizer, pad = with_template(formulation.tokenizer, 1), formulation.tokenizer.pad
    steps: list[normalizers.Normalizer] = [normalizers.Replace(*both) for both in CLEANED.items()]
    steps += [normalizers.NFC(), normalizers.Strip()]
    if space := prompt_of(formulation)[1]:
        steps.append(normalizers.Prepend(space))
    if tokenizer.normalizer is not None:
        steps.append(tokenizer.normalizer)
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.enable_truncation(
        most_tokens * (1 + pair) + tokenizer.num_special_tokens_to_add(pair)
    )
    tokenizer.enable_padding(pad_id=pad, pad_token=tokenizer.id_to_token(pad))
    return tokenizer


@dataclass(frozen=True)
class Spans:
    """A text for each row: `size` of the `ids`, from `start`. The last of `ids` is padding."""

    ids: Tensor
    start: Tensor  # [rows]
    size: Tensor  # [rows]

    def take(self, rows: Tensor) -> Self:
        return replace(self, start=self.start[rows], size=self.size[rows])

    def padded(self) -> Tensor:
        """Returns the ids as [rows, cells], with at least one cell."""
        steps = torch.arange(self.size.max().clamp(min=1))  # type: ignore[call-overload]
        places = torch.where(steps < self.size[:, None], self.start[:, None] + steps, -1)
        return self.ids[places]


def texts_in(tokens: Tensor, tokenizer: Tokenizer) -> tuple[Spans, Spans]:
    """Returns each row's text and second text. A separator parts them, and no text spells one."""
    ends = tokens == tokenizer.eos
    real = (tokens != tokenizer.bos) & (tokens != tokenizer.pad) & ~ends
    sizes, firsts = real.long().sum(1), (real & (ends.long().cumsum(1) == 0)).long().sum(1)
    ids = torch.cat(
        [tokens.flatten()[real.flatten().nonzero()[:, 0]], torch.tensor([tokenizer.pad])]
    )
    starts = sizes.cumsum(0) - sizes
    return Spans(ids, starts, firsts), Spans(ids, starts + firsts, sizes - firsts)


def _fit(first: Spans, second: Spans, formulation: TextFormat, prompt: int) -> tuple[Spans, Spans]:
    """Shortens the texts as `TextFormat.fit` does, with `prompt` tokens before the first."""
    room = formulation.room - prompt
    size = first.size.clamp(max=formulation.scoring.max_text_tokens - prompt)
    other = torch.minimum(second.size, (room - size).clamp(min=formulation.room // 2))
    return replace(first, size=torch.minimum(size, room - other)), replace(second, size=other)


def chunked(first: Spans, second: Spans, room: int, prompt: int) -> tuple[Spans, Spans, Tensor]:
    """Returns the chunks' texts, their second texts, and each chunk's share of each row.

    There are as many as the package makes, but of equal tokens, where its are of equal characters.
    """
    left, size = room - second.size.clamp(max=room // 2), first.size + prompt
    counts = torch.where(size <= left, 1, (size / (FILL * left)).ceil().long())
    exists = torch.arange(counts.max()) < counts[:, None]  # type: ignore[call-overload]
    owner, number = exists.nonzero().unbind(1)
    whole = first.take(owner)
    start, end = (whole.size * cut // counts[owner] for cut in (number, number + 1))
    shares = (torch.arange(counts.shape[0])[:, None] == owner) / counts[:, None].float()
    return Spans(first.ids, whole.start + start, end - start), second.take(owner), shares


class PackedRows(NamedTuple):
    batch: Batch
    sequences_a_row: int


def prompt_of(formulation: TextFormat) -> tuple[Ids, str]:
    """Returns an embedder's prompt, and the space after it, which is tokenized with the text."""
    prompt = formulation.prompt
    words = prompt.rstrip()
    return formulation.tokenizer.encode([words])[0], prompt[len(words) :]


def lay_out(
    formulation: TextFormat, first: Spans, second: Spans, candidates: Tensor | None = None
) -> PackedRows:
    """Packs some rows. `candidates` are the labels to ask about for each row, if not all."""
    (prompt, _), pair = prompt_of(formulation), formulation.paired
    bos, eos, pad = formulation.bos, formulation.eos, formulation.tokenizer.pad
    text, other = (spans.padded() for spans in _fit(first, second, formulation, len(prompt)))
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


def _branched(trunk: Tensor, labels: Tensor, table: Tensor, pad: int) -> PackedRows:
    """Adds the descriptions. `labels` is [rows, sequences a row, branches], padded with -1."""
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
) -> PackedRows:
    """Drops the padding. The first three are [sequences, cells], with padding anywhere.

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
    patterns = AttentionPattern((everything,)), AttentionPattern((last,), rows)
    return PackedRows(Batch(tokens, positions, *patterns), each)
