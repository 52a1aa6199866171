"""The user's workbook with columns added to one sheet, and all else as it was."""

import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from lxml import etree
from openpyxl.utils import get_column_letter

from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables import xlsx
from efl_fairseq.tables.readers import Record, Rows
from efl_fairseq.tables.writers.naming import Names
from efl_fairseq.tables.writers.workbook import cells, limits, ranges
from efl_fairseq.tables.writers.workbook.package import Package
from efl_fairseq.tables.writers.workbook.sheet import Sheet

# The parts of a sheet that name no cell, or none that matters, so that its rows can move.
_PLACELESS = {
    *("sheetPr", "dimension", "sheetViews", "sheetFormatPr", "cols", "sheetData", "phoneticPr"),
    *("printOptions", "pageMargins", "pageSetup", "headerFooter"),
}
_DAMAGE = (BadZipFile, zlib.error, etree.XMLSyntaxError, LookupError, TypeError, ValueError)


@contextmanager
def open_whole(
    source: Path,
    place: Path,
    ending: str,
    rows: Rows,
    added: Sequence[str],
    filled: Collection[str],
    fixed: Collection[str],
) -> Iterator[Callable[[Record, Mapping[str, object]], None]]:
    """The arguments are `open_copy`'s. `place` will get the file ending `ending`."""
    with ExitStack() as stack:
        try:
            package = Package(stack.enter_context(ZipFile(source)))
            _fit_package(package, ending, rows.warnings)
            layout = _Layout(package, rows, added, filled, fixed)
            reach = stack.enter_context(layout.sheet.save(place, shift=layout.shift))
        except UserError:
            raise
        # Reading the rows did not touch the parts that are only copied.
        except _DAMAGE as error:
            raise UserError(
                f"{source} is damaged and cannot be copied. Save it again, or write CSV."
            ) from error
        if layout.header:
            layout.put_header(reach(layout.header))

        def write(record: Record, values: Mapping[str, object]) -> None:
            if record.row not in layout.totals:
                layout.put(reach(record.row + layout.shift), record, values)

        yield write


def _fit_package(package: Package, ending: str, warnings: list[str]) -> None:
    package.fit_ending(ending)
    if ending.lower() != ".xlsm" and package.drop("/vbaProject[^/]*$"):
        warnings.append("An xlsx file cannot hold the workbook's macros. To keep them, write xlsm.")
    if package.drop("^_xmlsignatures/"):
        warnings.append(
            "The workbook's digital signature does not hold for a copy, and is left out."
        )


class _Layout:
    """Where the added columns go. Making it prepares all of the sheet but its rows."""

    def __init__(
        self,
        package: Package,
        rows: Rows,
        added: Sequence[str],
        filled: Collection[str],
        fixed: Collection[str],
    ) -> None:
        self.sheet = sheet = Sheet(package, rows.sheet or "", rows.header_row or 1)
        self.warnings, self.header, self.shift = rows.warnings, rows.header_row, 0
        self.given = {name: number for number, name in enumerate(rows.columns, 1)}
        if self.header is None and self._can_move():
            self.header = self.shift = 1
        tables = [t for t in ranges.tables(sheet) if ranges.bounds(t)[3] >= (self.header or 1)]
        self.first = 1 + max([sheet.width, len(self.given), *(ranges.bounds(t)[2] for t in tables)])

        # Formulas are never written over, so new values for such a column get one of their own.
        computed = [name for name, number in self.given.items() if number in sheet.formulas]
        added = [*(name for name in filled if name in computed), *added]
        shared = [name for name in added if name in self.given]
        used = [name for name in shared if name in computed or ranges.is_referred_to(sheet, name)]
        self.names = Names.of(self.given, added, {*fixed, *used})
        self.added = {name: number for number, name in enumerate(added, self.first)}
        self.renamed = {self.given[old]: new for old, new in self.names.given.items() if old != new}
        ours, last = list(self.names.added.values()), self.first + len(added) - 1
        limits.check_header(ours, last)
        size = package.archive.getinfo(sheet.part).file_size
        limits.check_size(size, len(added) * sheet.height)

        sheet.show_columns(self.first, ours)
        sheet.state_size(last, sheet.height + self.shift)
        self.totals: set[int] = set()
        if self.header:
            ranges.widen_filter(sheet, self.header, last)
        for table in tables:
            self._fit_table(table, ours)
        if self.header is None:
            self.warnings.append(
                "The sheet has no header, and adding one would move cells that are referred to. "
                f"From column {get_column_letter(self.first)} on, it now has {listed(ours)}."
            )
        for name in used:
            self.warnings.append(
                f"The workbook computes or refers to its column {listed([name])}, so the new one "
                f"is called {listed([self.names.added[name]])}."
            )

    def _can_move(self) -> bool:
        sheet, package = self.sheet, self.sheet.package
        tags = {etree.QName(child).localname for child in sheet.root.iterchildren("{*}*")}
        names = list(package.tree(package.book).iter(f"{xlsx.NAMESPACE}definedName"))
        is_alone = len(package.sheets) == 1 and not names and not sheet.has_formulas
        return is_alone and tags <= _PLACELESS and sheet.height < xlsx.MAX_ROWS

    def _fit_table(self, table: xlsx.Element, ours: list[str]) -> None:
        _, top, _, bottom = ranges.bounds(table)
        is_headed = top == self.header and table.get("headerRowCount") != "0"
        if is_headed:
            ranges.rename(table, self.renamed)
        if table.get("totalsRowCount", "0") != "0":
            self.totals.add(bottom)
        if not (is_headed and ranges.widen_table(table, self.first, ours)):
            self.warnings.append(
                f"The new columns could not join the table {listed([table.get('displayName')])}. "
                "Resize it to take them in before you sort it."
            )

    def put_header(self, row: xlsx.Element) -> None:
        """The new names look like the last of the old."""
        old = [cell for n, cell in xlsx.numbered_cells(row) if n < self.first and len(cell)]
        style = old[-1].get("s") if old else None
        theirs = {n: self.names.given[name] for name, n in self.given.items()}
        cells.put(row, theirs if self.shift else self.renamed, {})
        self._put_added(row, self.names.added)
        for number, cell in xlsx.numbered_cells(row):
            if style and self.first <= number < self.first + len(self.added):
                cell.set("s", style)

    def put(self, row: xlsx.Element, record: Record, values: Mapping[str, object]) -> None:
        changed = {
            self.given[name]: value
            for name, value in values.items()
            if name not in self.added and value != record.fields.get(name)
        }
        if changed:
            cells.put(row, changed, {})
        self._put_added(row, values)

    def _put_added(self, row: xlsx.Element, values: Mapping[str, object]) -> None:
        for number, cell in xlsx.numbered_cells(row):
            # An empty cell's style might show a score as a date.
            if self.first <= number < self.first + len(self.added):
                cell.attrib.pop("s", None)
        cells.put(row, {number: values.get(name) for name, number in self.added.items()}, {})
