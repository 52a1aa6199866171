"""The labelling loop: refits in the background after each change, and names the next row."""

import threading
import time
from collections.abc import Mapping
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any

from efl_fairseq.labelling.encoder_thread import Reader, explained
from efl_fairseq.labelling.project import Project
from efl_fairseq.labelling.state import Class, State
from efl_fairseq.labelling.task import is_ready, task_spec
from efl_fairseq.labelling.turns import Pick, Turns
from efl_fairseq.training.options import Options

if TYPE_CHECKING:
    from efl_fairseq.labelling.encoders import Task
    from efl_fairseq.labelling.learning import Fit, Suggestion

# How long a request waits for the refit. After that, the fit before it serves.
PATIENCE_SECONDS = 0.2
# Scores are centred on the texts that have been read, which takes a few.
LEAST_ROWS = 8
# With no new answer, a refit is worth its time once the rows that are read have grown this much.
GROWTH = 1.2
# A thread that is inside torch when the interpreter exits aborts the process.
SECONDS_TO_STOP = 20


class Loop:
    def __init__(self, project: Project, options: Options) -> None:
        self.project, self.options = project, options
        self.turns = Turns(project.order, project.given)
        self.fit: Fit | None = None
        self._news, self._fitted = threading.Event(), threading.Condition()
        self._seen: State | None = None
        self._classes: Mapping[int, Class] | None = None
        self._task: Task | None = None
        self._offered: tuple[tuple[State, bool], Pick] | None = None
        self._closed, self._failure, self._seconds = False, "", 0.0
        self.reader = Reader(project.rows, project.order, options, self._news.set)
        self._thread = threading.Thread(target=self._run, name="efl-refit", daemon=True)
        self.reader.thread.start()
        self._thread.start()
        self._news.set()

    def close(self) -> None:
        self._closed = True
        self._news.set()
        self.reader.close()
        # A download holds no torch call, and is not waited for.
        if self.reader.status != "loading":
            self._thread.join(SECONDS_TO_STOP)
        self.reader.thread.join(1 if self.reader.status == "loading" else SECONDS_TO_STOP)

    def report(self) -> dict[str, Any]:
        reader = self.reader
        return {
            "status": "failed" if self._failure else reader.status,
            "message": self._failure or reader.message,
            "read": len(reader.vectors),
        }

    def notice(self) -> State:
        """Starts a refit if the project has changed, here or in another process."""
        if (state := self.project.state) is not self._seen:
            self._news.set()
        return state

    def catch_up(self) -> None:
        """Waits a moment for the model to take in what has changed."""
        state = self.notice()
        # With thousands of rows a refit never comes in time, and one answer changes little.
        patience = PATIENCE_SECONDS if self._seconds < 2 * PATIENCE_SECONDS else 0
        with self._fitted:
            self._fitted.wait_for(lambda: self._seen is state or not self.fit, patience)

    def next(self, at_random: bool = False) -> Pick | None:
        """It stays the same until something changes."""
        self.catch_up()
        state, fit, offered = self.project.state, self.fit, self._offered
        if offered and offered[0] == (state, at_random):
            return offered[1]
        pick = self.turns.next(state, fit.picks if fit and not at_random else ())
        self._offered = ((state, at_random), pick) if pick else None
        return pick

    def suggest(self, row: int) -> "Suggestion | None":
        """None until the row has been read, and while the model has other classes in mind."""
        self.reader.hurry(row)
        fit = self.fit
        return fit.suggest(row) if fit and fit.state.classes == self.project.state.classes else None

    def similar(self, row: int) -> list[int]:
        fit, labelled = self.fit, self.project.state.labelled
        return [other for other in fit.similar(row) if other in labelled] if fit else []

    def _run(self) -> None:
        wanted: list[int] = []
        while self._news.wait() and not self._closed:
            self._news.clear()
            state = self.project.state
            if state is not self._seen:
                both = zip_longest(self.turns.training(state), self.turns.pool(state))
                wanted = [row for row in chain.from_iterable(both) if row is not None]
                self.reader.want(wanted)
            if self.reader.status in ("reading", "idle"):
                try:
                    self._refit(state, wanted)
                except Exception as error:
                    if not (self._closed or self._failure):
                        self._failure = explained(error, "The model failed")
            with self._fitted:
                self._seen = state
                self._fitted.notify_all()

    def _refit(self, state: State, wanted: list[int]) -> None:
        from efl_fairseq.labelling.learning import Fit, use_one_thread

        if self._task is None or self._classes != state.classes:
            use_one_thread()
            layout = self.project.layout
            spec = task_spec(state, layout) if is_ready(state, layout) else None
            self._task, self._classes = self.reader.retask(spec), state.classes
        read, fit = [row for row in wanted if row in self._task.features], self.fit
        if not read or len(read) < min(LEAST_ROWS, len(wanted)):
            return
        if fit and fit.state is state:
            is_grown = len(read) >= fit.size * GROWTH or fit.size < len(read) == len(wanted)
            # An answer that was given before its text was read counts as soon as it can.
            last = state.last.row if state.last else None
            if not (is_grown or (last in read and last not in fit.rows)):
                return
        began = time.monotonic()
        self.fit, self._failure = Fit(state, self._task, self.turns), ""
        self._seconds = time.monotonic() - began
