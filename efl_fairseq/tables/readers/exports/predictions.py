"""Our own output after a person has been through it: their labels count, and the model's do not."""

import re
from collections.abc import Iterator

from efl_fairseq.corpus.cells import cell_text, counted
from efl_fairseq.corpus.dataset import label_key
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.exports.export import Answer, Export, answered
from efl_fairseq.tables.readers.exports.guesses import STATUSES, Output
from efl_fairseq.tables.readers.options import ReadOptions
from efl_fairseq.tables.readers.profile import NO, YES, Column, profile_columns, resolve
from efl_fairseq.tables.readers.table import Row

_NAME = "efl"
_ADDED = ("label", "score", "scores", "top", "label_status", "label_source", "similar", "words")
_CORRECTION = names.word_set(
    "correct corrected correction corrections fix fixed true actual gold right final human manual "
    "reviewed revised new should be"
)
_VERDICT = names.word_set("ok correct iscorrect right confirmed checked verified approved reviewed")
_RIGHT = YES | names.word_set("ok okay correct right confirmed checked verified approved ✓ ✔ ✅")
_WRONG = NO | names.word_set("x wrong incorrect rejected ✗ ✘ ❌")


def read(columns: list[str], rows: list[Row], options: ReadOptions) -> Export | None:
    if "label" not in columns:
        return _restyled(columns, rows, options)
    if "efl_label" in columns and not options.label_columns:
        # A workbook's formulas need its column `label`, so ours had to take another name.
        return _renamed(columns, rows, options, {"label": "input_label", "efl_label": "label"})
    output = Output(columns, rows)
    if not any(name != "label" and _is_added(name) for name in columns) or not output.is_ours:
        return None
    found = profile_columns(columns, True, rows)
    asked = [resolve(found, name, "--label-column") for name in options.label_columns]
    if [column.name for column in asked] == ["label"]:
        return _as_it_stands(output)
    review = _Review(output, asked or [c for c in found if not _is_added(c.name)], bool(asked))
    if asked and (len(asked) > 1 or not review.corrections):
        return None
    question = asked[0].name if asked else "label"
    edits = [False] * len(rows) if asked else output.by_person()
    tasks = [
        (row, list(review.answers(row, question, edit)))
        for row, edit in zip(rows, edits, strict=True)
    ]
    used = [column.name for column in (*review.corrections, *review.verdicts, *review.earlier)]
    own = [*filter(_is_added, columns), *used]
    export = answered(_NAME, tasks, bookkeeping=own, multilabel=output.is_multilabel)
    export.questions = [question]
    places = [f"{name!r}" for name in used] + ["'label', where it was changed"] * (not asked)
    export.warnings.append(
        f"This is output of efl. A person's labels are read from {', '.join(places)}."
    )
    return export


def _restyled(columns: list[str], rows: list[Row], options: ReadOptions) -> Export | None:
    """Someone may have tidied the header, to `Label` and `Score Billing`."""
    plain = {name: re.sub("[ -]", "_", name.lower()) for name in columns}
    ours = {name: plain[name] for name in columns if _is_added(plain[name])}
    label = next((name for name in ours if ours[name] == "label"), None)
    if label is None or len(ours) == 1:
        return None
    for text in {cell_text(row.fields.get(label)) for row in rows}:
        written = re.sub("[ -]", "_", f"score_{text}".lower())
        ours |= {name: f"score_{text}" for name in ours if plain[name] == written}
    return _renamed(columns, rows, options, ours)


def _renamed(
    columns: list[str], rows: list[Row], options: ReadOptions, ours: dict[str, str]
) -> Export | None:
    rows = [
        row._replace(fields=row.fields | {ours[name]: row.fields.get(name) for name in ours})
        for row in rows
    ]
    if export := read([ours.get(name, name) for name in columns], rows, options):
        export.bookkeeping = [*export.bookkeeping, *ours]
    return export


def _is_added(name: str) -> bool:
    while name.startswith(("efl_", "input_")) and name != "input_label":
        name = name.partition("_")[2]
    return name in _ADDED or name.startswith("score_")


def _as_it_stands(output: Output) -> Export:
    export = Export(_NAME, output.rows, ["label"], [*filter(_is_added, output.columns)])
    if guesses := output.by_person().count(False):
        export.warnings.append(
            f"The label of {counted(guesses, 'row')} is a model's guess. "
            "Without --label-column, only a person's labels are read."
        )
    return export


class _Review:
    """`corrections` and `verdicts` were filled after the model ran, and `earlier` before it."""

    def __init__(self, output: Output, columns: list[Column], asked: bool) -> None:
        self.output = output
        self.corrections: list[Column] = []
        self.verdicts: list[Column] = []
        self.earlier: list[Column] = []
        first = output.columns.index("label") + 1
        for column in filter(lambda column: column.values, columns):
            words = set(names.words_of(column.title))
            is_named = bool(words & _CORRECTION) and words <= _CORRECTION | names.LABEL
            if column.key in _VERDICT and column.distinct <= _RIGHT | _WRONG and not asked:
                self._add_verdicts(column)
            elif column.name == "input_label" and not asked:
                was_ours = any(name.startswith("input_score") for name in output.columns)
                is_mixed = was_ours or (output.status or "").startswith("efl_")
                self.earlier += [column] * (output.source_is_for_input or not is_mixed)
            elif (is_named and column.words < 6) or self._holds_labels(column):
                is_later = is_named or asked or column.number > first or column.is_sparse
                (self.corrections if is_later else self.earlier).append(column)

    def _add_verdicts(self, column: Column) -> None:
        if column.key in ("correct", "right") and column.distinct <= self.output.classes.keys():
            raise UserError(
                f"The column {column.title!r} could hold the right labels, or say whether the "
                "model was right. Rename it to correct_label or to confirmed."
            )
        self.verdicts.append(column)

    def _holds_labels(self, column: Column) -> bool:
        """Any count or flag holds 0 and 1, or yes and no, so such a column needs a name too."""
        given = [label_key(name) for cell in column.values for name in self.output.labels(cell)]
        known = [key for key in given if key in self.output.classes]
        is_telling = any(not key.isdigit() and key not in YES | NO for key in known)
        others = [key for key in given if key not in self.output.classes and key not in _RIGHT]
        is_named = names.ends_with(column.title, names.LABEL) and not names.is_guess(column.title)
        is_telling &= not names.is_guess(column.title)
        return len(known) > len(others) and (is_telling or is_named)

    def answers(self, row: Row, question: str, is_edited: bool) -> Iterator[Answer]:
        """The latest word counts: a correction, a changed label, a verdict, an earlier label."""
        output, guess = self.output, row.fields.get("label")
        cells = [row.fields.get(column.name) for column in self.corrections]
        keys = [label_key(cell_text(cell)) for cell in cells]
        words = {key for key in keys if key in _RIGHT | _WRONG and key not in output.classes}
        # Under `ok` an x is a tick. Where a label was expected, it is a cross.
        verdicts = [word not in _WRONG for word in words]
        marks = [label_key(cell_text(row.fields.get(column.name))) for column in self.verdicts]
        status = label_key(cell_text(row.fields.get(output.status or "")))
        marks += [] if status in STATUSES else [status]
        verdicts += [mark in _RIGHT for mark in marks if mark in _RIGHT | _WRONG]
        given = [cell for cell, key in zip(cells, keys, strict=True) if key and key not in words]
        if not given and (is_edited or (verdicts and all(verdicts))):
            given = [guess]
        source = label_key(cell_text(row.fields.get(output.source or "")))
        if not given and not (output.source_is_for_input and source != "person"):
            given = list(filter(cell_text, (row.fields.get(c.name) for c in self.earlier)))
        yield from (({question: self._cell(cell)}, None) for cell in given)
        if not given and verdicts:
            yield {question: None}, "rejected"
        elif not given and (
            cell_text(guess) or (output.is_multilabel and status in ("ok", "none"))
        ):
            yield {question: self._cell(guess)}, "guessed"

    def _cell(self, cell: object) -> object:
        """Without scores it may be an amount, which is for the reader of labels to find out."""
        labels = self.output.labels(cell)
        if self.output.is_multilabel:
            return labels
        return labels or None if any(self.output.scores) else cell
