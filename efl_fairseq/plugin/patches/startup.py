"""Repairs that must be in place before fairseq reads `--user-dir`.

They let fairseq 0.12.2, hydra 1.0 and antlr4 4.8 import on Python 3.11 and later, and let fairseq's
commands find the plugin and its options.

The build copies this file to the top of site-packages, where a .pth file runs it in every
interpreter. So it imports next to nothing, and acts only when one of those packages is imported.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

PLUGIN, TASK = "efl_fairseq", "entailment_fewshot"
# The groups of fairseq's config whose options depend on the `_name` that is chosen in them.
CHOSEN_GROUPS = ("task", "model", "criterion", "optimizer", "lr_scheduler")


def _allow_config_defaults() -> None:
    """Makes configs hashable: they nest as dataclass defaults, which Python 3.11 must hash.

    `default_factory` is no cure, because fairseq reads `field.default`. Only fairseq's and hydra's
    own classes get the hash.
    """
    import dataclasses

    stock = dataclasses._process_class  # type: ignore[attr-defined]

    def process_class(cls: Any, *args: Any, **kwargs: Any) -> Any:
        cls = stock(cls, *args, **kwargs)
        if cls.__hash__ is None and cls.__module__.partition(".")[0] in ("fairseq", "hydra"):
            cls.__hash__ = object.__hash__
        return cls

    if stock.__module__ == "dataclasses":
        dataclasses._process_class = process_class  # type: ignore[attr-defined]


def _supply_find_module() -> None:
    """Restores `FileFinder.find_module` for hydra's plugin scan. Python 3.12 removed it."""
    from importlib.machinery import FileFinder

    def find_module(finder: FileFinder, name: str) -> Any:
        spec = finder.find_spec(name)
        return spec and spec.loader

    if not hasattr(FileFinder, "find_module"):
        setattr(FileFinder, "find_module", find_module)  # noqa: B010


def _supply_typing_io() -> None:
    """Restores `typing.io` for antlr4. Python 3.13 removed it."""
    import typing

    sys.modules.setdefault("typing.io", typing)


def _shorten_spinning() -> None:
    """Has idle OpenMP threads sleep soon, as `import efl_fairseq` does, before torch is loaded.

    Beside a busy core, a spinning thread takes its time from the very thread that it waits for.
    """
    import os

    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
        os.environ.setdefault("KMP_BLOCKTIME", "0")


def _find_installed_plugin(utils: Any) -> None:
    """Makes `--user-dir efl_fairseq` work from any folder, however the plugin was installed.

    fairseq looks for a folder only, and skips or refuses a package that is already imported.
    """
    from importlib import import_module
    from pathlib import Path

    stock = utils.import_user_module

    def import_user_module(args: Any) -> None:
        folder = Path(getattr(args, "user_dir", None) or "")
        if folder.name != PLUGIN:
            stock(args)
            return
        if PLUGIN not in sys.modules and (folder / "plugin").is_dir():
            sys.path.insert(0, str(folder.absolute().parent))
        import_module(f"{PLUGIN}.plugin")

    utils.import_user_module = import_user_module


def _allow_any_override(_: ModuleType) -> None:
    """Lets an override such as `model.freeze_layers=1` name an option that the YAML file omits.

    hydra applies overrides before the plugin is loaded, so it cannot know the options. fairseq
    still refuses a misspelt one when it fills in the defaults.
    """
    from hydra._internal.config_loader_impl import ConfigLoaderImpl
    from omegaconf import OmegaConf

    stock = ConfigLoaderImpl._apply_overrides_to_config

    def apply_overrides(overrides: Any, cfg: Any) -> None:
        if OmegaConf.is_dict(cfg.get("task", "")) and cfg.task.get("_name", "") == TASK:
            for group in filter(OmegaConf.is_dict, (cfg.get(name, "") for name in CHOSEN_GROUPS)):
                OmegaConf.set_struct(group, False)
        stock(overrides, cfg)

    ConfigLoaderImpl._apply_overrides_to_config = staticmethod(apply_overrides)


_BEFORE_IMPORT: dict[str, tuple[Callable[[], None], ...]] = {
    "fairseq": (_allow_config_defaults,),
    "hydra": (_allow_config_defaults, _supply_find_module),
    # hydra ships a pytest plugin, so under pytest another importer gets to hydra first.
    "omegaconf": (_allow_config_defaults, _supply_find_module),
    "fairseq_cli": (_shorten_spinning,),
    "antlr4": (_supply_typing_io,),
}
_AFTER_IMPORT: dict[str, Callable[[ModuleType], None]] = {
    "fairseq.utils": _find_installed_plugin,
    "fairseq.dataclass.initialize": _allow_any_override,
}


class EflImportWatcher:
    """An import finder that runs the repairs as the modules that need them are imported."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for repair in _BEFORE_IMPORT.get(name, ()):
            repair()
        if name not in _AFTER_IMPORT:
            return None

        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec is not None:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                _AFTER_IMPORT[name](module)

            spec.loader.exec_module = exec_module
        return spec


def install() -> None:
    """Puts the watcher first among the import finders, once."""
    # By name, because this file exists twice: in the package and beside the .pth file.
    if all(type(finder).__name__ != EflImportWatcher.__name__ for finder in sys.meta_path):
        sys.meta_path.insert(0, EflImportWatcher())
