"""Cuts long texts into pieces that an encoder can read whole.

A text is read in the way that the model learnt from. Frozen parts read all of it in chunks, in
fitting and in prediction. A fine-tuned network learnt from the start of each text, so it reads the
start, and says how many rows it shortened. Neither looks at more than MOST_CHARACTERS.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from efl_fairseq.classifier.parts.part import Tokenized
from efl_fairseq.corpus.examples import Example

# About 10,000 tokens. Of a longer text, this much is read, in passages spread from its first
# character to its last, so that one row cannot take hours.
MOST_CHARACTERS, PASSAGES = 50_000, 25
# Pieces are cut by characters, so they aim a little short of the room in tokens.
FILL = 0.9


def sampled(text: str) -> str:
    """Returns the text, or passages from all over it if it is past the limit."""
    if len(text) <= MOST_CHARACTERS:
        return text
    size = MOST_CHARACTERS // PASSAGES - 1
    starts = (index * (len(text) - size) // (PASSAGES - 1) for index in range(PASSAGES))
    return "\n".join(text[start : start + size] for start in starts)


def chunks(
    row: Tokenized, tokenize: Callable[[Sequence[Example]], list[Tokenized]], room: int
) -> list[Tokenized]:
    """Cuts a row's text into pieces of like length, at a space where there is one near.

    A pair's second text goes with each piece.
    """
    text, (first, second) = row.text, row.ids
    left = room - min(len(second), room // 2)
    if len(first) <= left or len(text) < 2:
        return [row]
    count = min(len(text), math.ceil(len(first) / (FILL * max(left, 1))))
    cuts, reach = [0], len(text) // count // 10
    for index in range(1, count):
        place = index * len(text) // count
        space = max(text.rfind(mark, place - reach, place + 1) for mark in " \n")
        cuts.append(space if space > cuts[-1] else place)
    pieces = [text[start:end].strip() for start, end in zip(cuts, [*cuts[1:], None], strict=True)]
    rows = tokenize([replace(row, text=piece) for piece in [*filter(None, pieces)] or [""]])
    return [chunk for piece in rows for chunk in chunks(piece, tokenize, room)]
