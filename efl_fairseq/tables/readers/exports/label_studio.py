"""Label Studio: JSON with a row for each task, JSON-MIN and CSV with one for each annotation."""

from collections.abc import Iterator
from typing import Any

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.dataset import Reason
from efl_fairseq.tables.readers import names
from efl_fairseq.tables.readers.exports.export import Answer, Export, answered, mapping, objects
from efl_fairseq.tables.readers.options import ReadOptions
from efl_fairseq.tables.readers.structures import structured
from efl_fairseq.tables.readers.table import Row

_NAME = "Label Studio"
_CONTROLS = ("choices", "taxonomy", "rating", "number")
# `completions` is the name of `annotations` before version 1.
_LISTS = ("annotations", "completions", "predictions", "drafts")
_FLAT = ("annotator", "annotation_id", "lead_time", "created_at", "updated_at", "agreement")


def read_tasks(columns: list[str], rows: list[Row], options: ReadOptions) -> Export | None:
    has_lists = any(isinstance(row.fields.get(key), list) for row in rows for key in _LISTS)
    if not has_lists or not any(isinstance(row.fields.get("data"), dict) for row in rows):
        return None
    data = {key for row in rows for key in mapping(row.fields.get("data"))}
    tasks = [(row, list(_answers(row.fields))) for row in rows]
    return answered(_NAME, tasks, bookkeeping=set(columns) - data)


def _answers(task: dict[str, object]) -> Iterator[Answer]:
    annotations = objects(task.get("annotations") or task.get("completions"))
    truths = [each for each in annotations if each.get("ground_truth") and not _reason(each)]
    yield from ((_values(each), _reason(each)) for each in truths or annotations)
    yield from ((_values(draft), "unfinished") for draft in objects(task.get("drafts")))
    yield from ((_values(guess), "guessed") for guess in objects(task.get("predictions"))[-1:])


def _reason(annotation: dict[str, Any]) -> Reason | None:
    if any(_is_set(annotation.get(key)) for key in ("was_cancelled", "skipped")):
        return "skipped"
    # A rejected annotation may have been put right and accepted since.
    reviews = sorted(objects(annotation.get("reviews")), key=lambda r: str(r.get("created_at")))
    is_refused = bool(reviews) and reviews[-1].get("accepted") is False
    return "rejected" if is_refused or annotation.get("last_action") == "rejected" else None


def _is_set(cell: object) -> bool:
    return cell_text(cell).lower() in ("true", "1")


def _values(annotation: dict[str, Any]) -> dict[str, object]:
    """A choice that has a `start` is about a span, and not about the whole text."""
    values = {
        str(result.get("from_name", "label")): _control(value)
        for result in objects(annotation.get("result"))
        if "start" not in (value := mapping(result.get("value")))
    }
    return {name: value for name, value in values.items() if value is not None}


def _control(value: dict[str, Any]) -> object:
    if isinstance(paths := value.get("taxonomy"), list):
        return [" / ".join(map(str, path)) if isinstance(path, list) else path for path in paths]
    found = next((value[key] for key in _CONTROLS if key in value), None)
    return None if found == [] else found


def read_flat(columns: list[str], rows: list[Row], options: ReadOptions) -> Export | None:
    """One choice is written as its name, and anything else as the control's own value."""
    unwrapped = [
        {name: value for name, cell in row.fields.items() if (value := _unwrap(cell)) is not None}
        for row in rows
    ]
    is_marked = "annotator" in columns and bool({"annotation_id", "lead_time"} & set(columns))
    if not is_marked and not any(unwrapped):
        return None
    questions = [name for row in rows for name in _between(list(row.fields))] if is_marked else []
    # CSV does not say which column is the answer, so with none a column of the data would be it.
    is_untouched = (is_marked and not options.label_columns) and not any(
        cell_text(row.fields.get(key)) for row in rows for key in ("annotator", "annotation_id")
    )
    answers = [
        Row(row.number, row.fields | values, cell_text(row.fields.get("id")) or None, reason)
        for row, values in zip(rows, unwrapped, strict=True)
        for reason in [_reason(row.fields) or ("unlabelled" if is_untouched else None)]
    ]
    return Export(_NAME, answers, set(questions), {*_FLAT, "was_cancelled", "skipped", "history"})


def _unwrap(cell: object) -> object:
    if isinstance(cell, str) and not any(f"{key}{q}:" in cell for key in _CONTROLS for q in "\"'"):
        return None
    value = structured(cell)
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return _control(value) if isinstance(value, dict) and len(value) == 1 else None


def _between(keys: list[str]) -> list[str]:
    """JSON-MIN has the task's data, then `id`, then the answers, then `annotator`."""
    if "id" not in keys[1:] or "annotator" not in keys:
        return []
    inner = keys[keys.index("id") + 1 : keys.index("annotator")]
    return [key for key in inner if names.name_key(key) not in names.TEXT and key not in _FLAT]
