"""Reads a RoBERTa, XLM-R, BERT or MPNet checkpoint in the Hugging Face layout."""

import json
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from torch import Tensor

from efl_fairseq.errors import UserError
from efl_fairseq.network.encoder import EncoderConfig
from efl_fairseq.zoo.folder import read_weights
from efl_fairseq.zoo.hf_names import reading_rules
from efl_fairseq.zoo.renaming import Converted, finish, rename
from efl_fairseq.zoo.tokenizer import TOKENIZER_FILES, load_tokenizer

FAMILIES = {"roberta": "roberta", "xlm-roberta": "roberta", "bert": "bert", "mpnet": "mpnet"}
WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")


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

    try:
        config = fetch("config.json")
        if config is None:
            raise UserError(f"{name} has no config.json. Name a RoBERTa or XLM-R checkpoint.")
        _read_config(config.parent, name)
        if not any(map(fetch, TOKENIZER_FILES)):
            fetch("vocab.json")
            fetch("merges.txt")
        found = next(filter(None, map(fetch, WEIGHT_FILES)), None) if weights else None
        for shard in _shards(found) if found else ():
            fetch(shard)
    except UserError:
        raise
    except Exception as error:  # The client's network errors change with its HTTP library.
        raise UserError(
            f"{name} is not a folder here, and could not be downloaded from huggingface.co "
            f"({type(error).__name__}). Check the name and the connection."
        ) from error
    return config.parent


def convert(folder: Path, source: str) -> Converted:
    config = _read_config(folder, source)
    family = FAMILIES[config["model_type"]]
    state = {name.removeprefix(f"{family}."): t for name, t in _read_state(folder, source).items()}
    try:
        weights = rename(state, reading_rules(family))
        positions = weights["encoder.embeddings.positions.weight"].float()
        if family != "mpnet":
            # Only the first token type is used, so its row can live in the position table.
            token_type = state["embeddings.token_type_embeddings.weight"][0].float()
            weights["encoder.embeddings.positions.weight"] = positions + token_type
        encoder = EncoderConfig(
            vocabulary=config["vocab_size"],
            width=config["hidden_size"],
            layers=config["num_hidden_layers"],
            attention_heads=config["num_attention_heads"],
            hidden_width=config["intermediate_size"],
            position_rows=len(positions),
            first_position=0 if family == "bert" else 2,
            norm_eps=config.get("layer_norm_eps", 1e-12),
            dropout=config.get("hidden_dropout_prob", 0.1),
            attention_dropout=config.get("attention_probs_dropout_prob", 0.1),
            family=family,
        )
    except KeyError as error:
        raise UserError(f"{source} lacks {error}. Download or copy it again.") from error
    order = entailment_order(config.get("id2label") or {})
    return finish(source, encoder, weights, load_tokenizer(folder), order)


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


def _read_config(folder: Path, source: str) -> dict[str, Any]:
    try:
        config = dict(json.loads((folder / "config.json").read_bytes()))
    except (ValueError, TypeError) as error:
        raise UserError(f"The config.json of {source} is damaged. Copy it again.") from error
    if config.get("model_type") not in FAMILIES:
        raise UserError(
            f"{source} is a {config.get('model_type')!r} model. Only RoBERTa and XLM-R can be "
            "converted, and BERT and MPNet as embedders. Try roberta.large.mnli or xlmr.large.xnli."
        )
    for key, usual in (("hidden_act", "gelu"), ("position_embedding_type", "absolute")):
        if config.get(key, usual) != usual:
            raise UserError(f"{source} has {key}={config[key]!r}. Only {usual!r} is supported.")
    return config


def _shards(file: Path) -> list[str]:
    if file.suffix != ".json":
        return []
    return sorted(
        {Path(name).name for name in json.loads(file.read_bytes())["weight_map"].values()}
    )


def _read_state(folder: Path, source: str) -> dict[str, Tensor]:
    file = next((folder / name for name in WEIGHT_FILES if (folder / name).is_file()), None)
    if file is None:
        raise UserError(f"{source} has no weights. It needs a model.safetensors.")
    if file.suffix != ".bin":
        files = [folder / shard for shard in _shards(file)] or [file]
        return {name: tensor for part in files for name, tensor in read_weights(part).items()}
    try:
        return dict(torch.load(file, map_location="cpu", weights_only=True))
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise UserError(
            f"{file} is damaged or holds more than tensors, and was not loaded. "
            "Use a copy saved as safetensors."
        ) from error
