"""Describes a column from its name and a sample of its cells, and finds one that a user named."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, takewhile
from statistics import fmean

from efl_fairseq.corpus.cells import cell_text, count_words, parse_number
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.label_sets import SEPARATORS
from efl_fairseq.tables.readers.table import Route, Row, Table

# The last words of a dotted name that say nothing: `labels.nodes.name` holds labels.
_FILLERS = names.word_set(
    "name names display value values annotation annotations node nodes edges s ss"
)
# A list or an object written as text, or a log's entry with its time in a field of its own.
_NOT_WORDING = re.compile(r"""\[['"{\[]|\{['"]|\d[\w/. -]{5,15}\d:\d\d[\w:. +-]{0,12}[;|]""")
# What a file for tuning a language model puts after every prompt, and after every completion.
_STOP_SEQUENCE = re.compile(
    r"(?:\s*(?:<[^<>\s]+>|\[[A-Z]+\]|(?:_|(?<=\W))(?:END|STOP|EOS)|[#=>*~|-]{2,}(?![#=>*~|-]))"
    r"|\n[^\n:]{1,30}(?::|->))+\Z"
)
_PEOPLE = names.word_set(
    "customer client user username author sender from to recipient agent assignee owner reporter "
    "requester reviewer annotator contact person employee company organization organisation email "
    "phone handle firstname lastname surname fullname screenname by kunde absender cliente "
    "account member guest patient student buyer seller vendor supplier"
)
# In a system's export these describe where a text came from. In a sheet made by hand, less so.
_ORIGIN = names.word_set(
    "channel source status state country city region location locale language lang platform device "
    "browser version currency amount price total month year week day weekday"
)
_DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T].*)?"
_ADDRESS = re.compile(rf"[^@\s]*@[\w.-]+|(https?://|www\.)\S+|\+\d[\d ()-]{{7,}}|{_DATE}")
_NUMBERED = re.compile(r"[^\W\d]+[-_ #]?\d{3,}")


@dataclass(eq=False)
class Column:
    """Describes one column. `title` is the header's name for it, and empty without a header.

    `cells` are from the sample `rows`, of which some may lack the column. `wording` and `route` are
    as in `Table`. Labels that are spread over several columns make one, which has them as `parts`.
    In an export, labellers filled the questions, and the tool keeps some columns for itself.
    """

    name: str
    title: str
    number: int
    cells: list[object]
    rows: Sequence[Row]
    wording: str = ""
    route: Route = ()
    parts: Sequence["Column"] = ()
    is_question: bool = False
    is_tools: bool = False

    @cached_property
    def heading(self) -> str:
        """Returns the part of its name that says what it holds."""
        for key in reversed(self.route or ([self.title] if self.holds_objects else [])):
            words = names.words_of(key)
            while words and words[-1] in _FILLERS:
                words.pop()
            if words:
                return " ".join(words)
        return self.title

    @cached_property
    def key(self) -> str:
        return names.name_key(self.heading)

    def is_called(self, vocabulary: Collection[str]) -> bool:
        """Says whether its name is one of the words, or is short and ends with one."""
        endings = (names.ends_with(name, vocabulary) for name in (self.heading, self.wording))
        return self.key in vocabulary or any(endings)

    @cached_property
    def values(self) -> list[str]:
        """Lists the starts of the cells that are not blank."""
        cells = (cell_text(cell)[:300] for cell in self.cells)
        return [cell for cell in cells if cell]

    @cached_property
    def distinct(self) -> set[str]:
        return set(map(label_key, self.values))

    @cached_property
    def by_row(self) -> list[str]:
        """Lists the label key of its cell in each sample row, for comparing columns."""
        return [label_key(cell_text(row.fields.get(self.name))[:300]) for row in self.rows]

    @cached_property
    def words(self) -> float:
        """Returns the mean number of words in a cell. Dates, amounts and lists count for none."""
        sample = self.values[:: len(self.values) // 100 + 1]
        return fmean(count_words(cell) if _is_wording(cell) else 0 for cell in sample or [""])

    @cached_property
    def stop_sequence(self) -> str:
        """Returns the mark, such as `###` or `END`, that ends every prompt or completion."""
        if self.key not in ("prompt", "completion", "assistant"):
            return ""
        texts = list(filter(None, map(cell_text, self.cells)))
        backwards = [text[:-100:-1] for text in texts]
        letters = takewhile(lambda each: len(set(each)) == 1, zip(*backwards, strict=False))
        match = _STOP_SEQUENCE.search("".join(each[0] for each in letters)[::-1])
        if not match or min(map(len, texts)) <= len(mark := match[0]):
            return ""
        # `BACK END` is a label, unless it starts with a space, as one before a stop word does.
        is_word = re.fullmatch("[ _][A-Z]+", mark) and all(map(str.isupper, texts))
        is_tag = mark.startswith("</") and mark.replace("/", "", 1) in texts[0]
        return "" if is_tag or (is_word and not str(self.cells[0]).startswith(" ")) else mark

    def text(self, row: Row) -> str:
        """Returns its cell in a row as a clean text."""
        return cell_text(row.fields.get(self.name)).removesuffix(self.stop_sequence).rstrip()

    @property
    def repeats(self) -> bool:
        return len(self.distinct) <= 0.7 * len(self.values)

    @property
    def is_sparse(self) -> bool:
        return len(self.values) < len(self.rows) / 2

    @property
    def is_prose(self) -> bool:
        return self.words >= 3 and (self.words >= 6 or len(self.distinct) > len(self.values) / 4)

    @property
    def is_text(self) -> bool:
        """Says whether it holds prose, or any words under a text's name."""
        is_named = self.key in names.TEXT | names.TITLE | names.PAIRED
        return self.is_prose or (is_named and self.words > 0)

    @cached_property
    def holds_objects(self) -> bool:
        items = (cell[0] if isinstance(cell, list) and cell else cell for cell in self.cells)
        return any(isinstance(item, dict) for item in items)

    @property
    def is_flag(self) -> bool:
        """Says whether it stands for one label, with a yes or a no in each row."""
        return bool(self.title and self.values) and self.distinct <= names.YES | names.NO

    @property
    def is_box(self) -> bool:
        """Says whether it stands for one option, and holds its name or code where ticked."""
        ticks = self.distinct - names.NO
        is_worded = " - " in self.wording or any(map(str.isalpha, "".join(ticks)))
        return len(ticks) == 1 and is_worded and not self.is_flag

    @cached_property
    def is_measure(self) -> bool:
        numbers = [number for cell in self.values if (number := parse_number(cell)) is not None]
        return len(numbers) > len(self.values) / 2 and not all(n.is_integer() for n in numbers)

    @property
    def is_bookkeeping(self) -> bool:
        """Says whether it is an id, a date or a row count, which is no text and no label."""
        counts = len(self.values) > 2 and any(
            self.values == [str(n) for n in range(first, first + len(self.values))]
            for first in (0, 1)
        )
        is_named = names.ends_with(self.title, names.BOOKKEEPING) or self.key.startswith("unnamed")
        return is_named or counts

    @property
    def argument(self) -> str:
        """Returns how to name it after a flag on a command line."""
        if self.parts:
            return " --label-column ".join(str(part.number) for part in self.parts)
        return shlex.quote(self.title) if self.title else str(self.number)


def _is_wording(cell: str) -> bool:
    return sum(map(str.isalpha, cell)) > len(cell) / 3 and not _NOT_WORDING.match(cell)


def doubt(column: Column, others: Sequence[Column]) -> str | None:
    """Says what a column holds in place of labels, in words that fit after its name."""
    if _is_people(column):
        return "holds names"
    if _share(column, _ADDRESS) > 0.5:
        return "holds addresses or dates"
    if column.key in ("split", "fold"):
        return "holds splits"
    is_exported = any(_is_people(other) or _share(other, _ADDRESS) > 0.5 for other in others)
    if is_exported and names.ends_with(column.title, _ORIGIN):
        return "says where or when the text came in"
    is_scattered = len(column.distinct) > max(5, len(column.values) / 4)
    is_full_name = fmean(v.istitle() and v.count(" ") in (1, 2) for v in column.values) > 0.8
    if is_scattered and (is_full_name or _share(column, _NUMBERED) > 0.8):
        return "holds names or ids"
    if column.key == "assistant" and column.is_prose and not column.repeats:
        return "holds answers in prose"
    # Amounts and sets of labels are not expected to repeat.
    is_plain = not any(
        parse_number(cell) is not None or set(cell) & set(SEPARATORS) for cell in column.values
    )
    return (
        "hardly repeats" if is_plain and len(column.values) >= 10 and not column.repeats else None
    )


def _is_people(column: Column) -> bool:
    words = [word for word in names.words_of(column.heading) if word not in ("name", "address")]
    return column.key in _PEOPLE | {"name"} or names.ends_with(" ".join(words), _PEOPLE)


def _share(column: Column, pattern: re.Pattern[str]) -> float:
    return fmean(bool(pattern.fullmatch(cell)) for cell in column.values[:100] or [""])


def profile_table(table: Table, rows: Sequence[Row]) -> list[Column]:
    """Describes the table's columns, and any others that the sample `rows` have."""
    # One pass over the cells that exist: in JSON, each row may have keys of its own.
    cells: dict[str, list[object]] = defaultdict(list, {name: [] for name in table.columns})
    for row in rows:
        for name, cell in row.fields.items():
            cells[name].append(cell)
    columns = []
    for number, name in enumerate(cells, 1):
        wording, route = table.wordings.get(name, ""), table.routes.get(name, ())
        title = name if table.named else ""
        columns.append(Column(name, title, number, cells[name], rows, wording, route))
    return columns


def shown(columns: Iterable[Column]) -> str:
    """Names the columns for a message."""
    return listed((column.title or column.number for column in columns), 12)


def find(columns: list[Column], name: str) -> Column | None:
    """Returns the column with this name: exactly if possible, else in any case and spacing."""
    key = names.name_key(name)
    exact = (column for column in columns if column.name == name)
    alike = (c for c in columns if key and key in map(names.name_key, (c.title, c.wording)))
    # A question stands for the first of its options' columns.
    starts = tuple(f"{name} {mark}" for mark in "-[(")
    options = (c for c in columns if (c.wording or c.title).startswith(starts))
    return next(chain(exact, alike, options), None)


def resolve(columns: list[Column], asked: str, flag: str) -> Column:
    """Returns the column that the user gave after `flag`, by name, by number or as "last"."""
    titles = [column.title for column in columns]
    is_position = asked.isdecimal() and 1 <= int(asked) <= len(columns)
    # A name wins over a position, except the names 0, 1, 2 that pandas makes up.
    if (column := find(columns, asked)) and not (is_position and "0" in titles):
        return column
    if is_position:
        return columns[int(asked) - 1]
    if asked == "last" and columns:
        return [column for column in columns if not column.route][-1]
    known = f"The columns are {shown(columns)}" if any(titles) else "There is no header"
    raise UserError(
        f"{flag} {asked} names no column. {known}; numbers from 1 to {len(columns)} work too."
    )
