"""Spells a value for JSON and for a cell, so that a spreadsheet shows it as it was meant.

A code keeps its leading zeros, and a text in a CSV or TSV file is never run as a formula.
"""

import datetime
import json
import math
import re
from functools import cache
from typing import Any

from efl_fairseq.corpus.cells import parse_number

# JSON allows these raw, but some readers take them for line ends, and terminals obey them.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# One piece of a number format: a digit's place, a quoted or escaped text, a mark, or a locale.
_PIECE = re.compile(r'([0#])|"([^"]*)"|\\(.)|([-+()/: ])|\[\$-\w+\]')
_FORMULA = re.compile(r"'*\s*(=|[+\-@].)", re.DOTALL)
_CURRENCY = "[$£¥\u20a0-\u20bf]"
# One signed amount, or a rule of dashes. `+1-202-555-0100` is none: a spreadsheet shows -856.
_HARMLESS = re.compile(
    rf"\s*(-+|[+-] ?{_CURRENCY}? ?[0-9]+([.,'’][0-9]+|[ \xa0\u202f][0-9]{{3}}(?![0-9]))*"
    rf"([ \xa0\u202f]?(%|‰|{_CURRENCY}))?)\s*"
)


class Unguarded(str):
    """Marks a text whose cell had the apostrophe, which it gets back when it is written to one."""


def _starts_like_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and parse_number(text) is None


def guard_formula(text: str) -> str:
    """Puts an apostrophe before a text that a spreadsheet would run."""
    return f"'{text}" if _starts_like_formula(text) and not _HARMLESS.fullmatch(text) else text


def unguard_formula(text: str) -> str:
    """Undoes `guard_formula`, and the guard that earlier files have on amounts such as `-5%`."""
    return Unguarded(text[1:]) if text[:1] == "'" and _starts_like_formula(text[1:]) else text


class Code(int):
    """Holds a postal code or the like: a number in JSON and as a label, and `shown` in a cell."""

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


def finite(value: Any) -> Any:
    """Replaces NaN and infinity, which JSON and xlsx lack, with None."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(value: object) -> str:
    """Returns strict JSON on one line."""
    text = json.dumps(finite(value), ensure_ascii=False, default=_plain)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _plain(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.timetz() == datetime.time():
        value = value.date()
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)


def flat(value: object) -> object:
    """Fits a value into one cell: a list becomes `a; b`, or JSON where that would garble it."""
    value = finite(value)
    if isinstance(value, list) and all(isinstance(v, str) and ";" not in v for v in value):
        return "; ".join(value)
    if isinstance(value, Code):
        return value.shown
    return as_json(value) if isinstance(value, list | dict) else value


def as_text(value: object) -> str:
    """Returns what a cell of CSV holds for a value."""
    value = flat(value)
    if isinstance(value, datetime.timedelta):
        # Python would say "1 day, 6:05:00", which no spreadsheet reads.
        hours, rest = divmod(abs(value), datetime.timedelta(hours=1))
        return f"{'-' if value.days < 0 else ''}{hours}{str(rest)[1:]}"
    return "" if value is None else _plain(value)
