"""The old home of UcaConfig."""

from efl_fairseq.uca.augmenter import UcaConfig

__all__ = ["UcaConfig"]
