from pathlib import Path

import pytest
import torch
import transformers

from efl_fairseq import EflRobertaModel, UserError
from efl_fairseq.zoo.names import NAMED
from efl_fairseq.zoo.resolve import cached_at, resolve

ROOT = str(Path(__file__).parents[2])
PAIRS = [("my parcel is late again today", "It was great"), ("refund", "help")]


@pytest.fixture
def hub(nli, plain, deberta, embedders, tmp_path, monkeypatch):
    sources = {"roberta.large.mnli": nli, "roberta.base": plain, "minilm.l6": embedders / "bert"}
    sources["deberta.base.zeroshot"] = deberta
    monkeypatch.setenv("EFL_CACHE", str(tmp_path))
    for name, source in sources.items():
        resolve(source).copy_to(cached_at(NAMED[name]))
    return lambda name: torch.hub.load(ROOT, name, source="local")


def test_an_entailment_checkpoint_answers_as_in_fairseq(hub, nli):
    roberta = hub("roberta.large.mnli").eval()
    encoded = [roberta.encode(*pair) for pair in PAIRS]
    tokens = torch.nn.utils.rnn.pad_sequence(encoded, batch_first=True, padding_value=1)
    reference = transformers.AutoModelForSequenceClassification.from_pretrained(nli)
    expected = reference(tokens, tokens != 1).logits.log_softmax(1)
    torch.testing.assert_close(roberta.predict("mnli", tokens), expected, atol=1e-4, rtol=0)
    assert roberta.predict_proba(PAIRS) == pytest.approx(expected.exp().detach().numpy(), abs=1e-4)
    same = EflRobertaModel.from_pretrained(nli)
    assert type(same) is type(roberta) and roberta.predict(PAIRS) == same.predict(texts=PAIRS)
    assert [tuple(roberta.decode(row)) for row in tokens] == PAIRS


def test_deberta_has_its_own_separator_and_two_classes(hub, deberta):
    model = hub("deberta.base.zeroshot")
    inputs = transformers.AutoTokenizer.from_pretrained(deberta)(*PAIRS[0], return_tensors="pt")
    reference = transformers.AutoModelForSequenceClassification.from_pretrained(deberta)
    expected = reference(**inputs, output_hidden_states=True)
    tokens = model.encode(*PAIRS[0])
    assert tokens.tolist() == inputs["input_ids"][0].tolist()
    logits = model.predict("mnli", tokens, return_logits=True)
    torch.testing.assert_close(logits, expected.logits.flip(1), atol=1e-4, rtol=0)
    layers = model.extract_features(tokens, return_all_hiddens=True)
    torch.testing.assert_close(layers, list(expected.hidden_states), atol=1e-4, rtol=0)


def test_the_other_names_give_their_features(hub, plain, embedders):
    for name, source in (("roberta.base", plain), ("minilm.l6", embedders / "bert")):
        model = hub(name)
        tokens = model.encode(PAIRS[0][0])
        expected = transformers.AutoModel.from_pretrained(source)(tokens[None]).last_hidden_state
        torch.testing.assert_close(model.extract_features(tokens), expected, atol=1e-4, rtol=0)
        with pytest.raises(UserError, match="no head 'mnli'"):
            model.predict("mnli", tokens)
        with pytest.raises(UserError, match="labels nothing"):
            model.predict(["my parcel"])


def test_a_model_of_frozen_parts_labels_texts_and_tokens_alike():
    model = EflRobertaModel.from_pretrained(Path(ROOT, "tests/promises/v2/default"))
    text = PAIRS[0][0]
    chances = model.predict("sentence_classification_head", model.encode(text)).exp()
    assert chances.numpy() == pytest.approx(model.predict_proba([text]))
    assert model.predict(text) == model.labels[chances.argmax()]
