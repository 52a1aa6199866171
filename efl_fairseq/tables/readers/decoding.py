"""Bytes to lines of text, without holding the file in memory."""

import io
import re
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import chardet

from efl_fairseq.corpus.limits import MAX_TEXT_CHARACTERS
from efl_fairseq.errors import UserError

HEAD_BYTES = 1 << 16
# Room for a few columns at the limit, or for one written in JSON's six-character escapes.
MAX_LINE_CHARACTERS = 16 * MAX_TEXT_CHARACTERS

# Those that spreadsheets and editors write. The library knows mainframes' too.
_ENCODINGS = (
    "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1250 cp1251 cp1252 cp1253 cp1254 "
    "cp1255 cp1256 cp1257 cp874 koi8-r mac-roman cp932 euc-jp gb18030 big5 cp949"
)


class Replay(io.RawIOBase):
    """A stream that starts again from the head already read, as a pipe cannot."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._read = io.BytesIO(head), getattr(rest, "read1", rest.read)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def find_encoding(head: bytes, rest: IO[bytes], warnings: list[str]) -> str:
    found = chardet.detect(_sample(head, rest), include_encodings=_ENCODINGS.split())["encoding"]
    name = "utf-8" if found in (None, "ascii") else str(found)
    if not name.lower().startswith("utf"):
        warnings.append(
            f"The text is not UTF-8 and was read as {name}. If letters look wrong, give --encoding."
        )
    return name


def _sample(head: bytes, rest: IO[bytes]) -> bytes:
    """A file's first accent may come late. Of a pipe, only the head can be looked at."""
    if not rest.seekable():
        return head
    position, block = rest.tell(), head
    while block and block.isascii():
        block = rest.read(HEAD_BYTES)
    sample = block + rest.read(HEAD_BYTES) if block else head
    rest.seek(position)
    return sample


def open_text(head: bytes, rest: IO[bytes], encoding: str) -> IO[str]:
    """Bad bytes are let through as surrogates, so that `check_bytes` can name their line."""
    stream = io.BufferedReader(Replay(head, rest))
    return io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")


def check_bytes(text: str, line: int) -> None:
    """`line` is where `text` starts in its file."""
    if not text.isascii() and (bad := re.search("[\udc80-\udcff]", text)):
        line += text.count("\n", 0, bad.start())
        raise UserError(
            f"Line {line} has the byte {ord(bad[0]) & 0xFF:#x}, which does not fit the "
            "file's encoding. Save the file as UTF-8, or give --encoding (such as cp1252)."
        )


def read_lines(text: IO[str], limit: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
    """Lines with their ends. A limit of -1 is none."""
    for number, line in enumerate(iter(partial(text.readline, limit), ""), 1):
        if len(line) == limit:
            raise UserError(
                f"Line {number} is over the limit of {limit:,} characters. Shorten or split it."
            )
        check_bytes(line, number)
        # Files that were joined end to end have a byte-order mark at each join.
        yield line.removeprefix("\ufeff")
