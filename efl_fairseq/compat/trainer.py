"""Repairs to fairseq's training and checkpoint code. Other tasks train as they did before."""

import math
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils
from fairseq.distributed import utils as distributed
from fairseq.optim import adam
from fairseq.trainer import Trainer
from omegaconf import DictConfig, OmegaConf

from efl_fairseq.errors import plain_exit
from efl_fairseq.zoo.folder import WEIGHTS, read_weights

# Stands for the weights in a finished run's checkpoint, so that they are stored once.
WEIGHTS_BESIDE = WEIGHTS


class FusedAdam(torch.optim.AdamW):
    """fairseq's Adam is AdamW as a Python loop, unless apex is installed."""

    supports_flat_params = True

    def __init__(self, params: Any, **options: Any) -> None:
        super().__init__(params, fused=True, **options)


def _wrap(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces `owner.name` with a function that is given the original first."""
    stock = getattr(owner, name)

    def install(function: Callable[..., Any]) -> None:
        call = partial(function, stock)
        setattr(owner, name, wraps(stock)(lambda *args, **kwargs: call(*args, **kwargs)))

    return install


def repair(task_class: type) -> None:
    # torch loads only tensors and plain values by default. That stays on.
    torch.serialization.add_safe_globals([Namespace, distributed._TensorPlaceholder])
    for message in (r".*torch\.cuda\.amp\.autocast", r"'pin_memory' argument", r"amp_C fused"):
        warnings.filterwarnings("ignore", message)

    @_wrap(checkpoint_utils, "load_checkpoint_to_cpu")
    def load_with_weights(stock: Any, path: str, *args: Any, **kwargs: Any) -> Any:
        state = stock(path, *args, **kwargs)
        if state["model"] == WEIGHTS_BESIDE:
            with plain_exit():
                state["model"] = read_weights(Path(path).parent / WEIGHTS)
        return state

    @_wrap(checkpoint_utils, "save_checkpoint")
    def save_without_nan(stock: Any, cfg: Any, trainer: Any, epochs: Any, score: Any) -> None:
        # One NaN would erase the best score.
        stock(cfg, trainer, epochs, None if score is None or math.isnan(score) else score)

    @_wrap(Trainer, "__init__")
    def start(stock: Any, trainer: Any, cfg: Any, task: Any, *args: Any, **kwargs: Any) -> None:
        stock(trainer, cfg, task, *args, **kwargs)
        if isinstance(task, task_class):
            _repair_loop(task_class)

    @_wrap(Trainer, "_build_optimizer")
    def build_fused(stock: Any, trainer: Any) -> None:
        cfg, plain = trainer.cfg, adam.Adam
        lean = cfg.common.memory_efficient_fp16 or cfg.common.memory_efficient_bf16
        old = getattr(cfg.optimizer, "use_old_adam", False)
        if isinstance(trainer.task, task_class) and not lean and not old:
            adam.Adam = FusedAdam
        try:
            stock(trainer)
        finally:
            adam.Adam = plain

    @_wrap(distributed, "broadcast_object")
    def send_plain_config(stock: Any, state: Any, *args: Any, **kwargs: Any) -> Any:
        # On resuming, the first rank sends a config that the others would refuse to unpickle.
        if isinstance(state, dict) and isinstance(state.get("cfg"), DictConfig):
            state = state | {"cfg": OmegaConf.to_container(state["cfg"])}
        return stock(state, *args, **kwargs)


def _repair_loop(task_class: type) -> None:
    """fairseq gives a task no say in saving, and does not tell it when training ends."""
    # Best scores are kept on functions, and would survive into the next run in this process.
    vars(checkpoint_utils.save_checkpoint).pop("best", None)
    for name in ("fairseq_cli.train", "__main__"):
        loop = sys.modules.get(name)
        if loop is None or getattr(loop.__spec__, "name", None) != "fairseq_cli.train":
            continue
        vars(loop.should_stop_early).clear()
        if hasattr(loop.validate_and_save, "__wrapped__"):
            continue

        @_wrap(loop, "validate_and_save")
        def and_tell_task(
            stock: Any, cfg: Any, trainer: Any, task: Any, epochs: Any, *args: Any
        ) -> Any:
            scores, stopping = stock(cfg, trainer, task, epochs, *args)
            if isinstance(task, task_class):
                with plain_exit():
                    trainer.task.run.after_update(trainer, epochs, stopping)
            return scores, stopping
