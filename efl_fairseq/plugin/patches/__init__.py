"""Repairs to fairseq and its dependencies, made in memory. No installed file is edited.

`startup` makes `import fairseq` work, and runs when the interpreter starts. The other modules mend
fairseq's commands, trainer and checkpoints when the plugin is loaded. Other tasks train as before.
"""

import logging
import warnings
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

from efl_fairseq.plugin.patches.startup import install


def wrap(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces `owner.name` with the decorated function, which is given the original first."""
    stock = getattr(owner, name)

    def replace(patch: Callable[..., Any]) -> None:
        setattr(owner, name, wraps(stock)(lambda *args, **kwargs: patch(stock, *args, **kwargs)))

    return replace


def _import_fairseq() -> None:
    # The .pth file has not run in a process that began before the install, such as a notebook.
    install()
    # The import would point the root logger at standard output, unless it has a handler.
    root, placeholder = logging.getLogger(), logging.NullHandler()
    root.addHandler(placeholder)
    try:
        # Its old syntax and torch calls draw warnings that a user can do nothing about.
        with warnings.catch_warnings(action="ignore"):
            import_module("fairseq")
    finally:
        root.removeHandler(placeholder)


_import_fairseq()
