"""An output replaces only what it may, is as private as its source, and leaves no litter."""

import os
import pickle
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from efl_fairseq import files
from efl_fairseq.errors import UserError
from efl_fairseq.files import KeptBeside, as_private_as, atomic_file, atomic_folder, write_text


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def file_of(path, permissions=0o644, text="theirs"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(permissions)
    return path


def test_an_interrupted_write_leaves_what_was_there(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_folder(tmp_path / "folder") as scratch:
        (scratch / "file").write_text("new")
        raise KeyboardInterrupt
    with pytest.raises(OSError), atomic_file(tmp_path / "folder" / "file") as scratch:
        scratch.write_text("ne")
        raise OSError(28, "No space left on device")
    assert [path.name for path in tmp_path.rglob("*")] == ["folder", "file"]
    assert (tmp_path / "folder" / "file").read_text() == "old"


@pytest.mark.parametrize(
    ("source", "replaced", "expected"),
    [
        (0o644, None, 0o644),
        (0o600, None, 0o600),
        (0o640, None, 0o640),
        (0o444, None, 0o644),
        (0o644, 0o600, 0o600),
        (0o600, 0o644, 0o600),
        (0o644, 0o664, 0o664),
    ],
)
def test_a_file_is_no_more_open_than_its_source_or_its_forerunner(
    tmp_path, source, replaced, expected
):
    sheet = file_of(tmp_path / "sheet", source)
    for name in ("by argument", "by process") if replaced else ():
        file_of(tmp_path / name, replaced)
    with atomic_file(tmp_path / "by argument", like=sheet) as scratch:
        assert mode(scratch.parent) == 0o700
    with as_private_as([sheet, Path(os.devnull), None]):
        write_text(tmp_path / "by process", "rows")
    assert mode(tmp_path / "by argument") == mode(tmp_path / "by process") == expected
    assert os.umask(0o022) == 0o022


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can give a file any group.")
def test_what_one_group_may_read_is_not_opened_to_another(tmp_path):
    sheet = file_of(tmp_path / "sheet", 0o640)
    os.chown(sheet, -1, 4321)
    write_text(tmp_path / "copy", "rows", like=sheet)
    write_text(sheet, "rows")
    assert mode(tmp_path / "copy") == 0o600
    assert (mode(sheet), sheet.stat().st_gid) == (0o640, 4321)


@pytest.mark.parametrize(
    ("folder_mode", "rows_mode", "source_mode", "expected"),
    [
        (0o700, 0o644, 0o644, (0o700, 0o600, 0o600)),
        (0o755, 0o600, 0o644, (0o755, 0o600, 0o644)),
        (0o755, 0o644, 0o600, (0o700, 0o600, 0o600)),
    ],
)
def test_a_folder_stays_private(tmp_path, folder_mode, rows_mode, source_mode, expected):
    model = file_of(tmp_path / "model" / "rows", rows_mode).parent
    model.chmod(folder_mode)
    with atomic_folder(model, like=file_of(tmp_path / "sheet", source_mode)) as scratch:
        for name in ("rows", "card"):
            (scratch / name).write_text("new")
    assert (mode(model), mode(model / "rows"), mode(model / "card")) == expected


@pytest.mark.parametrize("links", [True, False])
def test_a_file_that_appears_meanwhile_survives_and_so_does_ours(tmp_path, monkeypatch, links):
    if not links:
        monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(KeptBeside, match=r"out-2\.csv"), atomic_file(tmp_path / "out.csv") as ours:
        ours.write_text("ours")
        file_of(tmp_path / "out.csv")
    with pytest.raises(KeptBeside) as kept:
        write_text(tmp_path / "out.csv", "ours again", overwrite=False)
    assert pickle.loads(pickle.dumps(kept.value)).path == tmp_path / "out-3.csv"
    contents = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert contents == {"out.csv": "theirs", "out-2.csv": "ours", "out-3.csv": "ours again"}


@pytest.mark.parametrize("existed", [True, False])
def test_a_file_that_appears_in_a_folder_meanwhile_survives(tmp_path, existed):
    if existed:
        file_of(tmp_path / "model" / "rows")
    with pytest.raises(KeptBeside), atomic_folder(tmp_path / "model") as scratch:
        (scratch / "rows").write_text("ours")
        notes = file_of(tmp_path / "model" / "notes")
    assert notes.read_text() == "theirs" and (tmp_path / "model-2" / "rows").read_text() == "ours"


def refuse(*arguments, **options):
    raise PermissionError(13, "Access is denied")


def test_a_file_that_is_open_on_windows_is_named_early_and_costs_no_work(tmp_path, monkeypatch):
    book = file_of(tmp_path / "book.xlsx")
    with pytest.raises(KeptBeside), atomic_file(book, overwrite=True) as scratch:
        scratch.write_text("ours")
        monkeypatch.setattr(Path, "replace", refuse)
    assert (book.read_text(), (tmp_path / "book-2.xlsx").read_text()) == ("theirs", "ours")
    monkeypatch.setattr(files, "WINDOWS", True)
    monkeypatch.setattr(Path, "open", refuse)
    with pytest.raises(UserError, match="open in another program"):
        files.check_place(book)


WRITER = """
import sys
from pathlib import Path
from efl_fairseq import files

def wait(*arguments):
    print("waiting", flush=True)
    sys.stdin.read()

files.move_to_free_name = wait
with files.atomic_file(Path("out.csv")) as file, files.atomic_folder(Path("model")) as folder:
    file.write_text("rows")
    (folder / "rows").write_text("new")
"""


def test_the_next_write_clears_a_killed_runs_copies_but_not_a_live_ones(tmp_path):
    """The run is stopped at the worst moment: between moving the old folder out and the new in."""
    rows = file_of(tmp_path / "model" / "rows", text="old")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER], cwd=tmp_path, **pipes) as run:
        assert run.stdout.readline() == b"waiting\n"
        write_text(tmp_path / "out.csv", "other")
        assert len(list(tmp_path.glob(".*.partial/new"))) == 2
        run.kill()
    file_of(tmp_path / ".out.csv.0123abcd.partial")  # As the last release left them.
    file_of(tmp_path / ".notes.partial")
    write_text(tmp_path / "out.csv", "other")
    assert names(tmp_path) == [".notes.partial", "model", "out.csv"] and rows.read_text() == "old"


def test_a_temporary_folder_clears_what_only_this_users_killed_runs_left(tmp_path, monkeypatch):
    monkeypatch.setattr(files.tempfile, "tempdir", str(tmp_path))
    left = file_of(tmp_path / ".efl.0123abcd.partial" / "new")
    with monkeypatch.context() as as_another_user:
        as_another_user.setattr(files.os, "geteuid", lambda: left.stat().st_uid + 1)
        files.clear_abandoned(tmp_path)
    assert left.exists()
    with files.temporary_folder() as folder:
        assert not left.exists() and folder.parent.stat().st_mode & 0o077 == 0
        (folder / "rows").write_text("ours")
    assert names(tmp_path) == []


def test_two_writes_of_one_thread_leave_each_other_alone(tmp_path):
    with atomic_file(tmp_path / "first") as scratch:
        scratch.write_text("whole")
        write_text(tmp_path / "second", "whole")
    assert [(tmp_path / name).read_text() for name in names(tmp_path)] == ["whole", "whole"]
