"""Repairs to fairseq's commands: how they build their config, and how validation is gathered."""

import traceback
from argparse import Namespace
from collections import defaultdict
from functools import lru_cache
from typing import Any

import torch
from fairseq.dataclass import utils
from fairseq.distributed import utils as distributed
from hydra._internal import utils as hydra_utils
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf
from omegaconf.errors import ConfigKeyError, ValidationError

from efl_fairseq.errors import UserError, plain_exit
from efl_fairseq.plugin.patches import wrap
from efl_fairseq.plugin.patches.startup import CHOSEN_GROUPS, TASK


def correct_device_options(args: Namespace) -> None:
    """Undoes what fairseq's command line assumes about the device."""
    # fairseq takes --bf16 to mean a TPU.
    if getattr(args, "bf16", False):
        args.tpu = False
    # NCCL and torch's own wrapper, as fairseq builds it, both need a GPU.
    if getattr(args, "cpu", False) or not torch.cuda.is_available():
        args.distributed_backend = "gloo"
        args.ddp_backend = "legacy_ddp"


def gather(data: Any, group: Any = None, max_size: int = 0) -> list[Any]:
    """Returns every process's `data`. fairseq's `all_gather_list` holds 16 KB, and needs a GPU."""
    if not torch.distributed.is_initialized():
        return [data]
    gathered = [None] * torch.distributed.get_world_size(group)
    torch.distributed.all_gather_object(gathered, data, group)
    return gathered


def gather_any_size() -> None:
    """Makes `fairseq-validate` collect its logs with `gather`."""
    distributed.all_gather_list = gather


@lru_cache(maxsize=1024)
def _parse_override(override: str) -> Any:
    """Parses one of hydra's overrides. Most of a run's are those of the run before."""
    return OverridesParser.create().parse_override(override)


def repair() -> None:
    """Applies the repairs to how a command line or a YAML file becomes a config."""
    # hydra reports an error with an argument that Python 3.10 removed, and so hides it.
    hydra_utils.print_exception = lambda etype, value, tb: traceback.print_exception(
        etype, value, tb
    )

    @wrap(utils, "merge_with_parent")
    def fill_in_defaults(stock: Any, defaults: Any, group: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return stock(defaults, group, *args, **kwargs)
        except (ConfigKeyError, ValidationError) as error:
            if OmegaConf.select(group._get_root(), "task._name") != TASK:
                raise
            with plain_exit():
                raise UserError(
                    f"{group._key()}.{error.key}: {str(error).splitlines()[0]}. "
                    "`efl options` lists the task's and the model's options."
                ) from error

    @wrap(utils, "convert_namespace_to_omegaconf")
    def convert(stock: Any, args: Namespace) -> Any:
        # This skips the seconds that hydra takes to compose the same config.
        if getattr(args, "task", None) != TASK:
            return stock(args)
        # The overrides name every option, so hydra's defaults add nothing.
        overrides, absent = utils.override_module_args(args)
        # Where such a group has no dataclass, fairseq puts all arguments in its place.
        if set(CHOSEN_GROUPS) & set(absent):
            return stock(args)
        groups: dict[str, Any] = defaultdict(lambda: {"_name": None})
        for override in map(_parse_override, overrides):
            group, _, key = override.key_or_group.partition(".")
            if key:
                groups[group][key] = override.value()
        unresolved = OmegaConf.create({"_name": None, **groups, **dict.fromkeys(absent)})
        cfg = OmegaConf.create(OmegaConf.to_container(unresolved, resolve=True))
        OmegaConf.set_struct(cfg, True)
        return cfg
