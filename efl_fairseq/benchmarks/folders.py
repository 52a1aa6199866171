"""Moved to `splits`."""

from efl_fairseq.benchmarks.splits import find_tasks as find
from efl_fairseq.benchmarks.splits import load_task as load

__all__ = ["find", "load"]
