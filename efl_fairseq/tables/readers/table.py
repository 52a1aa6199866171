"""The one shape that every format is read into."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from efl_fairseq.corpus.cells import name_rows
from efl_fairseq.corpus.dataset import Reason

# How many rows the layout is decided from.
HEAD_ROWS = 500
# In `Table.class_names`, whichever column holds the labels.
ANY_COLUMN = ""

# A row's number and its cells, before any header is known.
GridRow = tuple[int, Sequence[object]]


class Row(NamedTuple):
    """In an export, the rows of one `task` are answers to one text. With a `reason`, it is void."""

    number: int
    fields: dict[str, object]
    task: Hashable = None
    reason: Reason | None = None


@dataclass
class Table:
    """`named` is false when the file has no header and the column names were made up.

    `header_row` is the header's row number, and `sheet` the title of a workbook's sheet.
    `format` names a tool's own format, and `split` the split that was read.
    `class_names` has, for a column of numbered labels, the name of each number.
    """

    columns: list[str]
    named: bool
    rows: Iterator[Row]
    header_row: int | None = None
    sheet: str | None = None
    format: str | None = None
    split: str | None = None
    class_names: dict[str, dict[str, str]] = field(default_factory=dict)

    def peek(self) -> list[Row]:
        head = list(islice(self.rows, HEAD_ROWS))
        self.rows = chain(head, self.rows)
        return head


@dataclass
class Tally:
    """Counts rows for one warning, in constant memory."""

    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, row: int) -> None:
        self.count += 1
        if len(self.first) < 5:
            self.first.append(row)

    def report(self, warnings: list[str], message: str) -> None:
        if self.count:
            warnings.append(message.replace("{}", name_rows(self.first, self.count), 1))
