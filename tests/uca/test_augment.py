from functools import partial
from random import Random

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from efl_fairseq.uca import edits

SENTENCE = " ".join(f"w{number:02}" for number in range(20))
CLUSTERS = ["a", "B", ",", "e\u0301", "👩‍👩‍👧", "🇫🇷", "कि", "好", "น้", "한", " ", "\n", "\u3000"]
EDITS = {
    "delete_characters": edits.delete_characters,
    "delete_words": edits.delete_words,
    "delete_span": edits.delete_span,
    "reorder_words": partial(edits.reorder_words, pairs=2),
    "reorder_spans": partial(edits.reorder_spans, pairs=3),
    "substitute_synonyms": partial(edits.substitute_synonyms, synonyms={"好": [","], "e": ["x"]}),
}
each_edit = pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
seeded = settings(derandomize=True, max_examples=50, deadline=None, database=None)
texts = st.lists(st.sampled_from(CLUSTERS), max_size=25).map("".join)
rates, seeds = st.floats(0, 1), st.integers(0, 1000)


@each_edit
@seeded
@given(texts, rates, seeds)
def test_clusters_stay_whole(edit, text, rate, seed):
    assert set(regex.findall(r"\X", edit(text, Random(seed), rate=rate))) <= set(CLUSTERS)


@each_edit
@seeded
@given(texts | st.text(max_size=12), rates, seeds)
def test_an_edit_is_repeatable_and_blank_only_if_the_text_was(edit, text, rate, seed):
    edited = edit(text, Random(seed), rate=rate)
    assert bool(edited.strip()) == bool(text.strip())
    assert edited == edit(text, Random(seed), rate=rate)


@seeded
@given(st.integers(1, 20), rates, seeds)
def test_reordering_loses_nothing(length, rate, seed):
    words = SENTENCE.split()[:length]
    text = " ".join(words)
    assert sorted(edits.reorder_words(text, Random(seed), pairs=2, rate=rate).split()) == words
    assert sorted(edits.reorder_spans(text, Random(seed), pairs=3, rate=rate)) == sorted(text)


def test_deletions_take_their_share():
    assert len(edits.delete_characters("x" * 100, Random(0), rate=0.15)) == 85
    kept = edits.delete_words(SENTENCE, Random(0), rate=0.15).split()
    assert len(kept) == 17 and kept == sorted(kept)
    kept = edits.delete_span(SENTENCE, Random(0), rate=0.4).split()
    gone = [word for word in SENTENCE.split() if word not in kept]
    assert len(gone) == 8 and " ".join(gone) in SENTENCE
    assert edits.delete_words(SENTENCE, Random(0), rate=0) == SENTENCE


@pytest.mark.parametrize(("rate", "moved"), [(0.0, 2), (0.4, 16)])
def test_one_swap_moves_two_runs(rate, moved):
    swapped = edits.reorder_words(SENTENCE, Random(1), pairs=1, rate=rate).split()
    assert sum(a != b for a, b in zip(swapped, SENTENCE.split(), strict=True)) == moved


@pytest.mark.parametrize("name", ["delete_words", "delete_span", "reorder_words"])
def test_word_edits_leave_one_word_alone_and_work_without_spaces(name):
    assert EDITS[name]("great", Random(0), rate=0.4) == "great"
    for text in ("这部电影真的非常好看", "หนังเรื่องนี้สนุกมาก"):
        edited = EDITS[name](text, Random(0), rate=0.4)
        assert edited != text and " " not in edited


def test_words_do_not_run_together_when_what_parted_them_goes():
    results = {edits.delete_words("USB和HDMI", Random(seed), rate=0.1) for seed in range(20)}
    assert results == {"和HDMI", "USB HDMI", "USB和"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Big, (big) BIG bigger big-time", "Large, (large) LARGE bigger big-time"),
        ("an ice cream.", "an gelato."),
        ("这部电影好看", "这部影片好看"),
    ],
)
def test_substitution_keeps_case_and_punctuation(text, expected):
    synonyms = {"big": ["large"], "ice": ["frost"], "ice cream": ["gelato"], "电影": ["影片"]}
    assert edits.substitute_synonyms(text, Random(0), rate=1, synonyms=synonyms) == expected
