import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from efl_fairseq.corpus.dataset import assemble, label_key
from efl_fairseq.corpus.examples import Example
from efl_fairseq.errors import UserError


def rows(*labels):
    return [Example(f"text {row}", label, row=row) for row, label in enumerate(labels, 1)]


def test_spellings_merge_onto_the_commonest_and_say_so():
    dataset = assemble(rows("Spam", "spam ", "Spam", "1.0", "1"), "classification")
    assert dataset.labels == {"1": 2, "Spam": 3}
    assert "The labels 'Spam', 'spam ' are read as one: 'Spam'." in dataset.warnings


def test_labels_that_differ_in_meaning_stay_apart():
    labels = ["1.1", "1.10", "1", "1,000", "01", "C", "C++", "a b", "ab"]
    assert len(set(map(label_key, labels))) == len(labels)


@settings(derandomize=True, database=None, max_examples=30)
@given(st.permutations(["10", "2", "7", "b10", "b9", "A", "a"]))
def test_labels_are_in_natural_order_whatever_the_order_of_rows(labels):
    assert list(assemble(rows(*labels), "classification").labels) == [
        "2",
        "7",
        "10",
        "a",
        "b9",
        "b10",
    ]


def test_a_model_keeps_its_spelling_and_new_labels_are_kept():
    dataset = assemble(rows("spam", "1", "new"), "classification", known_labels=("SPAM", "1.0"))
    assert [example.label for example in dataset.examples] == ["SPAM", "1.0", "new"]


def test_rows_without_a_label_or_a_text_are_set_aside_by_number():
    dataset = assemble([*rows(0.0, None, float("nan")), Example(" ", 1.0, row=4)], "regression")
    assert (len(dataset.examples), dataset.unlabelled, dataset.blank) == (1, 2, 1)
    assert dataset.warnings == [
        "Set aside 2 rows with no label (rows 2, 3).",
        "Set aside 1 row with no text (row 4).",
    ]
    with pytest.raises(UserError, match="No row has both"):
        assemble(rows(None, " "), "classification")


@pytest.mark.parametrize("text", [None, float("nan"), 3])
def test_what_is_not_a_text_is_refused_by_row(text):
    with pytest.raises(UserError, match="Row 9"):
        assemble([Example(text, "a", row=9)], "classification")


def test_a_multilabel_row_may_have_no_labels():
    dataset = assemble(rows(("b", "a", "A"), (), ("a",)), "multilabel")
    assert [example.label for example in dataset.examples] == [("a", "b"), (), ("a",)]
    assert dataset.labels == {"a": 2, "b": 1}


@pytest.mark.parametrize(
    ("examples", "warning"),
    [
        (rows("a", "a"), "only one class, 'a'"),
        (rows("a", "a", "b"), "Only one example has the label 'b'"),
        ([*rows("a", "b"), Example("text 1", "a", row=3)], "repeated in row 3"),
        ([*rows("a", "b"), Example("text 1", "b", row=3)], "different labels in rows 1, 3"),
    ],
)
def test_doubtful_data_is_kept_with_a_warning(examples, warning):
    dataset = assemble(examples, "classification")
    assert dataset.examples == examples
    assert any(warning in given for given in dataset.warnings)
