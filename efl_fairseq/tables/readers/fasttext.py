"""fastText's lines, in which any word that starts with `__label__` is a label."""

import re
from collections.abc import Iterator

from efl_fairseq.tables.readers.table import Row, Table

PREFIX = "__label__"
# fastText's own example script leaves a comma between the label and the text.
_LABEL = re.compile(rf"(?<!\S){PREFIX}\S+?(?=,?(?:\s|$))(?: ?,(?!\S))?[ \t]*")
_AT_AN_END = re.compile(rf"\A\s*{PREFIX}[^\s,;|]+,?(\s|\Z)|\s{PREFIX}[^\s,;|\"]+\s*\Z")
_IN_A_CELL = re.compile(rf'[,;|"]{PREFIX}')


def is_fasttext(head: list[str]) -> bool:
    """Lines with as many tabs each are a table, whose label cells may have the prefix too."""
    if any(map(_IN_A_CELL.search, head)):
        return False
    filled = [line for line in head if line.strip()]
    tabs = {line.strip().count("\t") for line in filled}
    marked = sum(PREFIX in line and bool(_AT_AN_END.search(line)) for line in filled)
    # doccano exports the rows that nobody has labelled yet as bare texts.
    return marked > len(filled) / 20 and (tabs == {0} or len(tabs) > 1)


def fasttext_table(lines: Iterator[str], keep_blank: bool) -> Table:
    def rows() -> Iterator[Row]:
        for number, line in enumerate(lines, 1):
            if keep_blank or line.strip():
                labels = " ".join(word.rstrip(", \t") for word in _LABEL.findall(line))
                yield Row(number, {"label": labels, "text": _LABEL.sub("", line).strip()})

    return Table(["label", "text"], True, rows(), format="fastText")


def prefixed_labels(cell: str) -> tuple[str, ...] | None:
    """The labels of a cell that holds nothing but labels with the prefix."""
    if not cell.startswith(PREFIX):
        return None
    return tuple(PREFIX + name.strip(" \t,;|") for name in cell.split(PREFIX)[1:])
