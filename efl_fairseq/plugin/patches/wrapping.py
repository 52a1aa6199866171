"""How a function of fairseq's is replaced."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any


def wrap(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces `owner.name` with a function that is given the original first."""
    stock = getattr(owner, name)

    def install(function: Callable[..., Any]) -> None:
        call = partial(function, stock)
        setattr(owner, name, wraps(stock)(lambda *args, **kwargs: call(*args, **kwargs)))

    return install
