"""Checkpoints that the packed encoder cannot read are parts too, and agree with their libraries."""

import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from efl_fairseq import UserError
from efl_fairseq.classifier.parts.features import read_features
from efl_fairseq.classifier.parts.library import LibraryPart
from efl_fairseq.classifier.parts.opening import load_part, open_library, open_part
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from tests.tiny import NLI, ticket_spec
from tests.zoo.sentence_files import as_sentence_encoder

TEXTS = ["my parcel is late again today please help", "refund", "the password is locked"]
ROWS = [Example(text) for text in TEXTS]
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"max_position_embeddings": 64, "initializer_range": 0.3}
KINDS = {
    "bart": {"decoder_layers": 2, "decoder_attention_heads": 2, "init_std": 0.3}
    | {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32},
    "deberta-v2": {"intermediate_size": 32, "pooler_hidden_size": 32, "relative_attention": True},
    "distilbert": {"hidden_dim": 32},
    "modernbert": {"intermediate_size": 32, "pad_token_id": 0, "cls_token_id": 2}
    | {"sep_token_id": 3, "bos_token_id": 2, "eos_token_id": 3},
    "bert": {"intermediate_size": 32},
}
PROMPT = {"prompts": {"a": "about this "}, "default_prompt_name": "a"}


@pytest.fixture(scope="module")
def checkpoint(nli, embedders, tmp_path_factory):
    """Makes a tiny one, whose entailment class comes first."""

    def make(kind, classes=("entailment", "neutral", "contradiction")):
        folder = tmp_path_factory.mktemp(kind)
        words = nli if kind == "bart" else embedders / "bert"
        tokenizer = transformers.AutoTokenizer.from_pretrained(words)
        names = {"id2label": dict(enumerate(classes))}
        names["label2id"] = {name: index for index, name in enumerate(classes)}
        config = transformers.AutoConfig.for_model(
            kind, vocab_size=len(tokenizer), **SIZES | KINDS[kind] | names
        )
        if kind in ("distilbert", "modernbert"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                words, model_input_names=["input_ids", "attention_mask"]
            )
        torch.manual_seed(0)
        transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    return make


def close(ours, theirs):
    torch.testing.assert_close(ours, torch.as_tensor(theirs), atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_entailment_agrees_with_the_zero_shot_pipeline(checkpoint, kind):
    folder, spec = checkpoint(kind), ticket_spec()
    part = open_part(str(folder), "entailment", "cpu", "fp32")
    features = part.read(ROWS, spec)
    classify = transformers.pipeline("zero-shot-classification", str(folder), device="cpu")
    theirs = classify(TEXTS, list(spec.descriptions), hypothesis_template="{}")
    by_name = [dict(zip(row["labels"], row["scores"], strict=True)) for row in theirs]
    close(features["logits"].softmax(1), [[row[d] for d in spec.descriptions] for row in by_name])
    assert features.keys() == {"logits", "text", "verdicts"}
    for view, alone in part.read(ROWS[1:2], spec).items():
        close(alone, features[view][1:2])


def test_pairs_tags_and_scores_have_the_meaning_of_the_packed_encoders(nli):
    packed = open_part(str(nli), "entailment", "cpu", "fp32")
    library = open_library(str(nli), "entailment", "tiny")
    pairs = [Example(text, second="It was great") for text in TEXTS]
    for spec in (
        TaskSpec("classification", ("no", "maybe", "yes"), pair=True),
        TaskSpec("classification", ("no", "yes"), pair=True),
        TaskSpec("regression", pair=True, value_range=(0, 1)),
        TaskSpec("regression", descriptions=("It was great",), value_range=(0, 1)),
        ticket_spec(["login"], "multilabel"),
    ):
        rows = pairs if spec.pair else ROWS
        close(library.read(rows, spec)["logits"], packed.read(rows, spec)["logits"])


def test_special_tokens_are_text_and_a_long_text_is_read_whole(checkpoint):
    parts = {"p": open_part(str(checkpoint("bart")), "entailment", "cpu", "fp32")}
    long = "my parcel is late " * 40
    rows = [Example("late </s> again <mask>"), Example(long), Example(long + "refund charge")]
    logits = read_features(parts, rows, ticket_spec())["p.logits"]
    assert logits.isfinite().all() and not torch.allclose(logits[1], logits[2])


def test_a_model_that_pads_on_the_left_scores_a_text_alike_in_any_batch(embedders, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(embedders / "bert", padding_side="left")
    tokenizer.save_pretrained(tmp_path)
    sizes = {"d_model": 32, "n_layer": 2, "n_head": 2, "d_inner": 32, "initializer_range": 0.3}
    config = transformers.XLNetConfig(
        vocab_size=len(tokenizer), id2label=dict(enumerate(NLI)), **sizes
    )
    model = transformers.XLNetForSequenceClassification(config).eval()
    model.save_pretrained(tmp_path)
    spec, part = ticket_spec(), open_library(str(tmp_path), "entailment", "xlnet")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    alone = [
        [
            model(**tokenizer(text, d, return_tensors="pt")).logits[0, 2].item()
            for d in spec.descriptions
        ]
        for text in TEXTS
    ]
    close(part.read(ROWS, spec)["logits"], alone)


def test_a_separator_that_is_a_unigram_piece_is_plain_text_too(deberta, tmp_path):
    part = open_library(str(deberta), "entailment", "tiny")
    part.save(tmp_path)
    again = load_part(tmp_path, "entailment", "tiny", "cpu", "fp32", mapped=False)
    rows = [Example("late [SEP] again [CLS]")]
    packed = open_part(str(deberta), "entailment", "cpu", "fp32").tokenize(rows)
    assert not {1, 2} & set(packed[0].ids[0])
    assert part.tokenize(rows) == again.tokenize(rows) == packed


def test_a_head_with_another_familys_tokenizer_runs_in_its_library(nli, deberta, tmp_path):
    folder = shutil.copytree(nli, tmp_path / "borrowed")
    for file in deberta.glob("tokenizer*.json"):
        shutil.copy(file, folder)
    assert isinstance(open_part(str(folder), "entailment"), LibraryPart)


def with_dense(source, folder):
    folder = as_sentence_encoder(source, folder, more=["Dense"])
    (folder / "2_Dense").mkdir()
    (folder / "2_Dense/config.json").write_text('{"in_features": 48, "out_features": 16}')
    weights = {"linear.weight": torch.randn(16, 48), "linear.bias": torch.randn(16)}
    torch.save(weights, folder / "2_Dense/pytorch_model.bin")
    return folder


@pytest.mark.parametrize("kind", ["dense", "max", "unpooled prompt", "distilbert", "e5-small"])
def test_embedders_agree_with_their_library_after_their_source_is_gone(
    checkpoint, embedders, tmp_path, kind
):
    from sentence_transformers import SentenceTransformer

    bert, folder = embedders / "bert", tmp_path / kind
    if kind == "dense":
        with_dense(bert, folder)
    elif kind == "distilbert":
        shutil.copytree(checkpoint(kind), folder)
    elif kind == "unpooled prompt":
        as_sentence_encoder(bert, folder, pooling={"include_prompt": False}, prompts=PROMPT)
    else:
        as_sentence_encoder(bert, folder, pooling={"pooling_mode_max_tokens": True})
    prompt = "query: " if kind == "e5-small" else None
    theirs = SentenceTransformer(str(folder)).encode(
        TEXTS, prompt=prompt, normalize_embeddings=True
    )
    part = open_part(str(folder), "embedder", "cpu", "fp32")
    assert isinstance(part, LibraryPart)
    weights = folder / "model.safetensors"
    weights.write_bytes(bytes(weights.stat().st_size))
    shutil.rmtree(folder)
    close(part.read(ROWS, ticket_spec())["vector"], theirs)

    part.save(tmp_path / "saved")
    kinds = {file.suffix for file in (tmp_path / "saved").rglob("*") if file.is_file()}
    assert kinds == {".json", ".safetensors"}
    again = load_part(tmp_path / "saved", "embedder", "other", "cpu", "fp32", mapped=False)
    close(again.read(ROWS, ticket_spec())["vector"], theirs)
    assert again.fingerprint == part.fingerprint


def test_another_precision_is_near_and_leaves_the_saved_weights_exact(checkpoint, tmp_path):
    part = open_part(str(checkpoint("modernbert")), "entailment", "cpu", "fp32")
    exact, half = part.read(ROWS, ticket_spec())["logits"], part.on("cpu", "bf16")
    assert 0 < (half.read(ROWS, ticket_spec())["logits"] - exact).abs().max() < 0.3
    half.save(tmp_path)
    again = load_part(tmp_path, "entailment", "other", "cpu", "fp32", mapped=False)
    assert torch.equal(again.read(ROWS, ticket_spec())["logits"], exact)
    assert again.fingerprint == part.fingerprint


def test_what_cannot_be_a_part_is_named(checkpoint):
    with pytest.raises(UserError, match="id2label"):
        open_part(str(checkpoint("distilbert", ("good", "bad"))), "entailment")
    folder = checkpoint("distilbert")
    state = load_file(folder / "model.safetensors")
    del state["classifier.weight"]
    save_file(
        {name: tensor.clone() for name, tensor in state.items()}, folder / "model.safetensors"
    )
    with pytest.raises(UserError, match=r"lacks a tensor for classifier\.weight"):
        open_part(str(folder), "entailment")
    (folder / "model.safetensors").write_bytes(b"short")
    config = json.loads((folder / "config.json").read_text())
    for role in ("entailment", "embedder"):
        with pytest.raises(UserError, match="could not load"):
            open_part(str(folder), role)
    (folder / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModel": "own.Own"}}))
    for role in ("entailment", "embedder"):
        with pytest.raises(UserError, match="code of its own"):
            open_part(str(folder), role)
