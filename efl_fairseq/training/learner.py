"""Moved to `fine_tuning`."""

from efl_fairseq.training.fine_tuning import tune_embedder

__all__ = ["tune_embedder"]
