"""The tasks that the plugin registers with fairseq."""

import efl_fairseq.compat  # noqa: F401
