"""Finds the formulas of a workbook that read given cells, directly or through other formulas.

A workbook stores each formula's last result, and spreadsheet programs show that without computing
it again. So a result that our cells make untrue has to be taken out. All others must stay, since
programs such as pandas have nothing else to read. In doubt, a formula counts as reading a cell.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from openpyxl.formula.tokenizer import Token, Tokenizer, TokenizerError

from efl_fairseq.tables import xlsx
from efl_fairseq.tables.writers.xlsx_package import Area, Package, child
from efl_fairseq.tables.xlsx import NAMESPACE, Element

# These work out at run time which cells they read, as does `A1:INDEX(...)`.
_DYNAMIC = re.compile(r"(indirect|offset|.*:.*)\(")
# These can find a column by the text of its header.
_LOOKUP = re.compile(r"((?<!v)lookup|match|\bd(sum|count|counta|get|average|min|max))\(")
_CELLS = re.compile(r"\$?[a-z]{1,3}\$?[0-9]+|.+:.+")
_BEFORE_CALCULATION = ("sheets", "functionGroups", "externalReferences", "definedNames")


class Reference(NamedTuple):
    """Names an area of the sheet with this title in lower case, or of any sheet for None."""

    sheet: str | None
    area: Area

    def meets(self, other: "Reference") -> bool:
        return self.sheet in (None, other.sheet) and self.area.meets(other.area)


_ANYWHERE = Reference(None, Area(1, 1, xlsx.MAX_COLUMNS, xlsx.MAX_ROWS))


@dataclass(eq=False)
class Formula:
    """Holds a formula with its copies below it. An array's result takes up all of its `cells`."""

    title: str
    cells: Area
    text: str
    reads: list[Reference]
    is_array: bool

    def absorb(self, below: "Formula") -> bool:
        """Takes in the next row's formula if it is a copy, to spare a long column's memory."""
        is_copy = (
            below.cells.top == self.cells.bottom + 1
            and (below.cells.right, below.is_array) == (self.cells.right, self.is_array)
            and re.sub("[0-9]+", "", below.text) == re.sub("[0-9]+", "", self.text)
            and [each.sheet for each in below.reads] == [each.sheet for each in self.reads]
        )
        if is_copy:
            self.cells = _around(self.cells, below.cells)
            pairs = zip(self.reads, below.reads, strict=True)
            self.reads = [Reference(a.sheet, _around(a.area, b.area)) for a, b in pairs]
        return is_copy


def _around(*areas: Area) -> Area:
    lefts, tops, rights, bottoms = zip(*areas, strict=True)
    return Area(min(lefts), min(tops), max(rights), max(bottoms))


class Formulas:
    """Holds all the formulas in a workbook's cells."""

    def __init__(self, package: Package) -> None:
        self._package = package
        self._names = [(n.get("name").lower(), n.text or "") for n in package.defined_names]
        self._tables = {
            table.get("displayName").lower(): (title.lower(), table)
            for title, part in package.sheets.items()
            for table in package.tables(part)
        }
        self.all = [
            formula
            for title, part in package.sheets.items()
            if part in package.parts
            for formula in self._of_sheet(title, part)
        ]

    def find_by_header(self, title: str, column: int, header: int, name: str) -> bool:
        """Says whether a formula searches the header row, where it could find this column."""
        cell = Reference(title.lower(), Area(column, header, column, header))
        for formula in self.all:
            text = formula.text.lower()
            searches = f'"{name.lower()}"' in text or bool(_LOOKUP.search(text))
            for area in (each.area for each in formula.reads if each.meets(cell)):
                if area.left < area.right and (searches or area.top == area.bottom):
                    return True
        return False

    def reading(self, title: str, changed: Sequence[Area]) -> list[Formula]:
        """Returns the formulas whose results depend on the `changed` areas of a sheet."""
        pending = [Reference(title.lower(), area) for area in changed]
        unaffected = self.all
        affected: list[Formula] = []
        while pending:
            reference = pending.pop()
            hit = {f for f in unaffected if any(each.meets(reference) for each in f.reads)}
            unaffected = [formula for formula in unaffected if formula not in hit]
            pending += [Reference(formula.title.lower(), formula.cells) for formula in hit]
            affected += hit
        return affected

    def _of_sheet(self, title: str, part: str) -> Iterator[Formula]:
        above: dict[int, Formula] = {}
        with self._package.archive.open(part) as source:
            for number, row in xlsx.numbered_rows(xlsx.Stream(source, xlsx.ROW)):
                if next(row.iter(xlsx.FORMULA), None) is None:
                    continue
                for column, cell in xlsx.numbered_cells(row):
                    # The copies of a shared formula have no text, and lie in the first's `ref`.
                    if (element := cell.find(xlsx.FORMULA)) is not None and element.text:
                        formula = self._formula(
                            title, element, Area(column, number, column, number)
                        )
                        if column not in above or not above[column].absorb(formula):
                            above[column] = formula
                            yield formula

    def _formula(self, title: str, element: Element, cell: Area) -> Formula:
        cells = Area.of(element.get("ref")) if element.get("ref") else cell
        reads = list(self._reads(element.text, title.lower(), frozenset()))
        if element.get("t") == "shared":
            # Each copy's relative references move with it.
            wider, taller = cells.right - cells.left, cells.bottom - cells.top
            reads = [
                Reference(
                    sheet, area._replace(right=area.right + wider, bottom=area.bottom + taller)
                )
                for sheet, area in reads
            ]
        return Formula(title, cells, element.text, reads, element.get("t") == "array")

    def _reads(self, text: str, sheet: str, entered: frozenset[str]) -> Iterator[Reference]:
        """Yields what a formula on `sheet` reads. It lies inside the defined names `entered`."""
        try:
            tokens = Tokenizer(f"={text}").items
        except (TokenizerError, IndexError):
            yield _ANYWHERE
            return
        for token in tokens:
            value = token.value.lower()
            is_call = (token.type, token.subtype) == (Token.FUNC, Token.OPEN)
            if is_call and _DYNAMIC.fullmatch(value):
                yield _ANYWHERE
            elif is_call or token.subtype == Token.RANGE:
                name = value.rpartition("!")[2].removesuffix("(")
                meanings = [text for known, text in self._names if known == name]
                if name not in entered:
                    for meaning in meanings:
                        yield from self._reads(meaning, sheet, entered | {name})
                if not is_call and not meanings:
                    yield from self._operand(value, sheet)

    def _operand(self, value: str, sheet: str) -> Iterator[Reference]:
        if (name := value.partition("[")[0]) in self._tables:
            home, table = self._tables[name]
            area = Area.of(table.get("ref"))
            columns = enumerate(table.iter(f"{NAMESPACE}tableColumn"), area.left)
            named = [n for n, column in columns if f"[{column.get('name').lower()}]" in value]
            # The whole table is about to take in the added columns.
            named = named or [area.left, xlsx.MAX_COLUMNS]
            yield Reference(home, area._replace(left=min(named), right=max(named)))
            return
        title, _, cells = value.rpartition("!")
        if _CELLS.fullmatch(cells):
            title = title.removeprefix("'").removesuffix("'").replace("''", "'")
            try:
                # `First:Last!A1` reads several sheets.
                yield Reference(None if ":" in title else title or sheet, Area.of(cells.upper()))
            except ValueError:
                yield _ANYWHERE


def forget_results(formulas: Sequence[Formula], number: int, row: Element) -> None:
    """Takes the stored results of these formulas out of a row of their sheet."""
    for formula in formulas:
        left, top, right, bottom = formula.cells
        if not top <= number <= bottom:
            continue
        for column, cell in xlsx.numbered_cells(row):
            is_result = formula.is_array or cell.find(xlsx.FORMULA) is not None
            if left <= column <= right and is_result:
                cell.attrib.pop("t", None)
                cell[:] = cell.findall(xlsx.FORMULA)


def ask_for_calculation(package: Package) -> None:
    """Has Excel compute the formulas when it opens the file. LibreOffice needs no asking."""
    child(package.tree(package.book), "calcPr", _BEFORE_CALCULATION).set("fullCalcOnLoad", "1")
