"""Reads efl's output after a person has been through it: their labels count, and not the model's.

A label is a person's where it differs from `model_label`, or where they gave or confirmed it in a
column of their own. Output from before there was a `model_label` is compared with its scores.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from efl_fairseq.corpus.cells import cell_text, counted, parse_number
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.errors import UserError
from efl_fairseq.tables.output_columns import (
    LABEL,
    MODEL_LABEL,
    RIGHT,
    SOURCE,
    STATUS,
    STATUSES,
    VERDICT,
    verdict_columns,
)
from efl_fairseq.tables.readers import label_sets, names
from efl_fairseq.tables.readers.answers import Answer, Export, answered, mapping
from efl_fairseq.tables.readers.columns import Column, profile_table, resolve, shown
from efl_fairseq.tables.readers.table import ReadOptions, Row, Table

_NAME = "efl"
_ADDED = (LABEL, MODEL_LABEL, STATUS, SOURCE, "score", "scores", "top", "similar", "words")
_CORRECTION = names.word_set(
    "correct corrected correction corrections fix fixed true actual gold right final human manual "
    "reviewed revised new should be"
)
_WRONG = names.NO | names.word_set("x wrong incorrect rejected ✗ ✘ ❌")
_MARKS = RIGHT | _WRONG
# Scores are written with six decimals.
_ROUNDING = 2e-6


def read_corrections(table: Table, rows: list[Row], options: ReadOptions) -> Export | None:
    """Returns a person's answers and the model's guesses, or None if this is not efl's output."""
    renamed = _our_names(table.columns, rows, options)
    columns = [renamed.get(name, name) for name in table.columns]
    if LABEL not in columns or not any(name != LABEL and _is_added(name) for name in columns):
        return None
    if renamed:
        rows = [
            row._replace(
                fields=row.fields | {new: row.fields.get(old) for old, new in renamed.items()}
            )
            for row in rows
        ]
    output = _Output(columns, rows, options.kind)
    profiles = profile_table(replace(table, columns=columns), rows)[: len(columns)]
    asked = [resolve(profiles, name, "--label-column") for name in options.label_columns]
    if not output.is_ours:
        if MODEL_LABEL in columns and not asked:
            raise UserError(
                "'label' stands beside 'model_label', so it may hold a model's guesses. If it is "
                "a person's, give --label-column label. If efl wrote it, put back 'label_status'."
            )
        return None
    bookkeeping = [*filter(_is_added, columns), *renamed]
    if [column.name for column in asked] == [LABEL]:
        export = Export(_NAME, rows, [LABEL], bookkeeping)
        export.guessed = {
            r.number for r in rows if not output.is_by_person(r) and output.has_guess(r)
        }
        if export.guessed:
            export.warnings.append(
                f"The label of {counted(len(export.guessed), 'row')} is a model's guess. "
                "Without --label-column, only a person's labels are read."
            )
        return export
    review = _Review(output, asked or [c for c in profiles if not _is_added(c.name)], bool(asked))
    if asked and (len(asked) > 1 or not review.corrections):
        return None
    question = asked[0].name if asked else LABEL
    used = [column.name for column in (*review.corrections, *review.verdicts, *review.earlier)]
    tasks = [(row, review.answers(row, question)) for row in rows]
    export = answered(_NAME, tasks, bookkeeping=bookkeeping + used, multilabel=output.is_multilabel)
    export.questions, export.corrected = [question], review.corrected
    export.regression = output.is_regression
    if passed_over := [column for column in review.passed_over if column.name not in used]:
        export.warnings.append(
            f"{shown(passed_over)} stands before 'label', and is taken for part of the input. "
            "If it confirms the model's labels, rename it to 'confirmed'."
        )
    places = [repr(name) for name in used]
    if not asked and (output.model_label or output.has_scores):
        places.append("'label', where it was changed")
    if not (asked or output.model_label) and (output.is_multilabel or not output.has_scores):
        # Scores settle one class, but a set of labels may be the model's at another threshold.
        which = "some changes to" if output.has_scores else "a changed"
        export.warnings.append(
            f"Without 'model_label', {which} 'label' cannot be told from the model's. "
            "Mark the rows that you changed with x in a new column 'confirmed'."
        )
    if places:
        export.warnings.append(
            f"This is output of efl. A person's labels are read from {', '.join(places)}."
        )
    return export


def _is_added(name: str) -> bool:
    while name.startswith(("efl_", "input_")) and name != "input_label":
        name = name.partition("_")[2]
    return name in _ADDED or name.startswith("score_")


def _our_names(columns: list[str], rows: list[Row], options: ReadOptions) -> dict[str, str]:
    """Returns the names that efl gave to the columns which now have others."""
    if "efl_label" in columns and not options.label_columns:
        # A workbook's formulas need its column `label`, so ours had to take another name.
        theirs = {name: "input_label" for name in columns if name.lower() == LABEL}
        return theirs | {"efl_label": LABEL}
    if LABEL in columns:
        return {}
    # Someone may have tidied the header, to `Label` and `Score Billing`.
    plain = {name: re.sub("[ -]", "_", name.lower()) for name in columns}
    ours = {name: plain[name] for name in columns if _is_added(plain[name])}
    label = next((name for name in ours if ours[name] == LABEL), None)
    if label is None or len(ours) == 1:
        return {}
    for text in {cell_text(row.fields.get(label)) for row in rows}:
        written = re.sub("[ -]", "_", f"score_{text}".lower())
        ours |= {name: f"score_{text}" for name in ours if plain[name] == written}
    return ours


def _key(row: Row, column: str | None) -> str:
    return label_key(cell_text(row.fields.get(column or "")))


def _mostly(facts: Collection[bool]) -> bool:
    return sum(facts) > len(facts) / 2


@dataclass
class _Output:
    """Holds a table with a column `label`, which may be efl's, for a task of a `kind` or "auto"."""

    columns: list[str]
    rows: list[Row]
    kind: str

    def __post_init__(self) -> None:
        self.status = self._column(STATUS, STATUSES)
        self.source = self._column(SOURCE, ("person", "model"))
        self.model_label = self._column(MODEL_LABEL, ())
        # `efl predict` may have been run on the sheet of `efl label`, and have renamed its labels.
        is_before = self.source in self.columns[: self.columns.index(LABEL)]
        self.source_is_for_input = is_before and "input_label" in self.columns
        self.scores = {row.number: _scores(row) for row in self.rows}
        self.has_scores = any(self.scores.values())

    def _column(self, name: str, words: Collection[str]) -> str | None:
        """Finds one of efl's columns, which has the prefix `efl_` where the name was taken."""
        for column in reversed(self.columns):
            if re.fullmatch(f"(efl_)*{name}", column):
                cells = filter(None, (_key(row, column) for row in self.rows))
                if not words or _mostly([cell in words for cell in cells]):
                    return column
        return None

    @cached_property
    def classes(self) -> dict[str, str]:
        """Returns the model's spelling of each label key, as far as the file shows it."""
        labels = [name[6:] for name in self.columns if name.startswith("score_")]
        labels += [name for row in self.rows for name in mapping(row.fields.get("scores"))]
        if not self.has_scores:
            labels = [cell_text(row.fields.get(self.model_label or LABEL)) for row in self.rows]
        return {label_key(name): name for name in labels if name}

    @cached_property
    def is_multilabel(self) -> bool:
        """Says whether a row may have several labels. If not, its scores add up to 1."""
        if not self.has_scores:
            cells = [row.fields.get(self.model_label or LABEL) for row in self.rows]
            sets = {label_sets.split_cell(cell_text(cell), ";") for cell in cells}
            is_listed = any(isinstance(cell, list) for cell in cells)
            return self.kind == "multilabel" or is_listed or label_sets.parts_recur(sets)
        return not _mostly(
            [
                abs(sum(scores.values()) - 1) < len(scores) * _ROUNDING
                or parse_number(_key(row, "score")) == max(scores.values())
                for row in self.rows
                if (scores := self.scores[row.number])
            ]
        )

    @property
    def is_regression(self) -> bool:
        amounts = [] if self.has_scores else list(map(parse_number, self.classes))
        return self.kind == "regression" or any(a is not None and a % 1 != 0 for a in amounts)

    @property
    def is_ours(self) -> bool:
        """Says whether efl wrote it. Its earliest output is known only by its scores."""
        if self.status or self.source or (self.model_label and STATUS in self.columns):
            return True
        if not self.has_scores:
            return all(row.fields.get("scores") == {} for row in self.rows)
        keys = [key for row in self.rows for key in self.keys(row, LABEL)]
        return not keys or _mostly([key in self.classes for key in keys])

    def labels(self, cell: object) -> list[str]:
        """Returns the labels in a cell, in the model's spelling."""
        text = cell_text(cell)
        if label_key(text) in self.classes and self.has_scores:
            return [self.classes[label_key(text)]]
        if (given := label_sets.as_list(cell)) is None:
            marks = [m for m in f";{label_sets.SEPARATORS}" if m in text and self.is_multilabel]
            known = self.classes if self.has_scores else ()
            given = label_sets.split_cell(text, marks[0] if marks else None, known)
        return [self.classes.get(label_key(name), name) for name in given]

    def keys(self, row: Row, column: str) -> set[str]:
        return set(map(label_key, self.labels(row.fields.get(column))))

    def has_guess(self, row: Row) -> bool:
        is_decided = self.is_multilabel and _key(row, self.status) in ("ok", "none")
        return is_decided or bool(_key(row, LABEL))

    def is_by_person(self, row: Row) -> bool:
        """Says whether `label` is something other than the model wrote."""
        if _key(row, self.source) == "person" and not self.source_is_for_input:
            return True
        if self.model_label:
            return self.differ(row, LABEL, self.model_label)
        if _key(row, self.status) in STATUSES[1:]:
            return bool(self.keys(row, LABEL))
        low, high = self._span(row)
        if self.is_multilabel:
            return not low - _ROUNDING <= self._threshold <= high + _ROUNDING
        return high < low

    def differ(self, row: Row, column: str, model_column: str) -> bool:
        given, guess = (parse_number(_key(row, name)) for name in (column, model_column))
        if given is None or guess is None or self.has_scores:
            return self.keys(row, column) != self.keys(row, model_column)
        # A spreadsheet may save an amount as it shows it, with fewer decimals.
        decimals = len(re.split("[.,]", _key(row, column) + ".")[1])
        return abs(given - guess) > 0.5001 * 10 ** -max(decimals, 2)

    def _span(self, row: Row) -> tuple[float, float]:
        """Returns the lowest and highest threshold at which the scores give the row's labels."""
        if not (scores := self.scores[row.number]):
            return 0.0, 1.0
        keys = self.keys(row, LABEL)
        low = max((score for key, score in scores.items() if key not in keys), default=0.0)
        return low, min((scores.get(key, -1.0) for key in keys), default=1.0)

    @cached_property
    def _threshold(self) -> float:
        """Returns the threshold that explains the most rows, and of equals the nearest to 0.5."""
        spans = [span for span in map(self._span, self.rows) if span[0] < span[1]]
        lows, highs = sorted(low for low, _ in spans), sorted(high for _, high in spans)
        return max(
            [
                0.5,
                *(low + 2 * _ROUNDING for low in lows),
                *(high - 2 * _ROUNDING for high in highs),
            ],
            key=lambda at: (bisect_right(lows, at) - bisect_left(highs, at), -abs(at - 0.5)),
        )


def _scores(row: Row) -> dict[str, float]:
    """Returns a row's scores by label key. JSON has one object, and a table a column for each."""
    cells = {name[6:]: cell for name, cell in row.fields.items() if name.startswith("score_")}
    cells = mapping(row.fields.get("scores")) or cells
    numbers = {label_key(name): parse_number(cell_text(cell)) for name, cell in cells.items()}
    return {key: p for key, p in numbers.items() if p is not None and 0 <= p <= 1}


class _Review:
    """Reads a person's columns: `corrections` and `verdicts` since the model ran, or `earlier`."""

    def __init__(self, output: _Output, columns: list[Column], is_asked: bool) -> None:
        self.output, self.is_asked = output, is_asked
        self.corrections: list[Column] = []
        self.verdicts: list[Column] = []
        self.earlier: list[Column] = []
        self.passed_over: list[Column] = []
        self.corrected: set[int] = set()
        # In place of a label, a mark is a verdict, unless the model's labels are of its kind.
        self.marks = _MARKS - output.classes.keys()
        if output.is_regression or any(parse_number(k) is not None for k in output.classes):
            self.marks -= {"0", "1"}
        if output.classes.keys() & {"yes", "no", "true", "false"}:
            self.marks -= (names.YES | names.NO) - {"x"}
        first = output.columns.index(LABEL) + 1
        verdicts = verdict_columns(output.columns, LABEL)
        for column in filter(lambda column: column.values, columns):
            words = set(names.words_of(column.title))
            is_named = bool(words & _CORRECTION) and words <= _CORRECTION | names.LABEL
            # `verified` or `fixed` may have come with the input, and then says nothing of a label.
            if column.number < first and not (is_asked or words & names.LABEL):
                is_named &= column.key.startswith("correct") and not column.distinct <= _MARKS
                if column.key in VERDICT and column.name not in verdicts and not is_named:
                    self.passed_over.append(column)
            if column.name in verdicts and column.distinct <= _MARKS and not is_asked:
                if column.key in ("correct", "right") and not column.distinct & self.marks:
                    raise UserError(
                        f"The column {column.title!r} could hold the right labels, or say whether "
                        "the model was right. Rename it to correct_label or to confirmed."
                    )
                self.verdicts.append(column)
            elif column.name.lower() == "input_label" and not is_asked:
                self.earlier.append(column)
            elif (is_named and column.words < 6) or self._holds_labels(column):
                is_inserted = column.is_sparse and not output.is_multilabel
                is_later = is_named or is_asked or column.number > first or is_inserted
                (self.corrections if is_later else self.earlier).append(column)

    def _holds_labels(self, column: Column) -> bool:
        """Says whether a column holds the model's labels. One of 0 and 1 needs a label's name."""
        if names.is_guess(column.title):
            return False
        given = [label_key(name) for cell in column.values for name in self.output.labels(cell)]
        known = [key for key in given if key in self.output.classes]
        others = [key for key in given if key not in self.output.classes and key not in RIGHT]
        is_telling = any(not key.isdigit() and key not in names.YES | names.NO for key in known)
        return len(known) > len(others) and (is_telling or column.is_called(names.LABEL))

    def _is_earlier_guess(self, row: Row, column: Column) -> bool:
        """Says whether an earlier label is only what a model said when efl was run before."""
        output = self.output
        if output.source_is_for_input:
            return _key(row, output.source) != "person"
        if column.name != "input_label":
            return False
        if "input_model_label" in output.columns:
            return not output.differ(row, column.name, "input_model_label")
        was_ours = any(name.startswith(("input_score", "input_label_")) for name in output.columns)
        return was_ours or (output.status or "").startswith("efl_")

    def answers(self, row: Row, question: str) -> Iterator[Answer]:
        """Yields the latest word: a correction, a changed label, a verdict or an earlier label."""
        output, label = self.output, row.fields.get(LABEL)
        keys = {column.name: _key(row, column.name) for column in self.corrections}
        given = [
            row.fields.get(name) for name, key in keys.items() if key and key not in self.marks
        ]
        # Under `ok` an x is a tick. Where a label was expected, it is a cross.
        verdicts = [key not in _WRONG for key in keys.values() if key in self.marks]
        marks = [_key(row, column.name) for column in self.verdicts]
        marks += [] if (status := _key(row, output.status)) in STATUSES else [status]
        verdicts += [mark in RIGHT for mark in marks if mark in _MARKS]
        if not given and not self.is_asked and output.is_by_person(row):
            given = [label]
        if not given and verdicts and all(verdicts):
            given = [label]
        if given and _key(row, output.source) != "person":
            self.corrected.add(row.number)
        if not given:
            earlier = (c.name for c in self.earlier if not self._is_earlier_guess(row, c))
            given = list(filter(cell_text, map(row.fields.get, earlier)))
            if given and output.is_multilabel:
                # The sheet may have had a row's labels in several columns.
                given = [[name for cell in given for name in output.labels(cell)]]
        for cell in map(self._cell, given):
            is_struck_out = not cell_text(cell) and _key(row, output.model_label)
            yield {question: cell}, "rejected" if is_struck_out else None
        if not given and verdicts:
            yield {question: None}, "rejected"
        elif not given and output.has_guess(row):
            yield {question: self._cell(label)}, "guessed"

    def _cell(self, cell: object) -> object:
        """Returns a cell's labels. Without scores it may be an amount, and is left as it is."""
        labels = self.output.labels(cell)
        if self.output.is_multilabel:
            return labels
        return labels or None if self.output.has_scores else cell
