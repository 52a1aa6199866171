"""Downloads checkpoints from the Hugging Face Hub, and moves our own models to and from it.

A download is all from one commit, or not at all. A missing file means something, such as mean
pooling or no prompt. So what a checkpoint lacks is read from the commit's list of files, and never
from a request that failed.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from huggingface_hub import (
    CommitOperationAdd,
    CommitOperationDelete,
    HfApi,
    get_cached_repo_tree,
    metadata_load,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import (
    CachedRepoTreeNotFoundError,
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    RevisionNotFoundError,
)
from huggingface_hub.utils.tqdm import tqdm

from efl_fairseq.errors import UserError
from efl_fairseq.zoo.checksums import MANIFEST
from efl_fairseq.zoo.folder import CARD, OUR_FILES
from efl_fairseq.zoo.manifest import Origin
from efl_fairseq.zoo.names import hub_source

# Settings, tokenizers and the model card. Code that lies beside them is never fetched.
_SMALL = ("*.json", "*.txt", "*.model", "*.spm", "*.jinja", "README.md")
# Copies of the weights for other runtimes and from the midst of training, which many carry.
_IGNORED = ("onnx/*", "openvino/*", "coreml/*", "checkpoint-*")


class _PatientBar(tqdm):
    """Shows only for a real download, and not for files that are in the cache."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"delay": 2})

    def refresh(self, *args: Any, **options: Any) -> None:
        if not self.disable and self.format_dict["elapsed"] >= self.delay:
            super().refresh(*args, **options)


@contextmanager
def _download_errors(name: str) -> Iterator[None]:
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
            tqdm_class=_PatientBar,
        )
        return Path(folder)

    with _download_errors(repository):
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


def download_model(repository: str, revision: str | None = None) -> Path | None:
    """Returns the folder of a model that was pushed, or None for any other checkpoint."""
    with _download_errors(repository):
        # Ours have no such file, so a known checkpoint needs no request and works offline.
        if isinstance(try_to_load_from_cache(repository, "config.json", revision=revision), str):
            return None
        fetch = partial(snapshot_download, repository, tqdm_class=_PatientBar)
        folder = Path(fetch(revision=revision, allow_patterns=[MANIFEST, "config.json"]))
        # The folder is named for the commit, which a push in the meantime cannot change.
        return Path(fetch(revision=folder.name)) if (folder / MANIFEST).exists() else None


class Repository:
    """A place on the Hub for a model. It is made if need be, and refused if it is unfit."""

    def __init__(self, name: str, *, private: bool, token: str | None) -> None:
        self.api, self.name = HfApi(token=token), name
        with self._errors():
            self.url = self.api.create_repo(name, private=private, exist_ok=True)
            self.name = self.url.repo_id
            state = self.api.model_info(self.name)
        self.commit, self.files = state.sha, {file.rfilename for file in state.siblings or ()}
        if private and not state.private:
            raise UserError(
                f"{self.name} is public. Choose another name, or publish the model with --public "
                "(private=False in Python)."
            )
        if MANIFEST not in self.files and self.files - {CARD, ".gitattributes"}:
            raise UserError(f"{self.name} holds files that are no model of ours. Choose another.")

    def upload(self, folder: Path, message: str) -> None:
        """Replaces the model in one commit. Files that a person added beside it stay."""
        files = {f.relative_to(folder).as_posix(): f for f in folder.rglob("*") if f.is_file()}
        stale = [name for name in self.files - set(files) if name.split("/")[0] in OUR_FILES]
        operations: list[CommitOperationAdd | CommitOperationDelete] = [
            *(CommitOperationAdd(name, file) for name, file in files.items()),
            *map(CommitOperationDelete, stale),
        ]
        with self._errors():
            self.api.create_commit(
                self.name, operations, commit_message=message, parent_commit=self.commit
            )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except HFValidationError as error:
            raise UserError(f"{self.name} is no name for the Hub. Give USER/NAME.") from error
        except Exception as error:  # The client's network errors change with its HTTP library.
            cause, cure = type(error).__name__, "Check the connection, and push again."
            if isinstance(error, HfHubHTTPError):
                cause = error.server_message or f"status {error.response.status_code}"
                if error.response.status_code in (401, 403):
                    cure = "Run `hf auth login`, with a token that may write there."
            raise UserError(f"Could not push to {self.name} ({cause}). {cure}") from error
