"""A call in another process: its value, its reports, its errors and its end."""

import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import pytest

from efl_fairseq.child_process import Stopped, call_apart
from efl_fairseq.errors import UserError
from efl_fairseq.files import KeptBeside


def count(report):
    print("counting")
    for number in range(3):
        report(number)
    return "done"


def fail(error):
    raise error


def work_forever(marker, report):
    try:
        report("begun")
        while True:
            time.sleep(0.01)
    finally:
        marker.write_text("unwound")


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def test_the_value_the_reports_and_the_output_come_back(capsys):
    reports = []
    assert call_apart(count, echo=True, on_progress=reports.append) == "done"
    assert reports == [0, 1, 2] and capsys.readouterr().err == "counting\n"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (partial(fail, KeptBeside(Path("a"), Path("a-2"))), KeptBeside, "is in a-2"),
        (partial(fail, OSError(28, "No space left")), UserError, "No space left"),
        (partial(fail, KeyError("bug")), RuntimeError, "KeyError: 'bug'"),
        (die, UserError, "lack of memory"),
    ],
)
def test_errors_come_back(call, error, message):
    with pytest.raises(error, match=message):
        call_apart(call)


def test_a_stop_and_ctrl_c_unwind_the_child(tmp_path):
    stop, stopped, interrupted = threading.Event(), tmp_path / "a", tmp_path / "b"
    with pytest.raises(Stopped):
        call_apart(partial(work_forever, stopped), on_progress=lambda _: stop.set(), stop=stop)
    with pytest.raises(KeyboardInterrupt):
        call_apart(
            partial(work_forever, interrupted), on_progress=lambda _: fail(KeyboardInterrupt)
        )
    assert stopped.read_text() == interrupted.read_text() == "unwound"


def test_the_child_of_a_killed_parent_unwinds(tmp_path):
    marker = tmp_path / "marker"
    program = (
        "from tests.test_child_process import *; "
        f"call_apart(partial(work_forever, Path({str(marker)!r})), on_progress=lambda _: die())"
    )
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[1], timeout=60)
    deadline = time.monotonic() + 20
    while not marker.exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert marker.exists()
