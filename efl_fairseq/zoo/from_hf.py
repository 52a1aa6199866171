"""Reads a RoBERTa, XLM-R, BERT or MPNet checkpoint in the Hugging Face layout."""

import pickle
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, GatedRepoError, LocalEntryNotFoundError
from torch import Tensor

from efl_fairseq.errors import UserError
from efl_fairseq.network.families import FAMILIES, EncoderConfig, family_of
from efl_fairseq.zoo.folder import read_weights
from efl_fairseq.zoo.hf_names import current_name, reading_rules
from efl_fairseq.zoo.hf_tokenizer import HF_TOKENIZER_FILES, read_tokenizer
from efl_fairseq.zoo.renaming import Converted, Unpackable, finish, rename
from efl_fairseq.zoo.sentence_encoders import MODULES, READING_FILES, read_reading, settings_in

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
# In a converted checkpoint's `about`: what it has that the packed encoder does not run.
LEFT_OUT, ENTAILMENT_HEAD = "left_out", "entailment head"


@contextmanager
def hub_errors(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except GatedRepoError as error:
        raise UserError(
            f"{name} is a gated model. Accept its terms at https://huggingface.co/{name}, then "
            "log in with `hf auth login`."
        ) from error
    except Exception as error:  # The client's network errors change with its HTTP library.
        raise UserError(
            f"{name} is not a folder here, and could not be downloaded from huggingface.co "
            f"({type(error).__name__}). Check the name and the connection. A private model needs "
            "`hf auth login`."
        ) from error


def download(name: str, *, weights: bool = True) -> Path:
    """Fetches only the files that conversion reads, and the large one last."""

    def fetch(file: str) -> Path | None:
        try:
            return Path(hf_hub_download(name, file))
        except LocalEntryNotFoundError:
            if file == "config.json":
                raise
            return None
        except EntryNotFoundError:
            return None

    with hub_errors(name):
        config = fetch("config.json")
        if config is None:
            if fetch(MODULES):
                raise Unpackable(name, "is made of the modules of sentence-transformers")
            raise UserError(f"{name} has no config.json. Name a transformers checkpoint.")
        _read_config(config.parent, name)
        for file in (*HF_TOKENIZER_FILES, *READING_FILES):
            fetch(file)
        found = next(filter(None, map(fetch, WEIGHT_FILES)), None) if weights else None
        for shard in _shards(found) if found else ():
            fetch(shard)
    return config.parent


def convert(folder: Path, source: str) -> Converted:
    name, config = _read_config(folder, source)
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
    if order and not family.heads:
        left_out = ENTAILMENT_HEAD
    about = converted.manifest.about | ({LEFT_OUT: left_out} if left_out else {})
    return replace(converted, manifest=replace(converted.manifest, reading=reading, about=about))


def entailment_order(id2label: Mapping[str, str]) -> list[int] | None:
    """The classes' ids with entailment last, or None if their names do not say which is which."""
    ranks = {}
    for index, label in id2label.items():
        name = re.sub(r"[^a-z]", "", label.lower())
        for rank, start in enumerate(("contradict|no[nt]?entail", "neutral", "entail")):
            if re.match(start, name):
                ranks[rank] = int(index)
    if len(ranks) != len(id2label) or len(ranks) < 2 or 2 not in ranks:
        return None
    return [ranks[rank] for rank in sorted(ranks)]


def _read_config(folder: Path, source: str) -> tuple[str, dict[str, Any]]:
    """With the name of its family."""
    config = settings_in(folder / "config.json")
    family = family_of(config.get("model_type"))
    if family is None:
        raise Unpackable(source, f"is a {config.get('model_type')!r} model")
    usual = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
    for key, value in usual.items():
        if config.get(key, value) != value:
            raise Unpackable(source, f"has {key}={config[key]!r}")
    if family == "deberta":
        _check_deberta(config, source)
    if config.get("auto_map"):
        raise Unpackable(source, "comes with code of its own")
    return family, config


def _check_deberta(config: dict[str, Any], source: str) -> None:
    """Refuses the settings in which a member of the family can differ from DeBERTa-v3."""
    width, positions = config.get("hidden_size"), config.get("max_position_embeddings", 512)
    terms = config.get("pos_att_type") or []
    terms = terms.lower().split("|") if isinstance(terms, str) else terms
    farthest = config.get("max_relative_positions", -1)
    as_in_v3 = {
        "relative_attention": config.get("relative_attention"),
        "share_att_key": config.get("share_att_key"),
        "position_biased_input": not config.get("position_biased_input", True),
        "pos_att_type": {term.strip() for term in terms} == {"c2p", "p2c"},
        "position_buckets": 4 <= config.get("position_buckets", -1) <= positions,
        "max_relative_positions": farthest < 1 or farthest == positions,
        "norm_rel_ebd": config.get("norm_rel_ebd") == "layer_norm",
        "conv_kernel_size": not config.get("conv_kernel_size"),
        "type_vocab_size": not config.get("type_vocab_size"),
        "embedding_size": config.get("embedding_size", width) == width,
        "attention_head_size": width
        == config.get("attention_head_size", 0) * config.get("num_attention_heads", 0)
        or "attention_head_size" not in config,
        "pooler_hidden_act": config.get("pooler_hidden_act", "gelu") == "gelu",
    }
    for key, same in as_in_v3.items():
        if not same:
            raise Unpackable(source, f"has {key}={config.get(key)!r}")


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
