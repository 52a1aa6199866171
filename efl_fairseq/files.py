"""Writes files and folders safely, and reads JSON documents that carry a format version.

An output is written in a hidden workspace beside its place, and moved there once it is whole. It
replaces nothing that it was not meant to, and is no more open than its sources. The workspace is
locked while its run lives, so that the next write to that folder can clear what a killed run left.
"""

import errno
import io
import itertools
import json
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from efl_fairseq.errors import UserError

WINDOWS = os.name == "nt"
# The files or folders that an output's texts came from. Devices and missing paths are ignored.
Sources = Path | Sequence[Path | None] | None
# In a workspace: its lock, the output, and the folder that the output is replacing.
_LOCK, _NEW, _OLD = "lock", "new", "old"


class ClosedStream(io.TextIOBase):
    """Stands in for a standard stream that the command was started without."""

    def write(self, text: str) -> int:
        return len(text)

    def read(self, size: int | None = -1) -> str:
        raise UserError("It is closed. Give a file.")


class KeptBeside(UserError):
    """The output's name was taken by the time it was ready, so the output is at `path`."""

    def __init__(self, wanted: Path, path: Path) -> None:
        super().__init__(wanted, path)
        self.wanted, self.path = wanted, path

    def __str__(self) -> str:
        return (
            f"{self.wanted} was made or taken into use meanwhile, and is left as it is. "
            f"The output is in {self.path}."
        )


def check_place(path: Path) -> None:
    """Refuses a path where nothing can be made. Call it before long work."""
    folder = next(filter(os.path.lexists, Path(os.path.realpath(path)).parents), path)
    if not folder.is_dir():
        raise UserError(f"{folder}: Not a folder, so it cannot hold {path.name}. Check the path.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UserError(f"{folder} cannot be written to. Choose another place.")
    if WINDOWS and path.is_file():
        try:
            path.open("r+b").close()
        except PermissionError:
            raise UserError(
                f"{path} is open in another program, or read-only. Close it, or choose another."
            ) from None


@contextmanager
def atomic_file(path: Path, *, overwrite: bool | None = None, like: Sources = ()) -> Iterator[Path]:
    """Yields an empty scratch file that becomes `path` only if the block ends without an error.

    With `overwrite=False` nothing is ever replaced, and by default only a file that was there when
    the block began. Where another file has the name, both survive, and `KeptBeside` says where ours
    is. The result is no more open than what it replaces, or than the sources that it is `like`.
    """
    if overwrite is None:
        overwrite = os.path.lexists(path)
    with workspace_for(path) as workspace:
        scratch = workspace / _NEW
        scratch.touch()
        usual_mode = scratch.stat().st_mode
        yield scratch
        # Some libraries, such as safetensors, put a file of another mode in the scratch's place.
        _set_mode(scratch, usual_mode, path, like)
        if overwrite:
            with suppress(PermissionError):  # Windows replaces no file that a program has open.
                scratch.replace(path)
                return
        move_to_free_name(scratch, path)


@contextmanager
def atomic_folder(path: Path, *, overwrite: bool = True, like: Sources = ()) -> Iterator[Path]:
    """Yields an empty scratch folder that becomes `path`, with the guarantees of `atomic_file`.

    It replaces only what `path` held when the block began, which the caller has checked.
    """
    target = path.resolve() if path.is_symlink() or path.name in ("", "..") else path
    replaceable = set(target.rglob("*")) if overwrite else set()
    with workspace_for(target) as workspace:
        scratch = workspace / _NEW
        scratch.mkdir()
        yield scratch
        for entry in (scratch, *scratch.rglob("*")):
            replaced = target / entry.relative_to(scratch)
            _set_mode(entry, entry.stat().st_mode, replaced, [target, *_as_list(like)])
        if target.is_dir() and set(target.rglob("*")) <= replaceable:
            (workspace / _OLD).mkdir()
            with suppress(PermissionError):  # Windows moves no folder that has an open file.
                target.rename(workspace / _OLD / target.name)
        move_to_free_name(scratch, target)


@contextmanager
def workspace_for(path: Path) -> Iterator[Path]:
    """Yields a hidden, private folder beside `path`, which is locked for as long as it is in use.

    If the block fails, the folders made for `path` go again, and the error names `path`.
    """
    check_place(path)
    # The name is no other process's or thread's, and has a length that any disk allows.
    workspace = path.absolute().with_name(f".{path.name[:40]}.{os.urandom(4).hex()}.partial")
    new_parents = [parent for parent in workspace.parents if not parent.exists()]
    clear_abandoned(workspace.parent)
    lock = FileLock(workspace / _LOCK)
    try:
        workspace.mkdir(mode=0o700, parents=True)
        try:
            with suppress(OSError, NotImplementedError):  # Some network disks have no locks.
                lock.acquire()
            yield workspace
        finally:
            _empty(workspace)
            lock.release()
            shutil.rmtree(workspace, ignore_errors=True)
    except BaseException as error:
        if isinstance(error, OSError):
            is_full = error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
            if (is_full and not error.filename) or str(error.filename).startswith(str(workspace)):
                error.filename = str(path)
        with suppress(OSError):
            for folder in new_parents:
                folder.rmdir()
        # Libraries written in Rust, such as safetensors, give the system's error only as text.
        if code := re.search(r"\(os error (\d+)\)$", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(path)) from error
        raise


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yields a private folder that goes with the block or, after a kill, when the next is made."""
    with workspace_for(Path(tempfile.gettempdir(), "efl")) as workspace:
        (workspace / _NEW).mkdir()
        yield workspace / _NEW


def clear_abandoned(folder: Path) -> None:
    """Deletes the partial copies that this user's killed runs left in `folder`."""
    for workspace in folder.glob(f".*.{'[0-9a-f]' * 8}.partial"):
        # A live run's lock raises Timeout, which is an OSError.
        with suppress(OSError, NotImplementedError):
            # In a shared folder such as /tmp, another user's could lead to any of our files.
            if not WINDOWS and workspace.lstat().st_uid != os.geteuid():
                continue
            if workspace.is_symlink() or workspace.is_file():
                workspace.unlink()
            # A run that has only just begun may not hold its lock yet, but then has no content.
            elif any(entry.name != _LOCK for entry in workspace.iterdir()):
                with FileLock(workspace / _LOCK, timeout=0):
                    _empty(workspace)
                shutil.rmtree(workspace)


def _empty(workspace: Path) -> None:
    """Deletes a workspace's folders, but first puts back one that was left without a successor."""
    for old in (workspace / _OLD).glob("*"):
        if (workspace / _NEW).exists() and not os.path.lexists(workspace.parent / old.name):
            old.rename(workspace.parent / old.name)
    for name in (_OLD, _NEW):
        shutil.rmtree(workspace / name, ignore_errors=True)


def names_like(path: Path) -> Iterator[Path]:
    """Yields `path`, and then NAME-2, NAME-3 and so on without end."""
    yield path
    for number in itertools.count(2):
        yield path.with_stem(f"{path.stem}-{number}")


def move_to_free_name(scratch: Path, path: Path) -> None:
    """Moves `scratch` to `path`, or else to the first free name like it, and replaces nothing."""
    for name in names_like(path):
        if os.path.lexists(name):
            continue
        try:
            os.link(scratch, name)  # Unlike a rename, it fails if the name was taken just now.
        except FileExistsError:
            continue
        except OSError:  # A folder, or a disk without links.
            scratch.rename(name)
        else:
            scratch.unlink()
        if name != path:
            raise KeptBeside(path, name)
        return


@contextmanager
def as_private_as(sources: Sources) -> Iterator[None]:
    """Makes all that this process and its children create no more open than `sources`.

    It sets the umask, so it is for a caller that owns the process.
    """
    usual = os.umask(0o077)
    os.umask(usual if WINDOWS else usual | _closed_bits(sources, os.getegid()))
    try:
        yield
    finally:
        os.umask(usual)


def _as_list(sources: Sources) -> list[Path]:
    paths = [sources] if sources is None or isinstance(sources, Path) else sources
    return [path for path in paths if path is not None]


def _closed_bits(sources: Sources, group: int) -> int:
    """Returns the mode bits that would let in someone whom one of the `sources` keeps out."""
    closed = 0
    for source in _as_list(sources):
        if source.is_file() or source.is_dir():
            status = source.stat()
            closed |= _unreadable_bits(status.st_mode)
            if status.st_gid != group and not status.st_mode & stat.S_IROTH:
                closed |= stat.S_IRWXG
    return closed


def _unreadable_bits(mode: int) -> int:
    group = 0 if mode & stat.S_IRGRP else stat.S_IRWXG
    return group | (0 if mode & stat.S_IROTH else stat.S_IRWXO)


def _set_mode(new: Path, usual_mode: int, replaced: Path, like: Sources) -> None:
    """Gives `new` the group and the mode of what it replaces, closed to all whom `like` is."""
    mode = usual_mode
    with suppress(OSError):  # Nothing is replaced, or its group is not one of ours.
        old = replaced.stat()
        if not WINDOWS and stat.S_IFMT(old.st_mode) == stat.S_IFMT(usual_mode):
            mode = old.st_mode | (usual_mode & stat.S_IRWXU)
            os.chown(new, -1, old.st_gid)
    closed = _closed_bits([replaced, *_as_list(like)], new.stat().st_gid)
    with suppress(OSError):  # Some disks have no modes.
        new.chmod(stat.S_IMODE(mode) & ~closed & ~_unreadable_bits(usual_mode))


def is_vacant(folder: Path) -> bool:
    """Tells whether there is nothing at this path but, at most, an empty folder."""
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))


def check_replaceable(
    path: Path, what: str, patterns: Sequence[str], *, overwrite: bool, option: str = "--overwrite"
) -> None:
    """Refuses a place that holds anything but a folder of ours that the user asked to replace.

    `patterns` match the files of such a folder, and the first is the one that marks it.
    """
    check_place(path)
    # A killed run may have left its copy inside the folder, or the folder itself in a workspace.
    for folder in (path.resolve().parent, path):
        clear_abandoned(folder)
    if is_vacant(path):
        return
    if not (path / patterns[0]).is_file():
        raise UserError(f"{path} exists and is not {what}. Choose another place.")
    if not overwrite:
        raise UserError(f"{path} is already {what}. Choose another place, or add {option}.")
    for file in path.rglob("*"):
        if not any(map(file.match, patterns)):
            raise UserError(f"{file} is no part of {what} and would be lost. Move it first.")


def write_text(path: Path, text: str, *, overwrite: bool = True, like: Sources = ()) -> None:
    """Writes UTF-8 text, with the guarantees of `atomic_file`."""
    with atomic_file(path, overwrite=overwrite, like=like) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


@dataclass(frozen=True)
class Format:
    """A kind of stored JSON document, and the newest version of it that this release knows."""

    name: str
    version: int

    def write(self, path: Path, body: dict[str, Any]) -> None:
        write_json(path, {"format": self.name, "version": self.version, **body})

    def read(self, path: Path) -> dict[str, Any]:
        """Returns the document without its format and version, and refuses a newer version."""
        try:
            body = json.loads(path.read_text(encoding="utf-8"))
            name, version = body.pop("format"), int(body.pop("version"))
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
            name, version = None, 0
        if name != self.name:
            raise UserError(f"{path} is damaged or is not an {self.name} file. Copy it again.")
        if version > self.version:
            raise UserError(
                f"{path} has format version {version}, and this release reads up to "
                f"{self.version}. Upgrade efl-fairseq."
            )
        return dict(body)
