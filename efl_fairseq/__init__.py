"""Entailment as Few-Shot Learner: a fairseq plugin, a command and scikit-learn estimators."""

from efl_fairseq.errors import UserError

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
