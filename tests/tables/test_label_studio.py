import json

import pytest

from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import NoLabels, ReadOptions, open_rows
from tests.tables.tickets import SEVERAL, SINGLE, A, B, C, D, E, F, labels_of, warns


def result(*choices, name="topic", kind="choices", **value):
    value = value or {"choices": list(choices)}
    return {"from_name": name, "to_name": "text", "type": kind, "value": value}


def annotation(*choices, **more):
    return {"completed_by": 1, "result": [result(*choices)], "was_cancelled": False, **more}


def task(text, *annotations, key="text", **more):
    return {"id": len(text), "data": {key: text}, "annotations": list(annotations), **more}


DONE = [task(text, annotation(label)) for text, label in SINGLE.items()]


@pytest.mark.parametrize("name", ["tasks.json", "tasks.jsonl", "tasks.parquet"])
def test_tasks(read, name):
    dataset = read(name, DONE)
    assert (labels_of(dataset), dataset.format, dataset.warnings[1:]) == (
        SINGLE,
        "Label Studio",
        [],
    )


def test_several_choices_and_any_name_for_the_text(read):
    tasks = [task(text, annotation(*labels), key="ticket") for text, labels in SEVERAL.items()]
    assert labels_of(read("tasks.json", tasks)) == SEVERAL


def test_one_task_alone_and_the_names_before_version_1(read):
    assert labels_of(read("task.json", DONE[0])) == {A: "billing"}
    old = [{"data": each["data"], "completions": each["annotations"]} for each in DONE]
    old.append({"data": {"text": E}, "completions": [{"result": [], "skipped": True}]})
    dataset = read("old.json", old)
    assert (labels_of(dataset), dataset.set_aside) == (SINGLE, {"skipped": 1})


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        (task(E), "unlabelled"),
        (task(E, {"result": []}), "unlabelled"),
        (task(E, annotation("login", was_cancelled=True)), "skipped"),
        (task(E, annotation("login", reviews=[{"accepted": False}])), "rejected"),
        (task(E, drafts=[annotation("login")]), "unfinished"),
        (task(E, predictions=[annotation("login", score=0.9)]), "guessed"),
    ],
)
def test_what_is_no_label_is_counted(read, extra, reason):
    dataset = read("tasks.json", [*DONE, extra])
    assert (labels_of(dataset), dataset.set_aside) == (SINGLE, {reason: 1})


def test_guesses_are_taken_on_request_and_never_over_a_person(read):
    guess = [annotation("login")]
    tasks = [task(A, annotation("billing"), predictions=guess), task(C, predictions=guess)]
    assert labels_of(read("tasks.json", tasks, use_guesses=True)) == {A: "billing", C: "login"}
    with pytest.raises(NoLabels, match="--use-guesses"):
        read("tasks.json", tasks[1:])


def test_labellers_who_disagree(read):
    tasks = [
        task(A, annotation("login"), annotation("billing"), annotation("billing")),
        task(B, annotation("delivery"), annotation("login", was_cancelled=True)),
        task(C, annotation("login", ground_truth=True), annotation("billing")),
        task(D, annotation("billing"), annotation("delivery")),
    ]
    dataset = read("tasks.json", tasks)
    assert labels_of(dataset) == {A: "billing", B: "delivery", C: "login"}
    assert dataset.set_aside == {"disputed": 1}
    assert warns(dataset, "disagree on 2 texts (rows 1, 4)")


def test_two_questions_are_named_and_either_can_be_chosen(read):
    tasks = [
        task(text, {"result": [result(label, name="team"), result("high", name="urgency")]})
        for text, label in SINGLE.items()
    ]
    with pytest.raises(UserError, match="'team', 'urgency' could each be the label"):
        read("tasks.json", tasks)
    assert labels_of(read("tasks.json", tasks, label_columns=("team",))) == SINGLE


def test_a_label_that_came_with_the_text_is_not_the_answer(read):
    tasks = [each | {"data": each["data"] | {"label": "old"}} for each in DONE]
    assert labels_of(read("tasks.json", tasks)) == SINGLE


def test_notes_and_spans_are_left_out(read):
    note = result(name="note", kind="textarea", text=["look again"])
    span = result(name="ner", kind="labels", start=0, end=2, labels=["THING"])
    tasks = [task(text, {"result": [span, note, result(label)]}) for text, label in SINGLE.items()]
    assert labels_of(read("tasks.json", tasks)) == SINGLE
    with pytest.raises(UserError):
        read("spans.json", [task(text, {"result": [span]}) for text in SINGLE])


def test_taxonomies_and_ratings(read):
    path = result(kind="taxonomy", taxonomy=[["money", "refund"]])
    assert labels_of(read("tasks.json", [task(A, {"result": [path]})])) == {A: "money / refund"}
    assert labels_of(read("tasks.json", [task(A, {"result": [result(rating=4)]})])) == {A: "4"}


def test_pairs(read):
    tasks = [{"data": {"premise": A, "hypothesis": B}, "annotations": [annotation("no")]}]
    (example,) = read("tasks.json", tasks, pair_column="hypothesis").examples
    assert (example.text, example.second, example.label) == (A, B, "no")


def test_texts_are_found_for_prediction(save):
    with open_rows(save("tasks.json", [*DONE, task(E)]), ReadOptions(), pair=False) as rows:
        records = list(rows)
    assert [record.text for record in records] == [*SINGLE, E]
    assert records[0].fields["annotations"] == DONE[0]["annotations"]


def flat(name, answers):
    """As the converter writes them: one choice as its name, and CSV with its columns sorted."""
    rows = []
    for number, (text, labels) in enumerate(answers):
        value = labels[0] if len(labels) == 1 else {"choices": list(labels)}
        value = json.dumps(value) if name.endswith("csv") and len(labels) > 1 else value
        row = {"text": text, "id": len(text) + ord(text[4]), "team": value if labels else None}
        row |= {"annotator": 1, "annotation_id": number, "lead_time": 2.5 + number}
        rows.append(dict(sorted(row.items())) if name.endswith("csv") else row)
    return rows


@pytest.mark.parametrize("name", ["min.json", "export.csv"])
def test_flat_exports(read, name):
    dataset = read(name, flat(name, [*SEVERAL.items(), (E, ())]))
    assert labels_of(dataset) == SEVERAL | {E: ()}
    votes = [(text, (label,)) for text, label in [*SINGLE.items(), (A, "billing"), (F, "login")]]
    dataset = read(name, flat(name, votes))
    assert labels_of(dataset) == {A: "billing", B: "delivery", C: "login"}
    assert warns(dataset, "disagree on 1 text")


def test_a_separator_does_not_cut_through_the_choices(read):
    rows = flat("export.csv", SEVERAL.items())
    assert labels_of(read("export.csv", rows, label_separator=",")) == SEVERAL


def test_tasks_that_nobody_has_answered(read):
    unanswered = {"annotator": "", "annotation_id": "", "lead_time": ""}
    rows = [
        {**unanswered, "desk": "north" * (len(text) % 2) or "x", "text": text} for text in SINGLE
    ]
    with pytest.raises(NoLabels):
        read("export.csv", rows)
    with pytest.raises(NoLabels, match="no column of labels beside the text"):
        read("import.json", [{"data": {"text": text}} for text in SINGLE])


def test_an_untouched_task_does_not_take_its_label_from_the_data(read):
    rows = [
        {"text": text, "label": label, "id": n, "annotator": done, "annotation_id": done}
        for n, (text, label) in enumerate(SINGLE.items())
        for done in [1 if text in (A, B) else None]
    ]
    assert labels_of(read("min.json", rows)) == {A: "billing", B: "delivery"}


def test_a_submitted_answer_without_choices_is_none_where_several_are_allowed(read):
    tasks = [task(text, annotation(*labels)) for text, labels in SEVERAL.items()]
    tasks += [task(E, {"result": []}), task(F)]
    assert labels_of(read("tasks.json", tasks)) == SEVERAL | {E: ()}


@pytest.mark.parametrize("name", ["tasks.json", "min.json", "export.csv"])
def test_nested_choices_are_paths(read, name):
    paths = {A: ["money", "fees"], B: ["parcels"], C: ["money", "refund"]}
    if name == "tasks.json":
        rows = [task(text, annotation(path)) for text, path in paths.items()]
    else:
        rows = flat(name, [(t, [json.dumps(p) if "csv" in name else p]) for t, p in paths.items()])
    assert labels_of(read(name, rows)) == {text: " / ".join(path) for text, path in paths.items()}
