"""Rows of cells, from a delimited file or a sheet, to a table with named columns."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice

from efl_fairseq.corpus.cells import cell_text, name_rows
from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers.header import find_header
from efl_fairseq.tables.readers.options import ReadOptions
from efl_fairseq.tables.readers.table import HEAD_ROWS, GridRow, Row, Table, Tally


def grid_table(
    grid: Iterator[GridRow],
    options: ReadOptions,
    wanted: Collection[str],
    warnings: list[str],
    separator: str | None = None,
) -> Table:
    """`separator` is None for a sheet, whose cells cannot have slipped into other columns."""
    head = list(islice(grid, HEAD_ROWS))
    texts = [[cell_text(cell) for cell in cells] for _, cells in head]
    extent = max(map(_extent, texts), default=0)
    texts = [(row + [""] * extent)[:extent] for row in texts]
    at = find_header(texts, wanted, options.header)
    start = 0 if at is None else at + 1
    if titles := [head[index][0] for index in range(at or 0) if any(texts[index])]:
        warnings.append(f"Skipped {name_rows(titles)}, above the header.")
    if at is None and options.header is None and extent:
        warnings.append("The first row is read as data. If it names the columns, give --header.")
    body = [cells for (_, cells), row in zip(head[start:], texts[start:], strict=True) if any(row)]
    usual = Counter(map(len, body)).most_common(1)[0][0] if body else 0
    header = [] if at is None else texts[at][: _extent(texts[at])]
    if separator is None:
        width = max(map(_extent, texts[at or 0 :]), default=0)
    elif at is None:
        width = usual
    else:
        width = len(head[at][1])
        if usual == width + 1 and all(str(c[0]).isdigit() and _extent(c) > width for c in body):
            # R writes row numbers without a name above them.
            header, width = ["", *header], width + 1
    columns = _column_names(header, min(width, extent), warnings)
    if at is None and len(columns) == 1:
        columns = ["text"]
    shaper = _Shaper(columns, header, width, separator, "last" in options.label_columns)
    rows = shaper.rows(chain(head[start:], grid), warnings)
    return Table(columns, at is not None, rows, header_row=None if at is None else head[at][0])


def _extent(cells: Sequence[object]) -> int:
    """The number of cells up to the last that is not blank."""
    return next((n for n in range(len(cells), 0, -1) if cell_text(cells[n - 1])), 0)


def _column_names(header: list[str], width: int, warnings: list[str]) -> list[str]:
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        warnings.append(f"The header repeats {listed(twice)}. Later ones got their column number.")
    columns: dict[str, None] = {}
    for number, given in enumerate(header + [""] * (width - len(header)), 1):
        name = given or f"column_{number}"
        while name in columns:
            name = f"{name}_{number}"
        columns[name] = None
    return list(columns)


class _Shaper:
    """Fits each row to the columns, and accounts for those that do not fit."""

    def __init__(
        self, columns: list[str], header: list[str], width: int, separator: str | None, last: bool
    ) -> None:
        self.columns, self.header, self.width = columns, header, width
        self.separator, self.label_is_last = separator, last
        self.short, self.long, self.repeats = Tally(), Tally(), Tally()

    def rows(self, grid: Iterator[GridRow], warnings: list[str]) -> Iterator[Row]:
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
            if (
                1 < extent == len(self.header)
                and list(map(cell_text, cells[:extent])) == self.header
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
        self.repeats.report(warnings, "Skipped the header where it comes again, in {}.")
        self.short.report(warnings, "Cells are missing from {}, and were read as blank.")
        self.long.report(warnings, "Left out the extra cells before the last one in {}.")

    def _fit(self, number: int, cells: list[object], extent: int) -> list[object]:
        if self.separator is None:
            return cells
        named = len(self.header) or len(self.columns)
        if len(cells) < named:
            self.short.add(number)
        if len(cells) <= self.width or extent <= named:
            return cells
        if self.label_is_last:
            self.long.add(number)
            return [*cells[: len(self.columns) - 1], cells[extent - 1]]
        cure = (
            "Mend the row, or give --label-column last if each row ends with its label."
            if self.separator == "\t"
            else f"Put quotes around a text that holds {self.separator!r}, or give --separator."
        )
        raise UserError(f"Row {number} has {extent} cells, and the table has {named}. {cure}")
