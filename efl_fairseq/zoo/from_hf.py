"""Reads a RoBERTa, XLM-R, DeBERTa-v3, BERT or MPNet checkpoint in the Hugging Face layout."""

import pickle
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from efl_fairseq.errors import UserError
from efl_fairseq.network.families import FAMILIES, EncoderConfig, family_of
from efl_fairseq.zoo.conversion import Converted, Unpackable, finish, rename
from efl_fairseq.zoo.folder import read_weights
from efl_fairseq.zoo.hf_files import MODULES, read_reading, read_tokenizer, settings_in
from efl_fairseq.zoo.hf_names import DEBERTA_V3, current_name, reading_rules

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
# In a converted checkpoint's `about`: what it has that the packed encoder does not run.
LEFT_OUT, ENTAILMENT_HEAD = "left_out", "entailment head"


def convert(folder: Path, source: str) -> Converted:
    """Converts a checkpoint's folder, or raises `Unpackable` if that would not be exact."""
    name, config = read_config(folder, source)
    family = FAMILIES[name]
    state = {current_name(key, name): t for key, t in _read_state(folder, source).items()}
    tokenizer = read_tokenizer(folder)
    try:
        weights = rename(state, reading_rules(name))
        separator = None
        if family.token_types:
            positions = weights["encoder.embeddings.positions.weight"].float()
            # The first token type's row can live in the position table.
            types = weights.pop("encoder.embeddings.types.weight").float()
            weights["encoder.embeddings.positions.weight"] = positions + types[0]
            if family.typed_pairs and tokenizer.family.typed_pairs and len(types) > 1:
                weights["encoder.embeddings.types.weight"] = types[:2] - types[0]
                separator = tokenizer.eos
        first = family.first_position
        encoder = EncoderConfig(
            vocabulary=config["vocab_size"],
            width=config["hidden_size"],
            layers=config["num_hidden_layers"],
            attention_heads=config["num_attention_heads"],
            hidden_width=config["intermediate_size"],
            position_rows=config.get("max_position_embeddings", 512),
            first_position=config.get("pad_token_id", 1) + 1 if first is None else first,
            norm_eps=config.get("layer_norm_eps", 1e-7 if name == "deberta" else 1e-12),
            dropout=config.get("hidden_dropout_prob", 0.1),
            attention_dropout=config.get("attention_probs_dropout_prob", 0.1),
            family=name,
            separator=separator,
            position_buckets=config.get("position_buckets", 0),
        )
    except KeyError as error:
        raise UserError(f"{source} lacks {error}. Download or copy it again.") from error
    order = entailment_order(config.get("id2label") or {})
    converted = finish(source, encoder, weights, tokenizer, order)
    reading, left_out = read_reading(folder, source, encoder.max_positions)
    # A tokenizer that is borrowed from another family writes a pair in that family's way.
    borrowed = tokenizer.family.special_tokens != family.special_tokens
    if order and (borrowed or not family.heads):
        left_out = ENTAILMENT_HEAD
    about = converted.manifest.about | ({LEFT_OUT: left_out} if left_out else {})
    return replace(converted, manifest=replace(converted.manifest, reading=reading, about=about))


def entailment_order(id2label: Mapping[str, str]) -> list[int] | None:
    """Returns the classes' ids with entailment last, or None if their names do not tell them."""
    ranks = {}
    for index, label in id2label.items():
        name = re.sub(r"[^a-z]", "", label.lower())
        for rank, start in enumerate(("contradict|no[nt]?entail", "neutral", "entail")):
            if re.match(start, name):
                ranks[rank] = int(index)
    if len(ranks) != len(id2label) or len(ranks) < 2 or 2 not in ranks:
        return None
    return [ranks[rank] for rank in sorted(ranks)]


def read_config(folder: Path, source: str) -> tuple[str, dict[str, Any]]:
    """Returns a checkpoint's family and its settings. It needs none of the weights."""
    if not (folder / "config.json").is_file():
        if (folder / MODULES).is_file():
            raise Unpackable(source, "is made of the modules of sentence-transformers")
        raise UserError(f"{source} has no config.json. Name a transformers checkpoint.")
    config = settings_in(folder / "config.json")
    family = family_of(config.get("model_type"))
    if family is None:
        raise Unpackable(source, f"is a {config.get('model_type')!r} model")
    usual = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
    for key, value in usual.items():
        if config.get(key, value) != value:
            raise Unpackable(source, f"has {key}={config[key]!r}")
    if FAMILIES[family].attention == "disentangled":
        _check_deberta(config, source)
    if config.get("auto_map"):
        raise Unpackable(source, "comes with code of its own")
    return family, config


def _check_deberta(config: dict[str, Any], source: str) -> None:
    """Refuses the settings in which a member of the family can differ from DeBERTa-v3."""
    width, positions = config.get("hidden_size", 0), config.get("max_position_embeddings", 512)
    terms = config.get("pos_att_type") or []
    terms = terms.lower().split("|") if isinstance(terms, str) else terms
    stated = {"position_biased_input": True, "type_vocab_size": 0} | config
    stated["pos_att_type"] = sorted(term.strip() for term in terms)
    differing = [key for key, value in DEBERTA_V3.items() if stated.get(key) != value]
    # These may be left out, and must otherwise have one of these values.
    optional = {
        "max_relative_positions": (-1, 0, positions),
        "conv_kernel_size": (0,),
        "embedding_size": (width,),
        "attention_head_size": (width // max(1, config.get("num_attention_heads", 1)),),
        "pooler_hidden_act": ("gelu",),
    }
    differing += [key for key in optional if key in config and config[key] not in optional[key]]
    if not 4 <= config.get("position_buckets", -1) <= positions:
        differing.append("position_buckets")
    if differing:
        raise Unpackable(source, f"has {differing[0]}={config.get(differing[0])!r}")


def _shards(file: Path) -> list[str]:
    if file.suffix != ".json":
        return []
    return sorted({Path(name).name for name in settings_in(file).get("weight_map", {}).values()})


def _read_state(folder: Path, source: str) -> dict[str, Tensor]:
    file = next((folder / name for name in WEIGHT_FILES if (folder / name).is_file()), None)
    if file is None:
        raise UserError(f"{source} has no weights. It needs a model.safetensors.")
    read = _read_pickled if ".bin" in file.suffixes else read_weights
    files = [folder / shard for shard in _shards(file)] or [file]
    return {name: tensor for part in files for name, tensor in read(part).items()}


def _read_pickled(file: Path) -> dict[str, Tensor]:
    try:
        return dict(torch.load(file, map_location="cpu", weights_only=True))
    except FileNotFoundError as error:
        raise UserError(f"{file} is missing. Download or copy it again.") from error
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise UserError(
            f"{file} is damaged or holds more than tensors, and was not loaded. "
            "Use a copy saved as safetensors."
        ) from error
