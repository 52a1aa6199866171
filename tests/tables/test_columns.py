"""How the header, the columns and the kind of task are chosen."""

import json

import pytest

from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import ReadOptions, read_descriptions, read_labelled

TICKETS = (
    "Ticket ID,Created,Subject,Body,Priority,Category\n"
    "7,2024-03-01,Charged twice,My card was charged twice this month,high,billing\n"
    "9,2024-03-02,Where is it,The parcel has not arrived after a week,high,shipping\n"
)
PAIRS = "premise,hypothesis,label\nA dog runs in a park,An animal is outside,yes\n"


@pytest.fixture
def read(tmp_path):
    def read(content, spec=None, columns=None, **options):
        path = tmp_path / "data"
        path.write_text(content, encoding="utf-8")
        return read_labelled(path, ReadOptions(**options), spec=spec, columns=columns)

    return read


def table(labels, header="label"):
    return f"text\t{header}\n" + "".join(f"this is text {n}\t{c}\n" for n, c in enumerate(labels))


def labels(dataset):
    return [example.label for example in dataset.examples]


def test_subject_and_body_are_joined_and_not_a_pair(read):
    dataset = read(TICKETS)
    assert dataset.examples[0].text == "Charged twice\nMy card was charged twice this month"
    assert (dataset.text_columns, dataset.pair) == (("Subject", "Body"), False)
    assert labels(dataset) == ["billing", "shipping"]


def test_columns_by_name_in_any_case_or_by_number(read):
    dataset = read(TICKETS, text_columns=("body", "3"), label_columns=("PRIORITY",))
    assert (dataset.text_columns, dataset.labels) == (("Body", "Subject"), {"high": 2})
    with pytest.raises(UserError, match=r"--text-column nope names no column.*'Subject'"):
        read(TICKETS, text_columns=("nope",))
    with pytest.raises(UserError, match="given twice"):
        read(TICKETS, text_columns=("body",), label_columns=("4",))


def test_a_pair_is_read_only_when_asked(read):
    with pytest.raises(UserError, match="--text-column premise --pair-column hypothesis"):
        read(PAIRS)
    asked = read(PAIRS, pair_column="hypothesis")
    assert (asked.pair, asked.text_columns, asked.pair_column) == (True, ("premise",), "hypothesis")
    by_model = read(PAIRS, TaskSpec("classification", ("no", "yes"), pair=True))
    assert by_model.examples == asked.examples
    assert asked.examples[0].second == "An animal is outside"


def test_a_model_gives_its_columns_kind_and_spelling(read):
    spec = TaskSpec("classification", ("Billing", "Shipping"), ("a", "b"))
    dataset = read(TICKETS.replace("Category", "Desk"), spec, (("Subject",), None))
    assert (dataset.examples[0].text, labels(dataset)) == ("Charged twice", list(spec.labels))
    scale = TaskSpec("regression", descriptions=("good",), value_range=(1, 5))
    assert labels(read(table("15"), scale)) == [1.0, 5.0]
    tags = TaskSpec("multilabel", ("a", "b", "c, d"), ("x", "y", "z"))
    assert labels(read(table(["A", "b,a", "c, d"]), tags)) == [("a",), ("a", "b"), ("c, d",)]


def test_a_label_that_is_also_a_column_name_makes_no_header(read):
    dataset = read(
        "How do I pay for it?,question\nIt broke again today,bug\nIs it free?,question\n"
    )
    assert dataset.labels == {"bug": 1, "question": 2}


def test_unusual_names_are_a_header_when_the_rows_show_it(read):
    dataset = read(table("abab", "Desk").replace("text\t", "Wording\t"))
    assert (dataset.text_columns, len(dataset.examples)) == (("Wording",), 4)
    doubtful = "Wording,Desk\nthis is the first text,a\nthis is the second text,b\n"
    with pytest.raises(UserError, match="--header or --no-header"):
        read(doubtful)
    assert [len(read(doubtful, header=header).examples) for header in (True, False)] == [2, 3]


def test_two_likely_label_columns_stop(read):
    with pytest.raises(UserError, match=r"'desk', 'mood'.*--label-column"):
        read(table(["a\tx", "b\tz"] * 2, "desk\tmood"))


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        ("1 0 1", "classification", ["1", "0", "1"]),
        ("10 2 7", "classification", ["10", "2", "7"]),
        ("1.0 0.0 1 nan", "classification", ["1", "0", "1"]),
        ("1 NA 2", "classification", ["1", "2"]),
        ("EU NA None", "classification", ["EU", "NA", "None"]),
        ("0.5 3 #N/A -1e-1", "regression", [0.5, 3.0, -0.1]),
        ("0,5 3,25 4", "regression", [0.5, 3.25, 4.0]),
        ("a|b b a", "multilabel", [("a", "b"), ("b",), ("a",)]),
        ("1,2,3 1 2 3", "multilabel", [("1", "2", "3"), ("1",), ("2",), ("3",)]),
        ("['b','a'] [] ['a']", "multilabel", [("a", "b"), (), ("a",)]),
        ("[0,1,1] [1,0,0]", "multilabel", [("1", "2"), ("0",)]),
    ],
)
def test_the_kind_follows_from_the_labels(read, cells, kind, expected):
    dataset = read(table(cells.split()))
    assert (dataset.kind, labels(dataset)) == (kind, expected)


@pytest.mark.parametrize(
    ("cells", "cure"),
    [
        (["1,2", "1", "2", "2"], "--kind regression or --kind multilabel"),
        (range(100, 900, 17), "--kind classification or --kind regression"),
        (["0.5", "about 2", "1.5"], "Row 3 has the label 'about 2'"),
    ],
)
def test_doubtful_numbers_stop(read, cells, cure):
    with pytest.raises(UserError, match=cure):
        read(table(cells))


def test_a_comma_in_a_class_name_does_not_split_it_unasked(read):
    content = table(["Food, drink", "Travel", "Food, drink", "Travel"])
    dataset = read(content)
    assert dataset.labels == {"Food, drink": 2, "Travel": 2}
    assert "--label-separator ','" in dataset.warnings[0]
    assert labels(read(content, label_separator=","))[0] == ("drink", "Food")


def test_a_column_for_each_label(read):
    content = table(["1\t0", "1.0\tTRUE", "0\t0", "\t"], "angry\turgent")
    dataset = read(content)
    assert (labels(dataset), dataset.unlabelled) == ([("angry",), ("angry", "urgent"), ()], 1)
    with pytest.raises(UserError, match=r"Row 3 has the labels.*--kind multilabel"):
        read(content, kind="classification")
    with pytest.raises(UserError, match="Row 2 has '7' under 'urgent'"):
        read(table(["1\t7"], "angry\turgent"), label_columns=("angry", "urgent"))


def test_json_lists_and_missing_values(read):
    rows = [("one", ["a", "b"]), ("two", []), ("three", None), (None, ["a"])]
    dataset = read("\n".join(json.dumps({"text": text, "tags": tags}) for text, tags in rows))
    assert (labels(dataset), dataset.unlabelled, dataset.blank) == ([("a", "b"), ()], 1, 1)


def test_a_row_of_totals_is_no_example(read):
    dataset = read(table(["1.5", "2.5"]) + "Total\t4\n")
    assert (labels(dataset), dataset.warnings) == (
        [1.5, 2.5],
        ["Skipped row 4, which holds totals."],
    )


DESCRIBED = {"question": "It asks why, or if a=b", "2": "It is about money"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("d.json", json.dumps(DESCRIBED, indent=1)),
        ("d.json", json.dumps([{"description": v, "label": k} for k, v in DESCRIBED.items()])),
        ("d.txt", "# Ours\nquestion = It asks why, or if a=b\n\n2=It is about money\n"),
        ("d.csv", 'question,"It asks why, or if a=b"\n2,It is about money\n'),
        ("d.csv", "Description;Label\nIt asks why, or if a=b;question\nIt is about money;2\n"),
        ("d.tsv", "question\tIt asks why, or if a=b\n2\tIt is about money\n"),
    ],
)
def test_descriptions_in_any_shape(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert list(read_descriptions(tmp_path / name).items()) == [
        (k, [v]) for k, v in DESCRIBED.items()
    ]


@pytest.mark.parametrize("content", ["a=x\nb=z\nA=y\na=x\n", '{"a": ["x", "y"], "b": "z"}'])
def test_a_label_may_have_several_candidates(tmp_path, content):
    (tmp_path / "d.txt").write_text(content)
    assert read_descriptions(tmp_path / "d.txt") == {"a": ["x", "y"], "b": ["z"]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no descriptions"),
        ("a=x\nb=\n", "Entry 2"),
        ("a\nb", "two col"),
    ],
)
def test_faulty_descriptions_stop(tmp_path, content, cause):
    (tmp_path / "d.txt").write_text(content)
    with pytest.raises(UserError, match=cause):
        read_descriptions(tmp_path / "d.txt")
