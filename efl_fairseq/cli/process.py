"""Sets up what surrounds every command: standard streams, signals, the log and short errors."""

import argparse
import errno
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NoReturn

from efl_fairseq.errors import UserError, plain_exit, printable_lines
from efl_fairseq.files import ClosedStream


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Prints two lines, where argparse would bury the cause under a screen of usage."""
        usage = f"usage: see `{self.prog} --help`"
        self.exit(2, f"{usage}\n{self.prog}: error: {printable_lines(message)}\n")


class Terminated(KeyboardInterrupt):
    """Unwinds as Ctrl-C does, so that whatever is half written is removed."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.status = 128 + number


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = printable_lines(record.getMessage())
        return f"warning: {message}" if record.levelno >= logging.WARNING else message


def named_paths(args: argparse.Namespace) -> list[Path]:
    """Returns the files and folders among a command's arguments. A model may be a name."""
    values = [
        x for value in vars(args).values() for x in (value if type(value) is list else [value])
    ]
    paths = [value for value in values if isinstance(value, Path)]
    model = getattr(args, "model", None)
    return [*paths, Path(model)] if model and isinstance(model, str) else paths


@contextmanager
def command_process() -> Iterator[None]:
    """Logs to standard error, unwinds on a signal, and ends a mistake with status 2."""
    _prepare_streams()
    with _logging(), _stopping(), plain_exit(), _system_errors():
        yield


def _prepare_streams() -> None:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, ClosedStream())
            # This takes the lowest free number. Otherwise the next file opened would, and would
            # get whatever a library prints.
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label may hold letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def _logging() -> Iterator[None]:
    logger, handler = logging.getLogger("efl_fairseq"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Plain())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


@contextmanager
def _stopping() -> Iterator[None]:
    def stop(number: int, frame: object) -> None:
        raise Terminated(number)

    with ExitStack() as stack:
        is_main = threading.current_thread() is threading.main_thread()
        for name in ("SIGTERM", "SIGHUP") if is_main else ():
            # A signal that is ignored, as under nohup, stays so. Windows has no SIGHUP.
            if (number := getattr(signal, name, 0)) and signal.getsignal(number) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, stop))
        yield


@contextmanager
def _system_errors() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            _flush()
    except BrokenPipeError:
        # The reader, such as `head`, has had enough.
        raise SystemExit(141) from None
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        cause = "Not a folder" if error.errno == errno.ENOTDIR else error.strerror or error
        raise UserError(f"{place}{cause}.") from error
    except MemoryError as error:
        raise UserError("There is not enough memory. Use fewer rows or a smaller model.") from error


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        # Python would try again at exit, and print that failure too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        error.filename = "standard output"
        raise
