"""Reads a RoBERTa, XLM-R, DeBERTa-v3, BERT or MPNet checkpoint in the Hugging Face layout.

Beside the weights, its small files give the tokenizer, the pooling, the prompt and the length.
"""

import json
import pickle
import re
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from efl_fairseq.errors import UserError
from efl_fairseq.network.families import FAMILIES, EncoderConfig, family_of
from efl_fairseq.zoo.conversion import Converted, Unpackable, assemble, rename
from efl_fairseq.zoo.folder import read_weights
from efl_fairseq.zoo.hf_names import DEBERTA_V3, current_name, renaming_rules
from efl_fairseq.zoo.manifest import EmbedderSettings
from efl_fairseq.zoo.names import unstated_prompt
from efl_fairseq.zoo.tokenizer import (
    TOKENIZER_FILES,
    JsonTokenizer,
    SentencePieceTokenizer,
    Tokenizer,
    load_tokenizer,
)

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
# In a converted checkpoint's `about`: what it has that the packed encoder does not run.
LEFT_OUT, ENTAILMENT_HEAD = "left_out", "entailment head"
MODULES, SETTINGS = "modules.json", "config_sentence_transformers.json"
POOLING, LENGTH = "1_Pooling/config.json", "sentence_bert_config.json"
TOKENIZER_SETTINGS, ADDED, WORD_PIECES = "tokenizer_config.json", "added_tokens.json", "vocab.txt"
_TOKENIZER_FILES = (*TOKENIZER_FILES, ADDED, WORD_PIECES, "vocab.json")
# Settings that change no id. With only these, the wait for transformers is spared.
_INERT = {"model_max_length", "name_or_path", "clean_up_tokenization_spaces"}
# Older releases have a flag for each pooling, in place of `pooling_mode`.
_FLAGS = {"pooling_mode_cls_token": "cls", "pooling_mode_mean_tokens": "mean"}
# What the packed encoder computes. Every vector is brought to unit length, with or without asking.
_PACKED = ("Transformer", "Pooling", "Normalize", "Dropout")


def convert(folder: Path, source: str) -> Converted:
    """Converts a checkpoint's folder, or raises `Unpackable` if that would not be exact."""
    name, config = read_config(folder, source)
    family = FAMILIES[name]
    state = {current_name(key, name): t for key, t in _read_state(folder, source).items()}
    tokenizer = read_tokenizer(folder)
    try:
        weights = rename(state, renaming_rules(name))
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
    converted = assemble(source, encoder, weights, tokenizer, order)
    embedding, left_out = _embedder_settings(folder, source, encoder.max_positions)
    # A tokenizer that is borrowed from another family writes a pair in that family's way.
    borrowed = tokenizer.family.special_tokens != family.special_tokens
    if order and (borrowed or not family.heads):
        left_out = ENTAILMENT_HEAD
    about = converted.manifest.about | ({LEFT_OUT: left_out} if left_out else {})
    return replace(converted, manifest=replace(converted.manifest, reading=embedding, about=about))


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


def settings_in(file: Path, kind: type = dict) -> Any:
    """Reads a checkpoint's JSON file. One that is not there is empty."""
    try:
        body = json.loads(file.read_bytes()) if file.is_file() else kind()
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, kind):
        raise UserError(f"{file} is damaged. Download or copy it again.")
    return body


def read_tokenizer(folder: Path) -> Tokenizer:
    """Reads the tokenizer, through transformers wherever other files can overrule its own."""
    present = {name for name in _TOKENIZER_FILES if (folder / name).is_file()}
    settings = settings_in(folder / TOKENIZER_SETTINGS)
    if SentencePieceTokenizer.file_name in present:
        overruled = settings.get("add_prefix_space") is False
    elif present & {JsonTokenizer.file_name, "vocab.json"}:
        overruled = bool(settings.keys() - _INERT)
    elif WORD_PIECES in present:
        overruled = True
    else:
        return load_tokenizer(folder)  # Which says what is missing.
    if not overruled and ADDED not in present:
        return load_tokenizer(folder)
    loader = import_module("transformers").AutoTokenizer
    try:
        theirs = loader.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
        return JsonTokenizer(theirs.backend_tokenizer.to_str().encode())
    except Exception as error:  # The tokenizers library raises plain exceptions.
        raise UserError(f"The tokenizer in {folder} is damaged. Copy it again.") from error


def refuse_code(folder: Path, source: str) -> None:
    """Refuses a checkpoint with code. transformers would use another class, with other vectors."""
    modules = settings_in(folder / MODULES, list)
    places = [folder / Path(module.get("path", "")).name for module in modules] or [folder]
    classes = [name for x in places for name in settings_in(x / "config.json").get("auto_map", ())]
    standard = all(str(x.get("type")).startswith("sentence_transformers.") for x in modules)
    if not standard or any(name.startswith("AutoModel") for name in classes):
        raise UserError(
            f"{source} needs code of its own, which is never run. Choose a checkpoint that loads "
            "without trust_remote_code."
        )


def prompt_of(folder: Path, source: str) -> str:
    """Returns the default prompt, the one for classification, or what the model card asks for."""
    settings = settings_in(folder / SETTINGS)
    prompts = settings.get("prompts") or {}
    for_classes = (text for name, text in prompts.items() if name.lower() == "classification")
    stated = prompts.get(settings.get("default_prompt_name")) or next(for_classes, "")
    # The Hub's cache keeps a checkpoint in models--OWNER--NAME/snapshots/REVISION.
    cached = folder.resolve().parent.parent.name.removeprefix("models--").replace("--", "/")
    return stated or unstated_prompt(source) or unstated_prompt(cached)


def _embedder_settings(folder: Path, source: str, positions: int) -> tuple[EmbedderSettings, str]:
    """Returns how a sentence encoder reads, and what of that the packed encoder leaves out."""
    modules = settings_in(folder / MODULES, list)
    kinds = {str(module.get("type")).rpartition(".")[2]: module for module in modules}
    file = folder / POOLING
    if "Pooling" in kinds:
        file = folder / Path(kinds["Pooling"].get("path", "")).name / "config.json"
    pooling, length = settings_in(file), settings_in(folder / LENGTH)
    flags = [key for key, on in pooling.items() if key.startswith("pooling_mode_") and on]
    modes = pooling.get("pooling_mode") or [_FLAGS.get(flag, flag) for flag in flags] or "mean"
    mode = modes if isinstance(modes, str) else "+".join(modes)
    prompt = prompt_of(folder, source)

    most = length.get("max_seq_length")
    if modules and not most:
        most = settings_in(folder / TOKENIZER_SETTINGS).get("model_max_length")
    left_out = {f"{kind} module": kind not in _PACKED for kind in kinds} | {
        "pooling": mode not in _FLAGS.values(),
        "pooling without the prompt": prompt and not pooling.get("include_prompt", True),
        "lower-casing": length.get("do_lower_case"),
        "shortened vectors": settings_in(folder / SETTINGS).get("truncate_dim"),
    }
    settings = EmbedderSettings(
        pooling="cls" if mode == "cls" else "mean",
        prompt=prompt,
        max_tokens=int(min(most, positions)) if most else None,
    )
    return settings, " and ".join(what for what, applies in left_out.items() if applies)
