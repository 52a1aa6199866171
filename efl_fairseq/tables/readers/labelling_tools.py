"""Reads what Prodigy, Argilla, doccano and spaCy export, each as its tool means it.

Each reader takes a table and its rows, and returns None unless they are its tool's.
"""

import re
from collections.abc import Hashable, Iterator
from itertools import zip_longest
from typing import Any

from efl_fairseq.corpus.cells import cell_text, counted
from efl_fairseq.corpus.dataset import Reason
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers.answers import Answer, Export, answered, majority, mapping, objects
from efl_fairseq.tables.readers.label_sets import HASH, as_list, structured
from efl_fairseq.tables.readers.names import word_set
from efl_fairseq.tables.readers.table import ReadOptions, Row, Table

# A task without an answer was never shown, and any label in it is a suggestion.
_PRODIGY_REASONS: dict[str, Reason | None] = {
    "accept": None,
    "reject": "rejected",
    "ignore": "skipped",
    "": "guessed",
}
_PRODIGY_COLUMNS = word_set("answer options config meta score priority flagged versions spans")
_ARGILLA_COLUMN = re.compile(
    r"status|_server_id|external_id|inserted_at|updated_at|metadata|vectors|metrics|explanation"
    r"|multi_label|inputs|fields|(annotation|prediction)(_agent)?|responses|suggestions"
    r"|.*[.-](responses|suggestion)([.-].*)?"
)
_ARGILLA_QUESTION = re.compile(r"(.+)(?:\.responses|\.suggestion|-suggestion)")
_DOCCANO_COLUMNS = word_set("Comments annotation_approver meta metadata entities user username")
_VOTERS = word_set("user annotator annotator_id worker worker_id rater")


def _lower(row: Row, column: str) -> str:
    return cell_text(row.fields.get(column)).lower()


def read_prodigy(table: Table, rows: list[Row], options: ReadOptions) -> Export | None:
    """Reads `db-out`: a row for each answer, to a choice or to a question about one label."""
    columns = set(table.columns)
    if "answer" not in columns or not columns & word_set(
        "_view_id _input_hash _task_hash accept label"
    ):
        return None
    answers = {_lower(row, "answer") for row in rows}
    if not answers <= _PRODIGY_REASONS.keys() or answers == {""}:
        return None
    # With nothing to accept but the text itself, the answer is the label.
    is_bare = not {"accept", "label", "spans"} & columns and not options.label_columns
    if is_bare or [name.casefold() for name in options.label_columns] == ["answer"]:
        kept = [
            r._replace(reason="skipped") if _lower(r, "answer") == "ignore" else r for r in rows
        ]
        export = Export("Prodigy", kept, ["answer"])
    else:
        export = (
            _prodigy_choices(rows) if "accept" in columns else _prodigy_questions(rows, options)
        )
    export.bookkeeping = {name for name in columns if name in _PRODIGY_COLUMNS or name[:1] == "_"}
    return export


def _prodigy_input(row: Row) -> Hashable:
    text, digest = (cell_text(row.fields.get(key)) for key in ("text", "_input_hash"))
    return (text, digest) if text or digest else row.number


def _prodigy_choices(rows: list[Row]) -> Export:
    """Reads choices. In a data set that mixes both kinds of task, a question's `label` is one."""
    styles = [mapping(row.fields.get("config")).get("choice_style") for row in rows]
    chosen = [as_list(r.fields.get("accept", [r.fields.get("label")]) or []) or () for r in rows]
    given = [(row, _lower(row, "answer"), labels) for row, labels in zip(rows, chosen, strict=True)]
    multilabel = "multiple" in styles or any(
        ls[1:] for _, answer, ls in given if answer == "accept"
    )
    answers = []
    for row, answer, labels in given:
        reason = _PRODIGY_REASONS[answer] if labels or answer else "unlabelled"
        cell = list(labels) if labels or multilabel else None
        answers.append(Row(row.number, row.fields | {"accept": cell}, _prodigy_input(row), reason))
    numbered = {
        str(option["id"]): str(option["text"])
        for row in rows
        for option in objects(row.fields.get("options"))
        if isinstance(option.get("id"), int) and option.get("text")
    }
    return Export("Prodigy", answers, ["accept"], (), multilabel, {"accept": numbered})


def _prodigy_questions(rows: list[Row], options: ReadOptions) -> Export:
    """Gives a text the labels that were accepted for it, or none if every label was rejected."""
    asked: dict[Hashable, dict[str, list[Row]]] = {}
    export = Export("Prodigy", [], ["label"])
    for row in rows:
        label, answer = cell_text(row.fields.get("label")), _lower(row, "answer")
        if label and answer in ("accept", "reject"):
            asked.setdefault(_prodigy_input(row), {}).setdefault(label, []).append(row)
        else:
            reason = _PRODIGY_REASONS[answer] if label or answer == "ignore" else "unlabelled"
            export.rows.append(row._replace(task=_prodigy_input(row), reason=reason))
    labels = set().union(*asked.values())
    texts = []
    for text, questions in asked.items():
        votes = {name: [_lower(r, "answer") for r in each] for name, each in questions.items()}
        verdicts = {name: majority(answers) for name, answers in votes.items()}
        accepted = [name for name, verdict in verdicts.items() if verdict == "accept"]
        first = questions[(accepted or list(questions))[0]][0]
        if any(len(set(answers)) > 1 for answers in votes.values()):
            export.disputed.append(first.number)
        is_whole = len(verdicts) == len(labels) and None not in verdicts.values()
        why: Reason = "disputed" if None in verdicts.values() else "rejected"
        fields = first.fields | {"label": accepted}
        texts.append(
            (Row(first.number, fields, text, None if accepted or is_whole else why), is_whole)
        )
        export.multilabel |= len(accepted) > 1 or (is_whole and not accepted) or len(labels) == 1
    # In a multi-label task, a label that was never asked about is not known to be absent.
    unasked = sum(not is_whole and not row.reason for row, is_whole in texts)
    is_open = (export.multilabel or options.kind == "multilabel") and not options.empty_is_none
    is_unfinished = is_open and unasked <= sum(is_whole for _, is_whole in texts)
    for row, is_whole in texts:
        is_kept = is_whole or row.reason or not is_unfinished
        export.rows.append(row if is_kept else row._replace(reason="unfinished"))
    if not export.multilabel:
        # Each rejection is counted, though its text may have another label.
        listed = {row.number for row, _ in texts}
        firsts = (each[0] for questions in asked.values() for each in questions.values())
        others = (r for r in firsts if r.number not in listed and _lower(r, "answer") == "reject")
        export.rows += [row._replace(reason="rejected") for row in others]
    if is_open and unasked:
        export.warnings.append(
            f"Not every label was asked about for {counted(unasked, 'text')}. "
            + ("--empty-is-none takes the rest" if is_unfinished else "The rest are taken")
            + " as not applying."
        )
    export.rows.sort(key=lambda row: row.number)
    return export


def read_argilla(table: Table, rows: list[Row], options: ReadOptions) -> Export | None:
    """Reads the records of version 1, and those with questions, nested or flattened."""
    columns = set(table.columns)
    tools = list(filter(_ARGILLA_COLUMN.fullmatch, table.columns))
    if "annotation" in columns and (
        columns & {"annotation_agent", "prediction_agent", "multi_label"}
        or any(_lower(row, "status") == "validated" for row in rows)
    ):
        multilabel = any(_lower(row, "multi_label") == "true" for row in rows)
        tasks = [(row, _argilla_1(row.fields, multilabel)) for row in rows]
        return answered("Argilla", tasks, bookkeeping=tools, multilabel=multilabel)
    if "fields" in columns and {"responses", "suggestions"} & columns:
        unsure: set[int] = set()
        tasks = [
            (row, _argilla_nested(row, None if options.use_guesses else unsure)) for row in rows
        ]
        export = answered("Argilla", tasks, bookkeeping=tools)
        if unsure:
            export.warnings.append(
                f"This export does not say which responses were submitted, so those to "
                f"{counted(len(unsure), 'record')} are left out. Export with flatten=True or "
                "to_datasets(), or give --use-guesses to count drafts and discarded answers too."
            )
        return export
    questions = list(
        {m[1]: 0 for name in table.columns if (m := _ARGILLA_QUESTION.fullmatch(name))}
    )
    marks = (".responses", "-suggestion-metadata", ".suggestion.agent")
    if any(name + mark in columns for name in questions for mark in marks):
        tasks = [(row, _argilla_flattened(row.fields, questions, table)) for row in rows]
        return answered("Argilla", tasks, bookkeeping=tools)
    return None


def _argilla_reason(status: object) -> Reason | None:
    if (word := cell_text(status).lower()) in ("", "validated", "submitted", "completed"):
        return None
    return "rejected" if word == "discarded" else "unfinished"


def _argilla_1(record: dict[str, object], multilabel: bool) -> Iterator[Answer]:
    label, reason = record.get("annotation"), _argilla_reason(record.get("status"))
    if cell_text(label) or reason == "rejected":
        yield {"annotation": label}, reason
    scores = {
        str(pair[0]): pair[1]
        for guess in _listed(record.get("prediction"))
        for pair in [[guess.get("label"), guess.get("score")] if isinstance(guess, dict) else guess]
        if isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[1], int | float)
    }
    if scores:
        best = max(scores, key=scores.__getitem__)
        likely = [name for name, score in scores.items() if score >= 0.5]
        yield {"annotation": likely if multilabel else best}, "guessed"


def _argilla_nested(row: Row, unsure: set[int] | None) -> Iterator[Answer]:
    """Reads responses, which version 1 lists by user and version 2 by question.

    Version 2 leaves out their status, so they are sure only where a completed record's all agree.
    The other rows are added to `unsure`. If that is None, they count all the same.
    """
    record = row.fields
    responses, suggestions = record.get("responses"), record.get("suggestions")
    for response in objects(responses):
        values = {q: mapping(v).get("value") for q, v in mapping(response.get("values")).items()}
        yield _argilla_answer(values, response.get("status") or record.get("status"))
    for question, given in mapping(responses).items():
        values_given = {repr(each.get("value")) for each in objects(given)}
        doubt = _argilla_reason(record.get("status")) or (
            "disputed" if len(values_given) > 1 else None
        )
        for each in objects(given):
            answer, reason = _argilla_answer({question: each.get("value")}, each.get("status"))
            if doubt and unsure is not None and not each.get("status"):
                unsure.add(row.number)
                reason = doubt
            yield answer, reason
    guesses = {str(each.get("question_name")): each for each in objects(suggestions)}
    for question, guess in (guesses or mapping(suggestions)).items():
        if (value := mapping(guess).get("value")) is not None:
            yield {question: value}, "guessed"


def _argilla_flattened(
    record: dict[str, Any], questions: list[str], table: Table
) -> Iterator[Answer]:
    for question in questions:
        # Hugging Face turns a list of objects into an object of lists.
        lists = mapping(record.get(question)) or {
            "value": record.get(f"{question}.responses"),
            "status": record.get(f"{question}.responses.status"),
        }
        pairs = list(zip_longest(_listed(lists.get("value")), _listed(lists.get("status"))))
        pairs = pairs or [(r.get("value"), r.get("status")) for r in objects(record.get(question))]
        for value, status in pairs:
            yield _argilla_answer({question: value}, status or record.get("status"))
        column = f"{question}.suggestion" if f"{question}.suggestion" in record else None
        guess = record.get(column or f"{question}-suggestion")
        # In a data set, the suggestions alone are stored as numbers.
        if class_names := table.class_names.get(column or ""):
            named = [class_names.get(number) for number in as_list(guess) or [cell_text(guess)]]
            guess = named if isinstance(guess, list) else named[0]
        if cell_text(guess):
            yield {question: guess}, "guessed"


def _listed(cell: object) -> list[Any]:
    return value if isinstance(value := structured(cell), list) else []


def _argilla_answer(values: dict[str, Any], status: object) -> Answer:
    """Makes an answer of the values, without any spans and rankings."""
    return {name: v for name, v in values.items() if not objects(v)}, _argilla_reason(status)


def read_doccano(table: Table, rows: list[Row], options: ReadOptions) -> Export | None:
    """Reads doccano, in which a text that nobody has reached has an empty list of labels."""
    columns = table.columns
    if "annotations" in columns:
        keys = {
            key for row in rows for each in objects(row.fields.get("annotations")) for key in each
        }
        if "label" in keys and (voter := min(keys & _VOTERS, default=None)):
            tool = "doccano" if voter == "user" else "annotations"
            tasks = [(row, _by_voter(row, voter)) for row in rows]
            return answered(tool, tasks, bookkeeping=_DOCCANO_COLUMNS)
    # `cats` is that of a project for intents and slots.
    column = next((name for name in ("label", "labels", "cats") if name in columns), None)
    if "id" not in columns or column is None or not _is_doccano(columns, rows, column):
        return None
    # Before version 1.3, CSV has a row for each label that each user gave.
    given: dict[object, list[object]] = {}
    answers = []
    for row in rows:
        task = cell_text(row.fields.get("id")) if "user" in columns else ""
        key = (task, cell_text(row.fields.get("user"))) if task else row.number
        if key not in given:
            answers.append((row, task or None, given.setdefault(key, [])))
        cell, separator = structured(row.fields.get(column)), options.label_separator
        if not isinstance(cell, list):
            cell = cell_text(cell).split(separator) if separator else HASH.split(cell_text(cell))
        given[key] += [label for label in cell if label != ""]
    merged = [Row(r.number, r.fields | {column: cell or None}, task) for r, task, cell in answers]
    return Export("doccano", merged, [column], _DOCCANO_COLUMNS)


def _is_doccano(columns: list[str], rows: list[Row], column: str) -> bool:
    def all_lists(name: str) -> bool:
        return all(isinstance(structured(row.fields.get(name)), list) for row in rows)

    # From version 1.3 to 1.7 the only mark is that the text is called `data`.
    is_called_data = "text" not in columns and isinstance(rows[0].fields.get("data"), str)
    # CSV has the comments as one text, as any sheet might, and joins some rows' labels with `#`.
    is_joined = {bool(HASH.search(text)) for row in rows if (text := _lower(row, column))}
    return (
        "annotation_approver" in columns
        or ("Comments" in columns and (all_lists("Comments") or len(is_joined) == 2))
        or ((is_called_data or "entities" in columns) and all_lists(column))
    )


def _by_voter(row: Row, voter: str) -> Iterator[Answer]:
    given: dict[str, list[object]] = {}
    for each in objects(row.fields.get("annotations")):
        if "start_offset" not in each:
            given.setdefault(str(each.get(voter)), []).append(each.get("label"))
    return (({"label": labels}, None) for labels in given.values())


def read_spacy(table: Table, rows: list[Row], options: ReadOptions) -> Export | None:
    """Reads `cats`: an object that gives 1 or 0 for each label."""
    for column in filter(table.columns.__contains__, ("cats", "labels", "label")):
        cats = [_cats(row.fields.get(column)) for row in rows]
        values = [value for each in cats for value in each.values()]
        if not values or not all(isinstance(value, int | float) for value in values):
            continue
        if min(values) >= 0 and max(values) <= 1:
            count = len({name for each in cats for name in each})
            answers = [[_spacy_answer(column, each, count)] if each else [] for each in cats]
            return answered("spaCy", zip(rows, answers, strict=True))
        if column == "cats" and not options.label_columns:
            raise UserError(
                f"The values of `cats` must be 0 or 1, and one is {max(values, key=abs)}. Give 1 "
                "to each label that applies, or name one value, as in --label-column cats.NAME."
            )
    return None


def _cats(cell: object) -> dict[str, float]:
    """Returns the known values. The training files of version 2 list labels and values."""
    listed = {str(each["label"]): each.get("value") for each in objects(cell) if "label" in each}
    return {name: value for name, value in (listed or mapping(cell)).items() if value is not None}


def _spacy_answer(column: str, cats: dict[str, float], labels: int) -> Answer:
    """Reads one text's `cats`. Fractions are a model's, and a label that is left out is unknown."""
    chosen = [name for name, value in cats.items() if value >= 0.5]
    if not set(cats.values()) <= {0, 1}:
        is_exclusive = len(cats) > 1 and abs(sum(cats.values()) - 1) < 0.02
        return {column: [max(cats, key=cats.__getitem__)] if is_exclusive else chosen}, "guessed"
    return {column: chosen}, None if chosen or len(cats) == labels else "rejected"
