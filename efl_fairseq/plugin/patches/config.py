"""fairseq's config from its parsed command line, without the seconds that hydra takes over it."""

from argparse import Namespace
from collections import defaultdict
from functools import lru_cache
from typing import Any

from fairseq.dataclass import utils
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from efl_fairseq.plugin.patches.wrapping import wrap

# Where one of these has no dataclass, fairseq puts all arguments in its place.
_CHOSEN = {"task", "model", "criterion", "optimizer", "lr_scheduler"}


@lru_cache(maxsize=1024)
def _parsed(override: str) -> Any:
    """Most of a run's are those of the run before."""
    return OverridesParser.create().parse_override(override)


def repair(task_name: str) -> None:
    @wrap(utils, "convert_namespace_to_omegaconf")
    def convert(stock: Any, args: Namespace) -> Any:
        if getattr(args, "task", None) != task_name:
            return stock(args)
        # The overrides name every option, so hydra's defaults add nothing.
        overrides, absent = utils.override_module_args(args)
        if _CHOSEN & set(absent):
            return stock(args)
        groups: dict[str, Any] = defaultdict(lambda: {"_name": None})
        for override in map(_parsed, overrides):
            group, _, key = override.key_or_group.partition(".")
            if key:
                groups[group][key] = override.value()
        unresolved = OmegaConf.create({"_name": None, **groups, **dict.fromkeys(absent)})
        cfg = OmegaConf.create(OmegaConf.to_container(unresolved, resolve=True))
        OmegaConf.set_struct(cfg, True)
        return cfg
