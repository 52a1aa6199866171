"""torch's fused Adam in fairseq's trainer, with a state that resumes in any precision."""

from typing import Any

import torch
from fairseq.optim import adam
from fairseq.trainer import Trainer

from efl_fairseq.plugin.patches.wrapping import wrap

# What fairseq calls Adam in fp32, in fp16 or bf16, and under --amp.
_ADAM_NAMES = ("FairseqAdam", "FP16Optimizer", "AMPOptimizer")


class FusedAdam(torch.optim.AdamW):
    """fairseq's Adam is AdamW as a Python loop, unless apex is installed."""

    supports_flat_params = True

    def __init__(self, params: Any, **options: Any) -> None:
        super().__init__(params, fused=True, **options)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """fp16 trains all weights as one flat tensor, and the other precisions each on its own."""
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


def repair(task_class: type) -> None:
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
