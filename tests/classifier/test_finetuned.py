import numpy as np
import pytest
import torch
import transformers

from efl_fairseq import UserError
from efl_fairseq.classifier.loading import load
from efl_fairseq.corpus.examples import Example
from tests.tiny import WORDS, tickets

DESCRIBED = {label: f"This example is {label}." for label in WORDS}
TEXTS = [example.text for example in tickets(2)]


def test_separate_passes_equal_the_transformers_pipeline(nli):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(nli).eval()
    classifier = load(nli, descriptions=DESCRIBED, one_pass=False)
    tokenizer = transformers.RobertaTokenizer.from_pretrained(nli)
    pipeline = transformers.pipeline("zero-shot-classification", model=model, tokenizer=tokenizer)
    for text, ours in zip(TEXTS, classifier.predict_proba(TEXTS), strict=True):
        theirs = pipeline(text, list(WORDS))
        scores = dict(zip(theirs["labels"], theirs["scores"], strict=True))
        assert ours == pytest.approx([scores[label] for label in WORDS], abs=1e-5)


@pytest.mark.parametrize("count", [3, 90])
def test_the_order_of_labels_never_matters(nli, count):
    described = {f"l{i}": f"This example is code {i * 37 % 101}." for i in range(count)}
    forward = load(nli, descriptions=described)
    backward = load(nli, descriptions=dict(reversed(described.items())))
    assert (len(forward.scorer.formulation.sequences((9,), ())) > 1) == (count == 90)
    np.testing.assert_allclose(
        forward.predict_proba(TEXTS), backward.predict_proba(TEXTS)[:, ::-1], rtol=1e-5
    )


@pytest.mark.parametrize("one_pass", [True, False])
def test_a_long_text_is_shortened_aloud_and_its_description_never(nli, caplog, one_pass):
    classifier = load(nli, descriptions=DESCRIBED, one_pass=one_pass)
    formulation, long = classifier.scorer.formulation, "my parcel is late " * 1250
    sequences = formulation.sequences(*formulation.encode(Example(long)))
    tails = [tail for s in sequences for tail in s.branches or [s.trunk]]
    for description in formulation.descriptions:
        assert any(tail[-len(description) - 2 :] == (2, *description, 2) for tail in tails)
    assert max(max(s.layout()[1]) for s in sequences) == 127
    assert classifier.predict_proba([long, "short"]).shape == (2, 3)
    assert "Shortened 1 long row" in caplog.text


def test_a_long_pair_keeps_its_hypothesis(nli):
    formulation = load(nli).scorer.formulation
    (sequence,) = formulation.sequences((9,) * 500, (7,) * 30)
    assert (len(sequence), sequence.trunk.count(7)) == (128, 30)
    assert len(formulation.sequences((9,) * 500, (7,) * 500)[0]) == 128


def test_markup_in_texts_and_descriptions_is_plain_text(nli):
    odd = "{} {{}} ${x} </s> <mask> <s> <pad> \ud83d"
    classifier = load(nli, descriptions={"a": odd, "b": "plain"})
    formulation = classifier.scorer.formulation
    assert not {0, 1, 2, formulation.tokenizer.mask} & set(formulation.descriptions[0])
    assert classifier.predict_proba([odd]).sum() == pytest.approx(1)


def test_bad_descriptions_are_refused(nli):
    with pytest.raises(UserError, match="Shorten it"):
        load(nli, descriptions={"a": "word " * 200, "b": "short"})
    with pytest.raises(UserError, match="'a' and 'b' have the same description"):
        load(nli, descriptions={"a": "same", "b": "same"})


def test_results_do_not_change_with_the_batch(nli):
    classifier = load(nli, descriptions=DESCRIBED)
    alone = np.concatenate([classifier.predict_proba([text]) for text in TEXTS])
    np.testing.assert_allclose(classifier.predict_proba(TEXTS), alone, atol=1e-5)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize(
    ("options", "message"),
    [({"precision": "fp16"}, "needs a CUDA GPU"), ({"device": "cuda"}, "no GPU")],
)
def test_a_missing_gpu_is_named(nli, options, message):
    with pytest.raises(UserError, match=message):
        load(nli, **options)
