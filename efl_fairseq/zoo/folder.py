"""The model folder: a manifest, weights, a tokenizer and a card. Nothing in it can run code."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from efl_fairseq.errors import UserError
from efl_fairseq.files import Format, atomic_file, atomic_folder, check_replaceable, write_text
from efl_fairseq.zoo.card import model_card
from efl_fairseq.zoo.manifest import Manifest
from efl_fairseq.zoo.tokenizer import TOKENIZER_FILES, Tokenizer, load_tokenizer

FORMAT = Format("efl-model", 1)
MANIFEST, WEIGHTS, CARD = "efl.json", "model.safetensors", "README.md"
EMBEDDER = "embedder"
MODEL_FILES = (MANIFEST, WEIGHTS, CARD, *TOKENIZER_FILES)


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> "ModelFolder":
        body = FORMAT.read(path / MANIFEST)
        try:
            return cls(path, Manifest.from_dict(body))
        except (KeyError, TypeError, IndexError) as error:
            raise UserError(f"{path / MANIFEST} is damaged. Copy it again.") from error

    def weights(self) -> dict[str, Tensor]:
        return read_weights(self.path / WEIGHTS)

    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(self.path)

    def embedder(self) -> "ModelFolder":
        if not is_model(self.path / EMBEDDER):
            raise UserError(f"{self.path} lacks its {EMBEDDER}/ folder. Copy all of it again.")
        return ModelFolder.open(self.path / EMBEDDER)

    def files(self) -> list[str]:
        """Relative to the folder."""
        own = [name for name in MODEL_FILES if (self.path / name).is_file()]
        inner = self.embedder().files() if self.manifest.blend else []
        return own + [f"{EMBEDDER}/{name}" for name in inner]

    def copy_to(self, path: Path) -> None:
        """Replaces `path`, which the caller has passed through `check_output`."""
        with atomic_folder(path) as scratch:
            for name in self.files():
                (scratch / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(self.path / name, scratch / name)


def is_model(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def check_output(path: Path, *, overwrite: bool, option: str = "--overwrite") -> None:
    ours = (*MODEL_FILES, EMBEDDER, "run.json", "train.log", "checkpoint*.pt")
    check_replaceable(path, "a model folder", ours, overwrite=overwrite, option=option)


def read_weights(file: Path) -> dict[str, Tensor]:
    """Memory-mapped: a page is read when first used, and copied when first changed."""
    try:
        return load_file(file)
    except (SafetensorError, FileNotFoundError) as error:
        raise UserError(f"{file} is missing or cut short. Copy it again.") from error


def write_model(
    path: Path, manifest: Manifest, weights: Mapping[str, Tensor], tokenizer: Tokenizer
) -> None:
    """The manifest goes last, so a folder that has one is whole."""
    tensors = {name: tensor.detach().float().cpu().contiguous() for name, tensor in weights.items()}
    tokenizer.save(path)
    with atomic_file(path / WEIGHTS) as scratch:
        try:
            save_file(tensors, scratch)
        except SafetensorError as error:
            raise UserError(f"Could not write the model to {path}: {error}") from error
        # safetensors makes the file private to its owner.
        scratch.chmod((path / tokenizer.file_name).stat().st_mode)
    write_manifest(path, manifest)


def write_manifest(path: Path, manifest: Manifest) -> None:
    write_text(path / CARD, model_card(manifest))
    FORMAT.write(path / MANIFEST, manifest.to_dict())
