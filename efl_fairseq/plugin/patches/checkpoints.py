"""Repairs to how fairseq reads and writes checkpoints."""

import math
from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils
from fairseq.distributed import utils as distributed
from omegaconf import DictConfig, OmegaConf

from efl_fairseq.errors import UserError, plain_exit
from efl_fairseq.plugin.patches.wrapping import wrap
from efl_fairseq.zoo.folder import WEIGHTS, ModelFolder, is_model, read_weights

# Stands for the weights in a finished run's checkpoint, so that they are stored once.
WEIGHTS_BESIDE = WEIGHTS


def _as_checkpoint(path: Path, overrides: dict[str, Any]) -> dict[str, Any]:
    """What fairseq needs to load a model folder, which holds no checkpoint of its own."""
    if not is_model(path) or not (path / WEIGHTS).is_file():
        raise UserError(
            f"{path} holds no encoder that fairseq trained. Score a model of the instant or fast "
            "recipe with `efl evaluate`."
        )
    folder = ModelFolder.open(path)
    cfg = {
        "task": {"_name": "entailment_fewshot", "data": overrides.get("data")},
        "model": {"_name": "efl_roberta", "pretrained": str(path)},
        "criterion": {"_name": "entailment_fewshot"},
    }
    vocabulary = folder.tokenizer().fingerprint()
    return {
        "cfg": OmegaConf.create(cfg),
        "model": folder.weights(),
        "task_state": {"manifest": folder.manifest.to_dict(), "vocabulary": vocabulary},
    }


def repair() -> None:
    # torch loads only tensors and plain values by default. That stays on.
    torch.serialization.add_safe_globals([Namespace, distributed._TensorPlaceholder])

    @wrap(checkpoint_utils, "load_checkpoint_to_cpu")
    def load_with_weights(
        stock: Any, path: str, arg_overrides: Any = None, load_on_all_ranks: bool = False
    ) -> Any:
        with plain_exit():
            if Path(path).is_dir():
                return _as_checkpoint(Path(path), arg_overrides or {})
            state = stock(path, arg_overrides, load_on_all_ranks)
            if state["model"] == WEIGHTS_BESIDE:
                state["model"] = read_weights(Path(path).parent / WEIGHTS)
        return state

    @wrap(checkpoint_utils, "save_checkpoint")
    def save_without_nan(stock: Any, cfg: Any, trainer: Any, epochs: Any, score: Any) -> None:
        # One NaN would erase the best score.
        stock(cfg, trainer, epochs, None if score is None or math.isnan(score) else score)

    @wrap(distributed, "broadcast_object")
    def send_plain_config(stock: Any, state: Any, *args: Any, **kwargs: Any) -> Any:
        # On resuming, the first rank sends a config that the others would refuse to unpickle.
        if isinstance(state, dict) and isinstance(state.get("cfg"), DictConfig):
            state = state | {"cfg": OmegaConf.to_container(state["cfg"])}
        return stock(state, *args, **kwargs)
