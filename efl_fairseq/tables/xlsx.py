"""What reading and writing share of the xlsx format: its limits, rows and escapes."""

import re
from collections.abc import Iterator
from typing import IO, Any

from lxml import etree
from openpyxl.utils import column_index_from_string

MAX_ROWS, MAX_COLUMNS, MAX_CELL_CHARACTERS = 1_048_576, 16_384, 32_767
NAMESPACE = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
ROW, CELL, VALUE, FORMULA, INLINE, RUN, TEXT = (
    NAMESPACE + name for name in ("row", "c", "v", "f", "is", "r", "t")
)

Element = Any

# Only the escapes that a writer needs. pandas and openpyxl store `a_x0041_b` as it is, and mean it.
_ESCAPE = re.compile("_x((?i:00[01][0-9a-f]|005f|fff[ef]))_")
_LIKE_ESCAPE = re.compile("(?<=_)(?=x[0-9A-Fa-f]{4})")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_SPACE = "{http://www.w3.org/XML/1998/namespace}space"


class Stream:
    """The elements with one tag, each freed after its turn. `root` is then the rest of the XML."""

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
    """A row or a cell that does not state its place follows the one before."""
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
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text) if "_x" in text else text


def read_text(item: Element) -> str:
    """A stored string, without its phonetic guide."""
    texts = (child.find(TEXT) if child.tag == RUN else child for child in item)
    return "".join(unescape(t.text or "") for t in texts if t is not None and t.tag == TEXT)


def write_text(item: Element, text: str) -> None:
    """A text that looks like an escape is cut into runs there.

    The usual cure, `_x005F_`, would show in pandas and openpyxl, which leave escapes as they are.
    """
    runs = _LIKE_ESCAPE.split(re.sub("[\ud800-\udfff]", "\ufffd", text))
    for run in runs:
        element = etree.SubElement(etree.SubElement(item, RUN) if runs[1:] else item, TEXT)
        element.text = _NOT_IN_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", run)
        if run != run.strip():
            element.set(_SPACE, "preserve")
