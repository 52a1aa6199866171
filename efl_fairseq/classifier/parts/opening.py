"""Opens a name or a folder as a frozen part, on the packed encoder if that reads it exactly."""

from pathlib import Path

from efl_fairseq.classifier.parts.library import (
    LibraryEmbedder,
    LibraryEntailment,
    entailment_classes,
)
from efl_fairseq.classifier.parts.packed import PackedPart
from efl_fairseq.classifier.parts.part import Part, Role
from efl_fairseq.zoo.conversion import Unpackable
from efl_fairseq.zoo.folder import ModelFolder, is_model
from efl_fairseq.zoo.from_hf import ENTAILMENT_HEAD, LEFT_OUT, refuse_code
from efl_fairseq.zoo.hf_hub import download, origin_of
from efl_fairseq.zoo.resolve import cache_root, find_model, resolve, short_name


def packed_folder(source: str, role: Role) -> ModelFolder | None:
    """Returns the converted checkpoint, or None if only its own library can run it in this role."""
    try:
        folder = resolve(source)
    except Unpackable:
        return None
    left_out = folder.manifest.about.get(LEFT_OUT)
    needed = left_out and (left_out == ENTAILMENT_HEAD) == (role == "entailment")
    return None if needed and not find_model(source) else folder


def open_part(source: str, role: Role, device: str = "auto", precision: str = "auto") -> Part:
    """Opens a zoo name, a Hub name or a folder. A name may end in @REVISION."""
    folder = packed_folder(source, role)
    if folder is None:
        return open_library(source, role, short_name(source)).on(device, precision)
    # The cache's files are replaced, never written over.
    checkpoint = folder.load(mapped=folder.path.is_relative_to(cache_root()))
    return PackedPart(checkpoint, role, short_name(source), device, precision)


def open_library(
    source: str, role: Role, name: str, *, mapped: bool = False
) -> LibraryEntailment | LibraryEmbedder:
    """Opens a checkpoint in its own library, in fp32 on the CPU."""
    local = Path(source).expanduser().is_dir()
    folder = Path(source).expanduser() if local else download(source, weights=False)
    # What cannot be used is refused before its weights are fetched.
    refuse_code(folder, name)
    if role == "entailment":
        entailment_classes(folder, name)
    origin = None if local else origin_of(source, folder)
    if origin:
        download(str(origin))
    kind = LibraryEntailment if role == "entailment" else LibraryEmbedder
    part = kind(folder, name, mapped=mapped)
    part.origin = origin
    return part


def load_part(
    folder: Path,
    role: Role,
    name: str,
    device: str,
    precision: str,
    *,
    mapped: bool,
    compile: bool = False,
) -> Part:
    """Reads what a part's `save` wrote."""
    if not is_model(folder):
        return open_library(str(folder), role, name, mapped=mapped).on(device, precision)
    checkpoint = ModelFolder.open(folder).load(mapped=mapped)
    return PackedPart(checkpoint, role, name, device, precision, compile=compile)
