"""Binarized data, and the fairseq datasets that the task makes of it."""

import efl_fairseq.compat  # noqa: F401
