"""Moved to `job`."""

from efl_fairseq.training.job import run_fairseq

__all__ = ["run_fairseq"]
