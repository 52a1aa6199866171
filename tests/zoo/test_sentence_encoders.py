"""A sentence encoder is read as sentence-transformers reads it."""

from dataclasses import replace

import pytest
import torch

from efl_fairseq.classifier.formulation import TextFormat
from efl_fairseq.classifier.networks import build_network
from efl_fairseq.corpus.examples import Example
from efl_fairseq.network.network import Network
from efl_fairseq.zoo import from_hf
from efl_fairseq.zoo.manifest import EmbedderSettings, Scoring
from tests.zoo.sentence_files import as_sentence_encoder

TEXTS = ["My parcel is late.", "refund", "refund the charge please " * 45]
CLS = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
PROMPT = {"prompts": {"a": "about this ", "b": "help "}, "default_prompt_name": "a"}


def packed_vectors(folder):
    converted = from_hf.convert(folder, folder.name)
    assert from_hf.LEFT_OUT not in converted.manifest.about
    manifest = replace(converted.manifest, scoring=Scoring("embedding"))
    formulation = TextFormat(manifest, converted.tokenizer)
    network = build_network(manifest, 0, Network).adopt(converted.weights)
    rows = [formulation.sequences(*formulation.encode(Example(text)))[0] for text in TEXTS]
    return network.eval()(rows, vectors=True)


def their_model(folder):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(folder), device="cpu")


def their_vectors(folder, **options):
    options |= {"normalize_embeddings": True, "convert_to_tensor": True}
    return their_model(folder).encode(TEXTS, **options)


@pytest.mark.parametrize("family", ["bert", "mpnet", "roberta", "deberta.base.zeroshot"])
@pytest.mark.parametrize("pooling", [None, CLS])
def test_pooling_prompt_and_length_are_the_checkpoints(embedders, nli, tmp_path, family, pooling):
    source = nli if family == "roberta" else embedders / family
    folder = as_sentence_encoder(source, tmp_path / "m", pooling=pooling, prompts=PROMPT)
    torch.testing.assert_close(packed_vectors(folder), their_vectors(folder))


def test_the_files_of_the_newest_release_are_read_too(nli, tmp_path):
    folder = as_sentence_encoder(nli, tmp_path / "old", pooling=CLS, prompts=PROMPT)
    their_model(folder).save(str(tmp_path / "new"), create_model_card=False)
    reading = from_hf.convert(tmp_path / "new", "new").manifest.reading
    assert reading == EmbedderSettings("cls", "about this ", 64)
    torch.testing.assert_close(packed_vectors(tmp_path / "new"), their_vectors(folder))


def test_a_prompt_for_classification_is_used_and_one_for_search_is_not(embedders, tmp_path):
    for name, expected in (("Classification", "about "), ("query", "")):
        prompts = {"prompts": {name: "about "}}
        folder = as_sentence_encoder(embedders / "bert", tmp_path / name, prompts=prompts)
        assert from_hf.convert(folder, "tiny").manifest.reading.prompt == expected


@pytest.mark.parametrize(
    "place", ["e5-small-v2", "models--intfloat--multilingual-e5-base/snapshots/0a1b"]
)
def test_e5_gets_the_prompt_that_only_its_model_card_states(nli, tmp_path, place):
    folder = as_sentence_encoder(nli, tmp_path / place)
    torch.testing.assert_close(packed_vectors(folder), their_vectors(folder, prompt="query: "))


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"pooling": {"pooling_mode_max_tokens": True}}, "pooling"),
        ({"pooling": CLS | {"pooling_mode_mean_tokens": True}}, "pooling"),
        ({"pooling": {"include_prompt": False}, "prompts": PROMPT}, "pooling without the prompt"),
        ({"more": ["Dense", "Normalize"]}, "Dense module"),
        ({"length": {"do_lower_case": True}}, "lower-casing"),
    ],
)
def test_what_the_packed_encoder_leaves_out_is_recorded(embedders, tmp_path, files, named):
    folder = as_sentence_encoder(embedders / "bert", tmp_path / "m", **files)
    assert from_hf.convert(folder, "tiny").manifest.about[from_hf.LEFT_OUT] == named
