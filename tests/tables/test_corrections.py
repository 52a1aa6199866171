"""Our own output, after a person has been through it."""

import pytest

from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import NoLabels
from tests.tables.tickets import CLASSES, TEXTS, A, B, C, D, labels_of, warns

ENDINGS = ["csv", "xlsx", "jsonl"]


def predicted(edits, ending="csv", status=True, labels=None, **before):
    """The model says billing for every text."""
    scores = {"billing": 0.8, "delivery": 0.15, "login": 0.05} if labels is None else labels
    if ending == "jsonl":
        answer = {"label": "billing" if labels is None else ["billing"], "scores": scores}
    else:
        answer = {"label": "billing"} | {f"score_{name}": p for name, p in scores.items()}
    answer |= ({"score": 0.8} if labels is None else {}) | (
        {"label_status": "ok"} if status else {}
    )
    blank = dict.fromkeys(key for edit in edits.values() for key in edit if key not in answer)
    return [{"message": text, **before, **answer, **blank, **edits.get(text, {})} for text in TEXTS]


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("status", [True, False])
@pytest.mark.parametrize("column", ["correct_label", "Correction", "my answer", "label"])
def test_corrections_are_labels_and_guesses_are_not(read, ending, status, column):
    rows = predicted({B: {column: "delivery"}, C: {column: "Login "}}, ending, status)
    dataset = read(f"out.{ending}", rows)
    assert (labels_of(dataset), dataset.set_aside) == ({B: "delivery", C: "login"}, {"guessed": 4})
    everything = dict.fromkeys(TEXTS, "billing") | {B: "delivery", C: "login"}
    assert labels_of(read(f"out.{ending}", rows, use_guesses=True)) == everything


@pytest.mark.parametrize("column", ["correct_label", "label"])
def test_a_correction_may_be_a_new_class(read, column):
    assert labels_of(read("out.csv", predicted({C: {column: "app"}}))) == {C: "app"}


@pytest.mark.parametrize("status", [True, False])
def test_untouched_output_has_no_labels(read, status):
    with pytest.raises(NoLabels, match=r"6 rows with only a model's guess.*--use-guesses"):
        read("out.csv", predicted({}, status=status))


def test_a_guess_can_be_confirmed_or_struck_out(read):
    edits = {A: {"confirmed": "x"}, B: {"confirmed": "no"}, D: {"label_status": "confirmed"}}
    dataset = read("out.csv", predicted(edits))
    assert labels_of(dataset) == {A: "billing", D: "billing"}
    assert dataset.set_aside == {"rejected": 1, "guessed": 3}


@pytest.mark.parametrize("status", ["review", "none"])
def test_rows_that_the_model_left_open(read, status):
    edits = {
        A: {"label": "billing", "label_status": status},
        B: {"label": "", "label_status": status},
        C: {"label": "login", "label_status": status},
    }
    assert labels_of(read("out.csv", predicted(edits))) == {A: "billing", C: "login"}


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_several_labels(read, ending):
    scores = {"billing": 0.9, "delivery": 0.3, "login": 0.1}
    edits = {B: {"label": "delivery"}, D: {"label": "billing; delivery"}, C: {"label": ""}}
    dataset = read(f"out.{ending}", predicted(edits, labels=scores))
    assert labels_of(dataset) == {B: ("delivery",), C: (), D: ("billing", "delivery")}


def test_amounts(read):
    rows = [{"text": text, "label": 2.5, "label_status": "ok", "corrected": ""} for text in TEXTS]
    rows[1]["corrected"], rows[2]["corrected"] = 4.5, 0.5
    assert labels_of(read("out.csv", rows)) == {B: 4.5, C: 0.5}


def test_labels_that_the_sheet_had_before_count(read):
    rows = predicted({C: {"input_label": "login"}, B: {"label": "delivery"}}, input_label="")
    rows = [{"message": row["message"], "input_label": "", **row} for row in rows]
    assert labels_of(read("out.csv", rows)) == {B: "delivery", C: "login"}


def test_the_sheet_of_a_labelling_project(read):
    rows = [
        {"text": text, "label": CLASSES[n % 3], "label_source": "person" if n < 2 else "model"}
        for n, text in enumerate(TEXTS)
    ]
    dataset = read("labelled.csv", rows)
    assert (labels_of(dataset), dataset.set_aside) == (
        {A: "billing", B: "delivery"},
        {"guessed": 4},
    )
    rows[2]["label_source"] = "Person"
    assert labels_of(read("labelled.csv", rows))[C] == "login"


def test_naming_the_column_takes_it_as_it_stands(read):
    rows = predicted({B: {"correct_label": "delivery"}})
    assert labels_of(read("out.csv", rows, label_columns=("correct_label",))) == {B: "delivery"}
    dataset = read("out.csv", rows, label_columns=("label",))
    assert dataset.labels == {"billing": 6}
    assert warns(dataset, "a model's guess")


def test_a_sheet_with_scores_of_its_own_is_not_ours(read):
    rows = [{"text": t, "label": "good", "score": 0.9, "score_taste": 0.5} for t in TEXTS]
    dataset = read("reviews.csv", rows)
    assert (dataset.labels, dataset.format) == ({"good": 6}, None)


@pytest.mark.parametrize("style", [str.upper, lambda name: name.replace("_", " ").title()])
def test_a_tidied_header(read, style):
    rows = predicted({B: {"correct_label": "delivery"}, C: {"label": "login"}})
    rows = [{style(name): cell for name, cell in row.items()} for row in rows]
    assert labels_of(read("out.csv", rows)) == {B: "delivery", C: "login"}


def test_a_workbook_whose_own_column_label_kept_its_name(read):
    rows = predicted({B: {"label": "delivery"}})
    rows = [
        {"label": "billing" * (row["message"] == A), "efl_label": row.pop("label"), **row}
        for row in rows
    ]
    assert labels_of(read("out.csv", rows)) == {A: "billing", B: "delivery"}


def compared(guess, edits, scores=None):
    """Output that has the model's own label. The tests above are of output from before that."""
    answer = {"label": guess, **{f"score_{name}": p for name, p in (scores or {}).items()}}
    answer |= {"label_status": "ok", "model_label": guess}
    return [{"text": text, **answer, **edits.get(text, {})} for text in TEXTS]


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize(
    ("guess", "scores", "edit", "label"),
    [
        ("billing", {"billing": 0.5, "login": 0.5}, "login", "login"),
        ("billing", None, "Login", "Login"),
        ("billing", {"billing": 0.9, "login": 0.4}, "login; billing", ("billing", "login")),
        ("a, b; c", {"a, b": 0.9, "c": 0.8}, "a, b", ("a, b",)),
        ("billing", {"billing": 0.9, "login": 0.4}, "", ()),
        (2.5312, None, 4, 4.0),
    ],
)
def test_a_label_that_differs_from_the_models_is_a_correction(
    read, ending, guess, scores, edit, label
):
    rows = compared(guess, {text: {"label": edit} for text in TEXTS[1:]}, scores)
    dataset = read(f"out.{ending}", rows, kind="regression" if label == 4.0 else "auto")
    assert labels_of(dataset) == dict.fromkeys(TEXTS[1:], label)
    assert dataset.corrections == {example.digest() for example in dataset.examples}


def test_guesses_are_known_as_such_and_respelling_or_rounding_corrects_nothing(read):
    rows = compared("billing", {A: {"label": "Billing "}, B: {"label": "login"}, C: {"label": ""}})
    dataset = read("out.csv", rows)
    assert (labels_of(dataset), dataset.set_aside) == ({B: "login"}, {"rejected": 1, "guessed": 4})
    for flags in ({"use_guesses": True}, {"label_columns": ("label",)}):
        assert len(read("out.csv", rows, **flags).guesses) == 4
    amounts = compared(2.5312, {A: {"label": "2.53"}, B: {"label": "2.5"}})
    assert labels_of(read("out.csv", amounts)) == {B: 2.5}


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize(
    ("guess", "scores", "given", "right"),
    [
        (2.5312, None, ["1", "0", "0.5"], [1.0, 0.0, 0.5]),
        ("2", {"2": 0.8, "3": 0.2}, ["1", "0"], ["1", "0"]),
        ("1", None, ["1", "0"], ["1", "0"]),
        ("yes", {"yes": 0.8, "no": 0.2}, ["yes", "no"], ["yes", "no"]),
        ("yes", None, ["yes", "no"], ["yes", "no"]),
        ("billing", {"billing": 0.8, "login": 0.2}, ["yes", "0"], ["billing"]),
    ],
)
def test_a_correction_that_looks_like_a_tick_is_a_label(read, old, guess, scores, given, right):
    rows = compared(
        guess, {t: {"correct_label": x} for t, x in zip(TEXTS, given, strict=False)}, scores
    )
    rows = [{k: v for k, v in row.items() if not (old and k == "model_label")} for row in rows]
    assert list(labels_of(read("out.csv", rows)).values()) == right


def test_whole_corrections_of_amounts_stay_amounts(read):
    dataset = read("out.csv", compared(2.5312, {A: {"label": 1}, B: {"correct_label": 0}}))
    assert (dataset.kind, labels_of(dataset)) == ("regression", {A: 1.0, B: 0.0})


def test_what_cannot_be_told_from_a_guess_is_said(read):
    rows = [{"text": text, "label": 2.5, "label_status": "ok"} for text in TEXTS]
    with pytest.raises(NoLabels, match=r"cannot be told from the model's.*'confirmed'"):
        read("out.csv", rows)
    rows = [{"text": text, "label": "billing", "model_label": "billing"} for text in TEXTS]
    with pytest.raises(UserError, match="give --label-column label"):
        read("out.csv", rows)
    assert read("out.csv", rows, label_columns=("label",)).labels == {"billing": 6}


def test_earlier_labels_in_several_columns_are_all_kept(read):
    rows = compared("billing", {}, {"billing": 0.9, "delivery": 0.4, "login": 0.3})
    rows = [{"Tag 1": "login", "Tag 2": "delivery" * (row["text"] == A), **row} for row in rows]
    right = dict.fromkeys(TEXTS, ("login",)) | {A: ("delivery", "login")}
    assert labels_of(read("out.csv", rows)) == right


@pytest.mark.parametrize(
    ("name", "cell"), [("verified", "true"), ("Fixed", "yes"), ("Fix", "Reset")]
)
def test_a_column_of_the_input_confirms_and_corrects_nothing(read, name, cell):
    rows = [{name: cell, **row} for row in compared("billing", {B: {"label": "login"}})]
    dataset = read("out.csv", rows)
    assert (labels_of(dataset), warns(dataset, "rename it")) == ({B: "login"}, name == "verified")
