"""Writes xlsx: the user's workbook with columns added to one sheet, or a new one of one sheet."""

import datetime
import errno
import io
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from lxml import etree
from openpyxl import Workbook
from openpyxl.cell import Cell
from openpyxl.utils import get_column_letter

from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables import xlsx
from efl_fairseq.tables.output_columns import LABEL, SOURCE, ColumnNames
from efl_fairseq.tables.readers import Record, Rows
from efl_fairseq.tables.values import flat
from efl_fairseq.tables.writers import xlsx_cells as cells
from efl_fairseq.tables.writers import xlsx_ranges as ranges
from efl_fairseq.tables.writers.formats import WriteRecord
from efl_fairseq.tables.writers.xlsx_formulas import Formulas, ask_for_calculation, forget_results
from efl_fairseq.tables.writers.xlsx_package import Area, Package, Sheet

_TITLE = "predictions"
_NUMBER_FORMATS = {
    datetime.date: "yyyy-mm-dd",
    datetime.datetime: "yyyy-mm-dd h:mm:ss",
    datetime.time: "h:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}
# The parts of a sheet that name no cell, or none that matters, so that its rows can move.
_PLACELESS = {
    *("sheetPr", "dimension", "sheetViews", "sheetFormatPr", "cols", "sheetData", "phoneticPr"),
    *("printOptions", "pageMargins", "pageSetup", "headerFooter"),
}
_DAMAGE = (BadZipFile, zlib.error, etree.XMLSyntaxError, LookupError, TypeError, ValueError)


@contextmanager
def open_workbook(
    source: Path | None,
    place: Path,
    path: Path,
    rows: Rows,
    records: Iterable[Record],
    names: ColumnNames,
    choices: Sequence[str],
) -> Iterator[WriteRecord]:
    """Yields a function that writes a record to `place`, which will get the name `path`.

    `records` are the `rows`, read ahead. If they are a sheet of the file `source`, that is copied.
    """
    is_sheet, added = rows.sheet is not None and any(records), list(names.added)
    cure = "To keep the whole workbook, name its file rather than pipe it in."
    with ExitStack() as stack:
        write = None
        try:
            if source and is_sheet:
                whole = _open_whole(source, place, path.suffix, rows, added, choices)
                write = stack.enter_context(whole)
        except ranges.Unsortable:
            # A labelling project has its own copy of the workbook, which its user cannot mend.
            if SOURCE not in added:
                raise
            cure = "Its filter or table could not take in the new columns."
        if write is None:
            cells.check_fit(records, names.columns)
            write = stack.enter_context(_open_new(place, path.suffix, names, choices))
            if is_sheet:
                rows.warnings.append(
                    f"{path} has the values of the sheet {rows.sheet!r} and nothing else. {cure}"
                )
        yield _cutting_long_texts(write, rows.warnings)


@contextmanager
def _open_new(
    place: Path, ending: str, names: ColumnNames, choices: Sequence[str]
) -> Iterator[WriteRecord]:
    """Yields a function that writes one row of a new workbook, whose name will have `ending`."""
    columns = names.columns
    package, styles = _empty_workbook()
    package.fit_ending(ending)
    sheet, count = Sheet(package, _TITLE), 1
    sheet.show_columns(1, columns)
    sheet.root.remove(sheet.find("dimension")[0])
    if choices:
        ranges.add_drop_down(sheet, columns.index(names.added[LABEL]) + 1, 2, choices)
    with package.save(place, [sheet.part]) as archive, sheet.save(archive) as reach:

        def write(record: Record, values: Mapping[str, object]) -> None:
            nonlocal count
            count += 1
            cells.put(reach(count), dict(enumerate(names.cells(record.fields, values), 1)), styles)

        cells.put(reach(1), dict(enumerate(columns, 1)), styles)
        yield write


def _empty_workbook() -> tuple[Package, cells.Styles]:
    book, buffer = Workbook(), io.BytesIO()
    book.active.title, book.active.freeze_panes = _TITLE, "A2"
    styles = {}
    for kind, number_format in _NUMBER_FORMATS.items():
        cell = Cell(book.active)
        cell.number_format = number_format
        styles[kind] = cell.style_id
    try:
        book.save(buffer)
    except etree.SerialisationError as error:
        raise OSError(errno.ENOSPC, "There is no room in the temporary folder") from error
    return Package(ZipFile(buffer)), styles


def _cutting_long_texts(write: WriteRecord, warnings: list[str]) -> WriteRecord:
    """Wraps `write` to cut an added text that no cell holds, since it is too late to refuse it."""
    remark = "Some added texts were cut to what an xlsx cell holds. Other formats keep them whole."

    def cut(value: object) -> object:
        if not isinstance(text := flat(value), str) or cells.fitted(text) == text:
            return value
        if remark not in warnings:
            warnings.append(remark)
        return cells.fitted(text)

    return lambda record, values: write(record, {name: cut(v) for name, v in values.items()})


@contextmanager
def _open_whole(
    source: Path, place: Path, ending: str, rows: Rows, added: Sequence[str], choices: Sequence[str]
) -> Iterator[WriteRecord]:
    """Yields a function that adds a record's values to a copy of the workbook `source`."""
    with ExitStack() as stack:
        try:
            package = Package(stack.enter_context(xlsx.Archive(source)))
            _fit_package(package, ending, rows.warnings)
            layout = _Layout(package, rows, added)
            layout.prepare_sheet(choices)
            reach = stack.enter_context(layout.save(place))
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
                layout.put(reach(record.row + layout.shift), values)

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
    """Decides where the added columns go in the user's sheet, and puts them there.

    Those of an earlier run are `refilled`, and the others are `appended`, from column `first` to
    `last`. Both map a name to a column's number. `shift` is 1 if a header has to be put in.
    `texts` is the area of the texts and their header.
    """

    def __init__(self, package: Package, rows: Rows, added: Sequence[str]) -> None:
        self.sheet = sheet = Sheet(package, rows.sheet or "", rows.header_row or 1)
        self.formulas = Formulas(package)
        self.warnings, self.header, self.shift = rows.warnings, rows.header_row, 0
        if self.header is None and self._can_move():
            self.header = self.shift = 1
        self.given = {name: number for number, name in enumerate(rows.columns, 1)}
        places = [self.given.get(name, 1) for name in rows.text_columns] or [1]
        self.texts = Area(min(places), self.header or 1, max(places), sheet.height)
        self.tables = {
            table: area
            for table in package.tables(sheet.part)
            if (area := Area.of(table.get("ref"))).bottom >= (self.header or 1)
        }
        self.totals = {
            a.bottom for t, a in self.tables.items() if t.get("totalsRowCount", "0") != "0"
        }
        self.names = self._name_columns(added)

        existing = {self.names.given[name]: number for name, number in self.given.items()}
        self.refilled = {n: existing[new] for n, new in self.names.added.items() if new in existing}
        self.first = 1 + max(
            [sheet.width, len(self.given), *(a.right for a in self.tables.values())]
        )
        new = (name for name in added if name not in self.refilled)
        self.appended = {name: number for number, name in enumerate(new, self.first)}
        self.last = self.first + len(self.appended) - 1
        self.renamed = {self.given[old]: new for old, new in self.names.given.items() if old != new}
        self.style = ranges.unlocked_style(sheet)

    def _can_move(self) -> bool:
        sheet, package = self.sheet, self.sheet.package
        tags = {etree.QName(child).localname for child in sheet.root.iterchildren("{*}*")}
        is_alone = len(package.sheets) == 1 and not package.defined_names and not sheet.formulas
        return is_alone and tags <= _PLACELESS and sheet.height < xlsx.MAX_ROWS

    def _name_columns(self, added: Sequence[str]) -> ColumnNames:
        """Names the columns so that no formula is written over, and none finds another column."""
        sheet, columns = self.sheet, list(self.given)
        computed = [name for name, number in self.given.items() if number in sheet.formulas]
        # A table's columns must differ in more than letter case.
        naming = partial(ColumnNames.of, computed=computed, ignore_case=bool(self.tables))
        needed = [
            name
            for name, new in naming(columns, added).given.items()
            if new != name
            if ranges.is_named_in_table_or_pivot(sheet, name)
            or self.formulas.find_by_header(sheet.title, self.given[name], self.header or 1, name)
        ]
        names = naming(columns, added, needed=needed)
        for name, new in names.added.items():
            if new != name and new not in self.given:
                self.warnings.append(
                    f"The workbook computes or refers to its column {listed([name])}, so the new "
                    f"one is called {listed([new])}."
                )
        return names

    def prepare_sheet(self, choices: Sequence[str]) -> None:
        """Changes all of the sheet but its rows."""
        sheet, titles = self.sheet, [self.names.added[name] for name in self.appended]
        cells.check_header(titles, self.last)
        size = sheet.package.archive.getinfo(sheet.part).file_size
        cells.check_size(size, len(titles) * sheet.height)
        sheet.state_size(self.last, sheet.height + self.shift)
        for table, area in self.tables.items():
            if area.top == self.header and table.get("headerRowCount") != "0":
                ranges.rename_table_columns(table, self.renamed)
            if titles and area.meets(self.texts):
                ranges.widen_table(table, self.texts, self.first, titles)
        if titles:
            sheet.show_columns(self.first, titles)
            ranges.drop_validations(sheet, self.first, self.last)
            ranges.widen_ranges(sheet, self.texts, self.first, self.last, self.warnings)
        if choices:
            column = (self.refilled | self.appended)[LABEL]
            ranges.add_drop_down(sheet, column, (self.header or 0) + 1, choices)
        if self.header is None:
            self.warnings.append(
                "The sheet has no header, and adding one would move cells that are referred to. "
                f"From column {get_column_letter(self.first)} on, it now has {listed(titles)}."
            )

    @contextmanager
    def save(self, place: Path) -> Iterator[Callable[[int], xlsx.Element]]:
        """Writes the workbook as `Sheet.save` does, less the results that our cells make untrue."""
        package, top = self.sheet.package, self.header or 1
        changed = [Area(n, top, n, top) for n in self.renamed]
        for number in (*self.refilled.values(), *self.appended.values()):
            changed.append(Area(number, top, number, self.sheet.height))
        if stale := self.formulas.reading(self.sheet.title, changed):
            ask_for_calculation(package)
            self.warnings.append(
                "Some formulas may read the new cells. They have no result until a spreadsheet "
                "program opens the workbook."
            )

        def forgetting(title: str) -> Callable[[int, xlsx.Element], None]:
            return partial(forget_results, [formula for formula in stale if formula.title == title])

        others = [Sheet(package, title) for title in {f.title for f in stale} - {self.sheet.title}]
        with package.save(place, [sheet.part for sheet in (*others, self.sheet)]) as archive:
            for sheet in others:
                with sheet.save(archive, edit=forgetting(sheet.title)):
                    pass
            edit = forgetting(self.sheet.title)
            with self.sheet.save(archive, shift=self.shift, edit=edit) as reach:
                yield reach

    def put_header(self, row: xlsx.Element) -> None:
        """Writes the names that are new or changed. The new ones look like the last of the old."""
        old = [cell for n, cell in xlsx.numbered_cells(row) if n < self.first and len(cell)]
        style = old[-1].get("s") if old else None
        theirs = {number: self.names.given[name] for name, number in self.given.items()}
        cells.put(row, theirs if self.shift else self.renamed, {})
        self._append(row, self.names.added, style)

    def put(self, row: xlsx.Element, values: Mapping[str, object]) -> None:
        if self.refilled:
            cells.put(
                row, {n: values.get(name) for name, n in self.refilled.items()}, {}, self.style
            )
        self._append(row, values, self.style)

    def _append(self, row: xlsx.Element, values: Mapping[str, object], style: str | None) -> None:
        for number, cell in xlsx.numbered_cells(row):
            # An empty cell's style might show a score as a date.
            if self.first <= number <= self.last:
                cell.attrib.pop("s", None)
        cells.put(row, {n: values.get(name) for name, n in self.appended.items()}, {}, style)
