"""Holds what reading and writing share of xlsx: its archive, limits, rows and escapes."""

import io
import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from typing import IO, Any
from zipfile import ZipFile, ZipInfo

from lxml import etree
from openpyxl.utils import column_index_from_string

MAX_ROWS, MAX_COLUMNS, MAX_CELL_CHARACTERS = 1_048_576, 16_384, 32_767
NAMESPACE = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
ROW, CELL, VALUE, FORMULA, INLINE, RUN, TEXT = (
    NAMESPACE + name for name in ("row", "c", "v", "f", "is", "r", "t")
)

Element = Any

# Only the escapes that a writer needs, which include the two halves of an emoji. pandas and
# openpyxl store `a_x0041_b` as it is, and mean it.
_ESCAPE = re.compile(r"_x((?i:00[01][\da-f]|005f|fff[ef]|d[89ab][\da-f]{2}__xd[c-f][\da-f]{2}))_")
_LIKE_ESCAPE = re.compile("(?<=_)(?=x[0-9A-Fa-f]{4})")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_STRICT = re.compile(rb'(=["\']http://)purl\.oclc\.org/ooxml/(\w+)/([\w/]+)')


class Archive(ZipFile):
    """Reads a workbook's parts as most programs write them, whatever else the standard allows.

    Strict Open XML gets the usual namespaces, and a link gets the letter case of the part's name.
    """

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {name.lower(): name for name in self.namelist()}

    @cached_property
    def _is_strict(self) -> bool:
        with super().open("_rels/.rels") as links:
            return bool(_STRICT.search(links.read()))

    def getinfo(self, name: str) -> ZipInfo:
        return super().getinfo(self._spellings.get(name.lower(), name))

    def open(self, name: str | ZipInfo, *args: Any, **kwargs: Any) -> IO[bytes]:
        part, stream = name if isinstance(name, str) else name.filename, super().open(name)
        if not (part.endswith(".rels") or (part.endswith(".xml") and self._is_strict)):
            return stream

        def relink(link: re.Match[bytes]) -> bytes:
            folder = posixpath.dirname(posixpath.dirname(part))
            target = posixpath.normpath(posixpath.join("/", folder, link[1].decode()))[1:]
            spelt = self._spellings.get(target.lower(), target)
            return link[0] if spelt == target else f'Target="/{spelt}"'.encode()

        with stream:
            xml = _STRICT.sub(_transitional, stream.read()).replace(b' conformance="strict"', b"")
        return io.BytesIO(re.sub(rb'Target="([^"]*)"', relink, xml) if ".rels" in part else xml)


def _transitional(strict: re.Match[bytes]) -> bytes:
    name = strict[3].replace(b"Properties", b"-properties")
    return b"%sschemas.openxmlformats.org/%s/2006/%s" % (strict[1], strict[2], name)


class Stream:
    """Yields the elements with one tag, each freed after its turn. `root` is then the rest."""

    def __init__(self, source: IO[bytes], tag: str) -> None:
        self._events = etree.iterparse(source, tag=tag, resolve_entities=False)

    def __iter__(self) -> Iterator[Element]:
        before = None
        for _, element in self._events:
            # The parser may still add to the newest element's tail, so that one stays a turn.
            if before is not None:
                before.getparent().remove(before)
            yield element
            element.clear()
            before = element
        if before is not None:
            before.getparent().remove(before)

    @property
    def root(self) -> Element:
        return self._events.root


def numbered_rows(rows: Stream) -> Iterator[tuple[int, Element]]:
    """Yields each row with its number. One that does not state it follows the one before."""
    number = 0
    for row in rows:
        number = int(float(row.get("r", number + 1)))
        yield number, row


def numbered_cells(row: Element) -> Iterator[tuple[int, Element]]:
    column = 0
    for cell in row.iterchildren(CELL):
        letters = cell.get("r", "").rstrip("0123456789")
        column = column_index_from_string(letters) if letters else column + 1
        yield column, cell


def unescape(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        return bytes.fromhex(escape[1].lower().replace("__x", "")).decode("utf-16-be")

    return _ESCAPE.sub(character, text) if "_x" in text else text


def read_text(item: Element) -> str:
    """Returns a stored string, without its phonetic guide."""
    texts = (child.find(TEXT) if child.tag == RUN else child for child in item)
    return "".join(unescape(t.text or "") for t in texts if t is not None and t.tag == TEXT)


def write_text(item: Element, text: str) -> None:
    """Stores a string. A text that looks like an escape is cut into runs there.

    The usual cure, `_x005F_`, would show in pandas and openpyxl, which leave escapes as they are.
    """
    runs = _LIKE_ESCAPE.split(re.sub("[\ud800-\udfff]", "\ufffd", text))
    for run in runs:
        element = etree.SubElement(etree.SubElement(item, RUN) if runs[1:] else item, TEXT)
        element.text = _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", run)
        if run != run.strip():
            element.set(_SPACE, "preserve")
