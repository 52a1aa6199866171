"""Moved to `loading`."""

from efl_fairseq.classifier.loading import from_files, to_files  # noqa: F401
