"""CSV, TSV and their kin: the separator, and quotes that may or may not be quoting."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice

from efl_fairseq.errors import UserError
from efl_fairseq.tables.formulas import unguard_formula
from efl_fairseq.tables.readers.decoding import MAX_LINE_CHARACTERS
from efl_fairseq.tables.readers.names import is_known
from efl_fairseq.tables.readers.table import HEAD_ROWS, GridRow, Tally

# Those that prose is least likely to hold come first, and win a tie.
SEPARATORS = "\t;|,"
# Stands for the separator of a file with one column, whose cells may still be quoted.
NO_SEPARATOR = "\ud800"
EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?', re.IGNORECASE)


def _loose_rows(lines: list[str], separator: str) -> list[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    try:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        rows = [line.split(separator) for line in lines]
    return [row for row in rows if "".join(row).strip()]


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """The commonest number of cells above one, and the share of rows that have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1).most_common(1)
    return (widths[0][0], widths[0][1] / len(rows)) if widths else (1, 0.0)


def find_separator(lines: list[str], wanted: Collection[str], *, need_header: bool) -> str:
    """The separator that gives even rows, best of all under a header of usual names."""
    filled = [line for line in lines if line.strip()]
    if not filled or (filled[0].strip('"\r\n').isalpha() and is_known(filled[0], wanted)):
        # One name alone heads one column, unless it is a title with a real header below.
        need_header = True
    scores = {}
    for separator in SEPARATORS:
        rows = _loose_rows(filled, separator)
        width, share = _usual_width(rows)
        if separator == "\t":
            share = max(share, _usual_width([line.split("\t") for line in filled])[1])
        # Prose has "a question, a comment", so a header far from the top needs two names.
        names = [sum(is_known(c, wanted) for c in row) * (len(row) > 1) for row in rows[:20]]
        first = bool(rows) and names[0] == 1 and len(rows[0]) == width and share > 0.8
        if need_header and separator != "\t":
            first = first and not any(cell.count(" ") > 2 for cell in rows[0])
            first = first and f"{separator} " not in filled[0]
        titled = any(n > 1 and (i == 0 or len(rows[i]) == width) for i, n in enumerate(names))
        if first or titled:
            scores[separator] = 1 + share + titled
        elif share >= (1 if need_header else 0.5) and (separator == "\t" or not need_header):
            scores[separator] = share
    return max(scores, key=scores.__getitem__, default=NO_SEPARATOR)


def split_lines(lines: Iterator[str], separator: str, warnings: list[str]) -> Iterator[GridRow]:
    """Rows are numbered as a spreadsheet shows them: a line break in a text starts no row."""
    head = list(islice(lines, HEAD_ROWS))
    if separator == " ":
        for number, line in enumerate(chain(head, lines), 1):
            yield number, list(line.strip().split(maxsplit=1))
        return
    splitter = _Splitter(head, separator)
    for number, cells in enumerate(splitter.rows(chain(head, lines)), 1):
        yield number, [unguard_formula(cell) for cell in cells]
    splitter.mended.report(warnings, "A quote that does not pair up was kept as text in {}.")


class _Splitter:
    def __init__(self, head: list[str], separator: str) -> None:
        self.separator, self.mended = separator, Tally()
        self.width = _usual_width(_loose_rows(head, separator))[0]
        wide = [line for line in head if separator in line]
        self.spaced = bool(wide) and all(f"{separator} " in line for line in wide)
        self.spaced &= not wide or wide[0].count(separator) == wide[0].count(f"{separator} ")
        self.bare_lead = 0
        if separator == "\t":
            if _usual_width(plain := [line.split("\t") for line in head])[1] > 0.9:
                self.width = _usual_width(plain)[0]
            # A first pass, so that the first rows too are read with the evidence of the head.
            deque(self.rows(iter(head)), maxlen=0)

    def rows(self, lines: Iterator[str]) -> Iterator[list[str]]:
        returned: deque[str] = deque()

        def following(taken: list[str]) -> Iterator[str]:
            while (line := returned.popleft() if returned else next(lines, None)) is not None:
                taken.append(line)
                yield line

        number = 0
        while (line := next(following([]), None)) is not None:
            number += 1
            if '"' not in line:
                yield self._plain(line)
                continue
            taken: list[str] = []
            cells = self._quoted(chain([line], following(taken)))
            if (self.separator == "\t" and self._is_bare([line, *taken], cells)) or cells is None:
                returned.extendleft(reversed(taken))
                cells = self._mend(line, number)
            yield cells

    def _plain(self, line: str) -> list[str]:
        cells = line.rstrip("\r\n").split(self.separator)
        return [cell.lstrip(" ") for cell in cells] if self.spaced else cells

    def _quoted(self, lines: Iterable[str], escape: str | None = None) -> list[str] | None:
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            strict=True,
            skipinitialspace=self.spaced,
            escapechar=escape,
        )
        try:
            return next(reader)
        except csv.Error:
            return None

    def _is_bare(self, lines: list[str], cells: list[str] | None) -> bool:
        """Excel and pandas quote a TSV cell that needs it. Most other programs never quote.

        A row that reads well both ways follows the rows that did not.
        """
        whole = [line.count("\t") + 1 == self.width for line in lines if line.strip()]
        if cells is None or (all(whole) and (len(whole) > 1 or len(cells) != self.width)):
            self.bare_lead += 1
            return True
        if len(lines) > 1 or not all(whole):
            self.bare_lead -= 1
            return False
        if '""' in lines[0]:
            self.bare_lead -= 1
        elif any('"' in cell for cell in cells):
            self.bare_lead += 1
        return self.bare_lead > 0

    def _mend(self, line: str, number: int) -> list[str]:
        if self.separator == "\t":
            return self._plain(line)
        unpadded = re.sub(f'" +(?={re.escape(self.separator)}|[\r\n]|$)', '"', line)
        for cells in (self._quoted([unpadded]), self._quoted([line], "\\")):
            if cells and len(cells) == self.width:
                return cells
        if len(cells := self._plain(line)) != self.width:
            raise UserError(
                f"Row {number} has a quote that does not pair up, so its cells cannot be told "
                'apart. Put the text in quotes and write each " inside it as "".'
            )
        self.mended.add(number)
        return cells
