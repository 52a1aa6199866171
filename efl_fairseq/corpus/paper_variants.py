"""Moved to `spec`."""

from efl_fairseq.corpus.spec import (  # noqa: F401
    BINARY_HEADS,
    BINARY_HEADS_HELP,
    NEGATIVES,
    NEGATIVES_HELP,
    asks_yes_or_no,
    draws_negatives,
)
