"""Tables from surveys and ticket systems: spread labels, header rows, quotes, sheets and texts."""

import csv
import io
import shlex
from pathlib import Path

import pytest

from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.tables import readers
from efl_fairseq.tables.readers import ReadOptions, read_labelled
from tests.tables.tickets import CLASSES, MANY, ONE, labels_of, warns

INPUTS = Path(__file__).with_name("inputs")
SIX = dict(list(ONE.items())[:6])
NAMES_OF_SIX = "azure_documents azure_documents/labels.json labelstudio_storage"
NAMES_OF_ONE = """azure_clu.json jira_comments.csv openai_chat.jsonl openai_legacy.jsonl
    qualtrics.csv single_quotes_all.csv spacy_topic.json survey_sheets.xlsx surveymonkey.csv
    vertex.jsonl"""
NAMES_OF_MANY = """fasttext_commas.txt jira_labels.csv surveymonkey_boxes.csv vertex_multi.jsonl
    vertex_padded.csv vertex_ragged.csv"""
RIGHT = {
    name: rows
    for names, rows in ((NAMES_OF_SIX, SIX), (NAMES_OF_ONE, ONE), (NAMES_OF_MANY, MANY))
    for name in names.split()
}


@pytest.mark.parametrize("name", RIGHT)
def test_files_as_services_write_them(texts_of, name):
    assert labels_of(read_labelled(INPUTS / name, ReadOptions())) == RIGHT[name]
    assert texts_of(INPUTS / name) == list(RIGHT[name])


def test_the_files_that_differ_from_the_others():
    def read(name, **flags):
        return read_labelled(INPUTS / name, ReadOptions(**flags))

    options = {"Prices, fees and refunds": 5, "Delivery": 5, "Signing in": 5}
    assert read("forms_commas.csv").labels == options
    assert read("single_quotes.csv").examples[1].text.startswith("The; parcel")
    assert labels_of(read("row_per_label.csv", kind="multilabel")) == MANY
    assert warns(read("row_per_label.csv"), "give --kind multilabel")
    assert warns(read("qualtrics.csv"), "Skipped 2 more header rows")
    assert len(read("qualtrics.csv", header_rows=1).examples) == 14
    assert labels_of(read("qualtrics.csv", label_columns=("Which team should read this?",))) == ONE
    assert labels_of(read("surveymonkey_boxes.csv", label_columns=("4", "5", "6"))) == MANY
    assert labels_of(read("jira_labels.csv", label_columns=("Labels",))) == MANY
    dotted = {"text_columns": ("assets.utterances.text",)}
    assert (
        labels_of(read("azure_clu.json", label_columns=("assets.utterances.intent",), **dotted))
        == ONE
    )
    with pytest.raises(UserError, match="values of `cats` must be 0 or 1"):
        read("spacy_ids.jsonl")


def spread(*header, width=2):
    rows = [[text, *labels, *[""] * (width - len(labels))] for text, labels in MANY.items()]
    return [header, *rows] if header else rows


def ticked(header, yes=None, no="", lower=None):
    rows = [
        [1000 + n, text, *((yes or name) if name in labels else no for name in CLASSES)]
        for n, (text, labels) in enumerate(MANY.items())
    ]
    top = [["Respondent", "What went wrong?", *map(header.format, CLASSES)]]
    return (
        top + ([["Respondent", "Your words", *map(lower.format, CLASSES)]] if lower else []) + rows
    )


SPREAD = {
    "numbered": spread("text", "label1", "label2"),
    "numbered, some unused": spread("Body", "Tag 1", "Tag 2", "Tag 3", width=3),
    "only the second numbered": spread("Comment", "Category", "Category 2"),
    "by pandas": spread("Summary", "Labels", "Labels.1"),
    "flattened": spread("text", "tags/0", "tags/1"),
    "ordinal": spread("Feedback", "Primary theme", "Secondary theme"),
    "repeated, with an unusual name": spread("Summary", "Component/s", "Component/s"),
    "lettered": spread("text", "Topic A", "Topic B"),
    "boxes and nothing else": [row[1:] for row in ticked("{}")],
    "boxes that hold codes": [
        ["Respondent", "What went wrong?", "Which apply?", "", ""],
        ["", "Open-Ended Response", *CLASSES],
        *([*row[:2], *(c and CLASSES.index(c) + 1 for c in row[2:])] for row in ticked("")[1:]),
    ],
    "unnamed": spread("text", "labels", ""),
    "ragged under a header": [("text", "labels"), *spread(width=0)],
    "ragged after a split": [
        ["test" if n % 5 else "training", *r] for n, r in enumerate(spread(width=0))
    ],
    "labels first": [[*row[1:], row[0]] for row in spread()],
    "boxes that hold their name": ticked("{}"),
    "boxes under codes": [["Respondent", "Q1", "Q2_1", "Q2_2", "Q2_3"], *ticked("")[1:]],
    "boxes with 0 for no": ticked("Which topics apply? - {}", no="0"),
    "yes and no in brackets": ticked("Topics [{}]", "Yes", "No"),
    "checked": ticked("Which apply? (choice={})", "Checked", "Unchecked"),
    "ones under a second header row": [
        ["Respondent", "Q1", "Q2_1", "Q2_2", "Q2_3"],
        *ticked("", "1", lower="Which topics apply? - Selected Choice - {}")[1:],
    ],
}


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize("shape", SPREAD)
def test_labels_over_several_columns(read, save, texts_of, shape, ending):
    assert labels_of(read(f"a.{ending}", SPREAD[shape])) == MANY
    assert texts_of(save(f"a.{ending}", SPREAD[shape])) == list(MANY)


def test_boxes_with_a_slip_and_an_answer_in_other_words(read):
    lower = ["", "Open-Ended Response", *CLASSES, "Other (please specify)"]
    rows = [["Respondent", "What went wrong?", "Which apply?", "", "", ""], lower]
    rows += [[*row, "the app" * (row[0] == 1003)] for row in ticked("")[1:]]
    rows[2][2] = "billing."
    for flags in ({}, {"label_columns": ("Which apply?",)}):
        dataset = read("a.csv", rows, **flags)
        assert dataset.labels == {"billing": 4, "billing.": 1, "delivery": 5, "login": 5}
    assert warns(read("a.csv", rows), "and not 'Which apply? - Other (please specify)'")


def test_a_second_label_far_down_the_file_is_found(read):
    rows = [[f"{text} ({n})", label] for n in range(500) for text, label in ONE.items()]
    rows[5555].append("billing")
    for header in ([], [["text", "label"]]):
        dataset = read("a.csv", header + rows)
        assert dataset.labels == {"billing": 2001, "delivery": 2000, "login": 2000}


def test_a_column_for_each_voter_or_level_is_not_gathered(read):
    votes = [("text", "label1", "label2"), *((t, ls[0], ls[-1]) for t, ls in MANY.items())]
    with pytest.raises(UserError, match="could each be the label"):
        read("a.csv", votes)
    levels = [("text", "Category 1", "Category 2"), *((t, x, f"{x} fault") for t, x in ONE.items())]
    with pytest.raises(UserError, match="could each be the label"):
        read("a.csv", levels)


@pytest.mark.parametrize("header", [("text", "label", "Also"), ("text", "label", ""), None])
def test_labels_that_are_left_out_are_named_with_a_flag_that_takes_them(read, header):
    rows = [(text, label, "" if n % 4 else "urgent") for n, (text, label) in enumerate(ONE.items())]
    rows = [header, *rows] if header else rows
    assert warns(read("a.csv", rows), "--label-column chooses another, or several")
    assert read("a.csv", rows, label_columns=("2", "3")).labels["urgent"] == 3


def test_a_ragged_row_that_may_be_a_cut_text_stops(read):
    rows = [("text", "label"), *ONE.items(), ("Hello", "thanks", "billing")]
    with pytest.raises(
        UserError, match=r"Row 14 has 3 cells.*--label-column for each, from 2 to 3"
    ):
        read("a.csv", rows)
    assert read("a.csv", rows, label_columns=("2", "3")).labels["thanks"] == 1
    twice = [("text", "label", "gold"), *((text, label, label) for text, label in ONE.items())]
    with pytest.raises(UserError, match="Row 14 has 4 cells"):
        read("a.csv", [*twice, ("Hello", " you", "billing", "login")])


def test_boxes_beside_another_question_are_offered_together(efl, save):
    rows = [
        [*row, ("good", "poor")[n % 2] if n else "Service"] for n, row in enumerate(ticked("{}"))
    ]
    path = save("a.csv", [[row[0], row[1], row[-1], *row[2:-1]] for row in rows])
    with pytest.raises(SystemExit):
        efl("check", path)
    advice = efl.capsys.readouterr().err.splitlines()[0].partition("as in ")[2]
    assert "billing (5), delivery (5), login (5)" in efl("check", path, *shlex.split(advice[:-1]))


PAIRS = [(text, label) for text, labels in MANY.items() for label in labels]
BY_ROW = {
    "apart": [("text", "label"), *sorted(PAIRS, key=lambda pair: pair[1])],
    "text in the first row alone": [
        ("text", "label"),
        *((text if label == MANY[text][0] else "", label) for text, label in PAIRS),
    ],
    "a row for every label": [
        ("text", "label", "applies"),
        *((text, name, int(name in labels)) for text, labels in MANY.items() for name in CLASSES),
    ],
}


@pytest.mark.parametrize("shape", BY_ROW)
def test_labels_over_several_rows(read, shape):
    assert labels_of(read("a.csv", BY_ROW[shape], kind="multilabel")) == MANY


@pytest.mark.parametrize(
    ("mark", "options"),
    [
        (", ", ["Prices, fees, and refunds", "Delivery", "Signing in"]),
        (", ", ["Cards, Cash", "Late, lost or damaged", "Login"]),
        (", ", ["Too slow, mostly", "Too dear, mostly", "Login"]),
        (", ", ["money (fees, refunds)", "delivery", "login"]),
        (", ", ["prices, fees", "delivery", "login"]),
        (",", ["Prices, fees", "Delivery", "Login"]),
        (";", ["Prices, fees", "Late, lost", "Apps, site"]),
        ("; ", ["Prices; fees", "Delivery", "Login"]),
    ],
)
def test_options_that_hold_a_separator(read, mark, options):
    named = dict(zip(CLASSES, options, strict=True))
    rows = [("text", "label"), *((t, mark.join(map(named.get, ls))) for t, ls in MANY.items())]
    for flags in ({}, {"kind": "multilabel"}):
        assert read("a.csv", rows, **flags).labels == dict.fromkeys(options, 5)


def test_quoted_options_ended_options_and_single_choices(read):
    def labels(*cells):
        return read("a.csv", [("text", "label"), *zip(ONE, cells, strict=False)]).labels

    assert labels('"a, b",c', "c", '"a, b"', "a") == {"a": 1, "a, b": 2, "c": 2}
    assert labels("Fees;", "Fees;Login;", "Login;") == {"Fees": 2, "Login": 2}
    choices = ["Yes, often", "Yes, rarely", "No, never", "No, rarely"]
    assert labels(*choices * 2) == dict.fromkeys(choices, 2)
    assert labels("a, b", "a", "b", "c, d", "c, a") == {"a": 3, "b": 2, "c": 2, "d": 1}


def responses(*header, meta=True):
    rows = [
        [4400 + n, f"2026-03-{n + 1:02} 10:00", text, label]
        for n, (text, label) in enumerate(ONE.items())
    ]
    return [row if meta else row[2:] for row in [*header, *rows]]


WORDING = ["Response ID", "Start Date", "What went wrong?", "Which team should read this?"]
HEADERS = {
    "codes over wording": responses(["ResponseId", "StartDate", "Q1", "Q2"], WORDING),
    "codes over wording, and nothing else": responses(["", "", "Q1", "Q2"], WORDING, meta=False),
    "wording over codes": responses(WORDING, ["rid", "started", "q1", "q2"]),
    "wording over kinds": responses(
        WORDING, ["", "", "Open-Ended Response", "Response"], meta=False
    ),
    "names over types": responses(
        ["id", "date", "text", "label"], ["int", "date", "string", "string"]
    ),
    "two languages": responses(
        ["", "", "text", "label"], ["", "", "Text", "Kategorie"], meta=False
    ),
    "groups over names": responses(["Ticket", "", "", "Triage"], ["id", "date", "text", "label"]),
    "names over statements": responses(
        ["id", "date", "text", "label"],
        ["Number", "When sent", "Tell us what happened.", "Pick one"],
    ),
    "a title and three rows": responses(
        ["March", "", "", ""], [""] * 4, ["V1", "V2", "Q1", "Q2"], WORDING, ['{"ImportId":"x"}'] * 4
    ),
}


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize("shape", HEADERS)
def test_several_header_rows(read, save, texts_of, shape, ending):
    dataset = read(f"a.{ending}", HEADERS[shape])
    assert (labels_of(dataset), warns(dataset, "Skipped")) == (ONE, True)
    assert texts_of(save(f"a.{ending}", HEADERS[shape])) == list(ONE)


@pytest.mark.parametrize(
    "first",
    [["", "", "Thanks", "billing"], ["", "", "It is broken again.", "other"], [7, "", "Hi", "x"]],
)
def test_an_odd_first_row_is_data(read, save, texts_of, first):
    rows = responses(["id", "date", "text", "label"], first)
    assert len(read("a.csv", rows).examples) == 13
    assert len(texts_of(save("b.csv", [row[:3] for row in rows]))) == 13


def test_the_number_of_header_rows_can_be_given(read):
    rows = responses(
        ["id", "date", "text", "label"], [1, "2026-01-01 10:00", "An example.", "login"]
    )
    assert labels_of(read("a.csv", rows, header_rows=2)) == ONE


QUOTED = {f"It's so; {text}, sadly\tso": label for text, label in ONE.items()} | {
    "Two\nlines": "login"
}


@pytest.mark.parametrize("quoting", [csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
@pytest.mark.parametrize(
    "dialect",
    [
        {"quotechar": "'"},
        {"quotechar": "'", "delimiter": ";", "doublequote": False, "escapechar": "\\"},
        {"quotechar": "'", "delimiter": "\t"},
        {"quotechar": "~", "delimiter": ","},
        {"quotechar": "$"},
    ],
)
def test_another_quote(read, dialect, quoting):
    buffer, rows = (
        io.StringIO(),
        QUOTED,
    )
    csv.writer(buffer, quoting=quoting, **dialect).writerows([("text", "label"), *rows.items()])
    flags = {"quote": "$"} if dialect["quotechar"] == "$" else {}
    assert labels_of(read("a.csv", buffer.getvalue(), **flags)) == rows


def test_apostrophes_are_text(read):
    rows = ONE | {
        "'Tis the season": "login",
        "It is the kids'": "login",
        "'Great service'": "login",
    }
    assert labels_of(read("a.csv", [("text", "label"), *rows.items()])) == rows
    typed = {f"I can't. {text}": label for text, label in ONE.items()}
    assert labels_of(read("a.csv", "".join(f"'{t}', '{x}'\n" for t, x in typed.items()))) == typed


DATA = [("Ref", "What happened", "Desk"), *((n + 70, *row) for n, row in enumerate(ONE.items()))]
BESIDE = {
    "a codebook": [
        ("Question", "Type"),
        ("Ref", "number"),
        ("What happened", "open"),
        ("Desk", "open"),
    ],
    "definitions": [
        ("Label", "Description"),
        *((x, f"It is about {x} or the like") for x in CLASSES),
    ],
    "totals": [("Desk", "Count"), *((name, 4) for name in CLASSES)],
    "an empty form": [("text", "label")],
    "instructions": [["Read me"], ["Fill in one row for each ticket."], ["Do not sort the rows."]],
}


@pytest.mark.parametrize("other", BESIDE)
def test_the_sheet_with_the_texts_is_read(read, other):
    assert labels_of(read("a.xlsx", {"First": BESIDE[other], "Second": DATA})) == ONE


def test_the_text_is_the_prose_that_every_row_has(read, save, texts_of):
    def rows(**columns):
        return [
            {name: cells[n % len(cells)].format(n) for name, cells in columns.items()}
            | {"Summary" if "Description" in columns else "What happened": text, "label": label}
            for n, (text, label) in enumerate(ONE.items())
        ]

    remark = "We have looked into this and will write again, step {}"
    for sheet in (
        rows(Comments=[remark, remark, ""]),
        rows(Question=["Please tell us what went wrong with your order"]),
        rows(Description=[""], Comment=[remark, remark, ""], Resolution=["", remark]),
    ):
        assert labels_of(read("a.csv", sheet)) == ONE
        assert texts_of(save("a.csv", sheet)) == list(ONE)
    sheet = rows(Description=[remark, "", ""], Comment=[remark, ""])
    assert read("a.csv", sheet).text_columns == ("Summary", "Description")
    assert texts_of(save("a.csv", sheet)) == list(ONE)


def test_a_file_is_read_as_the_task_of_the_model(save):
    def labels(spec, *rows, columns=None):
        dataset = read_labelled(save("a.csv", rows), ReadOptions(), spec=spec, columns=columns)
        assert (dataset.kind, dataset.pair) == (spec.kind, spec.pair)
        return [example.label for example in dataset.examples]

    header, a, b = ("text", "label"), *list(ONE)[:2]
    tags = TaskSpec("multilabel", ("Fees, refunds", "Login"), ("x", "y"))
    assert labels(tags, header, (a, "login")) == [("Login",)]
    assert labels(tags, header, (a, "Login, Fees, refunds, App")) == [("App", *tags.labels)]
    assert labels(tags, header, (a, "Login"), (a, "App")) == [("App", "Login")]
    assert labels(TaskSpec("regression", (), ("x",), value_range=(0, 5)), header, (a, 1)) == [1.0]
    pairs = TaskSpec("classification", ("no", "yes"), pair=True)
    assert labels(pairs, ("b", "a", "label"), (a, b, "yes"), columns=(("a",), "b")) == ["yes"]
    classes = TaskSpec("classification", ("billing", "login"), ("x", "y"))
    assert labels(classes, header, (a, "app"), (b, "Food, drink")) == ["app", "Food, drink"]
    with pytest.raises(UserError, match="Row 2 has the labels 'billing', 'login'"):
        labels(classes, header, (a, "billing; login"))


@pytest.mark.parametrize(
    ("rows", "classes", "sure", "possible"),
    [
        ([("text", "Theme"), *ONE.items()], (), [], ["Theme"]),
        ([("text", "Theme"), *ONE.items()], CLASSES, ["Theme"], []),
        ([("text", "Category"), *ONE.items()], (), ["Category"], []),
        (spread("text", "Tag 1", "Tag 2"), (), ["Tag 1", "Tag 2"], []),
        ([("text", "Customer"), *ONE.items()], (), [], []),
    ],
)
def test_the_labels_of_a_sheet_that_may_have_none(save, rows, classes, sure, possible):
    with readers.open_table(save("a.csv", rows), ReadOptions(), [], labelled=False) as table:
        columns = readers.profile_table(table, list(table.rows))
    texts = readers.choose_texts(columns, ReadOptions(), None, None, [])
    groups = readers.labels_so_far(columns, texts, classes)
    assert [[column.title for column in group] for group in groups] == [sure, possible]
