"""Calls a function in a process of its own, with its progress and its UserError passed back."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch

from efl_fairseq.errors import UserError

LAST_WORDS = 2000


def call_apart(call: Callable[[], object], *, progress: bool) -> None:
    """`call` must pickle. Unlike multiprocessing, this does not run the caller's script again."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "PYTHONIOENCODING": "utf-8:backslashreplace",
    }
    with tempfile.TemporaryDirectory(prefix="efl-") as scratch:
        asked, refusal = Path(scratch, "call"), Path(scratch, "refusal")
        asked.write_bytes(pickle.dumps((torch.get_num_threads(), call)))
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, asked, refusal],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            encoding="utf-8",
            errors="replace",
        ) as child:
            try:
                said = _follow(child, progress=progress)
            except BaseException:
                child.kill()
                raise
        if refusal.exists():
            raise UserError(pickle.loads(refusal.read_bytes()))
    if child.returncode:
        raise RuntimeError(f"Training ended with status {child.returncode}:\n{said}")


def _follow(child: "subprocess.Popen[str]", *, progress: bool) -> str:
    said = ""
    for line in child.stdout or ():
        said = (said + line)[-LAST_WORDS:]
        if progress and line.strip():
            print(line, end="", file=sys.stderr)
    return said


def _main(asked: Path, refusal: Path) -> None:
    threads, call = pickle.loads(asked.read_bytes())
    torch.set_num_threads(threads)
    try:
        call()
    except (UserError, OSError) as error:
        refusal.write_bytes(pickle.dumps(str(error)))


if __name__ == "__main__":
    _main(*map(Path, sys.argv[1:]))
