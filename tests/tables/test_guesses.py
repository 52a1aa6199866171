"""More shapes that services write, and plain files that only resemble them."""

import json

import pytest

from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import NoLabels, ReadOptions, read_labelled
from tests.tables.tickets import CLASSES, MANY, ONE, labels_of, warns

BY_CLASS = {name: [text for text in ONE if ONE[text] == name] for name in CLASSES}


def cut(text):
    first, space, rest = text.partition(" ")
    return [{"text": first + space}, {"text": rest, "entity": "thing"}]


def chat(text, label):
    return json.dumps([{"role": "user", "content": text}, {"role": "assistant", "content": label}])


SINGLE = {
    "ruled.csv": [("text", "label"), ("----", "-----"), *ONE.items()],
    "asked.csv": [("text", "team"), ("Say why.", "Please pick the team that fits."), *ONE.items()],
    "hinted.csv": [("text", "label"), ("Type here", "One of: billing, login"), *ONE.items()],
    "dated.csv": [("StartDate", "Q1", "label"), ("Start Date", "Tell us what went wrong.", "Team")]
    + [(f"2026-03-{n + 1:02}", *row) for n, row in enumerate(ONE.items())],
    "weka.arff": "@relation t\n@attribute text string\n@attribute class {billing,delivery}\n@data\n"
    + "".join(f"'{text}',{label}\n" for text, label in ONE.items()),
    "chats.csv": [["messages"], *([chat(*row)] for row in ONE.items())],
    "objects.csv": [("id", "payload")]
    + [(n, json.dumps({"text": text, "label": ONE[text]})) for n, text in enumerate(ONE)],
    "dashed_stop.jsonl": [{"prompt": t, "completion": f"{x}--END--"} for t, x in ONE.items()],
    "parts.json": [
        {"name": f"intents/{n}", "displayName": name}
        | {"trainingPhrases": [{"type": "EXAMPLE", "parts": cut(text)} for text in BY_CLASS[name]]}
        for n, name in enumerate(CLASSES)
    ],
    "pieces.json": {
        "intents": {x: {"utterances": [{"data": cut(t)} for t in ts]} for x, ts in BY_CLASS.items()}
    },
    "keyed.json": {"intents": {name: {"examples": texts} for name, texts in BY_CLASS.items()}},
}
SEVERAL = {
    "coded_options.csv": [
        ["text", *(f"Q2[SQ00{n}]. Which apply? [{name}]" for n, name in enumerate(CLASSES))],
        *([t, *("Yes" if x in labels else "No" for x in CLASSES)] for t, labels in MANY.items()),
    ],
    "summed_options.csv": [
        ["text", "Topics", *(f"Topics/{name}" for name in CLASSES)],
        *([t, " ".join(ls), *(int(x in ls) for x in CLASSES)] for t, ls in MANY.items()),
    ],
    "hashed.csv": [("text", "Category"), *((t, ";#".join(labels)) for t, labels in MANY.items())],
    "spaced.csv": [("text", "Tags"), *((t, " ".join(labels)) for t, labels in MANY.items())],
    "edges.json": [
        {"node": {"title": text, "labels": {"edges": [{"node": {"name": x}} for x in labels]}}}
        for text, labels in MANY.items()
    ],
    "typed.jsonl": [{"Item": {"text": {"S": t}, "labels": {"SS": ls}}} for t, ls in MANY.items()],
}


@pytest.mark.parametrize("name", SINGLE | SEVERAL)
def test_more_shapes(read, save, texts_of, name):
    content = (SINGLE | SEVERAL)[name]
    assert labels_of(read(name, content)) == (ONE if name in SINGLE else MANY)
    assert sorted(texts_of(save(name, content))) == sorted(ONE)


def test_a_question_is_named_for_its_options_and_a_list_by_any_key_of_its_path(read):
    assert (
        labels_of(read("a.csv", SEVERAL["summed_options.csv"], label_columns=("Topics",))) == MANY
    )
    rows = [{"text": text, "label": label} for text, label in ONE.items()]
    document = {"march": {"rows": rows[:4]}, "april": {"rows": rows[4:]}}
    for split in ("march", "march.rows"):
        assert len(read("a.json", document, split=split).examples) == 4


def test_pages_of_whole_texts_are_not_joined(save, texts_of):
    pages = [{"data": [{"text": text} for text in texts]} for texts in BY_CLASS.values()]
    assert sorted(texts_of(save("a.jsonl", pages))) == sorted(ONE)


@pytest.mark.parametrize("ending", ["json", "cls"])
def test_a_file_beside_each_text_has_its_label(save, texts_of, ending):
    for number, (text, label) in enumerate(ONE.items()):
        folder = save(f"d/{number}.txt", text).parent
        save(f"d/{number}.{ending}", {"label": label} if ending == "json" else label)
    assert labels_of(read_labelled(folder, ReadOptions())) == ONE
    assert sorted(texts_of(folder)) == sorted(ONE)


@pytest.mark.parametrize(("name", "lines"), [("doc{n}.txt", 2), ("{word}{n}.txt", 1)])
def test_a_folder_of_single_texts_is_not_a_class_for_each(save, name, lines):
    for n, text in enumerate(ONE):
        folder = save("d/" + name.format(n=n, word=text.split()[1]), f"{text}\n" * lines).parent
    with pytest.raises(NoLabels, match="efl label"):
        read_labelled(folder, ReadOptions())


@pytest.mark.parametrize(
    ("usual", "first"),
    [
        ((), ("Great app", "feedback")),
        ((), ("How do I close it?", "request to close account")),
        ((7, 3), ("n/a", "unknown", "Thanks", "other")),
        ((7, 3), ("", "", "Thanks", "praise")),
        (("mail", "low"), ("fax", "urgent", "Where is my parcel now?", "other")),
    ],
)
@pytest.mark.parametrize("name", ["label", "Category"])
def test_a_first_row_with_a_class_of_its_own_is_data(read, usual, first, name):
    header = ("one", "two", "text", name)[-len(first) :]
    rows = [header, first, *((*usual, *row) for row in ONE.items())]
    assert labels_of(read("a.csv", rows)) == {first[-2]: first[-1]} | ONE


def test_a_header_that_has_only_its_looks_is_announced(read):
    assert warns(read("a.csv", [("Great app", "feedback"), *ONE.items()]), "give --no-header")


def test_marks_in_texts_are_no_quotes(read):
    rows = dict.fromkeys(["^^ so happy ^^", "^_^ thanks ^_^", "^it^^s^"], "login") | ONE
    assert labels_of(read("a.csv", [("text", "label"), *rows.items()])) == rows


@pytest.mark.parametrize(
    ("header", "second"),
    [
        (("Category", "Category 2"), lambda n, label: f"{label} fault" * (n % 2)),
        (("Category", "Other category"), lambda n, label: "see note" * (n == 2)),
        (("Rater A", "Rater B"), lambda n, label: "billing" * (n == 2)),
    ],
)
def test_a_finer_level_a_note_or_a_second_opinion_is_no_second_label(read, header, second):
    rows = [(text, label, second(n, label)) for n, (text, label) in enumerate(ONE.items())]
    dataset = read("a.csv", [("text", *header), *rows])
    assert (labels_of(dataset), warns(dataset, f"and not {header[1]!r}")) == (ONE, True)


@pytest.mark.parametrize(
    ("form", "label"),
    [("{} END", "{} END"), ("{}_END", "{}_END"), ("<A>{}</A>", "<A>{}</A>"), (" {} END", "{}")],
)
def test_the_end_of_a_label_is_no_stop_sequence(read, form, label):
    rows = [{"prompt": text, "completion": form.format(x.upper())} for text, x in ONE.items()]
    dataset = read("a.jsonl", rows)
    assert list(dataset.labels) == [label.format(name.upper()) for name in CLASSES]
    assert warns(dataset, "stop sequence") == (form != label)


@pytest.mark.parametrize(("mark", "others"), [("; ", 0), (" | ", 0), (", ", 40)])
def test_two_labels_that_always_come_together_are_two(read, mark, others):
    cells = [["Fees"], ["Post"], ["Login", "Safety"], ["Fees", "Post"]]
    cells += [[f"Tag{n}", "Fees"] for n in range(others)] + [[f"Tag{n}"] for n in range(others)]
    rows = [(f"This is ticket {n}", mark.join(cell)) for n, cell in enumerate(cells * 2)]
    labels = read("a.csv", [("text", "labels"), *rows]).labels
    assert (labels["Login"], labels["Safety"]) == (2, 2)


def test_tags_of_several_words_stay_whole(read):
    tags = ["feature request", "bug report", "bug", "late parcel"]
    dataset = read("a.csv", [("text", "tags"), *zip(ONE, tags * 3, strict=True)])
    assert dataset.labels == dict.fromkeys(tags, 3)


def test_sheets_of_two_months_are_not_chosen_between(read):
    rows = list(ONE.items())
    sheets = {"March": [("text", "label"), *rows[:6]], "April": [("Text", "Label", "Note"), *rows]}
    with pytest.raises(UserError, match="Choose one with --sheet"):
        read("a.xlsx", sheets)
