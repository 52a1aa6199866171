"""Runs finishing for the page, in a process of its own: that can be stopped in mid-training."""

import logging
import multiprocessing
import shlex
import signal
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from efl_fairseq.errors import UserError
from efl_fairseq.labelling.encoder_thread import explained
from efl_fairseq.labelling.finishing import Outputs, check_finishable, finish, new_outputs
from efl_fairseq.labelling.loop import SECONDS_TO_STOP, Loop
from efl_fairseq.labelling.project import Conflict, Project
from efl_fairseq.training.options import Options

# The time left is told by the last stretch: rows that were read before go by far faster.
PACE_SECONDS = 20


class Finisher:
    """A job's `stage` is training, labelling, done, stopped or failed."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._lock = loop, threading.Lock()
        self._job: dict[str, Any] | None = None
        self._running: tuple[BaseProcess, threading.Thread] | None = None

    def report(self) -> dict[str, Any] | None:
        return self._job

    def start(self, recipe: str) -> None:
        project = self._loop.project
        with self._lock:
            if self._running:
                raise Conflict("The files are being written already.")
            check_finishable(project)
            outputs, options = new_outputs(project), replace(self._loop.options, recipe=recipe)
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe(duplex=False)
            process = context.Process(target=_work, args=(project.path, options, outputs, theirs))
            with theirs:
                process.start()
            self._job = {"stage": "training", "stopping": False, "remarks": []}
            self._loop.reader.pause(True)
            thread = threading.Thread(target=self._follow, args=(process, ours, outputs))
            self._running = process, thread
            thread.start()

    def stop(self) -> None:
        with self._lock:
            if self._running and self._job and not self._job["stopping"]:
                self._job = self._job | {"stopping": True}
                self._running[0].terminate()

    def close(self) -> None:
        self.stop()
        if running := self._running:
            process, thread = running
            thread.join(SECONDS_TO_STOP)
            process.kill()
            thread.join()

    def written_sheet(self) -> Path:
        if not (self._job and self._job.get("sheet") and Path(self._job["sheet"]).is_file()):
            raise UserError("There is no labelled sheet. Finish first.")
        return Path(self._job["sheet"])

    def _follow(self, process: BaseProcess, news: Connection, outputs: Outputs) -> None:
        end: dict[str, Any] = {}
        with news, suppress(EOFError):
            while True:
                if (message := news.recv())["stage"] != "labelling":
                    end = message
                    continue
                with self._lock:
                    self._job = (self._job or {}) | message
        process.join()
        self._loop.reader.pause(False)
        model, sheet = (str(path.resolve()) if path.exists() else None for path in outputs)
        files = {"model": model, "sheet": sheet, "serve": f"efl serve {shlex.quote(model or '')}"}
        with self._lock:
            job = self._job or {}
            died = {"stage": "failed", "message": "Finishing was killed. Is memory short?"}
            self._job = job | files | (end or ({"stage": "stopped"} if job["stopping"] else died))
            self._running = None


class _Remarks(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(record.getMessage())


def _work(path: Path, options: Options, outputs: Outputs, news: Connection) -> None:
    # A stop unwinds, so that nothing half written is left. Ctrl-C is the server's to pass on.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.getLogger("efl_fairseq").addHandler(remarks := _Remarks())
    marks: list[tuple[float, int]] = []

    def report(done: int, total: int) -> None:
        marks.append((now := time.monotonic(), done))
        while len(marks) > 2 and now - marks[1][0] > PACE_SECONDS:
            del marks[0]
        then, before = marks[0]
        left = (total - done) * (now - then) / (done - before) if done > before else None
        news.send({"stage": "labelling", "done": done, "total": total, "seconds_left": left})

    with suppress(KeyboardInterrupt, BrokenPipeError):
        try:
            with closing(Project(path)) as project:
                more = finish(project, replace(options, owns_process=True), outputs, report)
        except Exception as error:
            news.send({"stage": "failed", "message": explained(error, "Finishing failed")})
        else:
            news.send({"stage": "done", "remarks": list(dict.fromkeys(remarks.lines + more))})
