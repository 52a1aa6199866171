"""What labelling tools export, each read as its tool means it.

An adapter takes a table's columns and rows, and gives None unless they are its tool's.
"""

from efl_fairseq.tables.readers.exports import (
    argilla,
    doccano,
    label_studio,
    predictions,
    prodigy,
    spacy,
)
from efl_fairseq.tables.readers.exports.export import Export
from efl_fairseq.tables.readers.options import ReadOptions
from efl_fairseq.tables.readers.table import Row, Table

# Our own output comes first, since it keeps the columns of any of the others.
_ADAPTERS = (
    predictions.read,
    label_studio.read_tasks,
    prodigy.read,
    argilla.read,
    doccano.read,
    spacy.read,
    label_studio.read_flat,
)


def read_export(table: Table, rows: list[Row], options: ReadOptions) -> Export | None:
    found = (adapter(table.columns, rows, options) for adapter in _ADAPTERS if table.named)
    return next(filter(None, found), None)
