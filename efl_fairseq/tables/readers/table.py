"""Defines the options that a file is opened with, and the table that it becomes."""

import codecs
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Literal, NamedTuple

from efl_fairseq.corpus.cells import name_rows
from efl_fairseq.corpus.dataset import Reason
from efl_fairseq.corpus.spec import Kind
from efl_fairseq.errors import UserError, listed

INPUT_FORMATS = ("csv", "tsv", "json", "jsonl", "xlsx", "parquet", "lines")
# How many rows the layout is decided from.
HEAD_ROWS = 500
# In `Table.class_names`, whichever column holds the labels.
ANY_COLUMN = ""

# The header names that a model was trained from: its text columns, and a pair's second column.
TrainedColumns = tuple[tuple[str, ...], str | None]
# A row's number and its cells, before any header is known.
GridRow = tuple[int, Sequence[object]]
# The keys that lead to a value inside a row's objects.
Route = tuple[str, ...]


@dataclass(frozen=True)
class ReadOptions:
    """Holds what a user says about a file. What is left at its default is worked out from it.

    A column is a header name in any letter case, a number from 1, or "last".
    """

    text_columns: tuple[str, ...] = ()
    pair_column: str | None = None
    label_columns: tuple[str, ...] = ()
    kind: Kind | Literal["auto"] = "auto"
    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    input_format: str | None = None
    label_separator: str | None = None
    split: str | None = None
    missing_labels: tuple[str, ...] = ()
    empty_is_none: bool = False
    use_guesses: bool = False
    quote: str | None = None
    header_rows: int | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise UserError(
                f"--separator is {self.separator!r}. Give one character other than a quote, "
                "or the word tab or space."
            )
        quote = self.quote
        if quote is not None and (len(quote) != 1 or quote.isspace() or quote == self.separator):
            raise UserError(f"--quote is {quote!r}. Give the one character that surrounds a cell.")
        if self.header_rows is not None and (self.header_rows < 1 or self.header is False):
            raise UserError("--header-rows counts from 1, and does not go with --no-header.")
        if self.label_separator == "":
            raise UserError("--label-separator is empty. Give what stands between two labels.")
        if self.input_format not in (None, *INPUT_FORMATS):
            raise UserError(f"--input-format must be one of {listed(INPUT_FORMATS)}.")
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except (LookupError, UnicodeError):
                raise UserError(
                    f"--encoding {self.encoding} is not known. Try utf-8, cp1252 or utf-16."
                ) from None

    @property
    def columns(self) -> tuple[str, ...]:
        """Lists every column that the user named."""
        pair = (self.pair_column,) if self.pair_column else ()
        return (*self.text_columns, *pair, *self.label_columns)


@dataclass(frozen=True)
class Request:
    """Says what a file is opened for, and gathers the warnings.

    `wanted` are the name keys of the columns that are looked for. `for_scoring` is whether a model
    will be scored on the labels.
    """

    options: ReadOptions
    wanted: set[str]
    labelled: bool
    for_scoring: bool
    warnings: list[str]


class Row(NamedTuple):
    """Holds one row of a table.

    In an export, the rows of one `task` answer one text, and one with a `reason` does not count.
    """

    number: int
    fields: dict[str, object]
    task: Hashable = None
    reason: Reason | None = None


def numbered(records: Iterable[dict[str, object]]) -> Iterator[Row]:
    return (Row(number, fields) for number, fields in enumerate(records, 1))


class Uncomputed(str):
    """Marks the source of a workbook's formula that no program has worked out."""


@dataclass
class Table:
    """Holds the columns and rows of a file of any format. The rows can be read once.

    `named` is false when the file has no header and the column names were made up. `header_row` is
    the number of the header's first row, and `sheet` the title of a workbook's sheet. `format`
    names a tool's own format, `split` the split that was read, and `path` the dotted keys under
    which a document has its records. `is_linked` is whether the texts came from other files. By
    column, `class_names` has the name of each numbered label, `wordings` what the header says in
    full, and `routes` the way to a value inside an object.
    """

    columns: list[str]
    named: bool
    rows: Iterator[Row]
    header_row: int | None = None
    sheet: str | None = None
    format: str | None = None
    split: str | None = None
    path: str = ""
    is_linked: bool = False
    class_names: dict[str, dict[str, str]] = field(default_factory=dict)
    wordings: dict[str, str] = field(default_factory=dict)
    routes: dict[str, Route] = field(default_factory=dict)

    def peek(self) -> list[Row]:
        """Returns the first rows without using them up."""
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
        """Adds the message, with the rows in place of its `{}`, if any row was counted."""
        if self.count:
            warnings.append(message.replace("{}", name_rows(self.first, self.count), 1))
