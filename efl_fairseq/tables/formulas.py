"""Keeps a spreadsheet from running a text that it finds in a CSV or TSV file."""

import re

from efl_fairseq.corpus.cells import parse_number

_FORMULA = re.compile(r"'*\s*(=|[+\-@].)", re.DOTALL)
_CURRENCY = "[$£¥\u20a0-\u20bf]"
# One signed amount, or a rule of dashes. `+1-202-555-0100` is none: a spreadsheet shows -856.
_HARMLESS = re.compile(
    rf"\s*(-+|[+-] ?{_CURRENCY}? ?[0-9]+([.,'’][0-9]+|[ \xa0\u202f][0-9]{{3}}(?![0-9]))*"
    rf"([ \xa0\u202f]?(%|‰|{_CURRENCY}))?)\s*"
)


class Unguarded(str):
    """A text whose cell had the apostrophe, and gets it back whenever it is written to one."""


def _starts_like_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and parse_number(text) is None


def guard_formula(text: str) -> str:
    """Puts an apostrophe before a text that a spreadsheet would run."""
    return f"'{text}" if _starts_like_formula(text) and not _HARMLESS.fullmatch(text) else text


def unguard_formula(text: str) -> str:
    """Undoes `guard_formula`, and the guard that earlier files have on amounts such as `-5%`."""
    return Unguarded(text[1:]) if text[:1] == "'" and _starts_like_formula(text[1:]) else text
