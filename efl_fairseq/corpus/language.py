"""Moved to `cells`."""

from efl_fairseq.corpus.cells import HINT, looks_foreign  # noqa: F401
