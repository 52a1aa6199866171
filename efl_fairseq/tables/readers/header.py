"""Finds the header, if there is one, among a table's first rows."""

import re
from collections.abc import Collection
from statistics import mean, median

from efl_fairseq.corpus.cells import count_words, parse_number
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers import names

Cells = list[str]
_MOST_TITLE_ROWS = 20


def find_header(rows: list[Cells], wanted: Collection[str], stated: bool | None) -> int | None:
    """The header's index in `rows`, which are trimmed and equally wide. Some may be blank."""
    filled = [index for index, row in enumerate(rows) if any(row)]
    if stated is False or not filled:
        return None
    usual = median(_filled(rows[index]) for index in filled)
    scores = {
        index: score
        for index in filled[:_MOST_TITLE_ROWS]
        if _filled(rows[index]) >= min(usual, 2)
        and (score := _name_score(rows, index, wanted))
        and (score > 1 or _only_titles_above(rows, index))
    }
    if scores:
        return max(scores, key=lambda index: (scores[index], _filled(rows[index])))
    start = next(index for index in filled if _filled(rows[index]) >= min(usual, 2))
    for index in filled[:_MOST_TITLE_ROWS]:
        if _filled(rows[index]) > _filled(rows[start]) and _only_titles_above(rows, index):
            start = index if not any(rows[index - 1]) else start
    return start if stated or _differs(rows[start], _below(rows, start)) else None


def _filled(row: Cells) -> int:
    return sum(map(bool, row))


def _below(rows: list[Cells], index: int) -> list[Cells]:
    return [row for row in rows[index + 1 :] if any(row) and row != rows[index]]


def _only_titles_above(rows: list[Cells], index: int) -> bool:
    return all(
        _filled(row) < _filled(rows[index]) or row[0].endswith(":") or row[0].startswith("#")
        for row in rows[:index]
    )


def _name_score(rows: list[Cells], index: int, wanted: Collection[str]) -> int:
    """How many of a row's cells are names. `question` and `feedback` are common labels too."""
    score, row = 0, rows[index]
    for position, cell in enumerate(row):
        if not names.is_known(cell, wanted):
            continue
        key = names.name_key(cell)
        column = [below[position] for below in _below(rows, index) if below[position]]
        if label_key(cell) in map(label_key, column):
            continue
        is_sure = key in wanted or key in names.LABEL_RANKS[0] or key == "text"
        is_wordy = bool(column) and mean(map(count_words, column)) >= 2
        is_brief = all(count_words(other) <= 3 for other in row)
        if key in ("no", "y") and not is_sure:
            continue
        score += is_sure or is_brief or (key in names.TEXT) == is_wordy
    return score


def _differs(row: Cells, below: list[Cells]) -> bool:
    """Whether a first row without a usual name is unlike the rows below it."""
    numbered = [cell for cell in row if cell]
    if len(numbered) > 1 and numbered == [str(n) for n in range(len(numbered))]:
        # pandas numbers the columns of a frame that has no names.
        return any(parse_number(cell) is None for other in below for cell in other if cell)
    if len(numbered) < 2 or not below:
        return False
    over_numbers = over_classes = over_prose = is_prose = False
    for position, cell in enumerate(row):
        column = [other[position] for other in below if other[position]]
        if not cell or not column:
            continue
        keys = set(map(label_key, column))
        if label_key(cell) in keys or parse_number(cell) is not None:
            return False
        over_numbers |= mean(bool(re.fullmatch(r"[\d\W]+", value)) for value in column) > 0.9 and (
            any(map(str.isalpha, cell))
        )
        over_classes |= len(keys) <= len(column) / 2
        usual = median(map(count_words, column))
        over_prose |= count_words(cell) <= min(3, usual / 2) and cell[-1] not in ".!?"
        is_prose |= count_words(cell) > 3 or cell[-1] in ".!?"
        over_classes |= names.ends_with(cell, names.LABEL)
        over_prose |= names.ends_with(cell, names.TEXT)
    if over_numbers or (over_classes and over_prose):
        return True
    if is_prose or not (over_classes or over_prose):
        return False
    raise UserError(
        f"The first row ({listed(numbered, 4)}) could be a header or data. "
        "Give --header or --no-header."
    )
