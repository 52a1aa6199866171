"""Chooses the columns that hold the text, and a pair's second text, and reads them from a row."""

from dataclasses import dataclass

from efl_fairseq.corpus.cells import cell_text, count_words
from efl_fairseq.corpus.dataset import check_length
from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.columns import Column, find, resolve, shown
from efl_fairseq.tables.readers.nested import text_candidates
from efl_fairseq.tables.readers.table import ReadOptions, Row, TrainedColumns, Uncomputed

# A column with fewer cells than this share of the fullest is a remark, which not every row has.
_FILLED_SHARE = 0.8
# What belongs under a title, even if many rows leave it out.
_BODIES = names.word_set("description body content message abstract beschreibung nachricht")


@dataclass(frozen=True)
class TextColumns:
    """Holds the columns that are joined into the text, and that of a pair's second text."""

    first: list[Column]
    second: Column | None = None

    @property
    def all(self) -> list[Column]:
        return [*self.first, self.second] if self.second else self.first

    def read(self, row: Row) -> tuple[str, str | None]:
        """Returns a row's text and its second text."""
        parts = [_text(row, column) for column in self.first]
        # A title of a word or two may start a text by chance.
        is_titled = len(parts) == 2 and _is_title(self.first[0]) and count_words(parts[0]) >= 3
        if is_titled and parts[1].startswith(parts[0]):
            parts = parts[1:]
        text = "\n".join(filter(None, parts))
        check_length(text, row.number)
        return text, _text(row, self.second) if self.second else None


def _is_title(column: Column) -> bool:
    return column.is_called(names.TITLE)


def _text(row: Row, column: Column) -> str:
    if isinstance(row.fields.get(column.name), list | dict):
        raise UserError(
            f"Row {row.number} has a list or an object, not a text, under {column.name!r}. Mend "
            "the row, or give --text-column, with dots for a value inside an object."
        )
    check_length(text := column.text(row), row.number)
    return text


def check_computed(column: Column) -> None:
    """Refuses a column of formulas whose values the workbook does not hold."""
    if sum(isinstance(cell, Uncomputed) for cell in column.cells) > len(column.values) / 2:
        raise UserError(
            f"The column {shown([column])} holds formulas that were never worked out. Open the "
            "workbook in Excel or LibreOffice, recalculate it and save it."
        )


def choose_texts(
    columns: list[Column],
    options: ReadOptions,
    pair: bool | None,
    trained: TrainedColumns | None,
    warnings: list[str],
) -> TextColumns:
    """Chooses the columns that the user named, or the model knows, or that hold the prose.

    `pair` is what a model needs, and None when there is no model yet.
    """
    if pair is False and options.pair_column:
        raise UserError("The model reads single texts, not pairs. Leave out --pair-column.")
    first = [resolve(columns, name, "--text-column") for name in options.text_columns]
    second = resolve(columns, options.pair_column, "--pair-column") if options.pair_column else None
    labels = [resolve(columns, name, "--label-column") for name in options.label_columns]
    taken = [*first, *labels, *([second] if second else [])]
    if len(set(taken)) < len(taken):
        twice = {column for column in taken if taken.count(column) > 1}
        raise UserError(f"The column {shown(twice)} is given twice. Give each column one job.")
    free = [column for column in columns if column not in taken]
    free = [column for column in free if not (column.is_question or column.is_tools)] or free
    if trained:
        if not first:
            first = [column for name in trained[0] if (column := find(free, name))]
            if first and len(first) < len(trained[0]):
                warnings.append(
                    f"The model was trained on {listed(trained[0])}; found {shown(first)}."
                )
        if pair and trained[1]:
            second = second or find(free, trained[1])
    free = text_candidates([c for c in free if c not in first and c is not second])
    if pair or second:
        texts = _complete_pair(first, second, free)
    else:
        texts = TextColumns(first or _single(free, pair is None, warnings))
    for column in texts.all:
        check_computed(column)
    return texts


def _named_pair(columns: list[Column]) -> tuple[Column, Column] | None:
    by_key = {column.key: column for column in columns}
    return next(((by_key[a], by_key[b]) for a, b in names.PAIRS if {a, b} <= by_key.keys()), None)


def _complete_pair(first: list[Column], second: Column | None, free: list[Column]) -> TextColumns:
    if first and second:
        return TextColumns(first, second)
    given = [second] if second else first
    named = _named_pair(given + free)
    if named and set(given) <= set(named):
        rest = [column for column in named if column not in given]
    else:
        rest = [column for column in free if column.is_prose]
        rest = free if len(free) == (1 if given else 2) and len(rest) < len(free) else rest
    if len(rest) != (1 if given else 2):
        raise UserError(
            f"A pair needs two columns of text, and the columns are {shown(given + free)}. "
            "Name them with --text-column and --pair-column."
        )
    return TextColumns(first or rest[:1], second or rest[-1])


def _single(free: list[Column], is_training: bool, warnings: list[str]) -> list[Column]:
    """Chooses the one column of text, and in training the title that goes before it."""
    if len(free) == 1:
        return free
    if pair := _named_pair(free):
        raise _several(list(pair), is_training)
    prose = [c for c in free if c.is_prose and c.key not in names.SUREST_LABEL]
    bodies = (
        [column for column in free if column.key == "text"]
        or _bodies(prose, is_training)
        or [column for column in free if column.key in names.TEXT and column.values]
        or _wordiest(free)
    )
    bodies = [column for column in bodies if not column.is_sparse] or bodies
    if len(bodies) > 1:
        raise _several(bodies, is_training)
    titles = [
        column
        for column in free
        if _is_title(column)
        and column not in bodies
        and (column.is_prose or (column.words and not column.repeats))
    ]
    repeated = [column for column in titles if _starts(column, bodies[0])]
    titles = [column for column in titles if column not in repeated]
    # A model that was trained on one column is not given two unasked.
    chosen = [*titles[:1], *bodies] if is_training else bodies
    if len(chosen) > 1:
        warnings.append(f"Joined {shown(chosen)} into one text. --text-column chooses otherwise.")
    if unused := [c for c in prose if c not in chosen + repeated and c.key not in names.LABEL]:
        warnings.append(
            f"The text is {shown(chosen)}, and not {shown(unused)}. "
            "To join columns, give --text-column for each."
        )
    return chosen


def _bodies(prose: list[Column], is_training: bool) -> list[Column]:
    """Returns the prose that nearly every row has, and of that, what is named as a text."""
    # A survey's question, or its wordy options, come again and again.
    prose = [c for c in prose if len(c.distinct) > min(20, len(c.values) / 3)] or prose
    most = max((len(column.values) for column in prose), default=0)
    full = [column for column in prose if len(column.values) >= _FILLED_SHARE * most]
    untitled = [column for column in full if not _is_title(column)] or [
        column
        for column in prose
        if column.is_called(_BODIES) and (is_training or not column.is_sparse)
    ]
    return (
        [column for column in untitled if column.is_called(_BODIES) and any(map(_is_title, full))]
        or [column for column in untitled if column.is_called(names.TEXT)]
        or untitled
        or full
    )


def _starts(title: Column, body: Column) -> bool:
    """Says whether every text begins with its title already."""
    pairs = zip(map(cell_text, title.cells), map(cell_text, body.cells), strict=False)
    return len(title.cells) == len(body.cells) and all(text.startswith(t) for t, text in pairs)


def _wordiest(free: list[Column]) -> list[Column]:
    """Chooses among cells of a word or two: the text is what repeats least."""
    worded = [c for c in free if c.words and not (c.is_bookkeeping or c.is_called(names.LABEL))]
    worded = [column for column in worded if not column.repeats] or worded
    if not worded:
        raise UserError(f"None of the columns {shown(free)} holds text. Give --text-column.")
    most = max(column.words for column in worded)
    return [column for column in worded if column.words > most / 1.5]


def _several(columns: list[Column], may_pair: bool) -> UserError:
    a, b = columns[0].argument, columns[1].argument
    pair = f", or --text-column {a} --pair-column {b} for a pair" if may_pair else ""
    return UserError(
        f"The columns {shown(columns)} could each be the text.\nGive --text-column {a} for one, "
        f"--text-column {a} --text-column {b} to join them{pair}."
    )
