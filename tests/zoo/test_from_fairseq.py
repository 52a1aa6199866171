"""Against stock fairseq's own RoBERTa, saved as its zoo saves it."""

import json
import shutil
from argparse import Namespace

import pytest
import torch

from efl_fairseq import plugin  # noqa: F401
from efl_fairseq.classifier.loading import load
from efl_fairseq.network.packing import TokenSequence
from efl_fairseq.zoo.resolve import resolve
from tests.tiny import write_checkpoint


def stock_roberta(vocabulary):
    from fairseq.data import Dictionary
    from fairseq.models.roberta import RobertaModel

    dictionary = Dictionary()
    for index in range(vocabulary - 4):
        dictionary.add_symbol(str(index))
    sizes = {"encoder_embed_dim": 32, "encoder_ffn_embed_dim": 48, "encoder_attention_heads": 4}
    args = Namespace(encoder_layers=2, max_positions=64, **sizes)
    model = RobertaModel.build_model(args, Namespace(source_dictionary=dictionary))
    model.register_classification_head("mnli", num_classes=3)
    for parameter in model.parameters():
        parameter.data.normal_(std=0.3)
    return model.eval(), args


def as_in_2019(state):
    from fairseq.logging.meters import AverageMeter

    old = {}
    for name, tensor in state.items():
        name = name.replace("layernorm_embedding", "emb_layer_norm")
        name = "decoder" + name[7:] if name.startswith("encoder") else name
        old[name] = tensor
    for name in [name for name in old if ".q_proj." in name]:
        parts = [old.pop(name.replace("q_proj", f"{letter}_proj")) for letter in "qkv"]
        old[name.replace("q_proj.", "in_proj_")] = torch.cat(parts)
    return {"model": old, "extra_state": {"train_meters": {"loss": AverageMeter()}}}


@pytest.mark.parametrize("old", [False, True])
def test_stock_checkpoints_give_stock_logits(tmp_path, old):
    vocabulary = write_checkpoint(tmp_path / "hf", family="xlm-roberta").config.vocab_size
    model, args = stock_roberta(vocabulary)
    folder = tmp_path / "xlmr.tiny"
    folder.mkdir()
    shutil.copy(tmp_path / "hf" / "sentencepiece.bpe.model", folder)
    state = model.state_dict()
    checkpoint = (
        as_in_2019(state) | {"args": args} if old else {"model": state, "cfg": {"model": args}}
    )
    torch.save(checkpoint, folder / "model.pt", _use_new_zipfile_serialization=not old)

    tokens = (0, 9, 17, 30, 2, 2, 11, 2)
    expected = model(torch.tensor([tokens]), classification_head_name="mnli")[0]
    ours = load(folder).scorer.network([TokenSequence(tokens)])
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)
    assert set(resolve(folder).manifest.heads) == {"entailment", "prompt"}


def test_gpt2_files_are_mapped_through_the_dictionary(tmp_path):
    model, args = stock_roberta(8)
    torch.save({"model": model.state_dict(), "args": args}, tmp_path / "model.pt")
    (tmp_path / "encoder.json").write_text(json.dumps({"a": 0, "b": 1, "ab": 2}))
    (tmp_path / "vocab.bpe").write_text("#version: 0.2\na b\n")
    (tmp_path / "dict.txt").write_text("2 90\n1 50\n0 10\n")
    tokenizer = resolve(tmp_path).tokenizer()
    assert tokenizer.encode(["abba"]) == [(4, 5, 6)]
    assert tokenizer.mask == 7
