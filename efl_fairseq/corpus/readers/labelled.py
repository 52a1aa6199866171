"""A file of texts and labels, as a data set."""

import re
from dataclasses import replace
from pathlib import Path

from efl_fairseq.corpus.cells import cell_text, name_rows, parse_number
from efl_fairseq.corpus.dataset import Dataset, assemble
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.readers.label_columns import choose_labels
from efl_fairseq.corpus.readers.labels import read_labels
from efl_fairseq.corpus.readers.options import ReadOptions, TrainedColumns
from efl_fairseq.corpus.readers.profile import profile
from efl_fairseq.corpus.readers.sources import naming, open_table
from efl_fairseq.corpus.readers.table import Row
from efl_fairseq.corpus.readers.text_columns import choose_texts
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError

_SAMPLE_ROWS = 5_000


def read_labelled(
    path: Path,
    options: ReadOptions,
    *,
    spec: TaskSpec | None = None,
    columns: TrainedColumns | None = None,
) -> Dataset:
    """With a model's `spec`, the kind, pairing and label spelling are the model's.

    `columns` are those that the model was trained from: the default, where the file has them.
    """
    warnings: list[str] = []
    expected = columns[0] if columns else ()
    with naming(path):
        with open_table(path, options, warnings, labelled=True, expected=expected) as table:
            rows = list(table.rows)
        if not rows:
            raise UserError("There are no rows of data. Add texts and their labels.")
        if len(rows) > 1 and _is_total(rows[-1]):
            warnings.append(f"Skipped row {rows.pop().number}, which holds totals.")
        step = len(rows) // _SAMPLE_ROWS + 1
        # Runs of rows from all over the file: a plain stride could fall in step with the labels.
        sample = [row for index, row in enumerate(rows) if index // 50 % step == 0]
        found = profile(table, sample)
        texts = choose_texts(found, options, spec.pair if spec else None, columns, warnings)
        label_columns = choose_labels(found, texts, options, spec, warnings)
        kind, labels = read_labels(rows, label_columns, options, spec, warnings)
        examples = [
            Example(text, label, second, row.number)
            for row, label, (text, second) in zip(rows, labels, map(texts.read, rows), strict=True)
        ]
        dataset = assemble(examples, kind, known_labels=spec.labels if spec else ())
    if swallowing := _swallowing(dataset):
        warnings.append(
            f"The text seems to hold other rows in {name_rows(swallowing)}. Look for a stray quote."
        )
    return replace(
        dataset,
        text_columns=tuple(column.title for column in texts.first if column.title),
        pair_column=(texts.second.title or None) if texts.second else None,
        roles={
            role: tuple(column.title or f"column {column.number}" for column in chosen)
            for role, chosen in (
                ("text", texts.first),
                ("pair", texts.all[len(texts.first) :]),
                ("label", label_columns),
                ("unused", [c for c in found if c not in texts.all and c not in label_columns]),
            )
            if chosen
        },
        warnings=warnings + dataset.warnings,
    )


def _is_total(row: Row) -> bool:
    first, *rest = [text for text in map(cell_text, row.fields.values()) if text] or [""]
    is_sum = re.fullmatch(r"(grand )?totals?:?|sum:?", first, re.IGNORECASE)
    return bool(is_sum) and all(parse_number(text) is not None for text in rest)


def _swallowing(dataset: Dataset) -> list[int]:
    """Rows whose text has a line that ends with a separator and a label.

    Two stray quotes make valid CSV of all the rows between them.
    """
    names = {label for label in dataset.labels if not label.isdigit()}
    return [
        example.row
        for example in dataset.examples
        if "\n" in example.text
        and names.intersection(re.findall(r"[,;\t|]([^,;\t|\n]+)\n", example.text))
    ]
