"""Writes rows as JSON Lines, JSON, CSV, TSV, xlsx or Parquet. A file appears whole or not at all.

`open_writer` writes rows of our own. `open_copy` writes the user's rows back, with added columns.
"""

from efl_fairseq.tables.writers.copying import Copy, open_copy, open_writer
from efl_fairseq.tables.writers.formats import OUTPUT_FORMATS, output_format

__all__ = ["OUTPUT_FORMATS", "Copy", "open_copy", "open_writer", "output_format"]
