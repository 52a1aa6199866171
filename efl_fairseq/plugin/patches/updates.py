"""Every batch becomes an update, or training stops and says why.

fairseq skips a batch that overflows fp16 or runs out of memory. A few-shot run has about twenty.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from fairseq.trainer import Trainer

from efl_fairseq.errors import UserError, plain_exit
from efl_fairseq.plugin.patches.wrapping import wrap

logger = logging.getLogger(__name__)

# Halving takes any usual loss scale to fairseq's lowest in fewer steps than this.
MOST_ATTEMPTS = 40
# A pass of this size needs little memory beside the weights and the optimizer's state.
FEWEST_TOKENS_PER_PASS = 32

DIVERGED = "Training diverged: the loss or its gradient is out of range. Lower the learning rate."
OVERFLOWED = (
    "Training diverged, or the model overflows fp16: no loss scale gives a finite gradient. "
    "Lower the learning rate, or train in bf16 or fp32."
)
OUT_OF_MEMORY = (
    "The GPU ran out of memory. Close other programs that use it, start from a smaller model, "
    "or train on the CPU."
)


@contextmanager
def memory_guard() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UserError(OUT_OF_MEMORY) from error


def _halve_passes(trainer: Any, samples: list[dict[str, Any]]) -> bool:
    """False if that cannot help. With several processes, the others would not repeat the batch."""
    model = trainer.get_model()
    batch = max(sum(item.tokens for item in sample.get("items", ())) for sample in samples)
    smaller = min(model.pass_budget(training=True), batch) // 2
    if smaller < FEWEST_TOKENS_PER_PASS or trainer.data_parallel_world_size > 1:
        return False
    logger.warning("Out of memory. Going on with passes of %d tokens.", smaller)
    model.tokens_per_pass = smaller
    return True


def repair(task_class: type) -> None:
    @wrap(Trainer, "train_step")
    def repeat(stock: Any, trainer: Any, samples: Any, raise_oom: bool = False) -> Any:
        if not isinstance(trainer.task, task_class):
            return stock(trainer, samples, raise_oom)
        with plain_exit(), memory_guard():
            for _ in range(MOST_ATTEMPTS):
                try:
                    # None means an overflow, after which fairseq has lowered the loss scale.
                    if (log := stock(trainer, samples, raise_oom=True)) is not None:
                        return log
                except torch.OutOfMemoryError:
                    if not _halve_passes(trainer, samples):
                        raise
            raise UserError(OVERFLOWED)

    @wrap(Trainer, "clip_grad_norm")
    def stop_if_diverged(stock: Any, trainer: Any, limit: float) -> Any:
        """Comes before fairseq's own check, which writes a crash.pt of 4 GB and a traceback."""
        if not isinstance(trainer.task, task_class):
            return stock(trainer, limit)
        try:
            norm = stock(trainer, limit)
        except FloatingPointError as error:
            raise UserError(OVERFLOWED) from error
        if not trainer.cfg.common.amp and not torch.isfinite(norm):
            raise UserError(DIVERGED)
        return norm

    for name in ("__init__", "load_checkpoint", "valid_step"):

        @wrap(Trainer, name)
        def or_say_why(stock: Any, trainer: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return stock(trainer, *args, **kwargs)
            except torch.OutOfMemoryError:
                if not isinstance(trainer.task, task_class):
                    raise
                with plain_exit(), memory_guard():
                    raise
