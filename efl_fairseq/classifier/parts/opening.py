"""From a name or a folder to a frozen part, on the packed encoder if that reads it exactly."""

from pathlib import Path

from efl_fairseq.classifier.parts.packed import PackedPart
from efl_fairseq.classifier.parts.part import Part, Role
from efl_fairseq.zoo.folder import ModelFolder, is_model
from efl_fairseq.zoo.from_hf import ENTAILMENT_HEAD, LEFT_OUT
from efl_fairseq.zoo.renaming import Unpackable
from efl_fairseq.zoo.resolve import cache_root, resolve, short_name


def packed_folder(source: str, role: Role) -> ModelFolder | None:
    """None if only the checkpoint's own library can run it in this role."""
    try:
        folder = resolve(source)
    except Unpackable:
        return None
    left_out = folder.manifest.about.get(LEFT_OUT)
    needed = left_out and (left_out == ENTAILMENT_HEAD) == (role == "entailment")
    return None if needed and not is_model(Path(source).expanduser()) else folder


def open_part(source: str, role: Role, device: str = "auto", precision: str = "auto") -> Part:
    """`source` is a zoo name, a Hub name or a folder."""
    folder = packed_folder(source, role)
    if folder is None:
        return open_library(source, role, short_name(source)).on(device, precision)
    # The cache's files are replaced, never written over.
    checkpoint = folder.load(mapped=folder.path.is_relative_to(cache_root()))
    return PackedPart(checkpoint, role, short_name(source), device, precision)


def open_library(source: str, role: Role, name: str, *, mapped: bool = False) -> Part:
    """In fp32 on the CPU."""
    from efl_fairseq.classifier.parts.library_embedder import LibraryEmbedder
    from efl_fairseq.classifier.parts.library_entailment import LibraryEntailment

    if role == "entailment":
        return LibraryEntailment.open(source, name, mapped=mapped)
    return LibraryEmbedder.open(source, name, mapped=mapped)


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
