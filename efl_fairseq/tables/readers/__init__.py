"""Reads files as people really save them.

`sources` opens any format as a `Table`, and `exports` turns a labelling tool's rows into answers.
`text_columns` and `label_columns` find the columns, and `labels` reads the label cells. What is
guessed or left out is reported; what is truly ambiguous is refused.
"""

from efl_fairseq.corpus.dataset import NoLabels
from efl_fairseq.tables.readers.descriptions import read_descriptions
from efl_fairseq.tables.readers.label_columns import labels_so_far
from efl_fairseq.tables.readers.labelled import read_labelled
from efl_fairseq.tables.readers.options import ReadOptions
from efl_fairseq.tables.readers.profile import Column, resolve
from efl_fairseq.tables.readers.profile import profile as profile_table
from efl_fairseq.tables.readers.records import Record, Rows, open_rows
from efl_fairseq.tables.readers.sources import naming, open_table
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
