"""The one exception for a user's mistake."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """A mistake that the user can mend. The message names the cause and the cure."""


@contextmanager
def plain_exit() -> Iterator[None]:
    """Ends a command with the message and status 2 in place of a traceback."""
    try:
        yield
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(2) from error


def listed(items: Iterable[object], most: int = 8) -> str:
    """Quotes a few items for a message."""
    shown = [repr(item) for item in items]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more
