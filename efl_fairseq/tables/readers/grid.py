"""Turns rows of cells, from a delimited file or a sheet, into a table with named columns.

The header is found by its usual names or, failing that, by being unlike the rows below it. Titles
may stand above it, and a survey's export has more header rows under it.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from statistics import mean, median

from efl_fairseq.corpus.cells import cell_text, count_words, counted, name_rows, parse_number
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.table import HEAD_ROWS, GridRow, Request, Row, Table, Tally

# A row's cells as trimmed texts. Those of one table are equally wide.
Cells = list[str]

_MOST_TITLE_ROWS, _MOST_HEADER_ROWS = 20, 4
# What a lower header row needs. A row of data may be odd in any number of cells, with a short text
# or a class that no other row has, so all such weak signs together count for less.
_HEADER_POINTS, _MOST_WEAK_POINTS = 3, 2
_NO_FIGURE = names.word_set("na nan none null unknown missing tbd") | {""}
# What a lower header row says of a column's answers, or of its type.
_SUBHEADINGS = names.KNOWN | names.word_set(
    "response openendedresponse string str int integer float number categorical nominal"
)
# A question's code, such as `Q2_1`, which has its wording in the row below.
_CODE = re.compile(r"([^\W\d]+\d\S*)?")
_FIGURES = re.compile(r"[\d\W]*\d[\d\W]*(T[\d:.+-]+Z?|[AP]M|UTC)?")


def grid_table(grid: Iterator[GridRow], request: Request, separator: str | None = None) -> Table:
    """Reads a grid. A sheet has no `separator`, and its cells cannot slip into other columns."""
    options, warnings = request.options, request.warnings
    head = list(islice(grid, HEAD_ROWS))
    texts = [[cell_text(cell) for cell in cells] for _, cells in head]
    extent = max(map(_extent, texts), default=0)
    texts = [(row + [""] * extent)[:extent] for row in texts]
    at = _find_header(texts, request.wanted, True if options.header_rows else options.header)
    if at is None:
        start = 0
    elif options.header_rows:
        start = at + options.header_rows
    elif (start := _header_end(texts, at)) > at + 1:
        lower = [head[index][0] for index in range(at + 1, start) if any(texts[index])]
        warnings.append(
            f"Skipped {counted(len(lower), 'more header row')} ({name_rows(lower)}). "
            "If that is data, give --header-rows 1."
        )
    elif options.header is None and extent == 2 and not _name_score(texts, at, request.wanted):
        warnings.append(f"Row {head[at][0]} is taken for a header. If it is not, give --no-header.")
    if titles := [head[index][0] for index in range(at or 0) if any(texts[index])]:
        warnings.append(f"Skipped {name_rows(titles)}, above the header.")
    if at is None and options.header is None and extent:
        warnings.append("The first row is read as data. If it names the columns, give --header.")
    body = [cells for (_, cells), row in zip(head[start:], texts[start:], strict=True) if any(row)]
    usual = Counter(map(len, body)).most_common(1)[0][0] if body else 0
    headers = [row for row in texts[at or 0 : start] if any(row)]
    if separator is None:
        width = max(map(_extent, texts[at or 0 :]), default=0)
    elif at is None:
        width = usual
    else:
        width = max(len(cells) for _, cells in head[at:start])
        if usual == width + 1 and all(str(c[0]).isdigit() and _extent(c) > width for c in body):
            # R writes row numbers without a name above them.
            headers, width = [["", *row] for row in headers], width + 1
    wordings = _column_names(headers, min(width, extent), warnings)
    columns = ["text"] if at is None and len(wordings) == 1 else list(wordings)
    rows = _Shaper(columns, headers, body, width, separator, request).rows(
        chain(head[start:], grid)
    )
    header_row = None if at is None else head[at][0]
    return Table(columns, at is not None, rows, header_row, wordings=wordings)


def _extent(cells: Sequence[object]) -> int:
    """Returns the number of cells up to the last that is not blank."""
    return next((n for n in range(len(cells), 0, -1) if cell_text(cells[n - 1])), 0)


def _filled(row: Cells) -> int:
    return sum(map(bool, row))


def _find_header(rows: list[Cells], wanted: Collection[str], stated: bool | None) -> int | None:
    """Returns the index of the header's first row. Some of `rows` may be blank."""
    filled = [index for index, row in enumerate(rows) if any(row)]
    if stated is False or not filled:
        return None
    least = min(median(_filled(rows[index]) for index in filled), 2)
    scores = {
        index: score
        for index in filled[:_MOST_TITLE_ROWS]
        if _filled(rows[index]) >= least
        and (score := _name_score(rows, index, wanted))
        and (score > 1 or _only_titles_above(rows, index))
    }
    if scores:
        return max(scores, key=lambda index: (scores[index], _filled(rows[index])))
    start = next(index for index in filled if _filled(rows[index]) >= least)
    for index in filled[:_MOST_TITLE_ROWS]:
        if _filled(rows[index]) > _filled(rows[start]) and _only_titles_above(rows, index):
            start = index if not any(rows[index - 1]) else start
    is_header = stated or _header_end(rows, start) > start + 1
    return start if is_header or _differs(rows[start], _below(rows, start)) else None


def _below(rows: list[Cells], index: int) -> list[Cells]:
    return [row for row in rows[index + 1 :] if any(row) and row != rows[index]]


def _only_titles_above(rows: list[Cells], index: int) -> bool:
    return all(
        _filled(row) < _filled(rows[index]) or row[0].endswith(":") or row[0].startswith("#")
        for row in rows[:index]
    )


def _name_score(rows: list[Cells], index: int, wanted: Collection[str]) -> int:
    """Counts the cells of a row that are names. `question` and `feedback` are common labels too."""
    score, row = 0, rows[index]
    for position, cell in enumerate(row):
        if not names.is_known(cell, wanted):
            continue
        key = names.name_key(cell)
        column = [below[position] for below in _below(rows, index) if below[position]]
        # A lower header row may say the name again.
        if label_key(cell) in map(label_key, column[1:] or column):
            continue
        is_sure = key in wanted or key in names.SUREST_LABEL or key == "text"
        is_wordy = bool(column) and mean(map(count_words, column)) >= 2
        is_brief = all(count_words(other) <= 3 for other in row)
        if not is_sure and (key in ("no", "y") or label_key(cell) in map(label_key, column[:1])):
            continue
        is_class = key in names.TEXT and not is_wordy and len(set(column)) <= len(column) / 2
        score += is_sure or (is_brief and not is_class) or (key in names.TEXT) == is_wordy
    return score


def _is_heading(cell: str, column: list[str]) -> bool:
    """Says whether a cell is a few words, and no sentence, above longer texts."""
    return (
        count_words(cell) <= min(3, median(map(count_words, column)) / 2) and cell[-1] not in ".!?"
    )


def _differs(row: Cells, below: list[Cells]) -> bool:
    """Says whether a first row without a usual name is unlike the rows below it."""
    filled = [cell for cell in row if cell]
    if len(filled) > 1 and filled == [str(n) for n in range(len(filled))]:
        # pandas numbers the columns of a frame that has no names.
        return any(parse_number(cell) is None for other in below for cell in other if cell)
    if len(filled) < 2 or not below:
        return False
    over_numbers = over_classes = over_prose = is_prose = False
    options = 0
    for position, cell in enumerate(row):
        column = [other[position] for other in below if other[position]]
        if not cell or not column:
            continue
        keys = set(map(label_key, column))
        if keys == {label_key(cell)} and len(column) < len(below):
            # An option's column holds its own name where it was ticked.
            options += 1
            continue
        if label_key(cell) in keys or parse_number(cell) is not None:
            return False
        is_figures = mean(bool(_FIGURES.fullmatch(value)) for value in column) > 0.9
        over_numbers |= is_figures and not _FIGURES.fullmatch(cell) and any(map(str.isalpha, cell))
        is_classes = len(keys) <= len(column) / 2
        over_numbers |= is_classes and cell.endswith("?") and not any("?" in key for key in keys)
        over_classes |= is_classes or names.ends_with(cell, names.LABEL)
        over_prose |= _is_heading(cell, column) or names.ends_with(cell, names.TEXT)
        is_prose |= count_words(cell) > 3 or cell[-1] in ".!?"
    names_options = options > 1 and all(cell and cell[-1] not in ".!" for cell in row)
    if over_numbers or names_options or (over_classes and over_prose):
        return True
    if is_prose or not (over_classes or over_prose):
        return False
    raise UserError(
        f"The first row ({listed(filled, 4)}) could be a header or data. "
        "Give --header or --no-header."
    )


def _header_end(rows: list[Cells], at: int) -> int:
    """Returns the index after the last row of the header that starts at `at`."""
    for end in range(at + _MOST_HEADER_ROWS, at + 1, -1):
        header = rows[at:end]
        body = [row for row in rows[end : end + 100] if any(row) and row not in header]
        if not body or len(body[0]) < 2 or not any(header[-1]) or header[-1] == header[0]:
            continue
        points = [_header_points(row, header[0], body) for row in header[1:] if any(row)]
        if points[-1] >= _HEADER_POINTS and min(points) > 0:
            return end
    return at + 1


def _header_points(row: Cells, top: Cells, body: list[Cells]) -> int:
    """Counts the signs that a row belongs with the header `top`, and not with the `body`."""
    points = weak = lacks_figures = 0
    for position, cell in enumerate(row):
        if not (column := [other[position] for other in body if other[position]]):
            continue
        keys, is_full = set(map(label_key, column)), len(column) == len(body)
        key, is_figures = names.name_key(cell), all(map(_FIGURES.fullmatch, column))
        if not cell:
            lacks_figures |= is_figures and is_full
        elif label_key(cell) in keys or _FIGURES.fullmatch(cell):
            # Only the name of an option stands both above its column and in it.
            is_option = mean(label_key(value) == label_key(cell) for value in column) > 0.7
            if not is_option or is_figures or (is_full and top[position]):
                return 0
            points += not top[position]
        elif key == names.name_key(top[position]) or (
            cell.startswith(('{"', "---", "===")) and all(value[0] != cell[0] for value in column)
        ):
            points += 2 + 2 * is_figures
        elif is_figures:
            points += (key not in _NO_FIGURE) + (key in _SUBHEADINGS)
        elif len(keys) <= len(column) / 2:
            # `feedback` and `request to close account` are classes, though they read like headings.
            is_wordy = count_words(cell) > 2 * max(map(count_words, column))
            is_question = cell.endswith("?") and count_words(cell) > 1
            is_coded = bool(_CODE.fullmatch(top[position])) and label_key(top[position]) not in keys
            is_sentence = cell.endswith(".") or ": " in cell
            points += 3 * (is_question or (is_wordy and (is_coded or is_sentence)))
            points += key in _SUBHEADINGS - names.TEXT
            weak += 1
        else:
            points += key in _SUBHEADINGS
            weak += 1 if _is_heading(cell, column) else 0 if cell[-1] in "?:" else -1
    return points + min(weak + lacks_figures, _MOST_WEAK_POINTS)


def _column_names(headers: list[Cells], width: int, warnings: list[str]) -> dict[str, str]:
    """Returns each column's name, with its wording where the header says more or says it twice.

    A heading that spans several columns is joined to what the next row has under it.
    """
    top, lower = ([*row, *[""] * (width + 1)] for row in [*headers, [], []][:2])
    twice = [name for name, count in Counter(top).items() if name and count > 1]
    if twice and not any(lower):
        warnings.append(f"The header repeats {listed(twice)}. Later ones got their column number.")
    wordings: dict[str, str] = {}
    spanning = ""
    for index in range(width):
        name, wording = top[index], lower[index]
        spanning = name or spanning
        if wording and (not name or name in twice or (lower[index + 1] and not top[index + 1])):
            name = wording = f"{spanning} - {wording}" if spanning else wording
        elif name in twice:
            wording = name
        elif "/" in name[1:] and name.partition("/")[0] in top:
            # `Topics/billing` beside `Topics` is one of that question's options.
            wording = name.replace("/", " - ", 1)
        elif names.name_key(wording) in _SUBHEADINGS - names.CLEAR_LABEL:
            wording = ""
        name = name or f"column_{index + 1}"
        while name in wordings:
            name = f"{name}_{index + 1}"
        wordings[name] = wording
    return wordings


class _Shaper:
    """Fits each row to the columns, and accounts for those that do not fit."""

    def __init__(
        self,
        columns: list[str],
        headers: list[Cells],
        body: list[Sequence[object]],
        width: int,
        separator: str | None,
        request: Request,
    ) -> None:
        self.columns, self.width, self.separator = columns, width, separator
        self.headers = [row[: _extent(row)] for row in headers]
        self.named = max(map(len, self.headers), default=0) or len(columns)
        self.options, self.warnings = request.options, request.warnings
        self.short, self.long, self.repeats = Tally(), Tally(), Tally()
        # Where the rows end with labels, these are the labels.
        endings = [label_key(cell_text(cells[_extent(cells) - 1])) for cells in body]
        self.labels = {key for key in endings if not _FIGURES.fullmatch(key)} - names.YES - names.NO

    def rows(self, grid: Iterator[GridRow]) -> Iterator[Row]:
        blank = None if self.separator is None else ""
        skipped = 0
        for number, cells in grid:
            extent = _extent(cells)
            if not extent:
                skipped += 1
                continue
            if len(self.columns) == 1:
                # In a single column an empty row is a blank text, and keeps its place.
                gap = range(number - skipped, number)
                yield from (Row(row, {self.columns[0]: blank}) for row in gap)
            skipped = 0
            if extent > 1 and any(
                extent == len(header) and list(map(cell_text, cells[:extent])) == header
                for header in self.headers
            ):
                self.repeats.add(number)
                continue
            cells = self._fit(number, list(cells), extent)
            cells += [blank] * (len(self.columns) - len(cells))
            fields = dict(zip(self.columns, cells, strict=False))
            for index in range(len(self.columns), min(extent, len(cells))):
                if cell_text(cells[index]):
                    fields[f"column_{index + 1}"] = cells[index]
            yield Row(number, fields)
        self.repeats.report(self.warnings, "Skipped the header where it comes again, in {}.")
        self.short.report(self.warnings, "Cells are missing from {}, and were read as blank.")
        self.long.report(self.warnings, "Left out the extra cells before the last one in {}.")

    def _fit(self, number: int, cells: list[object], extent: int) -> list[object]:
        if self.separator is None:
            return cells
        if len(cells) < self.named and (self.headers or not self._are_labels(cells[-1:])):
            self.short.add(number)
        if len(cells) <= self.width or extent <= self.named:
            return cells
        asked = self.options.label_columns
        if "last" in asked:
            self.long.add(number)
            return [*cells[: len(self.columns) - 1], cells[extent - 1]]
        if str(extent) in asked or any(n.isdecimal() and int(n) > extent for n in asked):
            return cells
        is_cut = any(str(cell).startswith(" ") for cell in cells[: self.named])
        if self.named > 1 and not is_cut and self._are_labels(cells[self.named - 1 : extent]):
            return cells
        if self.separator == "\t":
            cure = "Mend the row, or give --label-column last if each row ends with its label."
        else:
            cure = (
                f'Put a text that holds {self.separator!r} in "", or give --separator or --quote.'
            )
        raise UserError(
            f"Row {number} has {extent} cells, and the table has {self.named}. {cure} If the last "
            f"cells are all labels, give --label-column for each, from {self.named} to {extent}."
        )

    def _are_labels(self, cells: Sequence[object]) -> bool:
        """Says whether a row ends with labels, and not with the pieces of a text or with votes."""
        keys = [label_key(cell_text(cell)) for cell in cells]
        is_brief = all(count_words(key) < 6 for key in keys)
        return keys[0] in self.labels and is_brief and len(set(keys)) == len(keys)
