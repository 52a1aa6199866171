"""Writes the user's rows back with added columns, as JSON Lines, JSON, CSV, TSV, xlsx or Parquet.

`open_copy` is the way in. A file appears whole or not at all.
"""

from efl_fairseq.tables.writers.copying import Copy, open_copy
from efl_fairseq.tables.writers.formats import OUTPUT_FORMATS, output_format

__all__ = ["OUTPUT_FORMATS", "Copy", "open_copy", "output_format"]
