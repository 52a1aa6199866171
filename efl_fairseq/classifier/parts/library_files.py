"""Getting a checkpoint's files to transformers and sentence-transformers, and back from them."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import tqdm

from efl_fairseq.errors import UserError
from efl_fairseq.zoo.from_hf import hub_errors
from efl_fairseq.zoo.names import NAMED
from efl_fairseq.zoo.sentence_encoders import MODULES, settings_in

_SMALL = ("*.json", "*.txt", "*.model", "*.spm", "*.jinja")
# Copies of the weights for other runtimes, which many checkpoints carry.
_OTHER_RUNTIMES = ("onnx/*", "openvino/*", "coreml/*")
# The libraries' logging settings belong to the whole process.
_ONE_AT_A_TIME = threading.RLock()


class _PatientBar(tqdm):
    """Shows only for a real download, and not for files that are in the cache."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"delay": 2})

    def refresh(self, *args: Any, **options: Any) -> None:
        if not self.disable and self.format_dict["elapsed"] >= self.delay:
            super().refresh(*args, **options)


def fetch(source: str, *, weights: bool = True) -> Path:
    """A folder as it is, or else the Hub's copy, without any code that lies beside it."""
    if Path(source).expanduser().is_dir():
        return Path(source).expanduser()
    name = NAMED.get(source, source)

    def get(*patterns: str) -> Path:
        found = snapshot_download(
            name,
            allow_patterns=[*_SMALL, *patterns],
            ignore_patterns=list(_OTHER_RUNTIMES),
            tqdm_class=_PatientBar,
        )
        return Path(found)

    with hub_errors(name):
        if not weights:
            return get()
        folder = get("*.safetensors")
        bare = [m for m in _module_folders(folder) if not any((folder / m).glob("*.safetensors"))]
        if bare:
            get(*((module / "pytorch_model*.bin").as_posix() for module in bare))
    return folder


def _module_folders(folder: Path) -> list[Path]:
    paths = [module.get("path", "") for module in settings_in(folder / MODULES, list)]
    return [Path(Path(path).name) for path in paths or [""]]


def refuse_code(folder: Path, source: str) -> None:
    """transformers would put a class of its own in place of some, and give other vectors."""
    kinds = [str(module.get("type")) for module in settings_in(folder / MODULES, list)]
    configs = [settings_in(folder / module / "config.json") for module in _module_folders(folder)]
    own_model = any(name.startswith("AutoModel") for c in configs for name in c.get("auto_map", ()))
    if own_model or not all(kind.startswith("sentence_transformers.") for kind in kinds):
        raise UserError(
            f"{source} needs code of its own, which is never run. Choose a checkpoint that loads "
            "without trust_remote_code."
        )


@contextmanager
def quietly(failure: str) -> Iterator[None]:
    """Without the libraries' bars and reports, their random draws, or their many exceptions."""
    theirs = import_module("transformers").logging
    loggers = [logging.getLogger(name) for name in ("transformers", "sentence_transformers")]
    with _ONE_AT_A_TIME, torch.random.fork_rng([]):
        levels = [logger.level for logger in loggers]
        hook = theirs.set_tqdm_hook(
            lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True})
        )
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        try:
            yield
        except (UserError, MemoryError):
            raise
        except Exception as error:
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise UserError(f"{failure}: {cause[:200]}") from error
        finally:
            theirs.set_tqdm_hook(hook)
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
