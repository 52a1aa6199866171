import json
import re

import pytest
import transformers

from efl_fairseq.classifier.loading import load
from efl_fairseq.export.layout import with_template
from efl_fairseq.zoo.resolve import resolve
from tests.tiny import tickets

TEXTS = [*(row.text for row in tickets(2, seed=9)), "<s> my </s>  é 好"]


@pytest.mark.parametrize("name", ["blend", "xlmr"])
def test_the_zero_shot_pipeline_gives_the_encoders_scores(efl, model_of, tmp_path, name):
    efl("export", model_of(name), "--to", "hf", "-o", tmp_path)
    assert "only the entailment encoder, without the model's embedder" in efl.out
    assert re.search(r"the same label for \d+", efl.out)
    classify = transformers.pipeline("zero-shot-classification", model=str(tmp_path))
    assert classify.model.config.model_type == {"blend": "roberta", "xlmr": "xlm-roberta"}[name]
    classifier = load(model_of(name), one_pass=False)
    descriptions = classifier.spec.descriptions
    expected = classifier.scorer.logits(rows := tickets(2, seed=9)).encoder.softmax(1)
    for row, reference in zip(rows, expected.tolist(), strict=True):
        answers = classify(row.text, list(descriptions), hypothesis_template="{}")
        scores = dict(zip(answers["labels"], answers["scores"], strict=True))
        assert [scores[text] for text in descriptions] == pytest.approx(reference, abs=1e-4)


@pytest.mark.parametrize("name", ["student-pairs", "student-mpnet", "inference"])
def test_the_classification_pipeline_gives_the_models_probabilities(efl, model_of, tmp_path, name):
    efl("export", model_of(name), "--to", "hf", "-o", tmp_path)
    assert "calibration" not in efl.out
    classify = transformers.pipeline("text-classification", model=str(tmp_path), top_k=None)
    classifier = load(model_of(name))
    pair = classifier.spec.pair
    expected = classifier.predict_proba([(text, "my code") for text in TEXTS] if pair else TEXTS)
    answers = classify([{"text": t, "text_pair": "my code"} for t in TEXTS] if pair else TEXTS)
    for row, reference in zip(answers, expected, strict=True):
        scores = {entry["label"]: entry["score"] for entry in row}
        assert [scores[label] for label in classifier.labels] == pytest.approx(reference, abs=1e-4)


@pytest.mark.parametrize("name", ["shortlist", "multilabel", "regression", "inference", "student"])
def test_the_cards_lines_run(efl, model_of, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    efl("export", model_of(name), "--to", "hf", "-o", "exported")
    card = (tmp_path / "exported" / "README.md").read_text()
    exec(re.search(r"```python\n(.*?)```", card, re.S)[1], program := {})
    assert program["classify"].model.name_or_path == "exported"
    assert json.loads((tmp_path / "exported" / "export.json").read_text())["agreement"]["rows"] > 20


def test_the_card_is_true_of_what_is_exported(efl, model_of, tmp_path):
    model, out = model_of("instant"), tmp_path / "out"
    assert "Accuracy on new texts" in (model / "README.md").read_text()
    assert "learnt nothing" in efl("export", model, "--to", "hf", "-o", out)
    card = (out / "README.md").read_text()
    assert not re.search("Accuracy on|learnt from \\d|Recall|into a vector|recipe \\|", card)

    classify = transformers.pipeline("zero-shot-classification", model=str(out))
    assert classify.model.config.model_type == "deberta-v2"
    spec = load(model).spec
    described = dict(zip(spec.labels, spec.descriptions, strict=True))
    untrained = load(model / "parts" / "entailment", descriptions=described, one_pass=False)
    answer = classify(TEXTS[0], list(spec.descriptions), hypothesis_template="{}")
    expected = sorted(untrained.predict_proba(TEXTS[:1])[0], reverse=True)
    assert answer["scores"] == pytest.approx(expected, abs=1e-4)

    efl("export", model_of("blend"), "--to", "hf", "-o", out, "--overwrite")
    assert not re.search("Accuracy on|into a vector", (out / "README.md").read_text())


def test_xlmrs_real_tokenizer_is_carried_over():
    from efl_fairseq.export.report import TEXTS
    from efl_fairseq.zoo.hf_hub import download
    from efl_fairseq.zoo.tokenizer import load_tokenizer

    tokenizer = load_tokenizer(download("FacebookAI/xlm-roberta-base", weights=False))
    texts = [*TEXTS, "  ﬁne\u00a0２０ ½\t😀 ", "مرحبا بالعالم", "नमस्ते दुनिया"]
    encodings = with_template(tokenizer, 2).encode_batch(texts)
    assert [tuple(row.ids[1:-1]) for row in encodings] == tokenizer.encode(texts)


def test_what_cannot_be_exported_is_named(efl, model_of, tmp_path):
    model, out = model_of("blend"), ("-o", tmp_path / "out")
    assert "--to onnx" in efl.refusal("export", model, "--to", "hf", "--int8", *out)
    assert "--to onnx" in efl.refusal("export", resolve(model).embedder().path, "--to", "hf", *out)
    assert "own folder" in efl.refusal("export", model, "--to", "hf", "-o", model / "inside")
    assert not list(tmp_path.iterdir())
