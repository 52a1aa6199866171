"""Holds the three ways in: labelled rows as a data set, texts as a stream, and descriptions."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from efl_fairseq.corpus.cells import cell_text, counted, name_rows, parse_number
from efl_fairseq.corpus.dataset import Dataset, NoLabels, assemble, label_key
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import label_studio, labelling_tools, names
from efl_fairseq.tables.readers.answers import Export, counting_rows, mapping, objects, settle
from efl_fairseq.tables.readers.columns import Column, profile_table, shown
from efl_fairseq.tables.readers.corrections import read_corrections
from efl_fairseq.tables.readers.label_cells import LabelReader, names_beside
from efl_fairseq.tables.readers.label_columns import choose_labels, option_names
from efl_fairseq.tables.readers.nested import with_inner_labels
from efl_fairseq.tables.readers.sources import naming, open_table
from efl_fairseq.tables.readers.table import ANY_COLUMN, ReadOptions, Row, Table, TrainedColumns
from efl_fairseq.tables.readers.text_columns import TextColumns, check_computed, choose_texts

# Our own output comes first, since it keeps the columns of any of the others.
_EXPORT_READERS = (
    read_corrections,
    label_studio.read_tasks,
    labelling_tools.read_prodigy,
    labelling_tools.read_argilla,
    labelling_tools.read_doccano,
    labelling_tools.read_spacy,
    label_studio.read_flat,
)
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 5_000, 1_000
_DESCRIPTION = names.TEXT | {"descriptions", "hypothesis", "definition", "meaning"}
_SHAPES = "Give a JSON object, a table of label and description, or lines of LABEL=TEXT."


def read_labelled(
    path: Path,
    options: ReadOptions,
    *,
    spec: TaskSpec | None = None,
    columns: TrainedColumns | None = None,
    training: bool = False,
) -> Dataset:
    """Reads a file of texts and labels, and says in its warnings what was guessed or left out.

    With a model's `spec`, the kind, pairing and label spelling are the model's, and `columns`,
    which it was trained from, are the default. Its split `train` is taken only for `training`.
    """
    warnings: list[str] = []
    with naming(path):
        with open_table(
            path,
            options,
            warnings,
            labelled=True,
            expected=_expected(columns),
            for_scoring=spec is not None and not training,
        ) as table:
            rows = list(table.rows)
        if not rows:
            raise UserError("There are no rows of data. Add texts and their labels.")
        if len(rows) > 1 and _is_total(rows[-1]):
            warnings.append(f"Skipped row {rows.pop().number}, which holds totals.")
        settled = replace(options, kind=spec.kind) if spec else options
        exports = (reader(table, rows, settled) for reader in _EXPORT_READERS if table.named)
        if not (export := next(filter(None, exports), None)):
            table, rows = with_inner_labels(table, rows, options)
            export = Export(None, rows)
        warnings += export.warnings
        table.columns = list(dict.fromkeys([*table.columns, *export.questions]))
        profiles = profile_table(table, _sample(export.rows))
        for column in profiles:
            column.is_question = column.name in export.questions
            column.is_tools = column.name in export.bookkeeping and not column.is_question
        texts = choose_texts(profiles, options, spec.pair if spec else None, columns, warnings)
        try:
            dataset = _dataset(table, export, profiles, texts, options, spec, warnings)
        except NoLabels as error:
            causes = [str(error), *(w for w in export.warnings if "output of efl" not in w)]
            if len(profiles) == 1 and not options.separator and _start_with_labels(profiles[0]):
                causes.append("If each line is a label and then its text, give --separator space.")
            command = f"efl label {shlex.quote(str(path))} -o PROJECT"
            raise NoLabels(f"{' '.join(causes)}\nTo label some rows: {command}") from None
    if swallowing := _swallowing(dataset):
        warnings.append(
            f"The text seems to hold other rows in {name_rows(swallowing)}. Look for a stray quote."
        )
    examples = dataset.examples
    return replace(
        dataset,
        text_columns=tuple(column.title for column in texts.first if column.title),
        pair_column=(texts.second.title or None) if texts.second else None,
        format=export.format or table.format,
        warnings=warnings + dataset.warnings,
        corrections=frozenset(e.digest() for e in examples if e.row in export.corrected),
        guesses=frozenset(e.digest() for e in examples if e.row in export.guessed),
    )


def _expected(columns: TrainedColumns | None) -> list[str]:
    return list(filter(None, (*columns[0], columns[1]))) if columns else []


def _sample(rows: list[Row]) -> list[Row]:
    """Returns runs of rows from all over the file, and one for any column that they leave blank."""
    # A plain stride could fall in step with the labels.
    step = len(rows) // _SAMPLE_ROWS + 1
    sample, seen = [], set[str]()
    for index, row in enumerate(rows):
        new = [name for name in row.fields.keys() - seen if row.fields[name] not in (None, "")]
        if (new and len(seen) < _SAMPLE_COLUMNS) or index // 50 % step == 0:
            sample.append(row)
            seen.update(new)
    return sample


def _dataset(
    table: Table,
    export: Export,
    columns: list[Column],
    texts: TextColumns,
    options: ReadOptions,
    spec: TaskSpec | None,
    warnings: list[str],
) -> Dataset:
    chosen, is_guessed = choose_labels(columns, texts, options, spec, bool(export.format), warnings)
    first = chosen[0]
    check_computed(first)
    rows = counting_rows(export, first.name, options.use_guesses)
    given = export.class_names | table.class_names
    class_names = given.get(first.name) or given.get(ANY_COLUMN) or option_names(chosen)
    labelling = list(chosen)
    if not (class_names or options.label_columns) and (
        beside := names_beside(first, columns, rows)
    ):
        labelling, class_names = [*chosen, beside[0]], beside[1]
    are_classes = bool(first.route or export.format) and not export.multilabel
    if export.regression and not spec and options.kind == "auto":
        options = replace(options, kind="regression")
    reader = LabelReader(options, spec, warnings, class_names, are_classes)
    kind, labels = reader.read([row for row in rows if not row.reason], chosen)
    remaining = iter(labels)
    examples = [
        Example(text, None if row.reason else next(remaining), second, row.number)
        for row, (text, second) in zip(rows, map(texts.read, rows), strict=True)
    ]
    examples, reasons, disputed = settle(rows, examples)
    if disputed := sorted({*disputed, *export.disputed}):
        warnings.append(
            f"Labellers disagree on {counted(len(disputed), 'text')} ({name_rows(disputed)}). "
            "The commonest answer is taken, where there is one."
        )
    unused = [
        c for c in columns if c not in (*texts.all, *labelling) and not (c.is_tools or c.route)
    ]
    if not export.format and len(chosen) == 1 and kind != "regression":
        flags = [column for column in unused if column.is_flag]
        examples = _gather_rows(examples, rows, flags, kind, options, warnings)
    dataset = assemble(examples, kind, known_labels=spec.labels if spec else (), reasons=reasons)
    roles = {
        "text": texts.first,
        "pair": texts.all[len(texts.first) :],
        "label": labelling if reader.renamed else chosen,
        "unused": unused,
    }
    titles = {
        role: tuple(column.title or f"column {column.number}" for column in columns)
        for role, columns in roles.items()
        if columns
    }
    return replace(dataset, roles=titles, renamed=reader.renamed, is_label_guessed=is_guessed)


def _gather_rows(
    examples: list[Example],
    rows: list[Row],
    flags: list[Column],
    kind: str,
    options: ReadOptions,
    warnings: list[str],
) -> list[Example]:
    """Gives a text all its labels, in a multi-label file that has a row for each.

    The text may stand in the first of its rows alone. One of the `flags` may say in each row
    whether the label applies.
    """
    if any(isinstance(example.label, tuple) and example.label[1:] for example in examples):
        return examples
    groups: dict[object, list[int]] = defaultdict(list)
    key: object = None
    for index, example in enumerate(examples):
        above = rows[index - 1].fields
        news = [c for name, c in rows[index].fields.items() if c not in (None, "", above.get(name))]
        if example.text or options.kind != "multilabel" or news[1:]:
            key = (example.text, example.second) if example.text else None
        if key and example.label:
            groups[key].append(index)
    spread = [group for group in groups.values() if len({examples[i].label for i in group}) > 1]
    if spread and kind == "classification" and options.kind == "auto":
        warnings.append("If a text has a row for each of its labels, give --kind multilabel.")
    if not spread or kind == "classification":
        return examples
    flags = [f for f in flags if any(len({f.text(rows[i]) for i in group}) > 1 for group in spread)]
    gathered = dict(enumerate(examples))
    for group in groups.values() if flags else spread:
        applying = [i for i in group if not flags or label_key(flags[0].text(rows[i])) in names.YES]
        labels = [
            name for i in applying if isinstance(ls := examples[i].label, tuple) for name in ls
        ]
        gathered[group[0]] = replace(examples[group[0]], label=tuple(labels))
        for index in group[1:]:
            del gathered[index]
    warnings.append(
        f"Gathered the labels of {counted(len(spread), 'text')} from several rows each"
        + (f", where {shown(flags[:1])} says that they apply." if flags else ".")
    )
    return list(gathered.values())


def _is_total(row: Row) -> bool:
    first, *rest = [text for text in map(cell_text, row.fields.values()) if text] or [""]
    is_sum = re.fullmatch(r"(grand )?totals?:?|sum:?", first, re.IGNORECASE)
    return bool(is_sum) and all(parse_number(text) is not None for text in rest)


def _start_with_labels(lines: Column) -> bool:
    """Says whether the first words repeat, and are not simply how sentences begin."""
    starts = [words[:2] for line in lines.values if len(words := line.split()) > 1]
    plain = sum(first.istitle() and second.islower() for first, second in starts)
    return len({first for first, _ in starts}) <= len(starts) * 0.7 and plain < len(starts) / 2


def _swallowing(dataset: Dataset) -> list[int]:
    """Returns the rows whose text has a line that ends with a separator and a label.

    Two stray quotes make valid CSV of all the rows between them.
    """
    labels = {label for label in dataset.labels if not label.isdigit()}
    return [
        example.row
        for example in dataset.examples
        if "\n" in example.text
        and labels.intersection(re.findall(r"[,;\t|]([^,;\t|\n]+)\n", example.text))
    ]


@dataclass(frozen=True, slots=True)
class Record:
    """Holds one row to predict for: its `fields` as they were, and its clean `text`, or ""."""

    row: int
    fields: dict[str, object]
    text: str
    second: str | None

    @property
    def has_text(self) -> bool:
        return bool(self.text.strip()) and (self.second is None or bool(self.second.strip()))


@dataclass(frozen=True)
class Rows:
    """Yields a file's records once. `warnings` is complete only after the last.

    `text_columns` are those of the `columns` that the texts are read from.
    """

    columns: list[str]
    warnings: list[str]
    records: Iterator[Record]
    header_row: int | None = None
    sheet: str | None = None
    text_columns: Collection[str] = ()

    def __iter__(self) -> Iterator[Record]:
        return self.records


@contextmanager
def open_rows(
    path: Path | None, options: ReadOptions, *, pair: bool, columns: TrainedColumns | None = None
) -> Iterator[Rows]:
    """Opens texts to predict for, from standard input if `path` is None, with every column kept.

    `columns` are those that the model was trained from.
    """

    def records(table: Table, texts: TextColumns) -> Iterator[Record]:
        with naming(path):
            for row in table.rows:
                yield Record(row.number, row.fields, *texts.read(row))

    warnings: list[str] = []
    with ExitStack() as stack:
        with naming(path):
            source = open_table(
                path, options, warnings, labelled=False, expected=_expected(columns)
            )
            table, texts = stack.enter_context(source), TextColumns([])
            if head := table.peek():
                texts = choose_texts(profile_table(table, head), options, pair, columns, warnings)
        place = table.header_row, table.sheet, [column.name for column in texts.all]
        yield Rows(table.columns, warnings, records(table, texts), *place)


def read_descriptions(path: Path) -> dict[str, list[str]]:
    """Returns each label's descriptions, in the file's order."""
    described: dict[str, list[str]] = {}
    spelling: dict[str, str] = {}
    with naming(path):
        for number, label_cell, text_cell in _description_entries(path):
            cells = text_cell if isinstance(text_cell, list) else [text_cell]
            texts = ["" if isinstance(cell, list | dict) else cell_text(cell) for cell in cells]
            if not ((label := cell_text(label_cell)) and texts and all(texts)):
                raise UserError(f"Entry {number} is not a label with a description. {_SHAPES}")
            label = spelling.setdefault(label_key(label), label)
            described[label] = list(dict.fromkeys([*described.get(label, ()), *texts]))
        if not described:
            raise UserError(f"There are no descriptions. {_SHAPES}")
    return described


def _description_entries(path: Path) -> Iterable[tuple[int, object, object]]:
    """Returns the number, the label and the description of each entry."""

    def read(input_format: str | None) -> tuple[list[Row], bool]:
        # Each label comes once, so only its names can mark a header.
        options = ReadOptions(header=False, input_format=input_format)
        with open_table(path, options, [], labelled=True) as table:
            return [r for r in table.rows if any(map(cell_text, r.fields.values()))], table.named

    is_text = path.is_file() and path.suffix.lower() not in (".xlsx", ".xlsm")
    lines = [(r.number, cell_text(r.fields["text"])) for r in read("lines")[0]] if is_text else []
    lines = [(number, line) for number, line in lines if not re.match("#( |$)", line)]
    if lines and re.match(r'[^\t"{\[,;=]+=', lines[0][1]):
        return [(number, *line.partition("=")[::2]) for number, line in lines]
    if document := mapping("\n".join(line for _, line in lines)):
        # A task folder's about.json has them under a key of their own.
        entries = mapping(document.get("descriptions")) or document
        is_flat = all(
            isinstance(text, str | list) and not objects(text) for text in entries.values()
        )
        if is_flat and not _description_header(list(entries)):
            return [(number, *entry) for number, entry in enumerate(entries.items(), 1)]
    rows, named = read(None)
    if not rows:
        return []
    keys = [key for key in rows[0].fields if any(cell_text(r.fields.get(key)) for r in rows)]
    for index, row in enumerate(rows[:5]):
        if places := _description_header(
            keys if named else [cell_text(row.fields[k]) for k in keys]
        ):
            keys, rows = [keys[place] for place in places], rows[0 if named else index + 1 :]
            break
    if len(keys) != 2:
        raise UserError(f"There are not two columns to read. {_SHAPES}")
    return [(row.number, row.fields.get(keys[0]), row.fields.get(keys[1])) for row in rows]


def _description_header(cells: list[str]) -> tuple[int, int] | None:
    """Returns where the label and the description are, if these cells name them."""
    keys = [names.name_key(cell) for cell in cells]
    label = next((index for index, key in enumerate(keys) if key in names.LABEL | {"name"}), None)
    text = next((index for index, key in enumerate(keys) if key in _DESCRIPTION), None)
    return None if label is None or text is None else (label, text)
