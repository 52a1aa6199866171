"""Long texts, cut into pieces that an encoder can read whole."""

import math
from collections.abc import Callable

# About 10,000 tokens. Of a longer text, this much is read, in passages spread from its first
# character to its last, so that one row cannot take hours.
MOST_CHARACTERS, PASSAGES = 50_000, 25
# Pieces are cut by characters, so they aim a little short of the room in tokens.
FILL = 0.9


def sampled(text: str) -> str:
    if len(text) <= MOST_CHARACTERS:
        return text
    size = MOST_CHARACTERS // PASSAGES - 1
    starts = (index * (len(text) - size) // (PASSAGES - 1) for index in range(PASSAGES))
    return "\n".join(text[start : start + size] for start in starts)


def chunks(text: str, count_tokens: Callable[[str], int], room: int) -> list[str]:
    """Pieces of like length, cut at a space where there is one near."""
    tokens = count_tokens(text)
    if tokens <= room or len(text) < 2:
        return [text]
    pieces = min(len(text), math.ceil(tokens / (FILL * max(room, 1))))
    cuts, reach = [0], len(text) // pieces // 10
    for index in range(1, pieces):
        place = index * len(text) // pieces
        space = max(text.rfind(mark, place - reach, place + 1) for mark in " \n")
        cuts.append(space if space > cuts[-1] else place)
    parts = (text[start:end].strip() for start, end in zip(cuts, [*cuts[1:], None], strict=True))
    return [chunk for part in parts if part for chunk in chunks(part, count_tokens, room)] or [""]
