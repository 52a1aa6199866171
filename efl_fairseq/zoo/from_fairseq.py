"""Reads the folders of fairseq's own zoo, such as `roberta.large.mnli` and `xlmr.base`."""

import json
import pickle
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch

from efl_fairseq.errors import UserError
from efl_fairseq.network.families import EncoderConfig
from efl_fairseq.zoo.conversion import Converted, assemble, rename
from efl_fairseq.zoo.hf_hub import download
from efl_fairseq.zoo.tokenizer import TOKENIZER_FILES, JsonTokenizer, Tokenizer, load_tokenizer

CHECKPOINT = "model.pt"

# Releases before 0.10 call the encoder "decoder", and fuse the three attention projections.
_ENCODER = r"(?:en|de)coder\.sentence_encoder\."
_LAYER = _ENCODER + r"layers\.(\d+)\."
_WORDS = r"(?:en|de)coder\.lm_head\."
_RULES = {
    _ENCODER + r"embed_tokens": "encoder.embeddings.tokens",
    _ENCODER + r"embed_positions": "encoder.embeddings.positions",
    _ENCODER + r"(?:emb_layer_norm|layernorm_embedding)": "encoder.embeddings.norm",
    _LAYER + r"self_attn\.q_proj": r"encoder.layers.\1.query",
    _LAYER + r"self_attn\.k_proj": r"encoder.layers.\1.key",
    _LAYER + r"self_attn\.v_proj": r"encoder.layers.\1.value",
    _LAYER + r"self_attn\.out_proj": r"encoder.layers.\1.attended",
    _LAYER + r"self_attn_layer_norm": r"encoder.layers.\1.attended_norm",
    # The dot leaves out `fc1_weight`, a copy that goes stale in training.
    _LAYER + r"fc1\.": r"encoder.layers.\1.expand.",
    _LAYER + r"fc2\.": r"encoder.layers.\1.contract.",
    _LAYER + r"final_layer_norm": r"encoder.layers.\1.norm",
    r"classification_heads\.mnli\.dense": "heads.entailment.dense",
    r"classification_heads\.mnli\.out_proj": "heads.entailment.out",
    _WORDS + r"dense": "heads.prompt.dense",
    _WORDS + r"layer_norm": "heads.prompt.norm",
    _WORDS + r"bias": "heads.prompt.bias",
}
# The head of roberta.large.mnli: contradiction, neutral, entailment.
_MNLI_ORDER = [0, 1, 2]


def _load(file: Path) -> dict[str, Any]:
    # Old checkpoints hold training meters. Each is read into an object that does nothing.
    meters = [
        (type(name, (), {}), f"{module}.{name}")
        for module in ("fairseq.meters", "fairseq.logging.meters")
        for name in ("AverageMeter", "TimeMeter", "StopwatchMeter")
    ]
    try:
        with torch.serialization.safe_globals([Namespace, defaultdict, *meters]):
            return dict(torch.load(file, map_location="cpu", weights_only=True))
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise UserError(
            f"{file} is damaged or holds more than tensors and settings, and was not loaded. "
            "Use the same model from huggingface.co."
        ) from error


def convert(folder: Path, source: str) -> Converted:
    """Converts a folder that holds a model.pt."""
    checkpoint = _load(folder / CHECKPOINT)
    try:
        settings = checkpoint.get("args") or checkpoint["cfg"]["model"]
        settings = vars(settings) if isinstance(settings, Namespace) else settings
        state = dict(checkpoint["model"])
        for name in [name for name in state if "self_attn.in_proj_" in name]:
            for letter, part in zip("qkv", state.pop(name).chunk(3), strict=True):
                state[name.replace("in_proj_", f"{letter}_proj.")] = part.clone()
        weights = rename(state, _RULES)
        vocabulary, width = weights["encoder.embeddings.tokens.weight"].shape
        config = EncoderConfig(
            vocabulary=vocabulary,
            width=width,
            layers=settings["encoder_layers"],
            attention_heads=settings["encoder_attention_heads"],
            hidden_width=settings["encoder_ffn_embed_dim"],
            position_rows=len(weights["encoder.embeddings.positions.weight"]),
        )
    except KeyError as error:
        raise UserError(f"{source} is not a RoBERTa or XLM-R checkpoint of fairseq's.") from error
    return assemble(source, config, weights, _tokenizer(folder, vocabulary), _MNLI_ORDER)


def _tokenizer(folder: Path, vocabulary: int) -> Tokenizer:
    if any((folder / name).is_file() for name in TOKENIZER_FILES):
        return load_tokenizer(folder)
    if all((folder / name).is_file() for name in ("encoder.json", "vocab.bpe", "dict.txt")):
        # dict.txt lists GPT-2's ids in fairseq's order.
        gpt2 = {str(i): p for p, i in json.loads((folder / "encoder.json").read_bytes()).items()}
        lines = (folder / "dict.txt").read_text(encoding="utf-8").splitlines()
        symbols = ["<s>", "<pad>", "</s>", "<unk>", *(line.split()[0] for line in lines), "<mask>"]
        ids = {gpt2.get(symbol, symbol): index for index, symbol in enumerate(symbols)}
        return JsonTokenizer.from_bpe(ids, folder / "vocab.bpe")
    # fairseq's RoBERTa archives leave the BPE files out. The Hub's ids are the same.
    tokenizer = load_tokenizer(download("roberta.base", weights=False))
    if len(tokenizer.pieces()) != vocabulary:
        raise UserError(
            f"{folder} has a vocabulary of its own. Add its encoder.json and vocab.bpe."
        )
    return tokenizer
