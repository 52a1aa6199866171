"""Checkpoints as people really keep them, against what transformers makes of the same files."""

import json
import shutil
from dataclasses import replace

import pytest
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.nn.functional import normalize

from efl_fairseq import UserError
from efl_fairseq.classifier.formulation import formulate_for
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.network.network import Network
from efl_fairseq.zoo import from_hf
from efl_fairseq.zoo.manifest import Scoring
from efl_fairseq.zoo.tokenizer import knows_other_languages
from tests.tiny import write_checkpoint, write_embedder

TEXTS = ["My parcel is late.", "refund the chárge", "Invoice"]
PAIRS = [("My parcel is late.", "refund the charge"), ("invoice", "help with this password today")]


def same_weights(one, other):
    ours, theirs = (from_hf.convert(folder, "tiny").weights for folder in (one, other))
    return ours.keys() == theirs.keys() and all(torch.equal(ours[n], theirs[n]) for n in ours)


def assert_same_ids(folder):
    theirs = transformers.AutoTokenizer.from_pretrained(folder)(TEXTS, add_special_tokens=False)
    ours = from_hf.convert(folder, "tiny").tokenizer.encode(TEXTS)
    assert list(map(list, ours)) == theirs["input_ids"]
    return ours


def test_tensorflows_names_for_a_norm_are_read(embedders, tmp_path):
    old = shutil.copytree(embedders / "bert", tmp_path / "old")
    state = load_file(old / "model.safetensors")
    renamed = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): t
        for name, t in state.items()
    }
    save_file({name: t.clone() for name, t in renamed.items()}, old / "model.safetensors")
    assert same_weights(old, embedders / "bert")


def test_sharded_pickles_are_read_and_a_missing_one_is_named(nli, tmp_path):
    folder = shutil.copytree(nli, tmp_path / "m", ignore=shutil.ignore_patterns("*.safetensors"))
    state = load_file(nli / "model.safetensors")
    files = {name: f"pytorch_model-{index % 2}.bin" for index, name in enumerate(state)}
    for file in set(files.values()):
        torch.save({name: state[name] for name in state if files[name] == file}, folder / file)
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": files}))
    assert same_weights(folder, nli)
    (folder / "pytorch_model-1.bin").unlink()
    with pytest.raises(UserError, match=r"pytorch_model-1\.bin is missing"):
        from_hf.convert(folder, "tiny")


@pytest.mark.parametrize("family", ["bert", "mpnet"])
def test_a_list_of_word_pieces_is_a_tokenizer_with_its_settings(embedders, tmp_path, family):
    folder = shutil.copytree(embedders / family, tmp_path / "m")
    vocabulary = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab()
    (folder / "tokenizer.json").unlink()
    pieces = sorted(vocabulary, key=vocabulary.get)
    pieces[pieces.index("about")] = "[MASK]" if family == "bert" else "<mask>"
    (folder / "vocab.txt").write_text("\n".join(pieces) + "\n")
    lowered = assert_same_ids(folder)
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    assert assert_same_ids(folder) != lowered


def test_a_prefix_space_in_the_tokenizers_settings_is_added(nli, tmp_path):
    folder = shutil.copytree(nli, tmp_path / "m")
    plain = assert_same_ids(folder)
    (folder / "tokenizer_config.json").write_text('{"add_prefix_space": true}')
    assert assert_same_ids(folder) != plain
    (ids,) = from_hf.convert(folder, "tiny").tokenizer.encode(["<s> late </s>"])
    assert not {0, 2} & set(ids)


def pair_vectors(converted, **encoder):
    manifest = replace(converted.manifest, scoring=Scoring("embedding"))
    manifest = replace(manifest, encoder=replace(manifest.encoder, **encoder))
    spec = TaskSpec("classification", ("a", "b"), pair=True)
    formulation = formulate_for(manifest, spec, converted.tokenizer)
    rows = [formulation.encode(Example(first, second=second)) for first, second in PAIRS]
    sequences = [formulation.sequences(*row)[0] for row in rows]
    network = Network(manifest.encoder, "embedding", 0).adopt(converted.weights).eval()
    return network(sequences, vectors=True), [list(sequence.trunk) for sequence in sequences]


@pytest.mark.parametrize("family", ["bert", "mpnet"])
def test_a_pair_is_laid_out_as_transformers_does(tmp_path, family):
    reference = write_embedder(tmp_path, family)
    ours, ids = pair_vectors(from_hf.convert(tmp_path, "tiny"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    inputs = [tokenizer(*pair, return_tensors="pt") for pair in PAIRS]
    assert ids == [row["input_ids"][0].tolist() for row in inputs]
    theirs = torch.cat([reference(**row).last_hidden_state.mean(1) for row in inputs])
    torch.testing.assert_close(ours, normalize(theirs))


def test_a_bert_that_was_trained_on_one_token_type_still_gets_one(tmp_path):
    reference = write_embedder(tmp_path)
    converted = from_hf.convert(tmp_path, "tiny")
    ours, ids = pair_vectors(converted, separator=None)
    assert [row.count(converted.tokenizer.eos) for row in ids] == [3, 3]
    theirs = torch.cat([reference(torch.tensor([row])).last_hidden_state.mean(1) for row in ids])
    torch.testing.assert_close(ours, normalize(theirs))


def test_positions_follow_the_id_of_padding(tmp_path):
    write_checkpoint(tmp_path, layers=1)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"pad_token_id": 0}))
    assert from_hf.convert(tmp_path, "tiny").manifest.encoder.first_position == 1


def test_languages_are_told_by_the_words_in_a_vocabulary_and_not_by_its_size(embedders, tmp_path):
    folder = shutil.copytree(embedders / "bert", tmp_path / "m")
    encoder = from_hf.convert(folder, "tiny").manifest.encoder
    assert not replace(encoder, vocabulary=128_000).multilingual
    text = (folder / "tokenizer.json").read_text()
    for english, russian in {"my": "это", "the": "что", "help": "для", "late": "было"}.items():
        text = text.replace(f'"{english}"', f'"{russian}"')
    (folder / "tokenizer.json").write_text(text)
    assert from_hf.convert(folder, "tiny").manifest.encoder.multilingual
    assert not knows_other_languages(lambda words: [word.encode() for word in words])
    # A large English vocabulary has foreign words too, among its rarest pieces.
    assert not knows_other_languages(lambda words: [[60_000 + i] for i in range(len(words))])
