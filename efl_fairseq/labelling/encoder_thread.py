"""Reads the sheet's texts with the encoders, in a thread of its own, most wanted rows first.

Torch is imported in that thread, since the page shows its first text before the models load.
"""

import logging
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.training.options import Options

if TYPE_CHECKING:
    from efl_fairseq.labelling.encoders import Encoders, Task

logger = logging.getLogger(__name__)

T = TypeVar("T")

# A search or a new description waits for the batch in hand, so a batch takes about a second.
BATCH_ROWS, BATCH_CHARACTERS = 32, 800
# Rows past the wanted ones keep only a vector of 3 kB, for search by meaning.
MOST_SEARCHED = 100_000


class Reader:
    """`status` is loading, reading, idle or failed. `changed` is called when there is news."""

    def __init__(
        self,
        rows: Mapping[int, Example],
        order: Sequence[int],
        options: Options,
        changed: Callable[[], None],
    ) -> None:
        self.status, self.message = "loading", ""
        self.vectors: dict[int, np.ndarray] = {}
        self._rows, self._order, self._options, self._changed = rows, order, options, changed
        self._wanted: Sequence[int] = ()
        self._shown: deque[int] = deque(maxlen=20)
        self._calls: deque[tuple[Callable[[Encoders], Any], Future]] = deque()
        self._wake, self._closed, self._paused = threading.Event(), False, False
        self._rest = iter(order[:MOST_SEARCHED])
        self.thread = threading.Thread(target=self._run, name="efl-reader", daemon=True)

    def close(self) -> None:
        self._closed = True
        self._wake.set()

    def pause(self, paused: bool) -> None:
        """While paused, it reads only what is on the page."""
        self._paused = paused
        self._wake.set()

    def want(self, rows: Sequence[int]) -> None:
        """The rows whose features are kept, in the order in which to read them."""
        self._wanted = rows
        self._wake.set()

    def hurry(self, row: int) -> None:
        if row not in self._shown:
            self._shown.appendleft(row)
            self._wake.set()

    def retask(self, spec: TaskSpec | None) -> "Task":
        return self._call(lambda encoders: encoders.retask(spec))

    def _call(self, work: "Callable[[Encoders], T]") -> T:
        """Runs it between two batches: a part is not made to serve two threads."""
        future: Future[T] = Future()
        self._calls.append((work, future))
        self._wake.set()
        while not future.done():
            if not self.thread.is_alive():
                raise UserError(self.message or "The model has stopped.")
            try:
                future.exception(timeout=0.5)
            except TimeoutError:
                continue
        return future.result()

    def nearest(self, query: str, most: int) -> tuple[list[int], int]:
        """The rows that are closest in meaning, and how many rows were compared."""
        if not (vectors := self.vectors.copy()):
            wait = "The model is still loading. Search by word, or try again in a moment."
            raise UserError(self.message or wait)
        if not (text := cell_text(query)):
            return [], len(vectors)
        asked = self._call(lambda encoders: encoders.vector_of(text))
        closeness = np.einsum("ij,j->i", np.stack(list(vectors.values())), asked)
        rows = list(vectors)
        return [rows[index] for index in np.argsort(-closeness)[:most]], len(rows)

    def _run(self) -> None:
        try:
            from efl_fairseq.labelling.encoders import Encoders, leave_a_core
            from efl_fairseq.training.sources import open_parts

            sample = [self._rows[row] for row in self._order[:1000]]
            both = self._options.recipe != "fast"
            options = self._options if both else replace(self._options, model=None)
            _, parts = open_parts(options, sample, entailment=both)
            encoders = Encoders(parts, pair=bool(sample[0].second))
            leave_a_core()
            self.status = "reading"
            while not self._closed:
                self._wake.clear()
                if not self._step(encoders):
                    self.status = "idle"
                    self._changed()
                    self._wake.wait()
        except Exception as error:
            self.status, self.message = "failed", explained(error, "The model did not load")
            self._changed()

    def _step(self, encoders: "Encoders") -> bool:
        if self._calls:
            work, future = self._calls.popleft()
            try:
                future.set_result(work(encoders))
            except Exception as error:
                future.set_exception(error)
            return True
        shown, wanted, features = self._shown.copy(), self._wanted, encoders.task.features
        for row in features.keys() - {*shown, *wanted}:
            del features[row]
        batch = self._batch(row for row in shown if row not in features)
        if not (batch or self._paused):
            batch = self._batch(row for row in wanted if row not in features)
        keep = bool(batch)
        if not (batch or self._paused):
            batch = self._batch(row for row in self._rest if row not in self.vectors)
        if not batch:
            return False
        vectors = encoders.read(batch, keep=keep)
        self.vectors.update(zip((example.row for example in batch), vectors, strict=True))
        self.status = "reading"
        self._changed()
        return True

    def _batch(self, rows: Iterable[int]) -> list[Example]:
        batch, characters = [], 0
        for row in islice(rows, BATCH_ROWS):
            batch.append(example := self._rows[row])
            characters += len(example.text) + len(example.second or "")
            if characters >= BATCH_CHARACTERS:
                break
        return batch


def explained(error: Exception, what: str) -> str:
    """A message for the page about work that failed in a thread. The terminal gets it too."""
    if isinstance(error, UserError | OSError):
        logger.warning("%s: %s", what, error)
        return f"{what}: {error}"
    logger.error("%s.", what)
    traceback.print_exception(error)
    return f"{what}: {type(error).__name__}. The terminal has the details."
