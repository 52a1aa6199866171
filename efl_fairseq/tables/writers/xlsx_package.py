"""Edits a workbook as the zip file of XML parts that it is.

Parts that are not edited are copied as bytes, and a sheet's rows stream through. Loading a workbook
into openpyxl and saving it would hold every cell in memory, and lose charts, shapes, the saved
values of formulas and all else that it has no model of.
"""

import posixpath
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import IO, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

from lxml import etree
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.xml.constants import (
    ARC_CONTENT_TYPES,
    CONTYPES_NS,
    PKG_REL_NS,
    REL_NS,
    WORKSHEET_TYPE,
    XLSM,
    XLSX,
)

from efl_fairseq.tables import xlsx
from efl_fairseq.tables.xlsx import NAMESPACE, Element

_CHUNK = 1 << 20
# In characters: room for a score or a short label, and no more than a sixth of a screen.
_NARROWEST, _WIDEST = 12, 40
_MARK = "efl rows"


class Area(NamedTuple):
    """Holds a rectangle of cells, counted from 1."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, reference: str) -> "Area":
        """Reads a reference such as `A1`, `$A$1:$B$7`, `A:B` or `1:1`."""
        left, top, right, bottom = range_boundaries(reference)
        return cls(left or 1, top or 1, right or xlsx.MAX_COLUMNS, bottom or xlsx.MAX_ROWS)

    def __str__(self) -> str:
        left, right = get_column_letter(self.left), get_column_letter(self.right)
        return f"{left}{self.top}:{right}{self.bottom}"

    def meets(self, other: "Area") -> bool:
        shares_columns = self.left <= other.right and other.left <= self.right
        return shares_columns and self.top <= other.bottom and other.top <= self.bottom


def child(parent: Element, tag: str, after: Collection[str]) -> Element:
    """Returns the child with this tag. A missing one is put where the schema wants it."""
    if (element := parent.find(NAMESPACE + tag)) is None:
        element = parent.makeelement(NAMESPACE + tag)
        list(parent.iterchildren(*(NAMESPACE + name for name in after)))[-1].addnext(element)
    return element


class Link(NamedTuple):
    kind: str
    part: str
    element: Element


def serialised(root: Element) -> bytes:
    return bytes(etree.tostring(root, encoding="UTF-8", xml_declaration=True, standalone=True))


def _links_part(part: str) -> str:
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")


class Package:
    """Holds the parts of a workbook. `book` is the name of the main one."""

    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.parts = dict.fromkeys(name for name in archive.namelist() if name[-1] != "/")
        self._trees: dict[str, tuple[Element, bytes]] = {}
        self.book = self.linked("", "officeDocument")[0]

    def tree(self, part: str) -> Element:
        """Returns a part's XML. Changes to it are saved."""
        if part not in self._trees:
            parser = etree.XMLParser(resolve_entities=False)
            root = etree.fromstring(self.archive.read(part), parser)
            self._trees[part] = root, serialised(root)
        return self._trees[part][0]

    def _links(self, part: str) -> Iterator[Link]:
        if _links_part(part) in self.parts:
            for link in self.tree(_links_part(part)).findall("{*}Relationship"):
                target = posixpath.join("/", posixpath.dirname(part), link.get("Target"))
                kind = link.get("Type").rpartition("/")[2]
                yield Link(kind, posixpath.normpath(target).lstrip("/"), link)

    def linked(self, part: str, kind: str) -> list[str]:
        return [link.part for link in self._links(part) if link.kind == kind]

    @property
    def sheets(self) -> dict[str, str]:
        """Maps each sheet's title to its part, in the order of the tabs."""
        parts = {link.element.get("Id"): link.part for link in self._links(self.book)}
        tabs = self.tree(self.book).iterfind(f"{NAMESPACE}sheets/{NAMESPACE}sheet")
        return {tab.get("name"): parts.get(tab.get(f"{{{REL_NS}}}id"), "") for tab in tabs}

    @property
    def defined_names(self) -> list[Element]:
        return list(self.tree(self.book).iter(f"{NAMESPACE}definedName"))

    def tables(self, sheet_part: str) -> list[Element]:
        return [self.tree(part) for part in self.linked(sheet_part, "table")]

    def put_hidden_sheet(self, title: str, root: Element) -> None:
        """Adds a sheet after the others, or replaces the one that has this title."""
        part = self.sheets.get(title)
        if part is None:
            tabs = self.tree(self.book).find(f"{NAMESPACE}sheets")
            number = 1 + max(int(tab.get("sheetId")) for tab in tabs)
            target, link_id = f"worksheets/efl{number}.xml", f"efl{number}"
            part = posixpath.join(posixpath.dirname(self.book), target)
            tab = {"name": title, "sheetId": str(number), f"{{{REL_NS}}}id": link_id}
            etree.SubElement(tabs, f"{NAMESPACE}sheet", tab, state="hidden")
            links, types = self.tree(_links_part(self.book)), self.tree(ARC_CONTENT_TYPES)
            link = {"Id": link_id, "Type": f"{REL_NS}/worksheet", "Target": target}
            etree.SubElement(links, f"{{{PKG_REL_NS}}}Relationship", link)
            entry = {"PartName": f"/{part}", "ContentType": WORKSHEET_TYPE}
            etree.SubElement(types, f"{{{CONTYPES_NS}}}Override", entry)
        self.parts[part], self._trees[part] = None, (root, b"")

    def holds(self, pattern: re.Pattern[bytes]) -> bool:
        """Says whether any XML but the main part and the table of texts matches a short pattern."""
        passed_over = [self.book, *self.linked(self.book, "sharedStrings")]
        for part in self.archive.namelist():
            if part.endswith(".xml") and part not in passed_over:
                with self.archive.open(part) as source:
                    before = b""
                    while chunk := source.read(_CHUNK):
                        if pattern.search(before + chunk):
                            return True
                        before = chunk
        return False

    def drop(self, pattern: str) -> bool:
        """Leaves out the parts whose names match, and says whether there were any."""
        gone = {part for part in self.parts if re.search(pattern, part)}
        for link in (*self._links(""), *self._links(self.book)):
            if link.part in gone:
                link.element.getparent().remove(link.element)
        for entry in self._content_types(gone):
            entry.getparent().remove(entry)
        self.parts = {part: None for part in self.parts if part not in gone}
        return bool(gone)

    def _content_types(self, parts: set[str]) -> list[Element]:
        entries = self.tree(ARC_CONTENT_TYPES).findall("{*}Override")
        return [entry for entry in entries if entry.get("PartName").lstrip("/") in parts]

    def fit_ending(self, ending: str) -> None:
        """Makes the content type agree with the file's ending, or Excel would refuse the file."""
        for entry in self._content_types({self.book}):
            entry.set("ContentType", XLSM if ending.lower() == ".xlsm" else XLSX)

    @contextmanager
    def save(self, path: Path, rewritten: Collection[str]) -> Iterator[ZipFile]:
        """Writes all parts but the `rewritten`, which the caller adds to the archive."""
        with path.open("wb") as file, ZipFile(file, "w", ZIP_DEFLATED) as out:
            for part in self.parts:
                root, before = self._trees.get(part, (None, b""))
                if root is not None and serialised(root) != before:
                    out.writestr(part, serialised(root))
                elif part not in rewritten:
                    with self.archive.open(part) as source, out.open(part, "w") as target:
                        shutil.copyfileobj(source, target, _CHUNK)
            yield out


class Sheet:
    """Holds one sheet's XML. A first pass sees what it holds, and `save` copies it, row by row.

    `root` is the XML without its rows, and changes to it are saved. `width` and `formulas`, the
    columns that hold any, count only from the row `top` down.
    """

    def __init__(self, package: Package, title: str, top: int = 1) -> None:
        self.package, self.title, self.part = package, title, package.sheets[title]
        self.width = self.height = self._widest = 0
        self.formulas: set[int] = set()
        with package.archive.open(self.part) as source:
            rows = xlsx.Stream(source, xlsx.ROW)
            for number, row in xlsx.numbered_rows(rows):
                self.height = max(self.height, number)
                for column, cell in xlsx.numbered_cells(row):
                    is_formula = cell.find(xlsx.FORMULA) is not None
                    if number < top:
                        self._widest = max(self._widest, column)
                    elif is_formula:
                        self.formulas.add(column)
                    if number >= top and column > self.width and (is_formula or _is_filled(cell)):
                        self.width = column
        self.root = rows.root
        merged = (Area.of(each.get("ref")) for each in self.find("mergeCells/mergeCell"))
        self.width = max([self.width, *(each.right for each in merged if each.bottom >= top)])

    def find(self, path: str) -> list[Element]:
        return list(self.root.iterfind("/".join(NAMESPACE + tag for tag in path.split("/"))))

    def show_columns(self, first: int, names: Sequence[str]) -> None:
        """Unhides the columns, as people hide unused ones, and makes room for their names."""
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
            columns.append(self.root.makeelement(f"{NAMESPACE}col", place, customWidth="1"))
        for group in self.find("cols"):
            self.root.remove(group)
        if columns:
            group = etree.SubElement(self.root, f"{NAMESPACE}cols")
            group.extend(sorted(columns, key=lambda column: int(column.get("min"))))
            self.find("sheetData")[0].addprevious(group)

    def state_size(self, width: int, height: int) -> None:
        """Updates where the sheet says that it ends, since some readers stop there."""
        for size in self.find("dimension"):
            size.set("ref", str(Area(1, 1, max(width, self._widest), height)))

    @contextmanager
    def save(
        self,
        archive: ZipFile,
        *,
        shift: int = 0,
        edit: Callable[[int, Element], None] | None = None,
    ) -> Iterator[Callable[[int], Element]]:
        """Yields a function that gives the row with a number, to be changed. Numbers must rise.

        Every row that is there moves down by `shift`, and passes through `edit`.
        """
        self.find("sheetData")[0][:] = [etree.Comment(_MARK)]
        head, _, tail = serialised(self.root).partition(f"<!--{_MARK}-->".encode())
        with (
            archive.open(self.part, "w") as target,
            self.package.archive.open(self.part) as source,
        ):
            target.write(head)
            rows = _Rows(source, target, self.root.nsmap, shift, edit)
            yield rows.reach
            rows.copy_before(float("inf"))
            target.write(tail)


def _is_filled(cell: Element) -> bool:
    return bool(len(cell)) and bool("".join(cell.itertext()).strip())


class _Rows:
    """Copies rows from one stream to another, and makes those that are asked for and missing."""

    def __init__(
        self,
        source: IO[bytes],
        target: IO[bytes],
        prefixes: dict[str | None, str],
        shift: int,
        edit: Callable[[int, Element], None] | None,
    ) -> None:
        self._rows = xlsx.numbered_rows(xlsx.Stream(source, xlsx.ROW))
        self._row: Element | None = None
        self._target, self._prefixes, self._shift, self._edit = target, prefixes, shift, edit
        # lxml repeats the sheet's namespaces on an element that is written alone.
        self._repeated = [
            (f' xmlns:{prefix}="{name}"' if prefix else f' xmlns="{name}"').encode()
            for prefix, name in prefixes.items()
        ]
        self._new_row: Element = None
        self._advance()

    def reach(self, number: int) -> Element:
        self.copy_before(number)
        if self._number == number:
            return self._row
        self._new_row = etree.Element(xlsx.ROW, r=str(number), nsmap=self._prefixes)
        return self._new_row

    def copy_before(self, number: float) -> None:
        if self._new_row is not None:
            self._write(self._new_row)
            self._new_row = None
        while self._row is not None and self._number < number:
            self._write(self._row)
            self._advance()

    def _advance(self) -> None:
        self._number, self._row = next(self._rows, (-1, None))
        if self._row is None:
            return
        if self._edit:
            self._edit(self._number, self._row)
        self._number += self._shift
        self._row.set("r", str(self._number))
        if self._shift:
            for column, cell in list(xlsx.numbered_cells(self._row)):
                cell.set("r", f"{get_column_letter(column)}{self._number}")

    def _write(self, row: Element) -> None:
        xml = etree.tostring(row, encoding="utf-8", with_tail=False)
        for declaration in self._repeated:
            xml = xml.replace(declaration, b"", 1)
        self._target.write(xml)
