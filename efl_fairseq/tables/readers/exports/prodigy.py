"""Prodigy's `db-out`: a row for each answer, to a choice or to a question about one label."""

from collections.abc import Hashable

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.dataset import Reason
from efl_fairseq.tables.readers.exports.export import Export, mapping, objects
from efl_fairseq.tables.readers.exports.votes import majority
from efl_fairseq.tables.readers.label_sets import as_list
from efl_fairseq.tables.readers.options import ReadOptions
from efl_fairseq.tables.readers.table import Row

_NAME = "Prodigy"
# A task without an answer was never shown, and any label in it is a suggestion.
_REASONS: dict[str, Reason | None] = {
    "accept": None,
    "reject": "rejected",
    "ignore": "skipped",
    "": "guessed",
}
_OWN = {"answer", "options", "config", "meta", "score", "priority", "flagged", "versions", "spans"}
_MARKS = {"_view_id", "_input_hash", "_task_hash"}


def read(columns: list[str], rows: list[Row], options: ReadOptions) -> Export | None:
    if "answer" not in columns or not {*_MARKS, "accept", "label"} & set(columns):
        return None
    answers = set(map(_answer, rows))
    if not answers <= _REASONS.keys() or answers == {""}:
        return None
    # With nothing to accept but the text itself, the answer is the label.
    is_bare = not {"accept", "label", "spans"} & set(columns) and not options.label_columns
    if is_bare or [name.casefold() for name in options.label_columns] == ["answer"]:
        kept = [row._replace(reason="skipped") if _answer(row) == "ignore" else row for row in rows]
        export = Export(_NAME, kept, ["answer"])
    else:
        export = _choices(rows) if "accept" in columns else _questions(rows)
    export.bookkeeping = {name for name in columns if name in _OWN or name.startswith("_")}
    return export


def _answer(row: Row) -> str:
    return cell_text(row.fields.get("answer")).lower()


def _input(row: Row) -> Hashable:
    text, digest = (cell_text(row.fields.get(key)) for key in ("text", "_input_hash"))
    return (text, digest) if text or digest else row.number


def _choices(rows: list[Row]) -> Export:
    """In a data set that mixes both kinds of task, a question's `label` counts as a choice."""
    styles = [mapping(row.fields.get("config")).get("choice_style") for row in rows]
    chosen = [
        as_list(row.fields.get("accept", [row.fields.get("label")]) or []) or () for row in rows
    ]
    multilabel = "multiple" in styles or any(
        len(labels) > 1
        for row, labels in zip(rows, chosen, strict=True)
        if _answer(row) == "accept"
    )
    answers = []
    for row, labels in zip(rows, chosen, strict=True):
        reason = _REASONS[_answer(row)] if labels or _answer(row) else "unlabelled"
        cell = list(labels) if labels or multilabel else None
        answers.append(Row(row.number, row.fields | {"accept": cell}, _input(row), reason))
    numbered = {
        str(option["id"]): str(option["text"])
        for row in rows
        for option in objects(row.fields.get("options"))
        if isinstance(option.get("id"), int) and option.get("text")
    }
    return Export(_NAME, answers, ["accept"], (), multilabel, {"accept": numbered})


def _questions(rows: list[Row]) -> Export:
    """A text has the labels that were accepted for it. A rejection does not say what it is.

    Where all questions are about one label, a rejection is the task's other half.
    """
    asked: dict[tuple[Hashable, str], list[Row]] = {}
    export = Export(_NAME, [], ["label"])
    for row in rows:
        label = cell_text(row.fields.get("label"))
        if label and _answer(row) in ("accept", "reject"):
            asked.setdefault((_input(row), label), []).append(row)
        else:
            reason = _REASONS[_answer(row)] if label or _answer(row) == "ignore" else "unlabelled"
            export.rows.append(row._replace(task=_input(row), reason=reason))
    export.multilabel = len({label for _, label in asked}) == 1
    accepted: dict[Hashable, list[str]] = {}
    for (text, label), votes in asked.items():
        first, verdict = votes[0], majority(map(_answer, votes))
        if len(set(map(_answer, votes))) > 1:
            export.disputed.append(first.number)
        if verdict is None or (verdict == "reject" and not export.multilabel):
            export.rows.append(first._replace(reason="rejected" if verdict else "disputed"))
            continue
        if text not in accepted:
            fields = first.fields | {"label": accepted.setdefault(text, [])}
            export.rows.append(Row(first.number, fields, text))
        accepted[text] += [label] * (verdict == "accept")
    export.rows.sort(key=lambda row: row.number)
    return export
