"""JSON text to values: a whole document, a value a line, or the items of an array one by one."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, count
from typing import IO, Any

from efl_fairseq.corpus.limits import MAX_NESTING
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers.decoding import HEAD_BYTES, MAX_LINE_CHARACTERS, check_bytes

Values = Iterator[tuple[int, Any]]

# Hand-made files have raw tabs and line breaks in their strings.
_DECODER = json.JSONDecoder(strict=False)
_SPACE = re.compile("[ \t\r\n\ufeff]*")
_AFTER_ITEM = re.compile(r"[ \t\r\n]*[,\]]")


@contextmanager
def _explained(line: int, column: int = 0) -> Iterator[None]:
    """`line` and `column` are where the text that is parsed starts in its file."""
    try:
        yield
    except RecursionError:
        raise UserError(
            f"The JSON from line {line} is nested more than {MAX_NESTING} deep, which is the limit."
        ) from None
    except json.JSONDecodeError as error:
        raise UserError(
            f"Line {line + error.lineno - 1} is not valid JSON at column "
            f"{error.colno + column * (error.lineno == 1)} ({error.msg.removesuffix(' at')}). "
            "Mend it, or give --input-format if it is not JSON."
        ) from None
    except UserError:
        raise
    except ValueError:
        raise UserError(f"The JSON from line {line} has a number too long to read.") from None


def _shallow(value: Any, most: int = MAX_NESTING) -> Any:
    level = [value]
    for _ in range(most + 1):
        nested = [v.values() if type(v) is dict else v for v in level if type(v) in (dict, list)]
        if not nested:
            return value
        level = list(chain.from_iterable(nested))
    raise RecursionError


def parse_json(text: str, line: int = 1) -> Any:
    with _explained(line):
        return _shallow(_DECODER.decode(text))


def is_json(text: str) -> bool:
    try:
        parse_json(text)
    except UserError:
        return False
    return True


def line_values(lines: Iterable[str]) -> Values:
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield number, parse_json(line.rstrip(), number)


def array_values(text: IO[str]) -> Values:
    """The items of the array that `text` holds, with one of them in memory at a time.

    Streaming parsers refuse the NaN that pandas and Python write, so the standard one is fed.
    """
    window = _Window(text)
    window.take()
    closed = window.peek() == "]" and window.take() == "]"
    for number in () if closed else count(1):
        yield number, window.item()
        if window.take() == "]":
            break
    if window.peek():
        with _explained(window.line, window.column):
            raise json.JSONDecodeError("Extra data", window.held, window.at)


class _Window:
    """`held` is the part of the text in memory. It starts at `line` and `column`."""

    def __init__(self, text: IO[str]) -> None:
        self.text, self.held, self.at, self.line, self.column = text, "", 0, 1, 0

    def _slide(self) -> bool:
        """Drops what has been parsed and reads on, unless the text has ended."""
        if not (more := self.text.read(max(HEAD_BYTES, len(self.held) - self.at))):
            return False
        gone, self.held, self.at = self.held[: self.at], self.held[self.at :] + more, 0
        self.line += gone.count("\n")
        self.column = self.column * ("\n" not in gone) + len(gone.rpartition("\n")[2])
        check_bytes(self.held, self.line)
        return True

    def peek(self) -> str:
        """The next character after any space, or nothing at the end."""
        while True:
            self.at = space.end() if (space := _SPACE.match(self.held, self.at)) else self.at
            if self.at < len(self.held) or not self._slide():
                return self.held[self.at : self.at + 1]

    def take(self) -> str:
        character = self.peek()
        self.at += 1
        return character

    def item(self) -> Any:
        """An item that does not parse may only be cut off by the window's end."""
        self.peek()
        while True:
            with _explained(self.line, self.column):
                try:
                    value, end = _DECODER.raw_decode(self.held, self.at)
                    if not _AFTER_ITEM.match(self.held, end):
                        raise json.JSONDecodeError("Expecting ',' delimiter", self.held, end)
                    self.at = end
                    return _shallow(value, MAX_NESTING - 1)
                except json.JSONDecodeError:
                    if len(self.held) - self.at > MAX_LINE_CHARACTERS:
                        raise UserError(
                            f"The JSON from line {self.line} is broken, or has a row over the "
                            f"limit of {MAX_LINE_CHARACTERS:,} characters. Mend or shorten it."
                        ) from None
                    if not self._slide():
                        raise
