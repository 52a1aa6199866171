import pytest

from efl_fairseq.tables.readers import NoLabels
from tests.tables.tickets import CLASSES, SEVERAL, SINGLE, A, B, C, D, E, labels_of, warns

OPTIONS = [{"id": name, "text": name} for name in CLASSES]


def asked(text, label, answer="accept", **more):
    return {"text": text, "label": label, "_view_id": "classification", "answer": answer, **more}


def chose(text, *labels, answer="accept", **more):
    return {"text": text, "options": OPTIONS, "accept": list(labels), "answer": answer, **more}


@pytest.mark.parametrize("ending", ["jsonl", "json", "csv", "parquet", "xlsx"])
def test_a_rejected_label_is_no_example(read, ending):
    rows = [asked(text, label) for text, label in SINGLE.items()]
    rows += [asked(D, "login", "reject"), asked(A, "login", "reject"), asked(E, "login", "ignore")]
    dataset = read(f"answers.{ending}", rows)
    assert (labels_of(dataset), dataset.format) == (SINGLE, "Prodigy")
    assert dataset.set_aside == {"rejected": 2, "skipped": 1}


def test_a_text_has_every_label_that_was_accepted_for_it(read):
    rows = [
        asked(text, label, "accept" if label in labels else "reject", _input_hash=len(text))
        for label in CLASSES
        for text, labels in SEVERAL.items()
    ]
    assert labels_of(read("answers.jsonl", rows)) == SEVERAL


def test_questions_about_one_label_are_a_task_of_yes_and_no(read):
    rows = [asked(A, "billing"), asked(B, "billing", "reject"), asked(E, "billing", "ignore")]
    assert labels_of(read("answers.jsonl", rows)) == {A: ("billing",), B: ()}


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
def test_choices(read, ending):
    rows = [chose(text, label) for text, label in SINGLE.items()]
    rows += [chose(D, "login", answer="reject"), chose(E, "login", answer="ignore")]
    dataset = read(f"answers.{ending}", rows)
    assert (labels_of(dataset), dataset.set_aside) == (SINGLE, {"rejected": 1, "skipped": 1})


def test_no_choice_is_none_where_several_are_allowed(read):
    rows = [chose(text, *labels) for text, labels in SEVERAL.items()]
    assert labels_of(read("answers.jsonl", [*rows, chose(E)])) == SEVERAL | {E: ()}
    dataset = read("answers.jsonl", [*rows[:3], chose(E)])
    assert (dataset.kind, dataset.set_aside) == ("classification", {"unlabelled": 1})


def test_numbered_options_have_their_names(read):
    options = [{"id": number, "text": name} for number, name in enumerate(CLASSES)]
    rows = [chose(text, CLASSES.index(label), options=options) for text, label in SINGLE.items()]
    assert labels_of(read("answers.jsonl", rows)) == SINGLE


def test_sessions_that_disagree(read):
    votes = [(A, "billing"), (A, "billing"), (A, "login"), (C, "login"), (C, "billing")]
    rows = [chose(text, label, _session_id=f"s{n}") for n, (text, label) in enumerate(votes)]
    dataset = read("answers.jsonl", rows)
    assert (labels_of(dataset), dataset.set_aside) == ({A: "billing"}, {"disputed": 1})
    assert warns(dataset, "disagree on 2 texts")
    rows = [asked(A, "billing"), asked(A, "billing", "reject"), asked(C, "login")]
    dataset = read("answers.jsonl", rows)
    assert (labels_of(dataset), dataset.set_aside) == ({C: "login"}, {"disputed": 1})


def test_naming_the_column_does_not_bring_rejected_rows_back(read):
    rows = [asked(A, "billing"), asked(B, "login", "reject"), asked(C, "login")]
    dataset = read("answers.jsonl", rows, label_columns=("label",))
    assert labels_of(dataset) == {A: "billing", C: "login"}


def test_nothing_but_rejections(read):
    with pytest.raises(NoLabels, match="2 rows that a labeller rejected"):
        read("answers.jsonl", [asked(A, "login", "reject"), asked(B, "billing", "reject")])


def test_another_column_of_answers_is_not_prodigy(read):
    rows = [{"text": text, "label": label, "answer": "Sorry"} for text, label in SINGLE.items()]
    dataset = read("sheet.csv", rows)
    assert (labels_of(dataset), dataset.format) == (SINGLE, None)


def test_with_no_label_to_ask_about_the_answer_is_the_label(read):
    answers = {A: "accept", B: "reject", E: "ignore"}
    rows = [
        {"text": text, "answer": answer, "_view_id": "text"} for text, answer in answers.items()
    ]
    assert labels_of(read("answers.jsonl", rows)) == {A: "accept", B: "reject"}


def test_a_pass_for_each_label_keeps_negatives_and_leaves_out_what_was_not_asked(read):
    rows = [
        asked(text, label, "accept" if label in labels else "reject")
        for label in CLASSES
        for text, labels in (SEVERAL | {E: ()}).items()
        if (text, label) != (A, "login")
    ]
    dataset = read("answers.jsonl", rows)
    assert labels_of(dataset) | {A: ("billing",)} == SEVERAL | {E: ()}
    assert dataset.set_aside == {"unfinished": 1}
    assert labels_of(read("answers.jsonl", rows, empty_is_none=True)) == SEVERAL | {E: ()}
