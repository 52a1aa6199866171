"""Moved to `errors`."""

from efl_fairseq.errors import markdown_text  # noqa: F401
