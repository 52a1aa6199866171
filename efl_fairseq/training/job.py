"""Runs fairseq-train: the private folder that it works in, its data, its command line and its log.

A run that is stopped leaves its work in the folder, and the same request picks it up there.
"""

import hashlib
import io
import json
import logging
import random
import shlex
import shutil
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from filelock import FileLock, Timeout
from tqdm import tqdm

from efl_fairseq.child_process import call_apart
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.loading import load
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError, plain_divergence
from efl_fairseq.files import Format, KeptBeside, temporary_folder
from efl_fairseq.training.hyperparameters import command_line
from efl_fairseq.training.options import Options
from efl_fairseq.zoo.folder import LOG, check_output, is_model
from efl_fairseq.zoo.resolve import resolve

logger = logging.getLogger(__name__)

PLAN = Format("efl-plan", 1)
# A work folder holds copies of the user's texts, so only its owner may enter it.
PRIVATE = 0o700
_LOG_FORMAT = "%(asctime)s | %(levelname)s | %(name)s | %(message)s"

Splits = Mapping[str, Sequence[Example]]


@dataclass(frozen=True)
class Job:
    """One run of fairseq-train, which leaves `bin/` and `model/` in `folder`.

    `about` goes on the model card, and `echo` shows the command line. fairseq's trainer takes over
    logging and the random state, so it gets a process of its own unless the caller `owns_process`.
    """

    folder: Path
    log: Path
    seed: int
    device: torch.device
    precision: str
    about: Mapping[str, Any]
    progress: bool = True
    echo: bool = False
    owns_process: bool = False

    @property
    def data(self) -> Path:
        return self.folder / "bin"

    @property
    def model(self) -> Path:
        return self.folder / "model"

    def within(self, name: str) -> Self:
        """Returns a job like this one in a sub-folder, for a run that this one builds on."""
        return replace(self, folder=self.folder / name)

    def load(self, model: Path) -> Classifier:
        return load(model, device=str(self.device), precision=self.precision)

    def binarize(self, start: str, spec: TaskSpec, splits: Splits) -> None:
        """Writes the rows to `bin/`, in the vocabulary of the checkpoint `start`."""
        from efl_fairseq.plugin.binarized import binarize  # Imports fairseq, which takes a while.

        binarize(self.data, spec, splits, resolve(start).tokenizer(), self.about, overwrite=True)

    def run(self, start: str, spec: TaskSpec, splits: Splits, options: Sequence[str]) -> Path:
        """Trains from `start` and returns the model's folder. A finished run is not repeated."""
        if is_model(self.model):
            return self.model
        if not self.owns_process:
            run = replace(self, owns_process=True).run
            call_apart(partial(run, start, spec, splits, options), echo=self.progress)
            return self.model
        gpu = self.device.type == "cuda"
        arguments = command_line(
            self.data, self.model, start, options, seed=self.seed, gpu=gpu, precision=self.precision
        )
        self.binarize(start, spec, splits)
        if self.echo:
            logger.info("%s", shlex.join(["fairseq-train", *arguments]))
        with torch.cuda.device(self.device) if gpu else nullcontext():
            run_fairseq(arguments, self.log, progress=self.progress)
        return self.model


@contextmanager
def work_folder(output: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yields a private folder beside `output`, which one run at a time may hold.

    It goes with the block, unless it has training in it that the same command could pick up.
    """
    check_output(output, overwrite=overwrite)
    output = output.resolve()
    work = output.with_name(f".{output.name}.training")
    work.mkdir(PRIVATE, parents=True, exist_ok=True)
    lock, keep = FileLock(work / "lock", timeout=0), False
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"Another run is training {output}. Wait, or choose another.") from None
    stopped_before = (work / LOG).exists()
    try:
        yield work
    except KeptBeside:
        raise
    except UserError:
        keep = stopped_before  # This command would only be refused again, unlike the earlier one.
        raise
    except BaseException:
        if keep := (work / LOG).exists():
            logger.info("The same command picks training up. Until then, %s has its rows.", work)
        raise
    finally:
        lock.release()
        if not keep:
            shutil.rmtree(work)


@contextmanager
def open_job(options: Options, device: torch.device, precision: str) -> Iterator[Job]:
    """Yields a job in `options.folder`, or else in a temporary folder that goes with the block."""
    with nullcontext(options.folder) if options.folder else temporary_folder() as place:
        yield Job(
            folder=place / "job",
            log=place / LOG,
            seed=options.seed,
            device=device,
            precision=precision,
            about=dict(options.about),
            progress=options.progress,
            owns_process=options.owns_process,
        )


def start_or_resume(job: Job, inputs: object, options: Options, rows: int) -> int:
    """Clears the job's folder for a run on `rows` rows, and returns that number.

    If a stopped run there had the same `inputs` and `options`, it stays, and its own number of rows
    is returned. It may be picked up on another device, or from another folder.
    """
    # A set's order differs from one process to the next.
    asked = {
        name: sorted(value) if isinstance(value, frozenset) else value
        for name, value in vars(options).items()
        if name not in ("device", "precision", "folder")
    }
    request = repr((inputs, asked))
    identity = hashlib.sha256(request.encode("utf-8", "replace")).hexdigest()
    file = job.folder / "plan.json"
    stored = PLAN.read(file) if file.exists() else {}
    if stored.get("identity") == identity:
        logger.info("Picking up the run that was stopped.")
        return int(stored["rows"])
    shutil.rmtree(job.folder, ignore_errors=True)
    job.log.unlink(missing_ok=True)
    job.folder.mkdir(PRIVATE, parents=True, exist_ok=True)
    PLAN.write(file, {"identity": identity, "rows": rows})
    return rows


def run_fairseq(arguments: Sequence[str], log: Path, *, progress: bool = False) -> None:
    """Runs fairseq-train with `arguments` in this process, and appends its log to `log`.

    The process's logging and random state are as they were afterwards.
    """
    log.parent.mkdir(parents=True, exist_ok=True)
    file = logging.FileHandler(log, encoding="utf-8")
    file.setFormatter(logging.Formatter(_LOG_FORMAT))
    with _logging_to([file]), _kept_random_state(), warnings.catch_warnings():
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
def _kept_random_state() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
