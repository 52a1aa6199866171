"""One call to fairseq-train: binarize the rows, build the command line and run it."""

import hashlib
import logging
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from filelock import FileLock, Timeout

from efl_fairseq.child_process import call_apart
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.loading import load
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.files import Format
from efl_fairseq.training.fairseq_process import run_fairseq
from efl_fairseq.training.hyperparameters import command_line
from efl_fairseq.training.options import Options
from efl_fairseq.zoo.folder import LOG, check_output, is_model
from efl_fairseq.zoo.resolve import resolve

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """Leaves `bin/` and `model/` in `folder`. It resumes a stopped run, and skips a finished one.

    `about` goes on the model card, and `echo` shows each command line. fairseq's trainer takes
    over logging and the random state, so it gets a process of its own unless the caller
    `owns_process`.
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
    def model(self) -> Path:
        return self.folder / "model"

    def within(self, name: str) -> Self:
        return replace(self, folder=self.folder / name)

    def load(self, model: Path) -> Classifier:
        return load(model, device=str(self.device), precision=self.precision)

    def run(
        self,
        start: str,
        spec: TaskSpec,
        splits: Mapping[str, Sequence[Example]],
        options: Sequence[str],
    ) -> Path:
        if is_model(self.model):
            return self.model
        if not self.owns_process:
            run = replace(self, owns_process=True).run
            call_apart(partial(run, start, spec, splits, options), progress=self.progress)
            return self.model
        from efl_fairseq.plugin.binarized import binarize  # Imports fairseq, which takes a while.

        data, gpu = self.folder / "bin", self.device.type == "cuda"
        arguments = command_line(
            data, self.model, start, options, seed=self.seed, gpu=gpu, precision=self.precision
        )
        binarize(data, spec, splits, resolve(start).tokenizer(), self.about)
        if self.echo:
            logger.info("%s", shlex.join(["fairseq-train", *arguments]))
        with torch.cuda.device(self.device) if gpu else nullcontext():
            run_fairseq(arguments, self.log, progress=self.progress)
        return self.model


PLAN = Format("efl-plan", 1)


@contextmanager
def work_folder(output: Path, *, overwrite: bool) -> Iterator[Path]:
    """Held by one run at a time. It stays after a failure only if there is training to pick up."""
    check_output(output, overwrite=overwrite)
    output = output.resolve()
    work = output.with_name(f".{output.name}.training")
    work.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(work / "lock", timeout=0):
            yield work
    except Timeout:
        raise UserError(f"Another run is training {output}. Wait, or choose another.") from None
    except BaseException:
        if not (work / LOG).exists():
            shutil.rmtree(work)
        raise
    shutil.rmtree(work)


def settle_rows(job: Job, asked: object, rows: int) -> int:
    """Starts afresh with `rows`, unless a stopped run was asked the same. That keeps its number."""
    file = job.folder / "plan.json"
    identity = hashlib.sha256(repr(asked).encode("utf-8", "replace")).hexdigest()
    stored = PLAN.read(file) if file.exists() else {}
    if stored.get("identity") == identity:
        logger.info("Picking up the run that was stopped.")
        return int(stored["rows"])
    shutil.rmtree(job.folder, ignore_errors=True)
    job.log.unlink(missing_ok=True)
    PLAN.write(file, {"identity": identity, "rows": rows})
    return rows


@contextmanager
def open_job(options: Options, device: torch.device, precision: str) -> Iterator[Job]:
    with ExitStack() as stack:
        place = options.folder or stack.enter_context(tempfile.TemporaryDirectory(prefix="efl-"))
        yield Job(
            *(Path(place, "job"), Path(place, LOG), options.seed, device, precision),
            about=dict(options.about),
            progress=options.progress,
            owns_process=options.owns_process,
        )


def settle(job: Job, inputs: object, options: Options, rows: int) -> int:
    """As `settle_rows`. A run may be picked up on another device, or from another folder."""
    asked = replace(options, device="auto", precision="auto", folder=None)
    return settle_rows(job, (inputs, asked), rows)
