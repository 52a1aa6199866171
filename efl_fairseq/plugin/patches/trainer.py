"""Applies the repairs to fairseq's trainer. Other tasks train as they did before."""

import sys
import warnings
from typing import Any

from fairseq import checkpoint_utils
from fairseq.trainer import Trainer

from efl_fairseq.errors import plain_exit
from efl_fairseq.plugin.patches import adam, checkpoints, config, precision, updates
from efl_fairseq.plugin.patches.wrapping import wrap


def repair(task_class: type) -> None:
    for message in (r".*torch\.cuda\.amp\.", r"'pin_memory' argument", r"amp_C fused"):
        warnings.filterwarnings("ignore", message)
    checkpoints.repair()
    config.repair("entailment_fewshot")
    for part in (adam, precision, updates):
        part.repair(task_class)

    @wrap(Trainer, "__init__")
    def start(stock: Any, trainer: Any, cfg: Any, task: Any, *args: Any, **kwargs: Any) -> None:
        stock(trainer, cfg, task, *args, **kwargs)
        if isinstance(task, task_class):
            _repair_loop(task_class)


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

        @wrap(loop, "validate_and_save")
        def and_tell_task(
            stock: Any, cfg: Any, trainer: Any, task: Any, epochs: Any, *args: Any
        ) -> Any:
            scores, stopping = stock(cfg, trainer, task, epochs, *args)
            if isinstance(task, task_class):
                with plain_exit(), updates.memory_guard():
                    trainer.task.run.after_update(trainer, epochs, stopping)
            return scores, stopping
