"""Keeps the leading zeros with which a sheet shows postal codes, account numbers and the like."""

import re
from functools import cache

# One piece of a number format: a digit's place, a quoted or escaped text, a mark, or a locale.
_PIECE = re.compile(r'([0#])|"([^"]*)"|\\(.)|([-+()/: ])|\[\$-\w+\]')


class Code(int):
    """Is a number in JSON and as a label, and `shown` in a format that would lose the zeros."""

    shown: str


def as_code(number: int, number_format: str) -> Code | None:
    """Returns a code if the format is one like `00000`, `000-00-0000` or `"No. "0000`."""
    if number < 0 or not (pieces := _pieces(number_format)):
        return None
    digits, shown = list(str(number)), ""
    first = next(index for index, (place, _) in enumerate(pieces) if place)
    for index, (place, text) in reversed(list(enumerate(pieces))):
        if place and digits:
            text = "".join(digits) if index == first else digits.pop()
        shown = text + shown
    code = Code(number)
    code.shown = shown
    return code


@cache
def _pieces(number_format: str) -> list[tuple[bool, str]]:
    """Says of each piece whether it is a digit's place, and what it shows without a digit."""
    section = number_format.partition(";")[0]
    pieces = _PIECE.findall(section)
    if _PIECE.sub("", section) or sum(place == "0" for place, *_ in pieces) < 2:
        return []
    return [(bool(place), "".join((place.strip("#"), *texts))) for place, *texts in pieces]
