"""Texts as runs of token ids, cut and shortened in tensor operations."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from efl_fairseq.classifier.formulation import Formulation
from efl_fairseq.classifier.parts.chunks import FILL
from efl_fairseq.zoo.tokenizer import Tokenizer


@dataclass(frozen=True)
class Spans:
    """A text for each row: `size` of the `ids`, from `start`. The last of `ids` is padding."""

    ids: Tensor
    start: Tensor  # [rows]
    size: Tensor  # [rows]

    def take(self, rows: Tensor) -> Self:
        return replace(self, start=self.start[rows], size=self.size[rows])

    def padded(self) -> Tensor:
        """[rows, cells], with at least one cell."""
        steps = torch.arange(self.size.max().clamp(min=1))  # type: ignore[call-overload]
        places = torch.where(steps < self.size[:, None], self.start[:, None] + steps, -1)
        return self.ids[places]


def texts_in(tokens: Tensor, tokenizer: Tokenizer) -> tuple[Spans, Spans]:
    """Each row's text and its second text, which a separator parts. No text can spell one."""
    ends = tokens == tokenizer.eos
    real = (tokens != tokenizer.bos) & (tokens != tokenizer.pad) & ~ends
    sizes, firsts = real.long().sum(1), (real & (ends.long().cumsum(1) == 0)).long().sum(1)
    ids = torch.cat(
        [tokens.flatten()[real.flatten().nonzero()[:, 0]], torch.tensor([tokenizer.pad])]
    )
    starts = sizes.cumsum(0) - sizes
    return Spans(ids, starts, firsts), Spans(ids, starts + firsts, sizes - firsts)


def fitted(
    first: Spans, second: Spans, formulation: Formulation, prompt: int
) -> tuple[Spans, Spans]:
    """As `Formulation.fit`, with `prompt` tokens before the first text."""
    room = formulation.room - prompt
    size = first.size.clamp(max=formulation.scoring.max_text_tokens - prompt)
    other = torch.minimum(second.size, (room - size).clamp(min=formulation.room // 2))
    return replace(first, size=torch.minimum(size, room - other)), replace(second, size=other)


def chunked(first: Spans, second: Spans, room: int, prompt: int) -> tuple[Spans, Spans, Tensor]:
    """As many chunks as the package makes, but of equal tokens, where its are of equal characters.

    The last is [rows, chunks]: each chunk's share of a row.
    """
    left, size = room - second.size.clamp(max=room // 2), first.size + prompt
    counts = torch.where(size <= left, 1, (size / (FILL * left)).ceil().long())
    made = torch.arange(counts.max()) < counts[:, None]  # type: ignore[call-overload]
    owner, number = made.nonzero().unbind(1)
    own = first.take(owner)
    start, end = (own.size * cut // counts[owner] for cut in (number, number + 1))
    shares = (torch.arange(counts.shape[0])[:, None] == owner) / counts[:, None].float()
    return Spans(first.ids, own.start + start, end - start), second.take(owner), shares
