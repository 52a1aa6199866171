"""A Classifier as the bytes of its folder's files, which every later release can open."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from efl_fairseq.classifier import loading, storing
from efl_fairseq.classifier.classifier import Classifier


def to_files(classifier: Classifier) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory(prefix="efl-") as scratch:
        storing.save(classifier, folder := Path(scratch, "model"))
        files = filter(Path.is_file, folder.rglob("*"))
        return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def from_files(files: Mapping[str, bytes]) -> Classifier:
    """On the CPU."""
    with tempfile.TemporaryDirectory(prefix="efl-") as scratch:
        for name, content in files.items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_bytes(content)
        return loading.load(scratch, device="cpu")
