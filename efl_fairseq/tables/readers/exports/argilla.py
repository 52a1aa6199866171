"""Argilla: the records of version 1, and those with questions, nested or flattened."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.dataset import Reason
from efl_fairseq.tables.readers.exports.export import Answer, Export, answered, mapping, objects
from efl_fairseq.tables.readers.options import ReadOptions
from efl_fairseq.tables.readers.structures import structured
from efl_fairseq.tables.readers.table import Row

_NAME = "Argilla"
_FIRST_VERSION = {"annotation_agent", "prediction_agent", "multi_label"}
_OWN = re.compile(
    r"status|_server_id|external_id|inserted_at|updated_at|metadata|vectors|metrics|explanation"
    r"|multi_label|inputs|fields|(annotation|prediction)(_agent)?|responses|suggestions"
    r"|.*[.-](responses|suggestion)([.-].*)?"
)
_FLAT_QUESTION = re.compile(r"(.+)(?:\.responses|\.suggestion|-suggestion)")
_DONE = ("", "validated", "submitted", "completed")


def read(columns: list[str], rows: list[Row], options: ReadOptions) -> Export | None:
    own = list(filter(_OWN.fullmatch, columns))
    statuses = {_status(row.fields.get("status")) for row in rows} if "status" in columns else set()
    if "annotation" in columns and (_FIRST_VERSION & set(columns) or "validated" in statuses):
        multilabel = any(_status(row.fields.get("multi_label")) == "true" for row in rows)
        tasks = [(row, list(_first_version(row.fields, multilabel))) for row in rows]
        return answered(_NAME, tasks, bookkeeping=own, multilabel=multilabel)
    if "fields" in columns and {"responses", "suggestions"} & set(columns):
        return answered(_NAME, [(row, list(_nested(row.fields))) for row in rows], bookkeeping=own)
    questions = list({found[1]: 0 for name in columns if (found := _FLAT_QUESTION.fullmatch(name))})
    if any(f"{name}.responses" in own or _has_details(name, own) for name in questions):
        tasks = [(row, list(_flattened(row.fields, questions))) for row in rows]
        return answered(_NAME, tasks, bookkeeping=own)
    return None


def _has_details(question: str, columns: list[str]) -> bool:
    return f"{question}-suggestion-metadata" in columns or f"{question}.suggestion.agent" in columns


def _status(cell: object) -> str:
    return cell_text(cell).lower()


def _reason(status: object) -> Reason | None:
    if _status(status) in _DONE:
        return None
    return "rejected" if _status(status) == "discarded" else "unfinished"


def _first_version(record: dict[str, object], multilabel: bool) -> Iterator[Answer]:
    label, reason = record.get("annotation"), _reason(record.get("status"))
    if cell_text(label) or reason == "rejected":
        yield {"annotation": label}, reason
    guesses = structured(record.get("prediction"))
    scores = {
        str(pair[0]): pair[1]
        for guess in (guesses if isinstance(guesses, list) else [])
        for pair in [[guess.get("label"), guess.get("score")] if isinstance(guess, dict) else guess]
        if isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[1], int | float)
    }
    if scores:
        best = max(scores, key=scores.__getitem__)
        likely = [name for name, score in scores.items() if score >= 0.5]
        yield {"annotation": likely if multilabel else best}, "guessed"


def _nested(record: dict[str, object]) -> Iterator[Answer]:
    """Version 1 lists responses by user, and version 2 by question."""
    responses, suggestions = record.get("responses"), record.get("suggestions")
    for response in objects(responses):
        values = mapping(response.get("values"))
        yield _whole({q: mapping(v).get("value") for q, v in values.items()}, response, record)
    for question, given in mapping(responses).items():
        yield from (_whole({question: each.get("value")}, each, record) for each in objects(given))
    guesses = {str(each.get("question_name")): each for each in objects(suggestions)}
    for question, guess in (guesses or mapping(suggestions)).items():
        if (value := mapping(guess).get("value")) is not None:
            yield {question: value}, "guessed"


def _flattened(record: dict[str, object], questions: list[str]) -> Iterator[Answer]:
    for question in questions:
        # Hugging Face turns a list of objects into an object of lists.
        lists = mapping(record.get(question)) or {
            "value": record.get(f"{question}.responses"),
            "status": record.get(f"{question}.responses.status"),
        }
        pairs = zip_longest(_listed(lists.get("value")), _listed(lists.get("status")))
        responses = [{"value": value, "status": status} for value, status in pairs]
        for each in responses or objects(record.get(question)):
            yield _whole({question: each.get("value")}, each, record)
        guess = record.get(f"{question}.suggestion", record.get(f"{question}-suggestion"))
        if cell_text(guess):
            yield {question: guess}, "guessed"


def _listed(cell: object) -> list[object]:
    return value if isinstance(value := structured(cell), list) else []


def _whole(values: dict[str, Any], response: dict[str, Any], record: dict[str, object]) -> Answer:
    """Spans and rankings are left out. A response without a status has that of its record."""
    kept = {question: value for question, value in values.items() if not objects(value)}
    return kept, _reason(response.get("status") or record.get("status"))
