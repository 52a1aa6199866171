"""Repairs to fairseq's trainer, for runs that have only a few dozen updates.

- Adam is torch's fused one, with a state that resumes in any precision.
- Mixed precision starts from, and saves, unrounded weights. fairseq makes its fp32 master weights
  from the rounded model and saves only the rounded copy, which undoes most small updates.
- Every batch becomes an update, or training stops and says why. fairseq skips a batch that
  overflows fp16 or runs out of memory.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from fairseq.optim import adam
from fairseq.optim.amp_optimizer import AMPOptimizer
from fairseq.optim.fp16_optimizer import FP16Optimizer
from fairseq.trainer import Trainer
from torch import Tensor

from efl_fairseq.errors import UserError, plain_exit
from efl_fairseq.plugin.patches import wrap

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
# What fairseq calls Adam in fp32, in fp16 or bf16, and under --amp.
_ADAM_NAMES = ("FairseqAdam", "FP16Optimizer", "AMPOptimizer")


def repair(task_class: type) -> None:
    """Applies the repairs. Each acts only where the trainer's task is a `task_class`."""
    for message in (r".*torch\.cuda\.amp\.", r"'pin_memory' argument", r"amp_C fused"):
        warnings.filterwarnings("ignore", message)
    _fuse_adam(task_class)
    _keep_weights_unrounded(task_class)
    _skip_no_batch(task_class)


class FusedAdam(torch.optim.AdamW):
    """Stands in for fairseq's Adam, which is AdamW as a Python loop unless apex is installed."""

    supports_flat_params = True

    def __init__(self, params: Any, **options: Any) -> None:
        super().__init__(params, fused=True, **options)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Loads the state of any precision. fp16 trains all weights as one flat tensor."""
        (saved,), params = state_dict["param_groups"], self.param_groups[0]["params"]
        if len(saved["params"]) != len(params):
            states = [state_dict["state"][index] for index in saved["params"]]
            recut = {index: {"step": states[0]["step"].clone()} for index in range(len(params))}
            for moment in ("exp_avg", "exp_avg_sq"):
                flat = torch.cat([state[moment].flatten() for state in states])
                for index, part in enumerate(flat.split([p.numel() for p in params])):
                    recut[index][moment] = part.view_as(params[index])
            state_dict = {"state": recut, "param_groups": [saved | {"params": list(recut)}]}
        super().load_state_dict(state_dict)


def _fuse_adam(task_class: type) -> None:
    @wrap(Trainer, "_build_optimizer")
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
        # fairseq would refuse a run that was stopped in another precision.
        last = trainer._optim_history[-1] if trainer._optim_history else {}
        fused = isinstance(trainer.optimizer.optimizer, FusedAdam)
        if fused and last.get("optimizer_name") in _ADAM_NAMES:
            last["optimizer_name"] = type(trainer.optimizer).__name__


def precision_name(common: Any) -> str:
    """Names the precision that the `common` group of fairseq's config asks for."""
    return next((name for name in ("fp16", "bf16", "amp") if getattr(common, name)), "fp32")


def unrounded_weights(trainer: Any) -> dict[str, Tensor]:
    """Returns the frozen weights as they were loaded, and the master copy of the trained ones."""
    return dict(trainer.get_model().state_dict()) | trainer.loaded_weights | _masters(trainer)


def _trained(trainer: Any) -> dict[str, Tensor]:
    return {name: p for name, p in trainer.get_model().named_parameters() if p.requires_grad}


def _masters(trainer: Any) -> dict[str, Tensor]:
    optimizer, trained = trainer.optimizer, _trained(trainer)
    if not isinstance(optimizer, FP16Optimizer):
        return {}
    masters = [master.detach() for master in optimizer.fp32_optimizer.params]
    if optimizer.has_flat_params:
        masters = list(masters[0].split([p.numel() for p in trained.values()]))
    return {name: m.view_as(trained[name]) for name, m in zip(trained, masters, strict=True)}


def _keep_weights_unrounded(task_class: type) -> None:
    @wrap(Trainer, "__init__")
    def remember(
        stock: Any, trainer: Any, cfg: Any, task: Any, model: Any, *a: Any, **k: Any
    ) -> None:
        trainer.loaded_weights = loaded = {}
        if isinstance(task, task_class) and (cfg.common.fp16 or cfg.common.bf16):
            loaded.update(model.state_dict())  # No copy: rounding makes new tensors.
            model.register_load_state_dict_pre_hook(lambda _, state, *rest: loaded.update(state))
        stock(trainer, cfg, task, model, *a, **k)

    @wrap(Trainer, "_build_optimizer")
    def start_unrounded(stock: Any, trainer: Any) -> None:
        stock(trainer)
        if not isinstance(trainer.task, task_class):
            return
        masters = _masters(trainer)
        for name in _trained(trainer):
            loaded = trainer.loaded_weights.pop(name, None)
            if loaded is not None and masters:
                masters[name].copy_(loaded)
        if isinstance(trainer.optimizer, AMPOptimizer):
            _unscale_once(trainer.optimizer)


def _unscale_once(amp: Any) -> None:
    """Steps torch's optimizer. fairseq steps its own wrapper, which would be unscaled again."""
    scaler: torch.amp.GradScaler = amp.scaler

    def step() -> None:
        scaler.step(amp.optimizer)
        scaler.update()

    amp.step = step


@contextmanager
def memory_guard() -> Iterator[None]:
    """Turns running out of GPU memory into a message for the user."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise UserError(OUT_OF_MEMORY) from error


def _halve_passes(trainer: Any, samples: list[dict[str, Any]]) -> bool:
    """Halves the tokens in a pass, and returns whether that can help.

    With several processes it cannot, because the others would not repeat the batch.
    """
    model = trainer.get_model()
    batch = max(sum(item.tokens for item in sample.get("items", ())) for sample in samples)
    smaller = min(model.pass_budget(training=True), batch) // 2
    if smaller < FEWEST_TOKENS_PER_PASS or trainer.data_parallel_world_size > 1:
        return False
    logger.warning("Out of memory. Going on with passes of %d tokens.", smaller)
    model.tokens_per_pass = smaller
    return True


def _skip_no_batch(task_class: type) -> None:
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
        # This comes before fairseq's own check, which writes a crash.pt of 4 GB and a traceback.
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
