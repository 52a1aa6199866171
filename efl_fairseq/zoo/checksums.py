"""A model folder's record, `efl.json`, with a checksum of itself and of each file that it lists.

The checksums find damage. They are no defence against someone who rewrites the record too.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from efl_fairseq.errors import UserError
from efl_fairseq.files import Format

FORMAT = Format("efl-model", 2)
MANIFEST = "efl.json"


def checksum(value: Any) -> str:
    """Of anything that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def damaged(path: Path) -> UserError:
    return UserError(f"{path} is damaged or was changed. Copy it again, or train the model anew.")


@dataclass(frozen=True)
class Record:
    """`files` maps paths in the folder to their checksums. Version 1 has none."""

    folder: Path
    body: dict[str, Any]
    files: Mapping[str, str] | None

    @classmethod
    def read(cls, folder: Path) -> "Record":
        body = FORMAT.read(folder / MANIFEST)
        if not {"checksum", "files", "parts"} & set(body):
            return cls(folder, body, None)
        if body.pop("checksum", None) != checksum(body) or not isinstance(body.get("files"), dict):
            raise damaged(folder / MANIFEST)
        files = body.pop("files")
        if any(Path(name).is_absolute() or ".." in Path(name).parts for name in files):
            raise damaged(folder / MANIFEST)
        return cls(folder, body, files)

    def verified(self, name: str) -> Path:
        path = self.folder / name
        if not path.is_file():
            raise UserError(f"{path} is missing. Copy all of the model again.")
        if self.files is not None and self.files.get(name) != file_checksum(path):
            raise damaged(path)
        return path


def write_record(
    folder: Path, body: Mapping[str, Any], new: Iterable[str], kept: Mapping[str, str] | None = None
) -> None:
    """`new` are the files to list, beside those whose checksums are `kept`."""
    files = {**(kept or {}), **{name: file_checksum(folder / name) for name in new}}
    # As it will be read back: JSON has no tuples, and no keys but strings.
    whole = json.loads(json.dumps({**body, "files": files}))
    FORMAT.write(folder / MANIFEST, whole | {"checksum": checksum(whole)})
