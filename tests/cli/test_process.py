"""What every command does about signals, closed streams, full disks and odd texts."""

import argparse
import logging
import os
import resource
import signal
import subprocess
import sys

import pytest

from efl_fairseq.cli.main import GROUPS
from efl_fairseq.errors import UserError, listed, printable
from efl_fairseq.files import atomic_file, atomic_folder
from efl_fairseq.tables.writers import OUTPUT_FORMATS
from tests.writers import books


@pytest.fixture
def command(monkeypatch):
    """Makes `efl check` run a function."""
    return lambda run: monkeypatch.setattr("efl_fairseq.cli.check.run", lambda _: run())


def write_rows(path, after=lambda: None):
    books.write_rows(path, [{"text": os.urandom(50).hex()} for _ in range(300)], after=after)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_nothing(efl, command, capsys, tmp_path, request, number):
    usual = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
    before = signal.signal(number, usual)
    request.addfinalizer(lambda: signal.signal(number, before))
    command(lambda: write_rows(tmp_path / "new" / "out.csv", lambda: signal.raise_signal(number)))
    with pytest.raises(SystemExit, match=str(128 + number)):
        efl("check", "any")
    assert (capsys.readouterr().err, list(tmp_path.iterdir())) == ("Stopped.\n", [])
    assert signal.getsignal(number) == usual


def test_ctrl_c_while_the_command_is_found(efl, capsys, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(argparse.ArgumentParser, "add_subparsers", interrupt)
    with pytest.raises(SystemExit, match="130"):
        efl("check", "any")
    assert capsys.readouterr().err == "Stopped.\n"


def test_next_to_nothing_is_imported_before_ctrl_c_is_caught(shell):
    code = (
        "import sys, re, contextlib, collections.abc, __future__; before = set(sys.modules);"
        "import efl_fairseq.cli.main; print(*sorted(set(sys.modules) - before))"
    )
    assert shell(sys.executable, "-c", code).stdout.split() == [
        f"efl_fairseq{name}" for name in ("", ".cli", ".cli.main", ".errors")
    ]


def test_threads_stop_spinning_soon_unless_the_user_has_chosen(shell, monkeypatch):
    for name in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY"):
        monkeypatch.delenv(name, raising=False)
    command = sys.executable, "-c", "import efl_fairseq, os; print(os.getenv('GOMP_SPINCOUNT'))"
    assert shell(*command).stdout == "1000\n"
    assert shell(*command, GOMP_SPINCOUNT=7).stdout == "7\n"
    assert shell(*command, OMP_WAIT_POLICY="active").stdout == "None\n"


@pytest.mark.parametrize("format", OUTPUT_FORMATS)
def test_a_file_size_limit_names_the_file_and_leaves_nothing(efl, command, tmp_path, format):
    def limited():
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1024, limits[1]))
        try:
            write_rows(tmp_path / f"out.{format}")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    command(limited)
    assert efl.refusal("check", "any") == f"error: {tmp_path}/out.{format}: File too large."
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("check in.csv >&-", 0, ""),
        ("check none.csv 2>&-", 2, ""),
        ("check in.csv >/dev/full", 2, "error: standard output: No space left on device.\n"),
        ("predict model in.csv >&-", 2, "error: Standard output is closed. Give -o FILE.\n"),
    ],
)
def test_closed_and_full_streams(tmp_path, monkeypatch, line, status, message):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    (tmp_path / "model").mkdir()
    (tmp_path / "in.csv").write_text("text,label\n" + "my parcel,a\nmy invoice,b\n")
    done = subprocess.run(f"efl {line}", shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (status, "", message)


def test_a_wrong_flag_gets_two_lines(efl, capsys):
    with pytest.raises(SystemExit, match="2"):
        efl("predict", "model", "--format", "\x1b[2J" * 9999)
    message = capsys.readouterr().err
    assert message.count("\n") == 2 and len(message) < 2200 and "invalid choice" in message


def test_warnings_and_errors_are_short_and_hold_no_control_code(efl, command, capsys):
    label = "e\x1b[31m\u202e" + "x" * 500_000

    def run():
        logging.getLogger("efl_fairseq.any").warning("The label %s is odd. Mend it.", label)
        raise UserError(f"The label {label} is odd. Mend it.")

    command(run)
    with pytest.raises(SystemExit, match="2"):
        efl("check", "any")
    for line in capsys.readouterr().err.split("\n", 1):
        assert "e\\x1b[31m\\u202ex" in line and "Mend it." in line and len(line) < 2100
    assert len(listed([label])) == 80
    assert printable("日本語 a\\b 👩‍💻 می‌خواهم") == "日本語 a\\b 👩‍💻 می‌خواهم"


@pytest.mark.parametrize("atomic", [atomic_file, atomic_folder])
@pytest.mark.parametrize("below", ["out", "deeper/out"])
def test_a_file_is_not_a_folder(tmp_path, atomic, below):
    (tmp_path / "train.csv").touch()
    place = tmp_path / "train.csv" / below
    with pytest.raises(UserError, match=r"train\.csv: Not a folder"), atomic(place):
        pass


def test_a_replaced_file_keeps_its_mode_and_may_have_the_longest_name(tmp_path):
    path = tmp_path / ("x" * 251 + ".csv")
    path.touch(mode=0o600)
    write_rows(path)
    assert path.stat().st_mode & 0o777 == 0o600 and path.stat().st_size > 0


def test_the_help_lists_everyday_commands_apart_from_research(efl, capsys):
    with pytest.raises(SystemExit, match="0"):
        efl("--help")
    everyday, research = capsys.readouterr().out.split("\nresearch:")
    assert "\n  train " in everyday and "\n  binarize " in research
    assert all(f"\n  {name} " in research for name in GROUPS["research"].split())
    assert "benchmark" not in everyday
