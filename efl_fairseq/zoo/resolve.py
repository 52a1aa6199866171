"""Finds the model folder for a name or a path. A checkpoint is converted once, and then kept."""

import hashlib
import logging
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from efl_fairseq.errors import UserError
from efl_fairseq.files import atomic_folder
from efl_fairseq.zoo import from_fairseq, from_hf
from efl_fairseq.zoo.checksums import FORMAT
from efl_fairseq.zoo.conversion import Converted
from efl_fairseq.zoo.folder import ModelFolder, is_model, write_model
from efl_fairseq.zoo.from_hf import MODULES
from efl_fairseq.zoo.hf_hub import download, download_model, origin_of
from efl_fairseq.zoo.names import PINNED, hub_source

logger = logging.getLogger(__name__)

# A trainer's file that is not there is a mistyped path, which the Hub need not hear of.
_HUB_NAME = r"(\w[\w.-]*/)?\w[\w.-]*(?<!\.pt)(@\w[\w./-]*)?"


def cache_root() -> Path:
    """Returns the folder of converted checkpoints and cached features."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "efl_fairseq"
    return Path(os.environ.get("EFL_CACHE") or usual)


def cached_at(name: str) -> Path:
    """Returns where a checkpoint's conversion is kept. Each commit has its own."""
    repository, revision = hub_source(name)
    key = f"{repository}@{revision}" if revision else repository
    return cache_root() / f"v{FORMAT.version}" / key.replace("/", "--")


def find_model(source: str | os.PathLike[str]) -> Path | None:
    """Returns the place of one of our own models, here or from the Hub. A checkpoint gives None."""
    name, path = os.fspath(source), Path(source).expanduser()
    if path.exists() or not re.fullmatch(_HUB_NAME, name):
        return path if is_model(path) else None
    repository, revision = hub_source(name)
    if repository in PINNED or _conversions(repository):
        return None
    return download_model(repository, revision)


def resolve(source: str | os.PathLike[str]) -> ModelFolder:
    """Opens one of our folders, a Hugging Face or fairseq folder, a zoo name or a Hub name.

    A name may end in @REVISION. Without one, a checkpoint of the zoo is taken at the commit that it
    is pinned to, and any other at its newest.
    """
    name, path = os.fspath(source), Path(source).expanduser()
    if model := find_model(name):
        return ModelFolder.open(model)
    if path.exists():
        return _resolve_folder(path.parent if path.name == from_fairseq.CHECKPOINT else path)
    if not re.fullmatch(_HUB_NAME, name):
        raise UserError(f"There is no model at {name}. Check the path.")
    repository, commit = hub_source(name)[0], _commit(name)
    exact = f"{repository}@{commit}"

    def convert() -> Converted:
        # What cannot be converted is known before its weights are fetched.
        from_hf.read_config(download(exact, weights=False), repository)
        folder = download(exact)
        logger.info("Converting %s. This happens once.", repository)
        converted = from_hf.convert(folder, repository)
        manifest = replace(converted.manifest, origin=origin_of(exact, folder))
        return replace(converted, manifest=manifest)

    return _converted_once(exact, convert)


def _conversions(repository: str) -> list[Path]:
    """Returns the kept conversions of a repository's commits, the oldest first."""
    pattern = cached_at(f"{repository}@*")
    return sorted(filter(is_model, pattern.parent.glob(pattern.name)), key=os.path.getmtime)


def _commit(name: str) -> str:
    """Returns the commit that a name stands for now or, if the Hub cannot say, last stood for."""
    repository, revision = hub_source(name)
    if revision and re.fullmatch(r"[0-9a-f]{40}", revision):
        return revision
    try:
        return download(name, weights=False).name
    except UserError:
        if revision or not (kept := _conversions(repository)):
            raise
        return kept[-1].name.rpartition("@")[2]


def _resolve_folder(path: Path) -> ModelFolder:
    _check_convertible(path)
    # sentence-transformers keeps settings in subfolders, whose own times do not show an edit.
    files = sorted([*path.iterdir(), *path.glob("*/*.json")])
    stats = [(str(f.relative_to(path)), f.stat().st_size, f.stat().st_mtime_ns) for f in files]
    stamp = hashlib.sha256(repr((path.resolve(), stats)).encode()).hexdigest()[:16]
    is_fairseq = (path / from_fairseq.CHECKPOINT).is_file() and not (path / "config.json").is_file()
    reader = from_fairseq if is_fairseq else from_hf
    return _converted_once(f"folder--{stamp}", lambda: reader.convert(path, path.resolve().name))


def _converted_once(key: str, convert: Callable[[], Converted]) -> ModelFolder:
    cached = cached_at(key)
    if not is_model(cached):
        cached.parent.mkdir(parents=True, exist_ok=True)
        # Under torchrun, several processes arrive here together.
        with FileLock(f"{cached}.lock"):
            if not is_model(cached):
                converted = convert()
                with atomic_folder(cached) as scratch:
                    write_model(scratch, converted.manifest, converted.weights, converted.tokenizer)
    return ModelFolder.open(cached)


def short_name(source: str) -> str:
    """Drops a folder's path, since a model card should not show where its maker keeps things."""
    path = Path(source).expanduser()
    return path.resolve().name if path.exists() else source


def _check_convertible(path: Path) -> None:
    if path.is_file():
        raise UserError(f"{path} is a file. Give the model's folder, unpacked if it is an archive.")
    if (path / "run.json").is_file():
        raise UserError(f"Training in {path} has not finished. Run its command again to resume.")
    if not any(
        (path / name).is_file() for name in ("config.json", MODULES, from_fairseq.CHECKPOINT)
    ):
        raise UserError(
            f"{path} holds no model: it has no efl.json, config.json or model.pt. Check the path."
        )
