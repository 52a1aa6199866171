"""Moved to `cells` and `spec`."""

from efl_fairseq.corpus.cells import MAX_LABEL_CHARACTERS, MAX_NESTING, MAX_TEXT_CHARACTERS  # noqa: F401
from efl_fairseq.corpus.spec import MAX_DESCRIPTION_TOKENS, MAX_LABELS  # noqa: F401
