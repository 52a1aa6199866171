"""Runs fairseq-train in this process, and leaves the process as it found it."""

import io
import json
import logging
import random
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from efl_fairseq.errors import UserError, plain_divergence

_LOG_FORMAT = "%(asctime)s | %(levelname)s | %(name)s | %(message)s"


class _Progress(logging.Handler):
    """Moves a bar from 0 to 1 as fairseq logs its updates. A limit of 0 is none."""

    def __init__(self, bar: tqdm, max_epoch: int, max_update: int) -> None:
        super().__init__()
        self.bar = bar
        # fairseq logs the epochs done so far as "update".
        self.limits = {"update": max_epoch, "num_updates": max_update}

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "train_inner":
            stats = json.loads(record.getMessage())
            self.bar.set_postfix(loss=stats.get("loss"), refresh=False)
            shares = [float(stats[name]) / most for name, most in self.limits.items() if most]
            self.bar.update(min(max(shares, default=0), 1) - self.bar.n)


@contextmanager
def _logging_to(handlers: list[logging.Handler]) -> Iterator[None]:
    root = logging.getLogger()
    before, level = root.handlers, root.level
    root.handlers = handlers
    root.setLevel(logging.INFO)
    try:
        yield
    finally:
        root.handlers = before
        root.setLevel(level)
        for handler in handlers:
            handler.close()


@contextmanager
def _own_random_state() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def run_fairseq(arguments: Sequence[str], log: Path, *, progress: bool = False) -> None:
    """`arguments` are those of the `fairseq-train` command. Its log is added to `log`."""
    log.parent.mkdir(parents=True, exist_ok=True)
    file = logging.FileHandler(log, encoding="utf-8")
    file.setFormatter(logging.Formatter(_LOG_FORMAT))
    with _logging_to([file]), _own_random_state(), warnings.catch_warnings():
        from efl_fairseq import plugin  # noqa: F401, I001

        from fairseq import options
        from fairseq.dataclass.utils import convert_namespace_to_omegaconf
        from fairseq_cli import train

        warnings.simplefilter("ignore")
        logged = [*arguments, "--log-format", "json", "--log-interval", "1"]
        args = options.parse_args_and_arch(options.get_training_parser(), logged)
        bar = tqdm(
            total=1,
            bar_format="Training {percentage:3.0f}% |{bar}| {elapsed}, {remaining} left{postfix}",
            disable=not progress,
            file=sys.stderr,
            mininterval=0.5 if sys.stderr.isatty() else 15,
            smoothing=0.1,
        )
        if progress:
            logging.getLogger().addHandler(_Progress(bar, args.max_epoch, args.max_update))
        try:
            # The plugin ends a command on a mistake, with a line that the caller will word.
            with bar, redirect_stderr(io.StringIO()), plain_divergence():
                train.main(convert_namespace_to_omegaconf(args))
        except SystemExit as stop:
            if isinstance(stop.__cause__, UserError):
                raise stop.__cause__ from None
            raise
