"""One sheet's XML: a first pass to see what it holds, and a second that copies it, row by row."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import IO

from lxml import etree
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.cell_range import CellRange

from efl_fairseq.tables import xlsx
from efl_fairseq.tables.writers.workbook.package import Package, serialised

# In characters: room for a score or a short label, and no more than a sixth of a screen.
_NARROWEST, _WIDEST = 12, 40
_MARK = "efl rows"


class Sheet:
    """`root` is the XML without its rows, and changes to it are saved.

    `width` and `formulas`, the columns that hold any, count only from the row `top` down.
    """

    def __init__(self, package: Package, title: str, top: int) -> None:
        self.package, self.part = package, package.sheets[title]
        self.width = self.height = 0
        self.formulas: set[int] = set()
        self.has_formulas = False
        with package.archive.open(self.part) as source:
            rows = xlsx.Stream(source, xlsx.ROW)
            for number, row in xlsx.numbered_rows(rows):
                self.height = max(self.height, number)
                for column, cell in xlsx.numbered_cells(row):
                    is_formula = cell.find(xlsx.FORMULA) is not None
                    self.has_formulas |= is_formula
                    if number >= top and is_formula:
                        self.formulas.add(column)
                    if number >= top and column > self.width and (is_formula or _is_filled(cell)):
                        self.width = column
        self.root = rows.root
        merged = (CellRange(each.get("ref")) for each in self.find("mergeCells/mergeCell"))
        self.width = max([self.width, *(each.max_col for each in merged if each.max_row >= top)])

    def find(self, path: str) -> list[xlsx.Element]:
        return list(self.root.iterfind("/".join(xlsx.NAMESPACE + tag for tag in path.split("/"))))

    def show_columns(self, first: int, names: Sequence[str]) -> None:
        """Makes them wide enough for their names. People often hide all the unused columns."""
        last = first + len(names) - 1
        columns = []
        for old in self.find("cols/col"):
            start, end = int(old.get("min")), int(old.get("max"))
            for low, high in ((start, min(end, first - 1)), (max(start, last + 1), end)):
                if low <= high:
                    columns.append(copy(old))
                    columns[-1].attrib.update({"min": str(low), "max": str(high)})
        for number, name in enumerate(names, first):
            width = min(max(len(name) + 4, _NARROWEST), _WIDEST)
            place = {"min": str(number), "max": str(number), "width": str(width)}
            columns.append(self.root.makeelement(f"{xlsx.NAMESPACE}col", place, customWidth="1"))
        for group in self.find("cols"):
            self.root.remove(group)
        if columns:
            group = etree.SubElement(self.root, f"{xlsx.NAMESPACE}cols")
            group.extend(sorted(columns, key=lambda column: int(column.get("min"))))
            self.find("sheetData")[0].addprevious(group)

    def state_size(self, width: int, height: int) -> None:
        """Some readers stop where the sheet says that it ends."""
        for size in self.find("dimension"):
            stated = CellRange(size.get("ref"))
            corner = get_column_letter(max(width, stated.max_col))
            size.set("ref", f"A1:{corner}{max(height, stated.max_row)}")

    @contextmanager
    def save(self, path: Path, *, shift: int = 0) -> Iterator[Callable[[int], xlsx.Element]]:
        """Yields a function that gives the row with a number, to be changed. Numbers must rise.

        Every row that is there moves down by `shift`.
        """
        self.find("sheetData")[0][:] = [etree.Comment(_MARK)]
        head, _, tail = serialised(self.root).partition(f"<!--{_MARK}-->".encode())
        with (
            self.package.save(path, self.part) as target,
            self.package.archive.open(self.part) as source,
        ):
            target.write(head)
            rows = _Rows(source, target, self.root.nsmap, shift)
            yield rows.reach
            rows.copy_before(float("inf"))
            target.write(tail)


def _is_filled(cell: xlsx.Element) -> bool:
    return bool(len(cell)) and bool("".join(cell.itertext()).strip())


class _Rows:
    def __init__(
        self, source: IO[bytes], target: IO[bytes], prefixes: dict[str | None, str], shift: int
    ) -> None:
        self._rows = xlsx.numbered_rows(xlsx.Stream(source, xlsx.ROW))
        self._row: xlsx.Element | None = None
        self._target, self._prefixes, self._shift = target, prefixes, shift
        # lxml repeats the sheet's namespaces on an element that is written alone.
        self._repeated = [
            f' xmlns{":" * bool(prefix)}{prefix or ""}="{name}"'.encode()
            for prefix, name in prefixes.items()
        ]
        self._made: xlsx.Element = None
        self._advance()

    def reach(self, number: int) -> xlsx.Element:
        self.copy_before(number)
        if self._number == number:
            return self._row
        self._made = etree.Element(xlsx.ROW, r=str(number), nsmap=self._prefixes)
        return self._made

    def copy_before(self, number: float) -> None:
        if self._made is not None:
            self._write(self._made)
            self._made = None
        while self._row is not None and self._number < number:
            self._write(self._row)
            self._advance()

    def _advance(self) -> None:
        self._number, self._row = next(self._rows, (-1, None))
        if self._row is None:
            return
        self._number += self._shift
        self._row.set("r", str(self._number))
        if self._shift:
            for column, cell in list(xlsx.numbered_cells(self._row)):
                cell.set("r", f"{get_column_letter(column)}{self._number}")

    def _write(self, row: xlsx.Element) -> None:
        xml = etree.tostring(row, encoding="utf-8", with_tail=False)
        for declaration in self._repeated:
            xml = xml.replace(declaration, b"", 1)
        self._target.write(xml)
