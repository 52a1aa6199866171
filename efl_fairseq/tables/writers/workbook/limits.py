"""Refuses what an xlsx sheet cannot hold."""

from collections.abc import Iterable, Sequence
from zipfile import ZIP64_LIMIT

from efl_fairseq.errors import UserError
from efl_fairseq.tables import xlsx
from efl_fairseq.tables.readers import Record
from efl_fairseq.tables.writers.values import as_text

_CURE = "Write CSV, Parquet or JSON Lines."
# The XML of a cell with a score or a short label.
_CELL_BYTES = 60


def check_fit(records: Iterable[Record], columns: Sequence[str]) -> None:
    """For rows that go into a new sheet."""
    check_header(columns, len(columns))
    size = 0
    for count, record in enumerate(records, 2):
        size += check_row(count, record.row, record.fields.values())
        check_size(size, count * len(columns))


def check_size(size: int, cells: int) -> None:
    """`cells` are added to `size` bytes. A larger part needs Zip64, which not all can open."""
    if size + cells * _CELL_BYTES > ZIP64_LIMIT:
        raise UserError(f"The sheet would unpack to over 2 GiB, too much for xlsx. {_CURE}")


def check_header(names: Iterable[str], width: int) -> None:
    if width > xlsx.MAX_COLUMNS:
        raise UserError(
            f"An xlsx sheet holds {xlsx.MAX_COLUMNS:,} columns, and {width:,} are needed. {_CURE}"
        )
    check_row(1, 1, names)


def check_row(count: int, number: int, values: Iterable[object]) -> int:
    """Returns the size of the sheet's `count`th row, which the user knows as row `number`."""
    if count > xlsx.MAX_ROWS:
        raise UserError(f"An xlsx sheet holds {xlsx.MAX_ROWS:,} rows. {_CURE}")
    texts = list(map(as_text, values))
    if any(fitted(text) != text for text in texts):
        raise UserError(
            f"Row {number} has a text over the {xlsx.MAX_CELL_CHARACTERS:,} characters that an "
            f"xlsx cell holds. {_CURE}"
        )
    return len("".join(texts).encode("utf-8", "replace"))


def fitted(text: str) -> str:
    """The text, cut to what a cell holds. Excel counts in UTF-16, where an emoji is two."""
    most = xlsx.MAX_CELL_CHARACTERS
    if len(text) <= most // 2 or len(units := text.encode("utf-16-le", "replace")) <= 2 * most:
        return text
    return units[: 2 * most - 2].decode("utf-16-le", "ignore") + "…"
