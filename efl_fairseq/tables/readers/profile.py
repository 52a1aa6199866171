"""Keeps the old names until the labelling page imports from the package."""

from efl_fairseq.tables.readers.columns import Column, resolve
from efl_fairseq.tables.readers.columns import profile_table as profile

__all__ = ["Column", "profile", "resolve"]
