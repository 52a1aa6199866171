"""A workbook as the zip file of parts that it is. Parts that are not edited are copied as bytes."""

import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

from lxml import etree
from openpyxl.xml.constants import ARC_CONTENT_TYPES, REL_NS, XLSM, XLSX

from efl_fairseq.tables.xlsx import NAMESPACE, Element

_CHUNK = 1 << 20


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
    def __init__(self, archive: ZipFile) -> None:
        self.archive = archive
        self.parts = dict.fromkeys(name for name in archive.namelist() if name[-1] != "/")
        self._trees: dict[str, tuple[Element, bytes]] = {}
        self.book = self.linked("", "officeDocument")[0]

    def tree(self, part: str) -> Element:
        """Changes to it are saved."""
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
        """Each title with its part, in the order of the tabs."""
        parts = {link.element.get("Id"): link.part for link in self._links(self.book)}
        tabs = self.tree(self.book).iterfind(f"{NAMESPACE}sheets/{NAMESPACE}sheet")
        return {tab.get("name"): parts.get(tab.get(f"{{{REL_NS}}}id"), "") for tab in tabs}

    def holds(self, pattern: re.Pattern[bytes]) -> bool:
        """Whether any XML but the table of texts matches a short pattern."""
        texts = self.linked(self.book, "sharedStrings")
        for part in self.parts:
            if part.endswith(".xml") and part not in texts:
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
        """Excel refuses a file whose ending says xlsx and whose content says xlsm or template."""
        for entry in self._content_types({self.book}):
            entry.set("ContentType", XLSM if ending.lower() == ".xlsm" else XLSX)

    @contextmanager
    def save(self, path: Path, rewritten: str) -> Iterator[IO[bytes]]:
        """Yields the stream for the one part that the caller writes."""
        with path.open("wb") as file, ZipFile(file, "w", ZIP_DEFLATED) as out:
            for part in self.parts:
                root, before = self._trees.get(part, (None, b""))
                if root is not None and serialised(root) != before:
                    out.writestr(part, serialised(root))
                elif part != rewritten:
                    with self.archive.open(part) as source, out.open(part, "w") as target:
                        shutil.copyfileobj(source, target, _CHUNK)
            with out.open(rewritten, "w") as target:
                yield target
