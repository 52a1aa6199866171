"""Reads and writes the folder of one network: a manifest, weights, a tokenizer and a card.

It is what fairseq-train leaves, what a checkpoint is converted to, and how a larger model stores
each of its parts. Nothing in it can run code. It comes in three forms, which hold the same numbers:

- `fp32`, which can be mapped into memory and used as it is;
- `compact`, in which each matrix that 16 bits hold exactly is stored so;
- `slim`, which also borrows what is unchanged from the checkpoint on the Hub that it came from.
"""

import logging
import pickle
import shutil
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import torch
import xxhash
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from efl_fairseq.errors import UserError
from efl_fairseq.files import atomic_file, atomic_folder, check_replaceable, write_text
from efl_fairseq.zoo.card import CardPart, model_card, usage_of
from efl_fairseq.zoo.checksums import (
    MANIFEST,
    ModelRecord,
    checksum,
    damaged,
    damaged_if_malformed,
    weights_checksum,
    write_record,
)
from efl_fairseq.zoo.manifest import Manifest, Origin, upgrade
from efl_fairseq.zoo.tokenizer import (
    TOKENIZER_FILES,
    JsonTokenizer,
    SentencePieceTokenizer,
    Tokenizer,
    load_tokenizer,
)

logger = logging.getLogger(__name__)

Form = Literal["fp32", "compact", "slim"]
WEIGHTS, CARD, HEADS, ROWS = "model.safetensors", "README.md", "heads.safetensors", "rows.jsonl"
EMBEDDER, PARTS, LOG = "embedder", "parts", "train.log"
MODEL_FILES = (MANIFEST, WEIGHTS, CARD, *TOKENIZER_FILES)
# All that a saved model may have at its top level.
OUR_FILES = (*MODEL_FILES, HEADS, ROWS, EMBEDDER, PARTS, LOG)
# A vocabulary may be padded, but not by this much.
LEAST_VOCABULARY_SHARE = 0.75


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A network's folder as a value. `fingerprint` is the same in whichever form it is stored.

    `weights` keep the type that they were stored in, and a network widens them as it takes them.
    """

    manifest: Manifest
    weights: Mapping[str, Tensor]
    tokenizer: Tokenizer
    fingerprint: str

    def save(self, path: Path, form: Form = "fp32") -> None:
        write_model(path, self.manifest, self.weights, self.tokenizer, form=form)


@dataclass(frozen=True)
class ModelFolder:
    """A stored network, of which only the record has been read."""

    path: Path
    manifest: Manifest
    record: ModelRecord

    @staticmethod
    def open(path: Path) -> "ModelFolder":
        """Opens a folder, or a file of fairseq's trainer. Of frozen parts, it opens the first."""
        if path.is_file():
            return _open_trainer_file(path)
        record = ModelRecord.read(path)
        if "frozen" in record.body:
            first = path / record.body["parts"][0]["folder"]
            if not is_model(first):
                raise UserError(f"{path} holds no encoder that can be tuned. Name another model.")
            return ModelFolder.open(first)
        with damaged_if_malformed(path / MANIFEST):
            return ModelFolder(path, Manifest.from_dict(record.body), record)

    def weights(self) -> dict[str, Tensor]:
        """Returns all the network's tensors, in fp32."""
        return {name: tensor.float() for name, tensor in self._stored_weights().items()}

    def _stored_weights(self) -> dict[str, Tensor]:
        weights = read_weights(self.record.verified(WEIGHTS))
        if self.record.files is None:
            self._check_without_checksums(weights)
        if borrowed := self.record.body["borrowed"]:
            lent = _fetch(self.manifest.origin)._stored_weights()
            shared = {name: lent[name] for name in borrowed["tensors"] if name in lent}
            if weights_checksum(shared) != borrowed["checksum"]:
                raise changed_origin(self.manifest.origin)
            weights |= shared
        return weights

    def _check_without_checksums(self, weights: Mapping[str, Tensor]) -> None:
        """Looks for what cannot be right in a version 1 folder."""
        layers = {name.split(".")[2] for name in weights if name.startswith("encoder.layers.")}
        if len(layers) != self.manifest.encoder.layers:
            raise damaged(self.path / MANIFEST)
        ends = (w.flatten()[-64:] for name, w in weights.items() if name.endswith("norm.weight"))
        if not all(end.any() and end.isfinite().all() for end in ends):
            raise damaged(self.path / WEIGHTS)

    def tokenizer(self) -> Tokenizer:
        """Reads the tokenizer, which a slim folder may borrow."""
        if vocabulary := (self.record.body["borrowed"] or {}).get("vocabulary"):
            tokenizer = _fetch(self.manifest.origin).tokenizer()
            if tokenizer.fingerprint() != vocabulary:
                raise changed_origin(self.manifest.origin)
            return tokenizer
        tokenizer = load_tokenizer(self.path)
        file = self.record.verified(tokenizer.file_name)
        if self.record.files is None:
            share = len(tokenizer.pieces()) / self.manifest.encoder.vocabulary
            if not LEAST_VOCABULARY_SHARE <= share <= 1:
                raise damaged(file)
        return tokenizer

    def load(self, *, mapped: bool = False) -> Checkpoint:
        """Reads the network. `mapped` weights load faster, but change with their file."""
        weights, tokenizer, manifest = self._stored_weights(), self.tokenizer(), self.manifest
        is_fp32 = all(tensor.dtype == torch.float32 for tensor in weights.values())
        if self.record.files and is_fp32 and not self.record.body["borrowed"]:
            of_weights = self.record.files[WEIGHTS]
        else:
            of_weights = weights_checksum(weights)
        if not mapped:
            weights = {name: tensor.clone() for name, tensor in weights.items()}
        sums = [of_weights, xxhash.xxh3_128_hexdigest(tokenizer.content)]
        identity = checksum([sums, asdict(manifest.encoder), asdict(manifest.reading)])
        return Checkpoint(manifest, weights, tokenizer, identity)

    def embedder(self) -> "ModelFolder":
        """Opens the embedder of a blend."""
        folder = self.record.folder
        if not is_model(folder / EMBEDDER):
            raise UserError(f"{folder} lacks its {EMBEDDER}/ folder. Copy all of it again.")
        self.record.verified(f"{EMBEDDER}/{MANIFEST}")
        return ModelFolder.open(folder / EMBEDDER)

    def copy_to(self, path: Path, *, overwrite: bool = True) -> None:
        """Copies the model to `path`, which the caller has passed through `check_output`."""
        with atomic_folder(path, overwrite=overwrite, like=self.path) as scratch:
            if self.manifest.blend:
                self.embedder().copy_to(scratch / EMBEDDER)
            self._copy_files(scratch)

    def _copy_files(self, folder: Path) -> None:
        for name in (*MODEL_FILES, ROWS):
            if (self.path / name).is_file():
                shutil.copyfile(self.path / name, folder / name)


@dataclass(frozen=True)
class _TrainerFile(ModelFolder):
    """A file that fairseq's trainer wrote, such as checkpoint_best.pt, read as if a folder."""

    state: Mapping[str, Any]

    def _stored_weights(self) -> dict[str, Tensor]:
        # They are copied, since a run that is still going writes over its best checkpoint.
        return {name: tensor.clone() for name, tensor in self.state["model"].items()}

    def tokenizer(self) -> Tokenizer:
        task = self.state["task_state"]
        for kind in (JsonTokenizer, SentencePieceTokenizer):
            if content := task.get("tokenizer", {}).get(kind.file_name):
                return kind(content)
        # Earlier releases left it beside the file once training ended, and in the binarized data.
        for folder in (self.path.parent, Path(self.state["cfg"]["task"]["data"])):
            if any((folder / name).is_file() for name in TOKENIZER_FILES):
                tokenizer = load_tokenizer(folder)
                if tokenizer.fingerprint() == task["vocabulary"]:
                    return tokenizer
        raise UserError(f"{self.path} lacks its tokenizer. Copy that of its data beside it.")

    def _copy_files(self, folder: Path) -> None:
        write_model(folder, self.manifest, self.state["model"], self.tokenizer())


def _open_trainer_file(file: Path) -> ModelFolder:
    try:
        with torch.serialization.safe_globals([Namespace]):
            state = torch.load(file, map_location="cpu", weights_only=True, mmap=True)
        body, weights = upgrade(state["task_state"]["manifest"]), state["model"]
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError) as error:
        raise UserError(
            f"{file} is damaged, or no checkpoint of the task entailment_fewshot. For any other "
            "model, give its folder."
        ) from error
    if isinstance(weights, str):  # A finished run's last checkpoint points to the folder's weights.
        if not is_model(file.parent):
            raise UserError(f"{file} has its weights in the folder that it came from. Give that.")
        return ModelFolder.open(file.parent)
    with damaged_if_malformed(file):
        record = ModelRecord(file.parent, body, None)
        return _TrainerFile(file, Manifest.from_dict(body), record, state)


def _fetch(origin: Origin | None) -> ModelFolder:
    from efl_fairseq.zoo.resolve import resolve  # It converts checkpoints by way of this module.

    return resolve(str(origin))


def changed_origin(origin: Origin | None) -> UserError:
    return UserError(
        f"{origin} differs from the checkpoint that this slim model was made with. Ask for the "
        "model's whole form, which `efl convert` makes where it was trained."
    )


def is_model(path: Path) -> bool:
    """Tells whether this is a model folder, or a file of fairseq's trainer.

    `model.pt` is not: that is the name of a checkpoint in fairseq's own zoo.
    """
    is_trainer_file = path.suffix == ".pt" and path.name != "model.pt" and path.is_file()
    return is_trainer_file or (path / MANIFEST).is_file()


def check_output(path: Path, *, overwrite: bool, option: str = "--overwrite") -> None:
    """Refuses a place that a model may not be saved to."""
    ours = [*OUR_FILES, "run.json", "checkpoint*.pt"]
    ours += [f"{PARTS}/{name}" for name in ("entailment", "embedder[0-9]", "tuned")]
    if overwrite and (path / PARTS).is_dir() and is_model(path):
        # A part of another library has files of that library's naming.
        listed = [Path(name) for name in _listed_files(path)]
        ours += [str(place) for name in listed for place in (name, *name.parents[:-1])]
    check_replaceable(path, "a model folder", ours, overwrite=overwrite, option=option)


def _listed_files(path: Path) -> Mapping[str, str]:
    try:
        return ModelRecord.read(path).files or {}
    except UserError:  # A damaged model may be replaced too.
        return {}


def read_weights(file: Path) -> dict[str, Tensor]:
    """Maps a file's tensors: a page is read when first used, and copied when first changed."""
    try:
        return load_file(file)
    except (SafetensorError, FileNotFoundError) as error:
        raise UserError(f"{file} is missing or cut short. Copy it again.") from error


def write_weights(file: Path, weights: Mapping[str, Tensor], *, compact: bool = False) -> None:
    """Writes tensors in fp32 or, if `compact`, each matrix in 16 bits where that is exact."""
    stored_type = _narrowest if compact else Tensor.float
    tensors = {name: stored_type(x.detach().cpu()).contiguous() for name, x in weights.items()}
    with atomic_file(file) as scratch:
        try:
            save_file(tensors, scratch, {"format": "pt"})  # Older transformers asks for this.
        except SafetensorError as error:
            raise UserError(f"Could not write the model to {file.parent}: {error}") from error


def _narrowest(tensor: Tensor) -> Tensor:
    if tensor.dtype == torch.float32 and tensor.dim() > 1:
        for dtype in (torch.float16, torch.bfloat16):
            if torch.equal((narrow := tensor.to(dtype)).float(), tensor):
                return narrow
    return tensor


def write_model(
    path: Path,
    manifest: Manifest,
    weights: Mapping[str, Tensor],
    tokenizer: Tokenizer,
    others: Sequence[str] = (),
    *,
    form: Form = "fp32",
) -> None:
    """Writes a network's files into `path`.

    The embedder of a blend is there already, as are the `others` that the record should list.
    """
    files, borrowed = [WEIGHTS, *others], None
    if form == "slim" and (lender := _lender_for(manifest)):
        manifest = replace(manifest, origin=lender.manifest.origin or manifest.origin)
        borrowed = _borrowed(weights, tokenizer, lender)
        weights = {name: x for name, x in weights.items() if name not in borrowed["tensors"]}
    if not (borrowed and borrowed["vocabulary"]):
        tokenizer.save(path)
        files.append(tokenizer.file_name)
    write_weights(path / WEIGHTS, weights, compact=form != "fp32")
    parts, networks = [{"role": manifest.scoring.head, "folder": "."}], [manifest]
    if manifest.blend:
        parts.append({"role": "embedder", "folder": EMBEDDER})
        files.append(f"{EMBEDDER}/{MANIFEST}")
        networks.append(ModelFolder.open(path / EMBEDDER).manifest)
    described, usage = list(map(CardPart.of_network, networks)), usage_of(manifest.spec)
    write_text(path / CARD, model_card(manifest.spec, manifest.about, described, usage))
    write_record(path, manifest.to_dict() | {"parts": parts, "borrowed": borrowed}, files)


def _lender_for(manifest: Manifest) -> ModelFolder | None:
    """Opens the checkpoint that a slim folder can borrow from. Without one, it is saved whole."""
    cause = "It did not come from the Hub."
    if manifest.origin:
        try:
            return _fetch(manifest.origin)
        except UserError as error:
            cause = str(error)
    logger.warning("%s is stored whole. %s", CardPart.of_network(manifest).name, cause)
    return None


def _borrowed(
    weights: Mapping[str, Tensor], tokenizer: Tokenizer, lender: ModelFolder
) -> dict[str, Any]:
    """Returns the record of what a network has in common with `lender`."""
    lent = lender._stored_weights()
    shared = {n: x for n, x in weights.items() if n in lent and x.float().equal(lent[n].float())}
    same_tokenizer = tokenizer.content == lender.tokenizer().content
    return {
        "tensors": sorted(shared),
        "checksum": weights_checksum(shared),
        "vocabulary": tokenizer.fingerprint() if same_tokenizer else None,
    }
