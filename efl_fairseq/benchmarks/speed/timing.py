"""Clocks: for functions that take turns, and for whole processes."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch

from efl_fairseq.errors import UserError

Key = TypeVar("Key")


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """Returns the function's value and its seconds, with any GPU's work finished."""
    began = time.perf_counter()
    value = work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return value, time.perf_counter() - began


def in_turn(
    works: Mapping[Key, Callable[[], Any]], rounds: int
) -> tuple[dict[Key, list[Any]], dict[Key, float]]:
    """Returns each function's values and median time. They take turns, to share any slow spell."""
    turns = [{name: timed(work) for name, work in works.items()} for _ in range(rounds)]
    values = {name: [turn[name][0] for turn in turns] for name in works}
    return values, {name: statistics.median(turn[name][1] for turn in turns) for name in works}


# Linux starts a child's peak at its parent's size, so a small process starts the real one.
_LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def process(module: str, function: str, arguments: Sequence[object]) -> dict[str, float]:
    """Runs an entry point in a new interpreter, and returns its seconds and its peak memory."""
    command = [sys.executable, "-c", f"from {module} import {function}; {function}()"]
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", _LAUNCHER, *command, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=log,
            check=False,
        )
        taken = time.perf_counter() - began
        if done.returncode:
            log.seek(0)
            raise UserError(f"{module} failed: {log.read()[-400:]}")
    unit = 1 if os.uname().sysname == "Darwin" else 1024
    return {"seconds": round(taken, 1), "peak_gb": round(int(done.stdout) * unit / 1e9, 2)}
