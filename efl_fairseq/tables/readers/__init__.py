"""Reads files as people really save them.

`loading` has the ways in. `sources` opens any format as a `Table`, and the readers of labelling
tools' exports turn its rows into `answers`. `text_columns` and `label_columns` choose the columns,
and `label_cells` reads the labels. What is guessed or left out is reported, and what is truly
ambiguous is refused.
"""

from efl_fairseq.corpus.dataset import NoLabels
from efl_fairseq.tables.readers.columns import Column, profile_table, resolve
from efl_fairseq.tables.readers.label_columns import labels_so_far
from efl_fairseq.tables.readers.loading import (
    Record,
    Rows,
    open_rows,
    read_descriptions,
    read_labelled,
)
from efl_fairseq.tables.readers.sources import naming, open_table
from efl_fairseq.tables.readers.table import ReadOptions
from efl_fairseq.tables.readers.text_columns import TextColumns, choose_texts

__all__ = [
    "Column",
    "NoLabels",
    "ReadOptions",
    "Record",
    "Rows",
    "TextColumns",
    "choose_texts",
    "labels_so_far",
    "naming",
    "open_rows",
    "open_table",
    "profile_table",
    "read_descriptions",
    "read_labelled",
    "resolve",
]
