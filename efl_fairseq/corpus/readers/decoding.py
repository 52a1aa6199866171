"""Bytes to lines of text, without holding the file in memory."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from efl_fairseq.corpus.limits import MAX_TEXT_CHARACTERS
from efl_fairseq.errors import UserError

HEAD_BYTES = 1 << 16
# Room for a few columns at the limit, or for one written in JSON's six-character escapes.
MAX_LINE_CHARACTERS = 16 * MAX_TEXT_CHARACTERS

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Left to itself, the library also picks encodings that no spreadsheet writes.
_USUAL = (
    "cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp1257 cp874 koi8_r mac_roman "
    "cp932 euc_jp gb18030 big5 euc_kr utf_16_le utf_16_be"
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
    """A file is judged to its end, since its first accent may come late. A pipe, by its head."""
    for mark, name in _MARKS:
        if head.startswith(mark):
            return name
    if head.count(0) > len(head) / 8:
        sample = head
    elif not (sample := _first_not_utf8(head, rest)):
        return "utf-8"
    name = _guess(sample)
    warnings.append(
        f"The text is not UTF-8 and was read as {name}. If letters look wrong, give --encoding."
    )
    return name


def _first_not_utf8(head: bytes, rest: IO[bytes]) -> bytes:
    decoder = codecs.getincrementaldecoder("utf-8")()
    position = rest.tell() if rest.seekable() else None
    block, accented = head, False
    try:
        while block:
            accented |= not decoder.decode(block).isascii()
            block = b"" if position is None else rest.read(HEAD_BYTES)
        decoder.decode(b"", final=position is not None)
    except UnicodeDecodeError as error:
        text = error.object.decode("utf-8", "replace")
        # A damaged UTF-8 file would be garbled throughout if read as anything else.
        is_damaged = accented or len(re.findall("[^\0-\x7f]", text)) > 2 * text.count("\ufffd")
        return b"" if is_damaged else error.object
    finally:
        if position is not None:
            rest.seek(position)
    return b""


def _guess(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    # A few accents among ASCII letters fit many code pages equally well, and the library then
    # picks any of them. Western Windows is by far the likeliest.
    runs = re.findall(rb"[\x80-\xff]+", sample)
    is_sparse = sum(map(len, runs)) < 1.6 * len(runs) and sample.count(0) <= len(sample) / 8
    if is_sparse and "\ufffd" not in sample.decode("cp1252", "replace"):
        return "cp1252"
    best = from_bytes(sample, cp_isolation=_USUAL.split()).best()
    if best is None:
        raise UserError("This is not a text file in a known encoding. If it is, give --encoding.")
    return best.encoding


def read_lines(text: IO[str], limit: int = MAX_LINE_CHARACTERS) -> Iterator[str]:
    """Lines with their ends. A limit of -1 is none."""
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


def open_text(head: bytes, rest: IO[bytes], encoding: str) -> IO[str]:
    """Bad bytes are let through as surrogates, so that `read_lines` can name their line."""
    stream = io.BufferedReader(Replay(head, rest))
    return io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")
