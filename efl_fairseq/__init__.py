"""Entailment as Few-Shot Learner: a fairseq plugin, a command and scikit-learn estimators."""

import os

from efl_fairseq.errors import UserError

# An OpenMP thread spins for milliseconds before it sleeps. When another program has a core, that
# takes the time from the very thread that it waits for. These are read once, when torch is loaded.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    os.environ.setdefault("KMP_BLOCKTIME", "0")

# `typing` is slow to import, and `efl` cannot catch a Ctrl-C until this file has run.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from efl_fairseq.estimator import EntailmentClassifier, EntailmentRegressor
    from efl_fairseq.plugin.model import EflRobertaModel

__version__ = "0.2.0"
__all__ = ["EflRobertaModel", "EntailmentClassifier", "EntailmentRegressor", "UserError"]

# Imported on first use, so that `efl --help` and `efl check` never load torch.
_LAZY = {
    "EflRobertaModel": "efl_fairseq.plugin.model",
    "EntailmentClassifier": "efl_fairseq.estimator",
    "EntailmentRegressor": "efl_fairseq.estimator",
}


def __getattr__(name: str) -> "Any":
    from importlib import import_module

    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
