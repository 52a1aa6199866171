"""Defines the exception for a user's mistake, and puts a user's text safely in a message."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

# What a terminal obeys rather than shows: control codes, line separators and the marks that turn
# the direction of the text. Also what cannot be encoded, or put in XML.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# Room for a summary of a hundred labels, and still less than a screen.
_LONGEST_LINE = 2000
# Emphasis, code, links, images, table cells, formulas, entities, emoji codes and bare addresses.
# An underscore within a word, as in `card_arrival`, is none of those.
_MARKDOWN = re.compile(
    r"[\\`*\[\]|~$]|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|:(?=//|[\w+-]+:)|(?<=www)\.",
    re.IGNORECASE,
)
_LONGEST_CELL = 1000


class UserError(ValueError):
    """A mistake that the user can mend. The message names the cause and the cure."""


def printable(value: object, most: int = 80) -> str:
    """Returns one line that a terminal only shows: control codes are spelled out, as `\\x1b`.

    A text of over `most` characters loses its middle, since a message ends with its cure.
    """
    text = str(value)
    if len(text) > most:
        end = (most - 3) // 3
        text = f"{text[: most - 3 - end]}...{text[len(text) - end :]}"
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(message: object) -> str:
    """Makes each line of a message printable, and keeps the line breaks."""
    return "\n".join(printable(line, _LONGEST_LINE) for line in str(message).split("\n"))


def markdown_text(value: object) -> str:
    """Returns Markdown that only shows the text, for a table's cell or the middle of a line."""
    text = _MARKDOWN.sub(r"\\\g<0>", printable(" ".join(str(value).split()), _LONGEST_CELL))
    return text.replace("<", "&lt;")


@contextmanager
def plain_exit() -> Iterator[None]:
    """Ends a command with the message and status 2 in place of a traceback."""
    try:
        yield
    except UserError as error:
        print(f"error: {printable_lines(error)}", file=sys.stderr)
        raise SystemExit(2) from error


@contextmanager
def plain_divergence() -> Iterator[None]:
    """Turns a diverged training run into a UserError.

    fairseq meets a gradient that is not finite with a search for its source, which may itself
    fail, so the whole chain of exceptions is searched.
    """
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, FloatingPointError):
            cause = cause.__context__
        if cause is None:
            raise
        raise UserError(
            "Training diverged: its numbers are no longer finite. Lower the learning rate or, "
            "with fp16, choose another precision."
        ) from error


def listed(items: Iterable[object], most: int = 8) -> str:
    """Quotes a few items for a message."""
    items = list(items)
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(printable(repr(item)) for item in items[:most]) + more
