"""What a column looks like, from its name and a sample of its cells."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from efl_fairseq.corpus.cells import cell_text, count_words, parse_number
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.table import Row, Table

YES = frozenset({"1", "true", "yes", "y", "x"})
NO = frozenset({"0", "false", "no", "n"})


@dataclass(eq=False)
class Column:
    """`title` is the header's name for it, and empty in a file without a header.

    `cells` are from a sample of `size` rows, of which some may lack the column. In an export, a
    question is a column that labellers filled, and the tool's are those that it keeps for itself.
    """

    name: str
    title: str
    number: int
    cells: list[object]
    size: int
    is_question: bool = False
    is_tools: bool = False

    @cached_property
    def key(self) -> str:
        return names.name_key(self.title)

    @cached_property
    def values(self) -> list[str]:
        """The starts of the cells that are not blank."""
        cells = (cell_text(cell)[:300] for cell in self.cells)
        return [cell for cell in cells if cell]

    @cached_property
    def distinct(self) -> set[str]:
        return set(map(label_key, self.values))

    @cached_property
    def words(self) -> float:
        """The mean number of words in a cell. Dates, amounts and lists count for none."""
        sample = self.values[:: len(self.values) // 100 + 1]
        return fmean(count_words(cell) * _is_wording(cell) for cell in sample or [""])

    @property
    def repeats(self) -> bool:
        return len(self.distinct) <= 0.7 * len(self.values)

    @property
    def is_sparse(self) -> bool:
        return len(self.values) < self.size / 2

    @property
    def is_prose(self) -> bool:
        return self.words >= 3 and (self.words >= 6 or len(self.distinct) > len(self.values) / 4)

    @property
    def holds_objects(self) -> bool:
        return any(isinstance(cell, dict) for cell in self.cells)

    @property
    def is_flag(self) -> bool:
        return bool(self.title and self.values) and self.distinct <= YES | NO

    @cached_property
    def is_measure(self) -> bool:
        numbers = [number for cell in self.values if (number := parse_number(cell)) is not None]
        return len(numbers) > len(self.values) / 2 and not all(n.is_integer() for n in numbers)

    @property
    def is_bookkeeping(self) -> bool:
        """An id, a date or a row count: never the text or the label unless the user says so."""
        counts = len(self.values) > 2 and any(
            self.values == [str(n) for n in range(first, first + len(self.values))]
            for first in (0, 1)
        )
        is_named = names.ends_with(self.title, names.BOOKKEEPING) or self.key.startswith("unnamed")
        return is_named or counts

    @property
    def argument(self) -> str:
        """How to name it on a command line."""
        return shlex.quote(self.title) if self.title else str(self.number)


def _is_wording(cell: str) -> bool:
    is_structure = cell.startswith(("['", '["', "{'", '{"', "[{", "[["))
    return sum(map(str.isalpha, cell)) > len(cell) / 3 and not is_structure


def profile(table: Table, rows: Sequence[Row]) -> list[Column]:
    return profile_columns(table.columns, table.named, rows)


def profile_columns(columns: Sequence[str], named: bool, rows: Sequence[Row]) -> list[Column]:
    """In one pass over the cells that exist: in JSON, each row may have keys of its own."""
    cells: dict[str, list[object]] = defaultdict(list)
    for row in rows:
        for name, cell in row.fields.items():
            cells[name].append(cell)
    return [
        Column(name, name if named else "", number, cells[name], len(rows))
        for number, name in enumerate(columns, 1)
    ]


def shown(columns: Iterable[Column]) -> str:
    return listed((column.title or column.number for column in columns), 12)


def find(columns: list[Column], name: str) -> Column | None:
    """The column with this header name: exactly if possible, else in any case and spacing."""
    key = names.name_key(name)
    exact = (column for column in columns if column.name == name)
    return next(exact, None) or next((c for c in columns if key and c.key == key), None)


def resolve(columns: list[Column], asked: str, flag: str) -> Column:
    is_position = asked.isdecimal() and 1 <= int(asked) <= len(columns)
    # A name wins over a position, except the names 0, 1, 2 that pandas makes up.
    if (column := find(columns, asked)) and not (is_position and "0" in _titles(columns)):
        return column
    if is_position:
        return columns[int(asked) - 1]
    if asked == "last" and columns:
        return columns[-1]
    known = f"The columns are {shown(columns)}" if any(_titles(columns)) else "There is no header"
    raise UserError(
        f"{flag} {asked} names no column. {known}; numbers from 1 to {len(columns)} work too."
    )


def _titles(columns: list[Column]) -> list[str]:
    return [column.title for column in columns]
