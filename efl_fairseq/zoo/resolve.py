"""From a name or a folder to a model folder, converted once and then kept."""

import hashlib
import logging
import os
import re
from pathlib import Path

from filelock import FileLock

from efl_fairseq.errors import UserError
from efl_fairseq.files import atomic_folder
from efl_fairseq.zoo import from_fairseq, from_hf
from efl_fairseq.zoo.checksums import FORMAT
from efl_fairseq.zoo.folder import ModelFolder, is_model, write_model
from efl_fairseq.zoo.names import NAMED
from efl_fairseq.zoo.renaming import Unpackable
from efl_fairseq.zoo.sentence_encoders import MODULES

logger = logging.getLogger(__name__)


def cache_root() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "efl_fairseq"
    return Path(os.environ.get("EFL_CACHE") or usual)


def cached_at(key: str) -> Path:
    return cache_root() / f"v{FORMAT.version}" / key.replace("/", "--")


def resolve(source: str | os.PathLike[str]) -> ModelFolder:
    """Takes one of our folders, a Hugging Face or fairseq folder, a zoo name or a Hub name."""
    name = os.fspath(source)
    path = Path(name).expanduser()
    if is_model(path):
        return ModelFolder.open(path)
    if path.exists():
        _check_convertible(path)
        stats = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(path.iterdir())]
        stamp = hashlib.sha256(repr((path.resolve(), stats)).encode()).hexdigest()[:16]
        name, key = path.resolve().name, f"folder--{stamp}"
    else:
        name = NAMED.get(name, name)
        if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name):
            raise UserError(f"There is no model at {name}. Check the path.")
        key = name

    cached = cached_at(key)
    if not is_model(cached):
        cached.parent.mkdir(parents=True, exist_ok=True)
        # Under torchrun, several processes arrive here together.
        with FileLock(f"{cached}.lock"):
            if not is_model(cached):
                _convert(path if path.exists() else from_hf.download(name), name, cached)
    return ModelFolder.open(cached)


def short_name(source: str) -> str:
    """A folder's own name: a model card should not show where its maker keeps things."""
    return Path(source).resolve().name if Path(source).exists() else source


def _check_convertible(path: Path) -> None:
    if path.is_file():
        raise UserError(f"{path} is a file. Give the model's folder, unpacked if it is an archive.")
    if (path / "run.json").is_file():
        raise UserError(f"Training in {path} has not finished. Run its command again to resume.")
    if (path / MODULES).is_file() and not (path / "config.json").is_file():
        raise Unpackable(path.name, "is made of the modules of sentence-transformers")
    if not any((path / name).is_file() for name in ("config.json", from_fairseq.CHECKPOINT)):
        raise UserError(
            f"{path} holds no model: it has no efl.json, config.json or model.pt. Check the path."
        )


def _convert(folder: Path, name: str, target: Path) -> None:
    logger.info("Converting %s. This happens once.", name)
    reader = from_hf if (folder / "config.json").is_file() else from_fairseq
    converted = reader.convert(folder, name)
    with atomic_folder(target) as scratch:
        write_model(scratch, converted.manifest, converted.weights, converted.tokenizer)
