"""The labelling loop: refits in the background after each change, and names the next row."""

import threading
import time
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any

from efl_fairseq.errors import UserError
from efl_fairseq.labelling.active_learning import Pick, Turns
from efl_fairseq.labelling.encoder_thread import EncoderThread, explained
from efl_fairseq.labelling.project import Project
from efl_fairseq.labelling.state import State
from efl_fairseq.training.options import Options

if TYPE_CHECKING:
    from efl_fairseq.labelling.suggestions import Fit, Task

# How long a request waits for the refit. After that, the fit before it serves.
PATIENCE_SECONDS = 0.2
# Scores are centred on the texts that have been read, which takes a few.
LEAST_ROWS = 8
# With no new answer, a refit is worth its time once the rows that are read have grown this much.
GROWTH = 1.2
# A thread that is inside torch when the interpreter exits aborts the process.
SECONDS_TO_STOP = 20


class Loop:
    """Keeps a model fitted on a project's answers, from when it is made until it is closed."""

    def __init__(self, project: Project, options: Options) -> None:
        self.project, self.options = project, options
        self.turns = Turns(project.order, project.repeats)
        self._fit: Fit | None = None
        self._news, self._fitted = threading.Event(), threading.Condition()
        self._seen: State | None = None
        self._task: tuple[list[Any], Task] | None = None
        self._offered: tuple[tuple[State, bool], Pick] | None = None
        self._closed, self._failure, self._seconds = False, "", 0.0
        self.encoders = EncoderThread(project.rows, project.order, self._news.set)
        self._thread = threading.Thread(target=self._run, name="efl-refit", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed = True
        self._news.set()
        # A download holds no torch call, and is not waited for.
        self._thread.join(1 if self.encoders.status == "loading" else SECONDS_TO_STOP)
        self.encoders.close()

    @property
    def fit(self) -> "Fit | None":
        """The newest model, or None while it has other classes in mind than the project."""
        fit = self._fit
        return fit if fit and fit.state.task == self.project.state.task else None

    def report(self) -> dict[str, Any]:
        return {
            "status": "failed" if self._failure else self.encoders.status,
            "message": self._failure or self.encoders.message,
            "read": len(self.encoders.vectors),
        }

    def notice(self) -> State:
        """Starts a refit if the project has changed, here or in another process."""
        if (state := self.project.state) is not self._seen:
            self._news.set()
        return state

    def catch_up(self, seconds: float | None = None) -> None:
        """Waits a moment for the model to take in what has changed."""
        state = self.notice()
        if seconds is None:
            # With thousands of rows a refit never comes in time, and one answer changes little.
            seconds = PATIENCE_SECONDS if self._seconds < 2 * PATIENCE_SECONDS else 0
        with self._fitted:
            self._fitted.wait_for(lambda: self._seen is state or not self._fit, seconds)

    def next(self, only_checks: bool = False) -> Pick | None:
        """Returns the row to ask about. It stays the same until something changes."""
        self.catch_up()
        state, fit, offered = self.project.state, self._fit, self._offered
        if offered and offered[0] == (state, only_checks):
            return offered[1]
        pick = self.turns.next(state, fit.picks if fit else (), only_checks=only_checks)
        self._offered = ((state, only_checks), pick) if pick else None
        return pick

    def _run(self) -> None:
        self.encoders.load(self.options)
        wanted: list[int] = []
        while self._news.wait() and not self._closed:
            self._news.clear()
            try:
                state = self.project.state
            except UserError:
                # The file is held or gone for now. The request that finds it so tells the user.
                continue
            if state is not self._seen:
                both = zip_longest(self.turns.training(state), self.turns.pool(state))
                wanted = [row for row in chain.from_iterable(both) if row is not None]
                self.encoders.want(wanted)
            if self.encoders.status != "failed":
                try:
                    self._refit(state, wanted)
                except Exception as error:
                    if not (self._closed or self._failure):
                        self._failure = explained(error, "The model failed")
            with self._fitted:
                self._seen = state
                self._fitted.notify_all()

    def _refit(self, state: State, wanted: list[int]) -> None:
        from efl_fairseq.labelling.suggestions import Fit, use_one_thread

        if self._task is None or self._task[0] != state.task:
            self._task = state.task, self.encoders.retask(state.spec() if state.is_ready else None)
            use_one_thread()
        task, fit = self._task[1], self._fit
        read = [row for row in wanted if row in task.features]
        if not read or len(read) < min(LEAST_ROWS, len(wanted)):
            return
        if fit and fit.state is state:
            is_grown = len(read) >= fit.size * GROWTH or fit.size < len(read) == len(wanted)
            # An answer that was given before its text was read counts as soon as it can.
            newest = read[0] if read[0] in state.labelled else None
            if not (is_grown or (newest and newest not in fit.rows)):
                return
        began = time.monotonic()
        self._fit, self._failure = Fit(state, task, self.turns), ""
        self._seconds = time.monotonic() - began
