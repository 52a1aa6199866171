"""Reads Label Studio's exports, which have a row for each task or for each annotation."""

from collections.abc import Iterator
from typing import Any

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.dataset import Reason
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.answers import Answer, Export, answered, mapping, objects
from efl_fairseq.tables.readers.label_sets import structured
from efl_fairseq.tables.readers.table import ReadOptions, Row, Table

_NAME = "Label Studio"
_CONTROLS = ("choices", "taxonomy", "rating", "number")
# `completions` is the name of `annotations` before version 1.
_LISTS = ("annotations", "completions", "predictions", "drafts")
_FLAT = ("annotator", "annotation_id", "lead_time", "created_at", "updated_at", "agreement")


def read_tasks(table: Table, rows: list[Row], options: ReadOptions) -> Export | None:
    """Reads the JSON export, and a target storage, which has a file for each annotation."""

    def has(key: str, shape: type) -> bool:
        return key in table.columns and any(isinstance(r.fields.get(key), shape) for r in rows)

    if has("result", list) and has("task", dict):
        tasks = [
            (row._replace(task=str(mapping(row.fields.get("task")).get("id"))), [row.fields])
            for row in rows
        ]
        answers = [(row, _answers({"annotations": annotations})) for row, annotations in tasks]
        data = {name for name in table.columns if name.startswith("task.data.")}
    elif has("data", dict) and any(has(key, list) for key in _LISTS):
        answers = [(row, _answers(row.fields)) for row in rows]
        data = {key for row in rows for key in mapping(row.fields.get("data"))}
        data |= {name for name, route in table.routes.items() if route[0] in data}
    else:
        return None
    export = answered(_NAME, answers, bookkeeping=set(table.columns) - data)
    _fill_none(export.rows, list(export.questions), options)
    return export


def _fill_none(rows: list[Row], questions: list[str], options: ReadOptions) -> None:
    """Reads an answer that was submitted with no choice as "none", where several are allowed."""
    for name in questions:
        cells = (row.fields.get(name) for row in rows)
        if options.kind == "multilabel" or any(type(cell) is list and cell[1:] for cell in cells):
            for row in rows:
                if not row.reason and not cell_text(row.fields.get(name)):
                    row.fields[name] = []


def _answers(task: dict[str, Any]) -> Iterator[Answer]:
    annotations = objects(task.get("annotations") or task.get("completions"))
    truths = [each for each in annotations if each.get("ground_truth") and not _reason(each)]
    yield from ((_values(each), _reason(each)) for each in truths or annotations)
    yield from ((_values(draft), "unfinished") for draft in objects(task.get("drafts")))
    yield from ((_values(guess), "guessed") for guess in objects(task.get("predictions"))[-1:])


def _reason(annotation: dict[str, Any]) -> Reason | None:
    marks = (cell_text(annotation.get(key)).lower() for key in ("was_cancelled", "skipped"))
    if any(mark in ("true", "1") for mark in marks):
        return "skipped"
    # A rejected annotation may have been put right and accepted since.
    reviews = sorted(objects(annotation.get("reviews")), key=lambda r: str(r.get("created_at")))
    is_refused = bool(reviews) and reviews[-1].get("accepted") is False
    return "rejected" if is_refused or annotation.get("last_action") == "rejected" else None


def _values(annotation: dict[str, Any]) -> dict[str, object]:
    """Returns each control's answer. One with a `start` is about a span, and not the whole text."""
    values = {
        str(result.get("from_name", "label")): _control(value)
        for result in objects(annotation.get("result"))
        if "start" not in (value := mapping(result.get("value")))
    }
    return {name: value for name, value in values.items() if value is not None}


def _control(value: dict[str, Any]) -> object:
    """Returns a control's answer. A taxonomy and nested choices give paths, written `a / b`."""
    answer = next((value[key] for key in _CONTROLS if key in value), None)
    if not isinstance(answer, list):
        return answer
    return [" / ".join(map(str, item)) if type(item) is list else item for item in answer] or None


def read_flat(table: Table, rows: list[Row], options: ReadOptions) -> Export | None:
    """Reads JSON-MIN and CSV: one choice is its name, and anything else the control's own value."""
    columns = table.columns
    unwrapped = [
        {name: value for name, cell in row.fields.items() if (value := _unwrap(cell)) is not None}
        for row in rows
    ]
    is_marked = "annotator" in columns and bool({"annotation_id", "lead_time"} & set(columns))
    if not is_marked and not any(unwrapped):
        return None
    questions = (
        {name for row in rows for name in _between(list(row.fields))} if is_marked else set()
    )
    paths = [name for name in columns if is_marked and _holds_paths(rows, name)]
    is_answered = [
        not is_marked or any(cell_text(row.fields.get(key)) for key in _FLAT[:2]) for row in rows
    ]
    # The data may have a key with the control's name, so an untouched task has no label. But if
    # nobody has answered anything, a column that the user names is one of the data.
    takes_data = bool(options.label_columns) and not any(is_answered)
    answers = []
    for row, values, has_answer in zip(rows, unwrapped, is_answered, strict=True):
        for name in paths:
            if isinstance(path := structured(row.fields.get(name)), list):
                values.setdefault(name, _control({"choices": [path]}))
        reason = _reason(row.fields) or (None if has_answer or takes_data else "unlabelled")
        task = cell_text(row.fields.get("id")) or None
        answers.append(Row(row.number, row.fields | values, task, reason))
    if is_marked:
        _fill_none(answers, list(questions.union(*unwrapped)), options)
    return Export(_NAME, answers, questions, {*_FLAT, "was_cancelled", "skipped", "history"})


def _holds_paths(rows: list[Row], column: str) -> bool:
    """Says whether a column's lists are each one nested choice, whose names keep their level."""
    lists = [cell for row in rows if type(cell := structured(row.fields.get(column))) is list]
    levels = {(str(name), level) for path in lists for level, name in enumerate(path)}
    is_tree = len(levels) == len({name for name, _ in levels})
    return is_tree and all(path and set(map(type, path)) == {str} for path in lists) and bool(lists)


def _unwrap(cell: object) -> object:
    if isinstance(cell, str) and not any(f"{key}{q}:" in cell for key in _CONTROLS for q in "\"'"):
        return None
    value = structured(cell)
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return _control(value) if isinstance(value, dict) and len(value) == 1 else None


def _between(keys: list[str]) -> list[str]:
    """Returns the answers of JSON-MIN, which stand between `id` and `annotator`."""
    if "id" not in keys[1:] or "annotator" not in keys:
        return []
    inner = keys[keys.index("id") + 1 : keys.index("annotator")]
    return [key for key in inner if names.name_key(key) not in names.TEXT and key not in _FLAT]
