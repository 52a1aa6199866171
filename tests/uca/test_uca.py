import pickle
from collections import Counter
from dataclasses import asdict, fields
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.uca.augmenter import Augmenter, UcaConfig

BINARY = TaskSpec("classification", ("a", "b"), ("It is a", "It is b"))
THREE = TaskSpec("classification", ("a", "b", "c"), ("A", "B", "C"))
MULTILABEL = TaskSpec("multilabel", ("a", "b", "c"), ("A", "B", "C"))
SCORE = TaskSpec("regression", descriptions=("It is high",), value_range=(1.0, 5.0))
RTE = TaskSpec("classification", ("no", "yes"), pair=True)
NLI = TaskSpec("classification", ("contradiction", "neutral", "entailment"), pair=True)
SIMILARITY = TaskSpec("regression", pair=True, value_range=(1.0, 5.0))
DESCRIBED_PAIRS = TaskSpec("classification", ("a", "b"), ("A", "B"), pair=True)
SPECS = [BINARY, THREE, MULTILABEL, SCORE, RTE, NLI, SIMILARITY, DESCRIBED_PAIRS]
NO_EDITS = {
    f"uca_{name}": 0.0
    for name in ("delete_characters", "reorder_spans", "delete_words", "reorder_words")
}


def labels_of(spec):
    if spec.kind == "multilabel":
        return [("a",), ("a", "b"), ("c",), ()]
    return list(spec.labels) or [2.0, 4.5]


def examples_of(spec):
    def sentence(letter, row):
        return " ".join(f"{letter}{row}.{place}" for place in range(10))

    return [
        Example(sentence("p", row), label, sentence("h", row) if spec.pair else None, row)
        for row, label in enumerate(labels_of(spec) * 8)
    ]


def added(spec, examples=None, *, head=True, seed=1, epoch=1, **options):
    examples = examples_of(spec) if examples is None else examples
    augmenter = Augmenter(UcaConfig(**options), examples, spec, entailment_head=head)
    return [augmenter.row(seed, epoch, index) for index in range(len(augmenter))]


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(
    st.sampled_from(SPECS),
    st.lists(st.text("ab 好", max_size=6), max_size=6),
    st.booleans(),
    st.sampled_from(["appendix", "section-5.1"]),
)
def test_any_training_set_gives_well_formed_rows(spec, texts, head, form):
    labels = labels_of(spec)
    examples = [
        Example(text, labels[row % len(labels)], "b a" if spec.pair else None, row)
        for row, text in enumerate(texts)
    ]
    for row in added(spec, examples, head=head, uca_pair_form=form):
        example = row.example
        assert example.text.strip()
        if row.entails is None:
            assert example.label in [*labels, 1.0] and bool(example.second) == spec.pair
        else:
            assert head and example.label is None and example.second.strip()
            assert row.entails or example.text != example.second


def test_rows_depend_only_on_seed_epoch_and_index():
    config = SimpleNamespace(**asdict(UcaConfig()))
    augmenter = Augmenter(config, examples_of(BINARY), BINARY, entailment_head=True)
    config.uca_positives = 0
    # Data-loading workers may be given a pickled copy.
    copy = pickle.loads(pickle.dumps(augmenter))
    assert [copy.row(1, 1, index) for index in reversed(range(32))][::-1] == added(BINARY)
    assert added(BINARY, epoch=2) != added(BINARY) != added(BINARY, seed=2)
    assert len(augmenter) == 32
    with pytest.raises(IndexError):
        augmenter.row(1, 1, 32)


def test_eight_positives_use_each_of_eight_shots_once():
    assert sorted(row.example.row for row in added(BINARY, uca_negatives=0)) == list(range(16))


def test_single_texts_follow_the_papers_shares():
    examples = examples_of(BINARY)
    label_of = {example.text: example.label for example in examples}
    kinds = Counter()
    for row in added(BINARY, uca_positives=250, uca_negatives=250):
        source, example = examples[row.example.row], row.example
        if row.entails is None:
            assert example.label == source.label and example.second is None
        else:
            assert example.text == source.text
        is_random_pair = row.entails is False and example.second in label_of
        assert not is_random_pair or label_of[example.second] != source.label
        kinds["random" if is_random_pair else row.entails] += 1 / 500
    assert kinds == pytest.approx({None: 0.5, True: 0.5, "random": 0.7, False: 0.3}, abs=0.06)


def test_light_and_heavy_edits_have_their_own_rates():
    options = NO_EDITS | {"uca_delete_span": 1.0, "uca_light_delete_span_rate": 0.1}
    rows = added(BINARY, uca_text_pair_share=1, uca_random_pair_share=0, **options)
    assert {(row.entails, len(row.example.second.split())) for row in rows} == {
        (True, 9),
        (False, 6),
    }


def test_the_appendix_edits_one_side_of_a_pair_and_keeps_its_label():
    examples, sides = examples_of(NLI), set()
    for row in added(NLI, uca_negatives=0, **NO_EDITS | {"uca_delete_words": 1.0}):
        source = examples[row.example.row]
        assert (row.entails, row.example.label) == (None, source.label)
        sides.add((row.example.text == source.text, row.example.second == source.second))
    assert sides == {(True, False), (False, True)}


def test_section_5_1_pairs_either_side_with_its_own_edit():
    options = NO_EDITS | {"uca_delete_words": 1.0, "uca_pair_form": "section-5.1"}
    rows = added(RTE, uca_negatives=0, **options)
    assert {row.example.text[0] for row in rows} == {"p", "h"}
    for row in rows:
        assert row.entails and set(row.example.second.split()) < set(row.example.text.split())


@pytest.mark.parametrize(
    ("spec", "head", "expected"),
    [
        (THREE, True, {(False, None): 24}),
        (SCORE, True, {(False, None): 16}),
        (NLI, True, {(False, None): 24}),
        (SIMILARITY, True, {(None, 1.0): 16}),
        (SIMILARITY, False, {(None, 1.0): 16}),
        (RTE, False, {(None, "no"): 16}),
        (NLI, False, {(None, "neutral"): 24}),
        (BINARY, False, {}),
        (DESCRIBED_PAIRS, True, {}),
    ],
)
def test_what_a_negative_is(spec, head, expected):
    rows = added(spec, head=head, uca_positives=0)
    assert Counter((row.entails, row.example.label) for row in rows) == expected


def test_a_random_pair_shares_no_label():
    labels = {example.text: set(example.label) for example in examples_of(MULTILABEL)}
    rows = added(MULTILABEL, uca_positives=0, uca_negatives=20, uca_random_pair_share=1)
    assert len(rows) == 80
    assert not any(labels[row.example.text] & labels[row.example.second] for row in rows)


def test_a_premise_is_not_paired_with_another_of_its_own_hypotheses():
    examples = [
        Example("A dog runs.", "yes", "It moves."),
        Example("A dog runs.", "no", "It sits."),
    ]
    rows = added(RTE, examples, uca_positives=0, uca_random_pair_share=1)
    assert not {(r.example.text, r.example.second) for r in rows} & {("A dog runs.", "It moves.")}


def test_classes_without_rows_add_none():
    rows = added(THREE, [Example("superb", "b")])
    assert len(rows) == 16 and sum(row.entails is False for row in rows) == 8


def test_synonyms_make_positives_and_never_negatives(tmp_path):
    (tmp_path / "synonyms.txt").write_text("good, fine\nbad, poor\n")
    options = {"uca_substitute_synonyms": 1.0, "uca_synonyms": str(tmp_path / "synonyms.txt")}
    examples = [Example("bad", "a"), Example("good", "b")]
    rows = added(BINARY, examples, uca_text_pair_share=1, **NO_EDITS, **options)
    assert {(row.example.text, row.example.second, row.entails) for row in rows} == {
        ("bad", "poor", True),
        ("good", "fine", True),
        ("bad", "good", False),
        ("good", "bad", False),
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"uca_heavy_delete_words_rate": 40}, "--uca-heavy-delete-words-rate is 40"),
        ({"uca_random_pair_share": float("nan")}, "--uca-random-pair-share"),
        ({"uca_positives": -1}, "--uca-positives"),
        ({"uca_pair_form": "other"}, "section-5.1"),
        ({"uca_substitute_synonyms": 1, "uca_synonyms": "absent.txt"}, "absent.txt"),
        (NO_EDITS, "weight 0"),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises(UserError, match=message):
        Augmenter(UcaConfig(**options), [], BINARY, entailment_head=True)


def test_every_option_suits_argparse_and_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "uca.md").read_text(encoding="utf-8")
    for option in fields(UcaConfig):
        assert type(option.default) is option.type and "%" not in option.metadata["help"]
        flag = "--" + option.name.replace("_", "-")
        assert f"`{flag.replace('-heavy-', '-light-')}`" in page
