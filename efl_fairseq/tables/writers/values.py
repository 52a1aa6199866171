"""Spells a value for JSON, and for a cell of a table."""

import datetime
import json
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.codes import Code
from efl_fairseq.tables.readers import Record

Write = Callable[[Mapping[str, object]], None]
WriteRecord = Callable[[Record, Mapping[str, object]], None]

# JSON allows these raw, but some readers take them for line ends, and terminals obey them.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def finite(value: Any) -> Any:
    """Replaces NaN and infinity, which JSON and xlsx lack, with None."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(value: object) -> str:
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
    value = flat(value)
    if isinstance(value, datetime.timedelta):
        # Python would say "1 day, 6:05:00", which no spreadsheet reads.
        hours, rest = divmod(abs(value), datetime.timedelta(hours=1))
        return f"{'-' if value.days < 0 else ''}{hours}{str(rest)[1:]}"
    return "" if value is None else _plain(value)


def in_order(row: Mapping[str, object], columns: Mapping[str, object]) -> list[object]:
    """Returns the row's cells, for a header that is already written."""
    if late := row.keys() - columns.keys():
        raise UserError(
            f"The column {listed(sorted(late))} first appears after the header was written. "
            "Write to a file with -o, or give --format jsonl."
        )
    return [row.get(column) for column in columns]
