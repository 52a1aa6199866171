"""The folder of one network: a manifest, weights, a tokenizer and a card. Nothing can run code.

It is what fairseq-train leaves, what a checkpoint is converted to, and how a larger model stores
each of its parts.
"""

import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from efl_fairseq.errors import UserError
from efl_fairseq.files import atomic_file, atomic_folder, check_replaceable, write_text
from efl_fairseq.zoo.card import model_card
from efl_fairseq.zoo.checksums import (
    MANIFEST,
    Record,
    checksum,
    damaged,
    file_checksum,
    write_record,
)
from efl_fairseq.zoo.manifest import Manifest
from efl_fairseq.zoo.tokenizer import TOKENIZER_FILES, Tokenizer, load_tokenizer

WEIGHTS, CARD, HEADS, ROWS = "model.safetensors", "README.md", "heads.safetensors", "rows.jsonl"
EMBEDDER, PARTS, LOG = "embedder", "parts", "train.log"
MODEL_FILES = (MANIFEST, WEIGHTS, CARD, *TOKENIZER_FILES)
# A vocabulary may be padded, but not by this much.
LEAST_VOCABULARY_SHARE = 0.75


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A network's folder as a value. `fingerprint` is the same wherever the weights are stored."""

    manifest: Manifest
    weights: Mapping[str, Tensor]
    tokenizer: Tokenizer
    fingerprint: str

    def save(self, path: Path) -> None:
        write_model(path, self.manifest, self.weights, self.tokenizer)


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    manifest: Manifest
    record: Record

    @classmethod
    def open(cls, path: Path) -> "ModelFolder":
        """Of a model that is made of frozen parts, this is the first: entailment, if it has it."""
        record = Record.read(path)
        if "frozen" in record.body:
            first = path / record.body["parts"][0]["folder"]
            if not is_model(first):
                raise UserError(f"{path} holds no encoder that can be tuned. Name another model.")
            return cls.open(first)
        try:
            return cls(path, Manifest.from_dict(record.body), record)
        except (KeyError, TypeError, IndexError, AttributeError, ValueError) as error:
            raise damaged(path / MANIFEST) from error

    def weights(self) -> dict[str, Tensor]:
        weights = read_weights(self.record.verified(WEIGHTS))
        if self.record.files is None:
            self._check_unsealed(weights)
        return weights

    def _check_unsealed(self, weights: Mapping[str, Tensor]) -> None:
        """Version 1 has no checksums, so this looks for what cannot be right."""
        layers = {name.split(".")[2] for name in weights if name.startswith("encoder.layers.")}
        if len(layers) != self.manifest.encoder.layers:
            raise damaged(self.path / MANIFEST)
        ends = (w.flatten()[-64:] for name, w in weights.items() if name.endswith("norm.weight"))
        if not all(end.any() and end.isfinite().all() for end in ends):
            raise damaged(self.path / WEIGHTS)

    def tokenizer(self) -> Tokenizer:
        tokenizer = load_tokenizer(self.path)
        file = self.record.verified(tokenizer.file_name)
        if self.record.files is None:
            share = len(tokenizer.pieces()) / self.manifest.encoder.vocabulary
            if not LEAST_VOCABULARY_SHARE <= share <= 1:
                raise damaged(file)
        return tokenizer

    def load(self, *, mapped: bool = False) -> Checkpoint:
        """`mapped` weights load faster, but would change if their file were written over."""
        weights, tokenizer, manifest = self.weights(), self.tokenizer(), self.manifest
        if not mapped:
            weights = {name: tensor.clone() for name, tensor in weights.items()}
        known = self.record.files or {}
        sums = [
            known.get(n) or file_checksum(self.path / n) for n in (WEIGHTS, tokenizer.file_name)
        ]
        identity = checksum([sums, asdict(manifest.encoder), asdict(manifest.reading)])
        return Checkpoint(manifest, weights, tokenizer, identity)

    def embedder(self) -> "ModelFolder":
        if not is_model(self.path / EMBEDDER):
            raise UserError(f"{self.path} lacks its {EMBEDDER}/ folder. Copy all of it again.")
        self.record.verified(f"{EMBEDDER}/{MANIFEST}")
        return ModelFolder.open(self.path / EMBEDDER)

    def files(self) -> list[str]:
        """Relative to the folder."""
        own = [name for name in (*MODEL_FILES, ROWS) if (self.path / name).is_file()]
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
    ours = [*MODEL_FILES, HEADS, ROWS, EMBEDDER, PARTS, "run.json", LOG, "checkpoint*.pt"]
    ours += [f"{PARTS}/{name}" for name in ("entailment", "embedder[0-9]", "tuned")]
    if overwrite and (path / PARTS).is_dir() and is_model(path):
        # A part of another library has files of that library's naming.
        listed = [Path(name) for name in _listed_files(path)]
        ours += [str(place) for name in listed for place in (name, *name.parents[:-1])]
    check_replaceable(path, "a model folder", ours, overwrite=overwrite, option=option)


def _listed_files(path: Path) -> Mapping[str, str]:
    try:
        return Record.read(path).files or {}
    except UserError:  # A damaged model may be replaced too.
        return {}


def read_weights(file: Path) -> dict[str, Tensor]:
    """Memory-mapped: a page is read when first used, and copied when first changed."""
    try:
        return load_file(file)
    except (SafetensorError, FileNotFoundError) as error:
        raise UserError(f"{file} is missing or cut short. Copy it again.") from error


def write_weights(file: Path, weights: Mapping[str, Tensor]) -> None:
    tensors = {name: tensor.detach().float().cpu().contiguous() for name, tensor in weights.items()}
    with atomic_file(file) as scratch:
        try:
            save_file(tensors, scratch, {"format": "pt"})  # Older transformers asks for this.
        except SafetensorError as error:
            raise UserError(f"Could not write the model to {file.parent}: {error}") from error


def write_model(
    path: Path,
    manifest: Manifest,
    weights: Mapping[str, Tensor],
    tokenizer: Tokenizer,
    others: tuple[str, ...] = (),
) -> None:
    """The manifest goes last, so a folder that has one is whole.

    The embedder of a blend is there already, as are the `others` that the manifest should list.
    """
    tokenizer.save(path)
    write_weights(path / WEIGHTS, weights)
    parts: list[dict[str, Any]] = [{"role": manifest.scoring.head, "folder": "."}]
    files = [WEIGHTS, tokenizer.file_name, *others]
    if manifest.blend:
        parts.append({"role": "embedder", "folder": EMBEDDER})
        files.append(f"{EMBEDDER}/{MANIFEST}")
    write_text(path / CARD, model_card(manifest))
    write_record(path, manifest.to_dict() | {"parts": parts}, files)
