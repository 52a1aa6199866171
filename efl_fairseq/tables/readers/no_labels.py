"""Why a column whose values repeat, and whose name is no label's, may still hold no labels."""

import re
from collections.abc import Sequence
from statistics import mean

from efl_fairseq.corpus.cells import parse_number
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.label_sets import SEPARATORS
from efl_fairseq.tables.readers.profile import Column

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


def doubt(column: Column, others: Sequence[Column]) -> str | None:
    """What it holds in place of labels, in words that fit after its name."""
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
    is_full_name = (
        mean(cell.istitle() and cell.count(" ") in (1, 2) for cell in column.values) > 0.8
    )
    if is_scattered and (is_full_name or _share(column, _NUMBERED) > 0.8):
        return "holds names or ids"
    # Amounts and sets of labels are not expected to repeat.
    is_plain = not any(
        parse_number(cell) is not None or set(cell) & set(SEPARATORS) for cell in column.values
    )
    if is_plain and len(column.values) >= 10 and not column.repeats:
        return "hardly repeats"
    return None


def _is_people(column: Column) -> bool:
    words = [word for word in names.words_of(column.title) if word not in ("name", "address")]
    return column.key in _PEOPLE | {"name"} or names.ends_with(" ".join(words), _PEOPLE)


def _share(column: Column, pattern: re.Pattern[str]) -> float:
    return mean(bool(pattern.fullmatch(cell)) for cell in column.values[:100] or [""])


def starts_with_labels(lines: Sequence[str]) -> bool:
    """Whether the first words repeat, and are not simply how sentences begin."""
    starts = [words[:2] for line in lines if len(words := line.split()) > 1]
    plain = sum(first.istitle() and second.islower() for first, second in starts)
    return len({first for first, _ in starts}) <= len(starts) * 0.7 and plain < len(starts) / 2
