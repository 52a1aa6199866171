"""Repairs to how fairseq reads, writes and resumes checkpoints.

fairseq gives a task no say in saving, and does not tell it when training ends. These patches pass
both on to the task's `SaveFolder`.
"""

import logging
import math
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils
from fairseq.distributed import utils as distributed
from fairseq.logging import progress_bar
from fairseq.trainer import Trainer
from omegaconf import DictConfig, OmegaConf

from efl_fairseq.errors import UserError, plain_exit
from efl_fairseq.plugin.patches import wrap
from efl_fairseq.plugin.patches.startup import TASK
from efl_fairseq.plugin.patches.trainer import memory_guard
from efl_fairseq.zoo.folder import WEIGHTS, ModelFolder, is_model, read_weights

logger = logging.getLogger(__name__)


def repair(task_class: type[Any]) -> None:
    """Applies the repairs. Saving and resuming change only where the task is a `task_class`."""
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
            # A finished run's checkpoint may name the file of its weights in place of holding them.
            if state["model"] == WEIGHTS:
                state["model"] = read_weights(Path(path).parent / WEIGHTS)
        return state

    @wrap(distributed, "broadcast_object")
    def send_plain_config(stock: Any, state: Any, *args: Any, **kwargs: Any) -> Any:
        # On resuming, the first rank sends a config that the others would refuse to unpickle.
        if isinstance(state, dict) and isinstance(state.get("cfg"), DictConfig):
            state = state | {"cfg": OmegaConf.to_container(state["cfg"])}
        return stock(state, *args, **kwargs)

    @wrap(checkpoint_utils, "save_checkpoint")
    def save_as_asked(stock: Any, options: Any, trainer: Any, epochs: Any, score: Any) -> None:
        if isinstance(trainer.task, task_class):
            options = trainer.task.save_folder.stock_options
        # One NaN would erase the best score.
        stock(options, trainer, epochs, None if score is None or math.isnan(score) else score)

    @wrap(Trainer, "state_dict")
    def save_whole_model(stock: Any, trainer: Any) -> Any:
        state = stock(trainer)
        if isinstance(trainer.task, task_class):
            manifest, state["model"] = trainer.task.save_folder.snapshot(trainer)
            state["task_state"]["manifest"] = manifest.to_dict()
        return state

    @wrap(checkpoint_utils, "load_checkpoint")
    def resume(stock: Any, options: Any, trainer: Any, **kwargs: Any) -> Any:
        if not isinstance(trainer.task, task_class):
            return stock(options, trainer, **kwargs)
        _begin_run(task_class)
        extra_state, epochs = stock(options, trainer, **kwargs)
        if extra_state and not options.reset_optimizer and not trainer.get_num_updates():
            _restore_schedule(trainer, epochs)
        return extra_state, epochs


def _as_checkpoint(path: Path, overrides: dict[str, Any]) -> dict[str, Any]:
    """Returns a model folder as the state that fairseq expects of a checkpoint."""
    if not is_model(path) or not (path / WEIGHTS).is_file():
        raise UserError(
            f"{path} holds no encoder that fairseq trained. Score a model of the instant or fast "
            "recipe with `efl evaluate`."
        )
    folder = ModelFolder.open(path)
    cfg = {
        "task": {"_name": TASK, "data": overrides.get("data")},
        "model": {"_name": "efl_roberta", "pretrained": str(path)},
        "criterion": {"_name": TASK},
    }
    vocabulary = folder.tokenizer().fingerprint()
    return {
        "cfg": OmegaConf.create(cfg),
        "model": folder.weights(),
        "task_state": {"manifest": folder.manifest.to_dict(), "vocabulary": vocabulary},
    }


def _restore_schedule(trainer: Any, epochs: Any) -> None:
    """Goes on counting updates from a checkpoint that has no optimizer state.

    fairseq would start the count, and so the warm-up, again without a word.
    """
    last = trainer._optim_history[-1]
    if not trainer.cfg.checkpoint.reset_lr_scheduler:
        trainer.lr_scheduler.load_state_dict(last["lr_scheduler_state"])
    trainer.set_num_updates(last["num_updates"])
    trainer.lr_step(epochs.epoch)
    if epochs.next_epoch_idx <= (trainer.cfg.optimization.max_epoch or math.inf):
        logger.warning(
            "The checkpoint has no optimizer state. Training goes on from update %d, and the "
            "optimizer's running averages start afresh.",
            last["num_updates"],
        )


def _begin_run(task_class: type[Any]) -> None:
    """Clears what an earlier run left in this process, and hooks into the training loop."""
    vars(checkpoint_utils.save_checkpoint).pop("best", None)
    progress_bar._close_writers()
    progress_bar._tensorboard_writers.clear()
    for name in ("fairseq_cli.train", "__main__"):
        loop = sys.modules.get(name)
        if loop is None or getattr(loop.__spec__, "name", None) != "fairseq_cli.train":
            continue
        vars(loop.should_stop_early).clear()
        if hasattr(loop.validate_and_save, "__wrapped__"):
            continue

        @wrap(loop, "validate_and_save")
        def and_tell_task(
            stock: Any, cfg: Any, trainer: Any, task: Any, epochs: Any, *args: Any
        ) -> Any:
            if not isinstance(task, task_class):
                return stock(cfg, trainer, task, epochs, *args)
            with plain_exit(), memory_guard():
                scores, stopping = stock(cfg, trainer, task, epochs, *args)
                trainer.task.save_folder.after_update(trainer, epochs, stopping)
            return scores, stopping
