"""Lets fairseq 0.12.2, hydra 1.0 and antlr4 4.8 import on Python 3.11 and later.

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

PLUGIN = "efl_fairseq"


def _allow_config_defaults() -> None:
    """Python 3.11 rejects an unhashable dataclass default, and configs nest as defaults.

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
    """hydra's plugin scan calls `FileFinder.find_module`, which Python 3.12 removed."""
    from importlib.machinery import FileFinder

    def find_module(finder: FileFinder, name: str) -> Any:
        spec = finder.find_spec(name)
        return spec and spec.loader

    if not hasattr(FileFinder, "find_module"):
        setattr(FileFinder, "find_module", find_module)  # noqa: B010


def _supply_typing_io() -> None:
    """antlr4 imports `TextIO` from `typing.io`, which Python 3.13 removed."""
    import typing

    sys.modules.setdefault("typing.io", typing)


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


_BEFORE_IMPORT: dict[str, tuple[Callable[[], None], ...]] = {
    "fairseq": (_allow_config_defaults,),
    "hydra": (_allow_config_defaults, _supply_find_module),
    # hydra ships a pytest plugin, so under pytest another importer gets to hydra first.
    "omegaconf": (_allow_config_defaults, _supply_find_module),
    "antlr4": (_supply_typing_io,),
}


class EflImportWatcher:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for repair in _BEFORE_IMPORT.get(name, ()):
            repair()
        if name != "fairseq.utils":
            return None

        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec is not None:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                _find_installed_plugin(module)

            spec.loader.exec_module = exec_module
        return spec


def install() -> None:
    # By name, because this file exists twice: in the package and beside the .pth file.
    if all(type(finder).__name__ != EflImportWatcher.__name__ for finder in sys.meta_path):
        sys.meta_path.insert(0, EflImportWatcher())
