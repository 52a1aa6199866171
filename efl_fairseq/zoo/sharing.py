"""Moves this package's own model folders to and from the Hugging Face Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import (
    CommitOperationAdd,
    CommitOperationDelete,
    HfApi,
    hf_hub_download,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, RemoteEntryNotFoundError

from efl_fairseq.errors import UserError
from efl_fairseq.zoo.checksums import MANIFEST
from efl_fairseq.zoo.download import PatientBar, hub_errors
from efl_fairseq.zoo.folder import CARD, OUR_FILES


def download_model(repository: str, revision: str | None = None) -> Path | None:
    """Returns the folder of a model that was pushed, or None for any other checkpoint."""
    with hub_errors(repository):
        # Ours have no such file, so a known checkpoint needs no request and works offline.
        if isinstance(try_to_load_from_cache(repository, "config.json", revision=revision), str):
            return None
        try:
            file = hf_hub_download(repository, MANIFEST, revision=revision, tqdm_class=PatientBar)
        except RemoteEntryNotFoundError:
            return None
        # Its folder is named for the commit, which a push in the meantime cannot change.
        commit = Path(file).parent.name
        return Path(snapshot_download(repository, revision=commit, tqdm_class=PatientBar))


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
