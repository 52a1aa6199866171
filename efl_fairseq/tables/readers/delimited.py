"""Reads CSV, TSV and their kin: finds the separator and the quote, and splits lines into cells."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers.grid import grid_table
from efl_fairseq.tables.readers.lines import NO_SEPARATOR, line_table
from efl_fairseq.tables.readers.names import is_known
from efl_fairseq.tables.readers.table import HEAD_ROWS, GridRow, Request, Table, Tally
from efl_fairseq.tables.values import unguard_formula

# Those that prose is least likely to hold come first, and win a tie.
_SEPARATORS = "\t;|,"
_OTHER_QUOTES = "'`~^"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?', re.IGNORECASE)
_TIGHT_SEPARATOR = re.compile("[,;|](?! )")


def delimited_table(
    head: list[str], rest: Iterator[str], form: str | None, request: Request
) -> Table:
    """Reads lines as a table. Where `form` is not "csv" or "tsv", they may be plain texts."""
    options, separator = request.options, request.options.separator
    if head and (hint := _EXCEL_HINT.fullmatch(head[0])):
        separator, head = separator or hint[1], head[1:]
    end = next((n for n, line in enumerate(head, 1) if line.strip().lower() == "@data"), 0)
    if end and head[0].startswith(("@", "%")):
        # Weka declares its columns above that line. The rows keep their numbers.
        separator, head = separator or ",", ["\n"] * end + head[end:]
    if form == "tsv" and any("\t" in line for line in head):
        separator = separator or "\t"
    # Most sentences hold commas, so what may be plain prose needs a header to be a table.
    is_prose = not options.columns and not any(map(_TIGHT_SEPARATOR.search, head))
    need_header = (form is None or is_prose) and options.header is None and not request.labelled
    filled = [line for line in head if line.strip()]
    others = [quote for quote in _OTHER_QUOTES if any(quote in line for line in filled)]
    for quote in [options.quote] if options.quote else [*others, '"']:
        mark = separator or _find_separator(filled, quote, request.wanted, need_header)
        if quote in ('"', options.quote) or _is_quoted_with(filled, mark, quote):
            break
    lines = chain(head, rest)
    if form is None and mark == NO_SEPARATOR:
        is_headed = len(head) > 1 and head[0].strip().strip(quote).lower() in {
            "text",
            *request.wanted,
        }
        if not is_headed:
            return line_table(lines, bool(options.header))
    if quote not in ('"', options.quote):
        request.warnings.append(
            f"The cells are taken to be quoted with {quote}. If it is text, give --quote '\"'."
        )
    return grid_table(_split_lines(lines, mark, quote, request.warnings), request, mark)


def _escape(lines: list[str], quote: str) -> str | None:
    """Returns the backslash where it escapes a quote, as it does in Weka's and MySQL's files."""
    return "\\" if quote != '"' and any(f"\\{quote}" in line for line in lines) else None


def _loose_rows(lines: list[str], separator: str, quote: str) -> list[list[str]]:
    dialect: dict[str, Any] = {
        "delimiter": separator,
        "quotechar": quote,
        "escapechar": _escape(lines, quote),
    }
    try:
        rows = list(csv.reader(lines, skipinitialspace=True, **dialect))
    except (csv.Error, ValueError):
        rows = [line.split(separator) for line in lines]
    return [row for row in rows if "".join(row).strip()]


def _usual_width(rows: list[list[str]]) -> tuple[int, float]:
    """Returns the commonest number of cells above one, and the share of rows that have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1).most_common(1)
    return (widths[0][0], widths[0][1] / len(rows)) if widths else (1, 0.0)


def _find_separator(
    lines: list[str], quote: str, wanted: Collection[str], need_header: bool
) -> str:
    """Returns the separator that gives even rows, best of all under a header of usual names."""
    if not lines or (lines[0].strip(f"{quote}\r\n").isalpha() and is_known(lines[0], wanted)):
        # One name alone heads one column, unless it is a title with a real header below.
        need_header = True
    scores = {}
    for separator in _SEPARATORS.replace(quote, ""):
        rows = _loose_rows(lines, separator, quote)
        width, share = _usual_width(rows)
        if separator == "\t":
            share = max(share, _usual_width([line.split("\t") for line in lines])[1])
        elif share < 0.5 and rows and min(map(len, rows)) > 1:
            # Rows that end with any number of labels are uneven, but every one has two cells.
            share = 0.5
        known = [sum(is_known(c, wanted) for c in row) if row[1:] else 0 for row in rows[:20]]
        has_one_name = bool(rows) and known[0] == 1 and len(rows[0]) == width and share > 0.8
        if has_one_name and need_header and separator != "\t":
            is_wordy = any(cell.count(" ") > 2 for cell in rows[0])
            has_one_name = not is_wordy and f"{separator} " not in lines[0]
        # Prose has "a question, a comment", so a header far from the top needs two names.
        has_names = any(n > 1 and (i == 0 or len(rows[i]) == width) for i, n in enumerate(known))
        if has_one_name or has_names:
            scores[separator] = 1 + share + has_names
        elif share >= (1 if need_header else 0.5) and (separator == "\t" or not need_header):
            scores[separator] = share
    return max(scores, key=scores.__getitem__, default=NO_SEPARATOR)


def _is_quoted_with(lines: list[str], separator: str, quote: str) -> bool:
    """Says whether `quote` surrounds cells in nearly every row, or wherever a cell needs it."""

    def surrounded(mark: str) -> list[str]:
        mark, between = re.escape(mark), re.escape(separator)
        cell = re.compile(f"(?:^|{between}) ?{mark}(.*?){mark} ?(?={between}|$)")
        return [match[1] for line in lines if (match := cell.search(line[:2000].rstrip()))]

    cells = surrounded(quote)
    if len(cells) <= len(surrounded('"')):
        return False
    shares = [_usual_width(_loose_rows(lines, separator, mark))[1] for mark in (quote, '"')]
    is_doubled = quote == "'" and any(re.search(r"\w''\w", cell) for cell in cells)
    return len(cells) >= max(2, 0.8 * (len(lines) - 1)) or shares[0] > shares[1] or is_doubled


def _split_lines(
    lines: Iterator[str], separator: str, quote: str, warnings: list[str]
) -> Iterator[GridRow]:
    """Numbers the rows as a spreadsheet shows them: a line break in a text starts no row."""
    if separator == " ":
        yield from enumerate((line.strip().split(maxsplit=1) for line in lines), 1)
        return
    head = list(islice(lines, HEAD_ROWS))
    splitter = _Splitter(head, separator, quote)
    for number, cells in enumerate(splitter.rows(chain(head, lines)), 1):
        yield number, [unguard_formula(cell) for cell in cells]
    splitter.mended.report(warnings, "A quote that does not pair up was kept as text in {}.")


class _Splitter:
    """Splits lines into cells, and reads a row whose quotes do not pair up as well as it can."""

    def __init__(self, head: list[str], separator: str, quote: str) -> None:
        self.separator, self.quote, self.mended = separator, quote, Tally()
        self.escape = _escape(head, quote)
        self.width = _usual_width(_loose_rows(head, separator, quote))[0]
        wide = [line for line in head if separator in line]
        self.spaced = bool(wide) and all(f"{separator} " in line for line in wide)
        self.spaced &= not wide or wide[0].count(separator) == wide[0].count(f"{separator} ")
        self.may_be_bare, self.bare_lead = (separator, quote) == ("\t", '"'), 0
        if self.may_be_bare:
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
            if self.quote not in line:
                yield self._plain(line)
                continue
            taken: list[str] = []
            cells = self._quoted(chain([line], following(taken)))
            if (self.may_be_bare and self._is_bare([line, *taken], cells)) or cells is None:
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
            quotechar=self.quote,
            strict=True,
            skipinitialspace=self.spaced,
            escapechar=escape or self.escape,
        )
        try:
            return next(reader)
        except csv.Error:
            return None

    def _is_bare(self, lines: list[str], cells: list[str] | None) -> bool:
        """Says whether the quotes in a row of TSV are part of its text.

        Excel and pandas quote a cell that needs it, and most other programs never quote. A row that
        reads well both ways follows the rows that did not.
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
        if self.may_be_bare:
            return self._plain(line)
        quote, separator = re.escape(self.quote), re.escape(self.separator)
        unpadded = re.sub(f"({quote}) +(?={separator}|[\r\n]|$)", r"\1", line)
        readings = [self._quoted([unpadded]), self._quoted([line], "\\")]
        if self.quote == "'":
            # People who quote with apostrophes seldom double the one in "can't".
            readings.append(self._quoted([re.sub(r"(?<=\w)'(?=[\w ])", "''", unpadded)]))
        for cells in readings:
            if cells and len(cells) == self.width:
                return cells
        if len(cells := self._plain(line)) != self.width:
            raise UserError(
                f"Row {number} has a quote that does not pair up, so its cells cannot be told "
                f"apart. Put the text in quotes and write each {self.quote} inside it twice."
            )
        self.mended.add(number)
        return cells
