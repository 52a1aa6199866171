"""A file of texts and labels, as a data set."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

from efl_fairseq.corpus.cells import cell_text, counted, name_rows, parse_number
from efl_fairseq.corpus.dataset import Dataset, NoLabels, assemble, label_key
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers.class_names import Renaming, names_beside
from efl_fairseq.tables.readers.exports import read_export
from efl_fairseq.tables.readers.exports.export import Export
from efl_fairseq.tables.readers.exports.votes import settle, take_guesses
from efl_fairseq.tables.readers.label_columns import choose_labels
from efl_fairseq.tables.readers.labels import LabelReader
from efl_fairseq.tables.readers.options import ReadOptions, TrainedColumns
from efl_fairseq.tables.readers.profile import Column, profile_columns
from efl_fairseq.tables.readers.sources import naming, open_table
from efl_fairseq.tables.readers.table import ANY_COLUMN, Row, Table
from efl_fairseq.tables.readers.text_columns import TextColumns, choose_texts

_SAMPLE_ROWS = 5_000


def read_labelled(
    path: Path,
    options: ReadOptions,
    *,
    spec: TaskSpec | None = None,
    columns: TrainedColumns | None = None,
    training: bool = False,
) -> Dataset:
    """With a model's `spec`, the kind, pairing and label spelling are the model's.

    `columns` are those that the model was trained from: the default, where the file has them.
    """
    warnings: list[str] = []
    expected = (*columns[0], columns[1] or "") if columns else ()
    with naming(path):
        with open_table(
            path,
            options,
            warnings,
            labelled=True,
            expected=expected,
            has_model=spec is not None and not training,
        ) as table:
            rows = list(table.rows)
        if not rows:
            raise UserError("There are no rows of data. Add texts and their labels.")
        if len(rows) > 1 and _is_total(rows[-1]):
            warnings.append(f"Skipped row {rows.pop().number}, which holds totals.")
        export = read_export(table, rows, options) or Export(None, rows)
        warnings += export.warnings
        found = _profile(table, export)
        texts = choose_texts(found, options, spec.pair if spec else None, columns, warnings)
        try:
            dataset = _dataset(table, export, found, texts, options, spec, warnings)
        except NoLabels as error:
            command = f"efl label {shlex.quote(str(path))} -o PROJECT"
            raise NoLabels(f"{error}\nTo label some rows: {command}") from None
    if swallowing := _swallowing(dataset):
        warnings.append(
            f"The text seems to hold other rows in {name_rows(swallowing)}. Look for a stray quote."
        )
    return replace(
        dataset,
        text_columns=tuple(column.title for column in texts.first if column.title),
        pair_column=(texts.second.title or None) if texts.second else None,
        format=export.format or table.format,
        warnings=warnings + dataset.warnings,
    )


def _profile(table: Table, export: Export) -> list[Column]:
    step = len(export.rows) // _SAMPLE_ROWS + 1
    # Runs of rows from all over the file: a plain stride could fall in step with the labels.
    sample = [row for index, row in enumerate(export.rows) if index // 50 % step == 0]
    names = list(dict.fromkeys([*table.columns, *export.questions]))
    found = profile_columns(names, table.named, sample)
    for column in found:
        column.is_question = column.name in export.questions
        column.is_tools = column.name in export.bookkeeping and not column.is_question
    return found


def _dataset(
    table: Table,
    export: Export,
    found: list[Column],
    texts: TextColumns,
    options: ReadOptions,
    spec: TaskSpec | None,
    warnings: list[str],
) -> Dataset:
    chosen, is_guessed = choose_labels(found, texts, options, spec, bool(export.format), warnings)
    rows = _answers(export, chosen[0], options)
    given = export.class_names | table.class_names
    names = given.get(chosen[0].name) or given.get(ANY_COLUMN, {})
    shown = list(chosen)
    if not (names or options.label_columns) and (beside := names_beside(chosen[0], found, rows)):
        shown, names = [*chosen, beside[0]], beside[1]
    reader = LabelReader(
        options, spec, warnings, names.keys(), bool(export.format) and not export.multilabel
    )
    counting = [row for row in rows if not row.reason]
    kind, labels = reader.read(counting, chosen)
    rename = Renaming(names, set(map(label_key, spec.labels if spec else ())))
    renamed = map(rename, labels)
    examples = (
        Example(text, None if row.reason else next(renamed), second, row.number)
        for row, (text, second) in zip(rows, map(texts.read, rows), strict=True)
    )
    settled = settle(rows, examples)
    if disputed := sorted({*settled.disputed, *export.disputed}):
        warnings.append(
            f"Labellers disagree on {counted(len(disputed), 'text')} ({name_rows(disputed)}). "
            "The commonest answer is taken, where there is one."
        )
    dataset = assemble(
        settled.examples, kind, known_labels=spec.labels if spec else (), reasons=settled.reasons
    )
    used = {*texts.all, *shown}
    roles = {
        "text": texts.first,
        "pair": texts.all[len(texts.first) :],
        "label": shown if rename.made else chosen,
        "unused": [column for column in found if column not in used and not column.is_tools],
    }
    return replace(
        dataset,
        roles={
            role: tuple(column.title or f"column {column.number}" for column in columns)
            for role, columns in roles.items()
            if columns
        },
        renamed=rename.made,
        is_label_guessed=is_guessed,
    )


def _answers(export: Export, column: Column, options: ReadOptions) -> list[Row]:
    """A label that came with the text is no labeller's answer, so none was rejected or skipped."""
    if export.questions and not column.is_question:
        return list({row.number: row._replace(reason=None) for row in export.rows}.values())
    if not options.use_guesses:
        return export.rows
    # An answer to another question leaves this one open.
    return take_guesses(
        [
            row
            if row.reason or column.name not in row.fields or row.fields[column.name] is not None
            else row._replace(reason="unlabelled")
            for row in export.rows
        ]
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
