"""Decodes a stream into lines, and reads the formats with a text a line: plain, and fastText's."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO, Any

import chardet

from efl_fairseq.corpus.cells import MAX_TEXT_CHARACTERS
from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers.table import Request, Row, Table

HEAD_BYTES = 1 << 16
# Room for a few columns at the limit, or for one written in JSON's six-character escapes.
MAX_LINE_CHARACTERS = 16 * MAX_TEXT_CHARACTERS
# Stands for the separator of a file with one column, whose cells may still be quoted.
NO_SEPARATOR = "\ud800"
FASTTEXT_PREFIX = "__label__"

# Those that spreadsheets and editors write. The library knows mainframes' too.
_ENCODINGS = (
    "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1250 cp1251 cp1252 cp1253 cp1254 "
    "cp1255 cp1256 cp1257 cp874 koi8-r mac-roman cp932 euc-jp gb18030 big5 cp949"
)
_BETWEEN_LABELS = re.compile(r"(__label__[^\s,;|]+)[,;|](?=__label__)")
_LABEL_AT_AN_END = re.compile(r'\A"?\s*__label__[^\s,;|]+,?(\s|\Z)|\s__label__[^\s,;|"]+\s*\Z')
_LABEL_IN_A_CELL = re.compile(
    r'[,;|]"?__label__|\A"__label__[^"]*"[,;|\t]|\A(__label__[^\s,;|]+ )+__label__[^\s,;|]+[,;|]\S'
)


class Replay(io.RawIOBase):
    """Starts a stream again from the head that was already read, as a pipe cannot."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._read = io.BytesIO(head), getattr(rest, "read1", rest.read)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def find_encoding(head: bytes, rest: IO[bytes], warnings: list[str]) -> str:
    guess = chardet.detect(_sample(head, rest), include_encodings=_ENCODINGS.split())["encoding"]
    name = "utf-8" if guess in (None, "ascii") else str(guess)
    if not name.lower().startswith("utf"):
        warnings.append(
            f"The text is not UTF-8 and was read as {name}. If letters look wrong, give --encoding."
        )
    return name


def _sample(head: bytes, rest: IO[bytes]) -> bytes:
    """Returns the first part of a file that is not ASCII. Of a pipe, it has only the head."""
    if not rest.seekable():
        return head
    position, block = rest.tell(), head
    while block and block.isascii():
        block = rest.read(HEAD_BYTES)
    sample = block + rest.read(HEAD_BYTES) if block else head
    rest.seek(position)
    return sample


def read_lines(
    head: bytes, rest: IO[bytes], encoding: str, limit: int = MAX_LINE_CHARACTERS
) -> Iterator[str]:
    """Yields the lines with their ends. A limit of -1 is none."""
    # Any cell that fits a line must also get through the csv module.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    stream = io.BufferedReader(Replay(head, rest))
    # Bad bytes are let through as surrogates, so that their line can be named.
    text = io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")
    for number, line in enumerate(iter(partial(text.readline, limit), ""), 1):
        if len(line) == limit:
            raise UserError(
                f"Line {number} is over the limit of {limit:,} characters. Shorten or split it."
            )
        if not line.isascii() and (bad := re.search("[\udc80-\udcff]", line)):
            raise UserError(
                f"Line {number} has the byte {ord(bad[0]) & 0xFF:#x}, which does not fit the "
                "file's encoding. Save the file as UTF-8, or give --encoding (such as cp1252)."
            )
        # Files that were joined end to end have a byte-order mark at each join.
        yield line.removeprefix("\ufeff")


def line_table(lines: Iterator[str], named: bool) -> Table:
    """Makes a row of every line, blank or not, so that output lines up with input."""
    name = (next(lines, "").strip() if named else "") or "text"
    numbered = enumerate(lines, 1 + named)
    return Table([name], named, (Row(n, {name: line.rstrip("\r\n")}) for n, line in numbered))


def is_fasttext(head: list[str]) -> bool:
    """Says whether the lines are fastText's, and not a table whose cells have its prefix."""
    filled = [_BETWEEN_LABELS.sub(r"\1 ", line) for line in head if line.strip()]
    marked = [line for line in filled if FASTTEXT_PREFIX in line]
    if any(map(_LABEL_IN_A_CELL.search, marked)):
        return False
    tabs = {line.strip().count("\t") for line in filled}
    # doccano exports the rows that nobody has labelled yet as bare texts.
    is_marked = sum(bool(_LABEL_AT_AN_END.search(line)) for line in marked) > len(filled) / 20
    return is_marked and (tabs == {0} or len(tabs) > 1)


def fasttext_table(head: list[str], rest: Iterator[str], request: Request) -> Table:
    """Reads lines in which any word that starts with `__label__` is a label.

    doccano writes them as one column of CSV, with spaces in labels, and a space or the comments
    after each text.
    """
    lines: Iterator[str] = chain(head, rest)
    records = [record for record in _unquoted(head) if FASTTEXT_PREFIX in record][:-1] or head[:1]
    is_padded = all(line.rstrip("\r\n").endswith(" ") or " __comment__" in line for line in records)
    if is_padded or any(line.startswith('"__label__') for line in head):
        lines = _unquoted(lines)
    spaced = _spaced_labels(list(_unquoted(head))) if is_padded else []
    if spaced:
        request.warnings.append(f"Read {listed(spaced)} as labels of several words.")
    # fastText's own example script leaves a comma between the label and the text.
    name = "|".join([*map(re.escape, sorted(spaced, key=len, reverse=True)), r"\S+?"])
    label = re.compile(rf"(?<!\S)__label__(?:{name})(?=,?(?:\s|$))(?: ?,(?!\S))?[ \t]*")

    def rows() -> Iterator[Row]:
        for number, line in enumerate(lines, 1):
            if line.strip() or not request.labelled:
                line = _BETWEEN_LABELS.sub(r"\1 ", line.partition(" __comment__")[0])
                labels = " ".join(word.rstrip(", \t") for word in label.findall(line))
                yield Row(number, {"label": labels, "text": label.sub("", line).strip()})

    return Table(["label", "text"], True, rows(), format="fastText")


def _unquoted(lines: Iterator[str] | list[str]) -> Iterator[str]:
    lines = iter(lines)
    for line in lines:
        is_quoted = line.startswith(('"__label__', '" '))
        reader = csv.reader(chain([line], lines), delimiter=NO_SEPARATOR)
        yield next(reader)[0] if is_quoted else line


def _spaced_labels(records: list[str]) -> list[str]:
    """Finds the labels whose first word is always followed by more, and then by a new sentence."""
    following: dict[str, list[list[str]]] = defaultdict(list)
    for record in records:
        pieces = record.split(FASTTEXT_PREFIX)[1:]
        for words in filter(None, map(str.split, pieces)):
            # A label that another follows ends there, as if before a capital.
            following[words[0]].append([*words[1:5], "."])
    labels = []
    for first, rests in following.items():
        for size in (1, 2, 3):
            endings = Counter(" ".join(rest[:size]) for rest in rests)
            is_name = all(
                re.fullmatch(r"[\w&/ -]+", ending) and (count > 1 or ending.islower())
                for ending, count in endings.items()
            )
            if is_name and not any(rest[size][0].islower() for rest in rests):
                labels += [f"{first} {ending}" for ending in endings]
                break
    return labels
