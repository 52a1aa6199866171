"""Calls a function in a process of its own, which reports its progress and can be stopped.

Unlike multiprocessing, this does not run the caller's script again. The call and its answers
travel through pipes, so the user's texts never lie in a temporary file. Closing the child's input
stops it, so a child whose parent is killed stops too.
"""

import _thread
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from efl_fairseq.errors import UserError

# How much of a crashed child's output goes in the error: enough for a traceback's end.
LAST_LINES = 30
# A stop waits for the running matrix product or import, and then removes half-written files.
SECONDS_TO_UNWIND = 10


class Stopped(Exception):
    """The child ended because the caller asked it to."""


def call_apart(
    call: Callable[..., Any],
    *,
    echo: bool = False,
    on_progress: Callable[[Any], None] | None = None,
    stop: threading.Event | None = None,
) -> Any:
    """Returns what `call()` returns in a new interpreter. It and its value must pickle.

    Args:
        echo: Whether what the child prints goes to this process's standard error.
        on_progress: If given, the call is `call(report)`, and each `report(x)` in the child
            becomes `on_progress(x)` here.
        stop: Setting it raises KeyboardInterrupt in the child, as Ctrl-C here does.

    Raises:
        UserError: The call raised one or an OSError, or the system killed the child.
        Stopped: `stop` was set before the call ended.
        RuntimeError: The call raised anything else.
    """
    threads = sys.modules["torch"].get_num_threads() if "torch" in sys.modules else None
    request = pickle.dumps((call, on_progress is not None, threads))
    child, output, ended = _start(), [""], threading.Event()
    listener = threading.Thread(target=_follow_output, args=(child, output, echo))
    watcher = threading.Thread(target=_end_when, args=(child, ended, stop or ended))
    kind = "progress"
    value: Any = None
    with suppress(BrokenPipeError), child:
        listener.start()
        try:
            with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
                child.stdin.write(request)
                child.stdin.flush()
                watcher.start()
                while kind == "progress":
                    kind, value = pickle.load(child.stdout)
                    if kind == "progress" and on_progress:
                        on_progress(value)
        finally:
            ended.set()
            _end(child)
            listener.join()

    if kind == "returned":
        return value
    if kind == "refused":
        raise value
    if stop and stop.is_set():
        raise Stopped
    if child.returncode == -9:  # SIGKILL, which Windows has no name for.
        raise UserError("The work was killed, most likely for lack of memory. Free some of it.")
    raise RuntimeError(f"The child ended with status {child.returncode}:\n{''.join(output)}")


def _start() -> Any:
    environment = {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "PYTHONIOENCODING": "utf-8:backslashreplace",
    }
    # A terminal's Ctrl-C reaches the child too, and is the parent's to pass on.
    program = (
        "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
        f"from {__name__} import _serve; _serve()"
    )
    return subprocess.Popen(
        [sys.executable, "-P", "-c", program],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | environment,
    )


def _follow_output(child: Any, last_lines: list[str], echo: bool) -> None:
    # Text mode ends a line at a progress bar's carriage return too.
    with open(child.stderr.fileno(), encoding="utf-8", errors="replace", closefd=False) as lines:
        for line in lines:
            last_lines[:] = [*last_lines[1 - LAST_LINES :], line]
            if echo and line.strip():
                print(line, end="", file=sys.stderr)


def _end_when(child: Any, ended: threading.Event, stop: threading.Event) -> None:
    while not ended.is_set():
        if stop.wait(0.1):
            _end(child)
            return


def _end(child: Any) -> None:
    """Asks the child to unwind, and kills it if it has not in time."""
    with suppress(OSError):
        child.stdin.close()
    try:
        child.wait(SECONDS_TO_UNWIND)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()


def _serve() -> None:
    """Runs in the child: reads the call from standard input, and answers on standard output."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def send(kind: str, content: Any) -> None:
        pickle.dump((kind, content), answers)
        answers.flush()

    def interrupt_when_input_closes() -> None:
        os.read(0, 1)
        _thread.interrupt_main(signal.SIGTERM)

    with suppress(KeyboardInterrupt, BrokenPipeError):
        call, reports, threads = pickle.load(sys.stdin.buffer)
        if threads and "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(threads)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        threading.Thread(target=interrupt_when_input_closes, daemon=True).start()
        try:
            outcome = "returned", call(partial(send, "progress")) if reports else call()
        except UserError as error:
            outcome = "refused", error
        except OSError as error:
            outcome = "refused", UserError(str(error))
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Nothing is left to unwind.
        send(*outcome)
