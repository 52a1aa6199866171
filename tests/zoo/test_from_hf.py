import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from efl_fairseq import EflRobertaModel, UserError
from efl_fairseq.classifier.loading import load
from efl_fairseq.network.network import Network
from efl_fairseq.network.packing import TokenSequence
from efl_fairseq.zoo.hf_hub import download
from efl_fairseq.zoo.resolve import resolve
from efl_fairseq.zoo.tokenizer import knows_other_languages, load_tokenizer
from tests.tiny import write_checkpoint, write_embedder

PAIRS = [("my parcel is late again", "This example is delivery."), ("refund", "It was great")]
TEXTS = [
    "A gripping, funny film.",
    "it 's a charming and often affecting journey .",
    "Zwölf Boxkämpfer jagen Viktor quer über den Deich.",
    "他是第一个被邀请的人。",
    "مرحبا بالعالم 🙂 \U000e0041",
    "two  spaces,\na new line\tand a tab",
]


def pair_logits(folder):
    classifier = load(folder)
    formulation = classifier.scorer.formulation
    sequences = [formulation.pair(*formulation.tokenizer.encode(pair)) for pair in PAIRS]
    return classifier.scorer.network(sequences), sequences


@pytest.mark.parametrize("family", ["roberta", "xlm-roberta"])
@pytest.mark.parametrize(
    ("classes", "order"),
    [
        (("CONTRADICTION", "NEUTRAL", "ENTAILMENT"), [0, 1, 2]),
        (("entailment", "neutral", "contradiction"), [2, 1, 0]),
        (("contradiction", "entailment", "neutral"), [0, 2, 1]),
        (("entailment", "not_entailment"), [1, 0]),
    ],
)
def test_entailment_logits_match_transformers_in_any_class_order(tmp_path, family, classes, order):
    reference = write_checkpoint(tmp_path, classes=classes, family=family)
    ours, sequences = pair_logits(tmp_path)
    theirs = torch.cat([reference(torch.tensor([s.trunk])).logits for s in sequences])
    torch.testing.assert_close(ours, theirs[:, order], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"])
def test_real_checkpoints_match_transformers(name):
    folder = resolve(name)
    tokenizer, theirs = folder.tokenizer(), transformers.AutoTokenizer.from_pretrained(name)
    assert tokenizer.encode(TEXTS) == [
        tuple(theirs(text, add_special_tokens=False)["input_ids"]) for text in TEXTS
    ]
    assert tokenizer.decode([0, *tokenizer.encode(TEXTS * 6)[0], 2, 1]) == TEXTS[0]
    assert folder.manifest.encoder.multilingual == ("xlm" in name)
    assert tokenizer.mask == theirs.mask_token_id
    assert not {0, 1, 2, tokenizer.mask} & set(tokenizer.encode(["<s> <pad> </s> <mask>"])[0])

    words = list(range(4, folder.manifest.encoder.vocabulary, 97))
    network = Network(folder.manifest.encoder, "prompt", [[word] for word in words])
    network.adopt(folder.weights()).eval()
    reference = transformers.AutoModelForMaskedLM.from_pretrained(name).eval()
    rows = [(0, *ids[:2], tokenizer.mask, *ids[2:], 2) for ids in tokenizer.encode(TEXTS)]
    with torch.no_grad():
        ours = network([TokenSequence(row, read=3) for row in rows])
        expected = [reference(torch.tensor([row])).logits[0, 3, words] for row in rows]
    # XLM-R's logits reach 60, where float32's own rounding is near the bound.
    torch.testing.assert_close(ours, torch.stack(expected), atol=1e-4, rtol=1e-5)

    shutil.rmtree(folder.path)


@pytest.mark.parametrize(
    ("name", "multilingual"),
    [("deberta.base.zeroshot", False), ("google-bert/bert-base-multilingual-cased", True)],
)
def test_a_large_real_vocabulary_is_english_or_not_as_its_card_says(name, multilingual):
    tokenizer = load_tokenizer(download(name, weights=False))
    assert knows_other_languages(tokenizer.encode) == multilingual
    assert tokenizer.eos not in tokenizer.encode(["late [SEP] again"])[0]


def test_xlmr_from_tokenizer_json_keeps_special_tokens_as_text(tmp_path):
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download("FacebookAI/xlm-roberta-base", "tokenizer.json"), tmp_path)
    (ids,) = load_tokenizer(tmp_path).encode(["a <s> b</s> <mask>"])
    assert not {0, 2, 250001} & set(ids)


@pytest.mark.parametrize("family", ["bert", "mpnet"])
def test_sentence_encoders_match_transformers(tmp_path, family):
    reference, folder = write_embedder(tmp_path, family), resolve(tmp_path)
    tokenizer, config = folder.tokenizer(), folder.manifest.encoder
    texts = tokenizer.encode(["My parcel [SEP] is late.", "refund the charge please " * 45])
    rows = [(tokenizer.bos, *ids, tokenizer.eos) for ids in texts]
    assert rows[0].count(tokenizer.eos) == 1
    network = Network(config, "embedding", 0).adopt(folder.weights()).eval()
    means = torch.cat([reference(torch.tensor([row])).last_hidden_state.mean(1) for row in rows])
    for network.training in (False, True):  # Without padding, and with it.
        vectors = network([*map(TokenSequence, rows)], vectors=True)
        torch.testing.assert_close(vectors, torch.nn.functional.normalize(means))


def test_other_weight_layouts_convert_alike(nli, tmp_path):
    state, expected = load_file(nli / "model.safetensors"), pair_logits(nli)[0]
    for layout in ("bin", "shards"):
        folder = tmp_path / layout
        shutil.copytree(nli, folder, ignore=shutil.ignore_patterns("*.safetensors"))
        if layout == "bin":
            torch.save(state, folder / "pytorch_model.bin")
        else:
            files = {name: f"part{index % 2}.safetensors" for index, name in enumerate(state)}
            for file in set(files.values()):
                save_file({n: state[n] for n in state if files[n] == file}, folder / file)
            (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
        assert torch.equal(pair_logits(folder)[0], expected)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("file", ["pytorch_model.bin", "model.pt"])
def test_a_pickle_cannot_run_code(nli, tmp_path, file):
    if file == "pytorch_model.bin":
        shutil.copy(nli / "config.json", tmp_path)
    torch.save({"model": Trap(tmp_path / "ran")}, tmp_path / file)
    with pytest.raises(UserError, match="holds more than tensors"):
        resolve(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_what_cannot_be_used_is_named(nli, plain, tmp_path):
    with pytest.raises(UserError, match="no entailment head"):
        load(plain)
    write_checkpoint(tmp_path / "unnamed", classes=("LABEL_0", "LABEL_1", "LABEL_2"))
    with pytest.raises(UserError, match="id2label"):
        load(tmp_path / "unnamed")
    with pytest.raises(UserError, match="no model at"):
        resolve(tmp_path / "missing")

    shutil.copytree(nli, tmp_path / "cut")
    state = load_file(nli / "model.safetensors")
    del state["roberta.encoder.layer.1.output.dense.bias"]
    save_file(state, tmp_path / "cut" / "model.safetensors")
    with pytest.raises(UserError, match="lacks a tensor"):
        resolve(tmp_path / "cut")
    (tmp_path / "cut" / "config.json").write_text('{"model_type": "electra"}')
    with pytest.raises(UserError, match=r"'electra' model. Only RoBERTa"):
        resolve(tmp_path / "cut")


def test_hub_interface_labels_raw_text(nli):
    assert EflRobertaModel.hub_models()["roberta.large.mnli"] == "FacebookAI/roberta-large-mnli"
    inference = EflRobertaModel.from_pretrained(nli)
    best = pair_logits(nli)[0].argmax(1)
    assert inference.predict(PAIRS) == [inference.labels[index] for index in best]

    hub = EflRobertaModel.from_pretrained(nli, descriptions={"a": "It is late", "b": "It is great"})
    assert hub.predict("my parcel") == hub.labels[hub.predict_proba(["my parcel"]).argmax()]
