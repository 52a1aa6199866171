"""Reads and writes a model's record, `efl.json`, which has a checksum of itself and each file.

The checksums find damage. They are no defence against someone who rewrites the record too.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash
from torch import Tensor

from efl_fairseq.errors import UserError
from efl_fairseq.files import Format
from efl_fairseq.zoo.manifest import upgrade

# Version 3 added the slim form, 16-bit weights, the rows' weights and the logistic head.
FORMAT = Format("efl-model", 3)
MANIFEST = "efl.json"
# So many numbers are widened at a time, so that they are still in the processor's cache to hash.
_HASHED_AT_ONCE = 2**16


def checksum(value: Any) -> str:
    """Returns the checksum of anything that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def weights_checksum(weights: Mapping[str, Tensor]) -> str:
    """Returns the checksum that these tensors have as an fp32 safetensors file, unwritten.

    So weights have one checksum, in whichever form and however many files they are stored.
    """
    header: dict[str, Any] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name in sorted(weights):
        start, end = end, end + 4 * weights[name].numel()
        header[name] = {"dtype": "F32", "shape": weights[name].shape, "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    digest = xxhash.xxh3_128(len(text).to_bytes(8, "little") + text)
    for name in sorted(weights):
        for numbers in weights[name].detach().flatten().split(_HASHED_AT_ONCE):
            digest.update(numbers.float().numpy())
    return digest.hexdigest()


def damaged(path: Path) -> UserError:
    return UserError(f"{path} is damaged or was changed. Copy it again, or train the model anew.")


@contextmanager
def damaged_if_malformed(path: Path) -> Iterator[None]:
    """Reports a record of the wrong shape as damaged."""
    try:
        yield
    except (KeyError, TypeError, IndexError, AttributeError, ValueError) as error:
        raise damaged(path) from error


@dataclass(frozen=True)
class ModelRecord:
    """A folder's record, upgraded. `files` has each file's checksum, except in version 1."""

    folder: Path
    body: dict[str, Any]
    files: Mapping[str, str] | None

    @classmethod
    def read(cls, folder: Path) -> "ModelRecord":
        """Reads a folder's record, and refuses one that was damaged or changed."""
        body = FORMAT.read(folder / MANIFEST)
        with damaged_if_malformed(folder / MANIFEST):
            if not {"checksum", "files", "parts"} & set(body):
                return cls(folder, upgrade(body), None)
            if body.pop("checksum") != checksum(body):
                raise ValueError("The checksum differs.")
            files = dict(body.pop("files"))
            paths = map(Path, [*files, *(part["folder"] for part in body["parts"])])
            if any(path.anchor or ".." in path.parts for path in paths):
                raise ValueError("A path leads out of the folder.")
            return cls(folder, upgrade(body), files)

    def verified(self, name: str) -> Path:
        """Returns the path of a listed file, once it is found to be whole."""
        path = self.folder / name
        if not path.is_file():
            raise UserError(f"{path} is missing. Copy all of the model again.")
        if self.files is not None and self.files.get(name) != file_checksum(path):
            raise damaged(path)
        return path


def write_record(folder: Path, body: Mapping[str, Any], listed: Iterable[str]) -> None:
    """Writes `efl.json`. It goes last, so a folder that has one is whole."""
    files = {name: file_checksum(folder / name) for name in listed}
    # As it will be read back: JSON has no tuples, and no keys but strings.
    whole = json.loads(json.dumps({**body, "files": files}))
    FORMAT.write(folder / MANIFEST, whole | {"checksum": checksum(whole)})
