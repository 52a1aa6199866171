"""Mixed precision that starts from, and saves, unrounded weights.

fairseq rounds the model to half precision first, makes its fp32 master weights from that, and saves
only the rounded copy. At a rate of 1e-5, rounding undoes most of a short run's updates.
"""

from typing import Any

import torch
from fairseq.optim.amp_optimizer import AMPOptimizer
from fairseq.optim.fp16_optimizer import FP16Optimizer
from fairseq.trainer import Trainer
from torch import Tensor

from efl_fairseq.plugin.patches.wrapping import wrap


def precision_name(common: Any) -> str:
    """`common` is that group of fairseq's config."""
    return next((name for name in ("fp16", "bf16", "amp") if getattr(common, name)), "fp32")


def unrounded_weights(trainer: Any) -> dict[str, Tensor]:
    """The frozen weights as they were loaded, and the master copy of the trained ones."""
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


def repair(task_class: type) -> None:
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

    @wrap(Trainer, "state_dict")
    def save_unrounded(stock: Any, trainer: Any) -> Any:
        state = stock(trainer)
        if isinstance(trainer.task, task_class):
            state["model"] = unrounded_weights(trainer)
        return state


def _unscale_once(amp: Any) -> None:
    """fairseq unscales torch's optimizer and steps its own wrapper, which is unscaled again."""
    scaler: torch.amp.GradScaler = amp.scaler

    def step() -> None:
        scaler.step(amp.optimizer)
        scaler.update()

    amp.step = step
