"""Every repair to fairseq and its dependencies. No installed file of theirs is edited.

`startup` makes `import fairseq` work, and runs when the interpreter starts. The others mend
training and validation, and are applied when the plugin is loaded.
"""

import logging
import warnings
from importlib import import_module

from efl_fairseq.plugin.patches.startup import install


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
