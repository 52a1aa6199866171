"""doccano, spaCy, fastText, Rasa, and lists that other programs write into one cell."""

import pytest

from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import ReadOptions, open_rows
from tests.tables.tickets import CLASSES, SEVERAL, SINGLE, A, B, C, D, E, labels_of, warns

LISTED = {text: (label,) for text, label in SINGLE.items()}


@pytest.mark.parametrize(("given", "right"), [(LISTED, SINGLE), (SEVERAL, SEVERAL)])
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("all.jsonl", lambda text, labels: {"text": text, "label": labels, "Comments": []}),
        ("all.json", lambda text, labels: {"data": text, "label": labels}),
        ("all.csv", lambda t, labels: {"text": t, "Comments": "[]", "label": "#".join(labels)}),
        ("all.csv", lambda text, labels: {"data": text, "label": "#".join(labels)}),
        ("all.jsonl", lambda t, labels: {"text": t, "cats": labels, "entities": []}),
        (
            "old.jsonl",
            lambda t, ls: {"text": t, "annotations": [{"label": x, "user": 1} for x in ls]},
        ),
    ],
)
def test_doccano_texts_that_nobody_reached_are_unlabelled(read, name, shape, given, right):
    rows = [{"id": n, **shape(*row)} for n, row in enumerate([*given.items(), (E, ())], 7)]
    dataset = read(name, rows)
    assert (labels_of(dataset), dataset.set_aside) == (right, {"unlabelled": 1})


def test_doccano_with_a_row_for_each_label_of_each_user(read):
    given = [(1, A, "billing", 1), (1, A, "billing", 2), (2, D, "billing", 1), (2, D, "login", 1)]
    keys = ("id", "text", "label", "user")
    rows = [dict(zip(keys, row, strict=True)) | {"annotation_approver": ""} for row in given]
    assert labels_of(read("old.csv", rows)) == {A: ("billing",), D: ("billing", "login")}


def test_empty_lists_from_an_unknown_tool_are_pointed_out(read):
    rows = [{"text": text, "label": labels} for text, labels in (LISTED | {E: ()}).items()]
    assert warns(read("rows.jsonl", rows), "give --kind classification")
    assert labels_of(read("rows.jsonl", rows, kind="classification")) == SINGLE


@pytest.mark.parametrize("labels", [["C#", "F#", "C#", "C"], ["food#price", "food#taste"] * 2])
def test_a_hash_inside_a_name_parts_nothing(read, labels):
    right = dict(zip(SINGLE, labels, strict=True))
    assert labels_of(read("a.csv", [{"text": t, "label": x} for t, x in right.items()])) == right


CELLS = {
    "bare": lambda labels: f"[{', '.join(labels)}]",
    "postgres": lambda labels: f"{{{','.join(labels)}}}",
    "tuple": repr,
    "list": lambda labels: repr(list(labels)),
    "set": lambda labels: repr(set(labels)),
    "numpy": lambda labels: repr(list(labels)).replace(",", ""),
    "numpy scalars": lambda labels: f"[{', '.join(f'np.str_({x!r})' for x in labels)}]",
    "fastText": lambda labels: " ".join(f"__label__{name}" for name in labels),
}


@pytest.mark.parametrize("separator", [None, ","])
@pytest.mark.parametrize("style", CELLS)
def test_lists_in_a_cell(read, style, separator):
    rows = [{"text": text, "label": CELLS[style](labels)} for text, labels in SEVERAL.items()]
    assert labels_of(read("rows.csv", rows, label_separator=separator)) == SEVERAL


def cats(labels, yes=1.0, no=0.0):
    return {name: yes if name in labels else no for name in CLASSES}


@pytest.mark.parametrize(("given", "right"), [(LISTED, SINGLE), (SEVERAL, SEVERAL)])
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("a.jsonl", lambda text, labels: {"text": text, "cats": cats(labels)}),
        ("a.csv", lambda text, labels: {"text": text, "cats": cats(labels, True, False)}),
        ("a.parquet", lambda text, labels: {"text": text, "cats": cats(labels)}),
        ("a.jsonl", lambda text, labels: {"text": text, "cats": dict.fromkeys(labels, 1)}),
        ("a.json", lambda text, labels: [text, {"cats": cats(labels)}]),
        ("a.jsonl", lambda text, labels: [text, {"cats": cats(labels)}]),
    ],
)
def test_spacy_cats(read, name, shape, given, right):
    assert labels_of(read(name, [shape(*row) for row in given.items()])) == right


def test_spacy_scores_are_guesses_and_zeros_are_none(read):
    rows = [{"text": text, "cats": cats(labels)} for text, labels in (SEVERAL | {E: ()}).items()]
    rows += [
        {"text": "Not seen", "cats": {}},
        {"text": "Scored", "cats": cats(["login"], 0.8, 0.1)},
    ]
    dataset = read("a.jsonl", rows)
    assert labels_of(dataset) == SEVERAL | {E: ()}
    assert dataset.set_aside == {"unlabelled": 1, "guessed": 1}


@pytest.mark.parametrize(("given", "right"), [(LISTED, SINGLE), (SEVERAL, SEVERAL)])
@pytest.mark.parametrize("form", ["{1} {0}", "{0} {1}", "{1}\t{0}", "{1} , {0}", "{1} {0}\r"])
@pytest.mark.parametrize("name", ["a.txt", "a.train", "a.csv"])
def test_fasttext(read, name, form, given, right):
    lines = [form.format(text, CELLS["fastText"](labels)) for text, labels in given.items()]
    assert labels_of(read(name, "\n".join(lines))) == right


def test_fasttext_with_a_separator_and_for_prediction(read, save):
    text = f"__label__billing __label__delivery {D}\n\n{E}\n__label__login {C}\n"
    dataset = read("a.txt", text, separator=" ")
    assert (labels_of(dataset), dataset.unlabelled) == ({D: SEVERAL[D], C: ("login",)}, 1)
    with open_rows(save("a.txt", text), ReadOptions(), pair=False) as rows:
        assert [record.text for record in rows] == [D, "", E, C]


RASA = {
    "nlu.yml": f"""version: "3.1"
nlu:
- intent: billing
  examples: |
    - My [card](means) was debited [two]{{"entity": "count", "value": "2"}} times
- synonym: card
  examples: |
    - plastic
- regex: order
  examples: |
    - \\d{{8}}
- intent: delivery
  metadata: {{team: x}}
  examples:
  - text: |
      {B}
    metadata: {{mood: bad}}
- intent: login
  examples: |
    - {C}
stories:
- story: hello
  steps:
  - intent: login
""",
    "nlu.md": f"## intent:billing\n- {A} <!-- seen -->\n\n## synonym:card\n- plastic\n\n"
    f"## intent:delivery\n* The [box](thing) came a week too late\n## intent:login\n- {C}\n",
    "nlu.json": {
        "rasa_nlu_data": {
            "regex_features": [{"name": "order", "pattern": "[0-9]+"}],
            "entity_synonyms": [{"value": "card", "synonyms": ["plastic"]}],
            "common_examples": [
                {"text": text, "intent": SINGLE[text], "entities": [{"start": 0, "end": 2}]}
                for text in (A, B, C)
            ],
        }
    },
}


@pytest.mark.parametrize("name", RASA)
def test_rasa(read, name):
    assert labels_of(read(name, RASA[name])) == {A: "billing", B: "delivery", C: "login"}


def test_rasa_intents_that_yaml_would_turn_into_other_things(read):
    text = "nlu:\n- intent: yes\n  examples: |\n    - 1.10\n- intent: no\n  examples: |\n    - a: b"
    assert labels_of(read("nlu.yaml", text, separator=" ")) == {"1.10": "yes", "a: b": "no"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [("intents:\n- greet\n", "only Rasa's"), ("nlu:\n- a\n b: [\n", "Line 3 is not valid YAML")],
)
def test_other_yaml_is_refused(read, text, cause):
    with pytest.raises(UserError, match=cause):
        read("domain.yml", text)


@pytest.mark.parametrize("flags", [{}, {"text_columns": ("title", "text")}])
def test_a_title_that_starts_the_text_is_not_repeated(read, flags):
    rows = [{"title": t, "text": f"{t}. Please look.", "label": x} for t, x in SINGLE.items()]
    assert list(labels_of(read("a.jsonl", rows, **flags))) == [row["text"] for row in rows]


def test_labels_that_only_come_joined_name_the_separator(read):
    rows = [{"text": A, "label": "a#b"}, {"text": B, "label": "b#c"}]
    assert warns(read("a.csv", rows), "--label-separator '#'")
    assert labels_of(read("a.csv", rows, label_separator="#")) == {A: ("a", "b"), B: ("b", "c")}


def test_doccanos_csv_with_comments_as_text(read):
    labels = {A: "billing", B: "delivery", D: "app#login"}
    rows = [{"id": 7, "text": text, "Comments": "", "label": x} for text, x in labels.items()]
    assert labels_of(read("all.csv", rows))[D] == ("app", "login")


def test_doccanos_fasttext_with_quotes_comments_and_spaces_in_labels(read):
    content = (
        f'"__label__billing {A}, ""sadly"" "\n'
        f'"__label__Signing in {C}\nagain "\n'
        f"__label__Late Parcel __label__billing {D} __comment__look again\n"
        f"__label__Late Parcel {B} \n {E} \n"
    )
    assert labels_of(read("all.txt", content)) == {
        f'{A}, "sadly"': ("billing",),
        f"{C}\nagain": ("Signing in",),
        D: ("billing", "Late Parcel"),
        B: ("Late Parcel",),
    }
