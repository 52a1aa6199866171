"""Fetches a checkpoint from the Hugging Face Hub: all of it from one commit, or not at all.

A missing file means something, such as mean pooling or no prompt. So what the checkpoint lacks is
read from the commit's list of files, and never from a request that failed.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from huggingface_hub import get_cached_repo_tree, metadata_load, snapshot_download
from huggingface_hub.errors import (
    CachedRepoTreeNotFoundError,
    GatedRepoError,
    RevisionNotFoundError,
)
from huggingface_hub.utils.tqdm import tqdm

from efl_fairseq.errors import UserError
from efl_fairseq.zoo.manifest import Origin
from efl_fairseq.zoo.names import hub_source

# Settings, tokenizers and the model card. Code that lies beside them is never fetched.
_SMALL = ("*.json", "*.txt", "*.model", "*.spm", "*.jinja", "README.md")
# Copies of the weights for other runtimes and from the midst of training, which many carry.
_IGNORED = ("onnx/*", "openvino/*", "coreml/*", "checkpoint-*")


class PatientBar(tqdm):
    """Shows only for a real download, and not for files that are in the cache."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"delay": 2})

    def refresh(self, *args: Any, **options: Any) -> None:
        if not self.disable and self.format_dict["elapsed"] >= self.delay:
            super().refresh(*args, **options)


@contextmanager
def hub_errors(name: str) -> Iterator[None]:
    """Turns a failed request into a message that names the cause and the cure."""
    try:
        yield
    except UserError:
        raise
    except GatedRepoError as error:
        raise UserError(
            f"{name} is a gated model. Accept its terms at https://huggingface.co/{name}, then "
            "log in with `hf auth login`."
        ) from error
    except RevisionNotFoundError as error:
        raise UserError(
            f"{name} has no such revision. After the @, give a commit, a tag or a branch."
        ) from error
    except Exception as error:  # The client's network errors change with its HTTP library.
        raise UserError(
            f"{name} is not a folder here, and could not be downloaded from huggingface.co "
            f"({type(error).__name__}). Check the name and the connection. A private model needs "
            "`hf auth login`."
        ) from error


def download(name: str, *, weights: bool = True) -> Path:
    """Returns the folder of a zoo name or a Hub name. The folder is named for its commit."""
    repository, revision = hub_source(name)

    def fetch(revision: str | None, *patterns: str) -> Path:
        folder = snapshot_download(
            repository,
            revision=revision,
            allow_patterns=[*_SMALL, *patterns],
            ignore_patterns=list(_IGNORED),
            tqdm_class=PatientBar,
        )
        return Path(folder)

    with hub_errors(repository):
        folder = fetch(revision)
        try:
            files = [file.path for file in get_cached_repo_tree(repository, revision=folder.name)]
        except CachedRepoTreeNotFoundError as error:
            raise UserError(
                f"huggingface.co could not be asked which files {repository} has, and the copy "
                f"here may lack some. Connect once, or give its folder to use it as it is: {folder}"
            ) from error
        return fetch(folder.name, *_weight_files(files)) if weights else folder


def origin_of(name: str, folder: Path) -> Origin:
    """Returns the record of a downloaded checkpoint, with the licence that its card states."""
    stated = None
    with suppress(Exception):  # A card may be missing, and its YAML may be anything.
        stated = (metadata_load(folder / "README.md") or {}).get("license")
    return Origin(hub_source(name)[0], folder.name, stated if isinstance(stated, str) else None)


def _weight_files(files: list[str]) -> list[str]:
    """Returns each folder's safetensors or, where it has none, its pickled weights."""
    paths = [PurePosixPath(file) for file in files]
    safe = [path for path in paths if path.match("model*.safetensors")]
    covered = {path.parent for path in safe}
    pickled = [p for p in paths if p.match("pytorch_model*.bin") and p.parent not in covered]
    return [str(path) for path in (*safe, *pickled)]
