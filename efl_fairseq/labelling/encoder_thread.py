"""Reads the sheet's texts with the frozen encoders, in one thread, the most wanted rows first.

A part is not made to serve two threads, so every use of one is a job on a one-thread executor.
Reading is a chain of short jobs, and a search or a new description gets in between two of them.
Torch is imported only inside functions, since the page shows its first text before it has loaded.
"""

import logging
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.training.options import Options

if TYPE_CHECKING:
    from efl_fairseq.labelling.suggestions import Task

logger = logging.getLogger(__name__)

# A search or a new description waits for the batch in hand, so a batch takes about a second.
BATCH_ROWS, BATCH_CHARACTERS = 32, 800
# Rows past the wanted ones keep only a vector of 3 kB, for search by meaning.
MOST_SEARCHED = 100_000
# The texts' language is told from this many.
_SAMPLE_ROWS = 1_000


class EncoderThread:
    """`status` is loading, reading, idle or failed. `changed` is called when there is news."""

    def __init__(
        self, rows: Mapping[int, Example], order: Sequence[int], changed: Callable[[], None]
    ) -> None:
        self.status, self.message = "loading", ""
        # How many threads torch would use if left alone, once it has loaded.
        self.threads: int | None = None
        self.vectors: dict[int, np.ndarray] = {}
        self._rows, self._order, self._changed = rows, order, changed
        self._wanted: Sequence[int] = ()
        self._shown: deque[int] = deque(maxlen=20)
        self._rest = iter(order[:MOST_SEARCHED])
        self._paused, self._is_queued = False, False
        self._executor = ThreadPoolExecutor(1, "efl-encoders", initializer=self._leave_a_core)

    def load(self, options: Options) -> None:
        """Opens the encoders in the caller's thread: an exit would wait for the executor's."""
        try:
            import torch

            from efl_fairseq.labelling.suggestions import Encoders

            self.threads = torch.get_num_threads()
            # A second team of OpenMP threads would slow the one that does the reading.
            torch.set_num_threads(1)
            sample = [self._rows[row] for row in self._order[:_SAMPLE_ROWS]]
            self._encoders = Encoders(options, sample)
        except Exception as error:
            self._fail(error)
        else:
            self.status = "reading"
            self._wake()

    def close(self) -> None:
        """Waits for the batch in hand: a thread that is in torch at exit aborts the process."""
        self._executor.shutdown(cancel_futures=True)

    def pause(self, paused: bool) -> None:
        """Makes it read only what is on the page, or everything again."""
        self._paused = paused
        self._wake()

    def want(self, rows: Sequence[int]) -> None:
        """Names the rows whose features are kept, in the order in which to read them."""
        self._wanted = rows
        self._wake()

    def hurry(self, row: int) -> None:
        if row not in self._shown:
            self._shown.appendleft(row)
            self._wake()

    def retask(self, spec: TaskSpec | None) -> "Task":
        task = self._executor.submit(self._encoders.retask, spec).result()
        self._wake()
        return task

    def nearest(self, query: str) -> list[int]:
        """Returns the rows that have been read, the closest in meaning first."""
        if not (vectors := self.vectors.copy()):
            wait = "The model is still loading. Search by word, or try again in a moment."
            raise UserError(self.message or wait)
        if not (text := cell_text(query)):
            return []
        asked = self._executor.submit(self._encoders.vector_of, text).result()
        closeness = np.einsum("ij,j->i", np.stack(list(vectors.values())), asked)
        return np.array(list(vectors))[np.argsort(-closeness)].tolist()

    def _wake(self) -> None:
        if self.status in ("reading", "idle") and not self._is_queued:
            self._is_queued = True
            # An executor that is shut down refuses more work.
            with suppress(RuntimeError):
                self._executor.submit(self._read_batch)

    def _read_batch(self) -> None:
        self._is_queued = False
        try:
            batch, keep = self._next_batch()
            if batch:
                vectors = self._encoders.read(batch, keep=keep)
                self.vectors.update(zip((row.row for row in batch), vectors, strict=True))
        except Exception as error:
            self._fail(error)
            return
        self.status = "reading" if batch else "idle"
        self._changed()
        if batch:
            self._wake()

    def _next_batch(self) -> tuple[list[Example], bool]:
        """Returns the rows to read next, and whether to keep their features."""
        shown, wanted, features = self._shown.copy(), self._wanted, self._encoders.task.features
        for row in features.keys() - {*shown, *wanted}:
            del features[row]
        for rows in (shown,) if self._paused else (shown, wanted):
            if batch := self._batch(row for row in rows if row not in features):
                return batch, True
        rest = () if self._paused else self._rest
        return self._batch(row for row in rest if row not in self.vectors), False

    def _batch(self, rows: Iterable[int]) -> list[Example]:
        batch, characters = [], 0
        for row in islice(rows, BATCH_ROWS):
            batch.append(example := self._rows[row])
            characters += len(example.text) + len(example.second or "")
            if characters >= BATCH_CHARACTERS:
                break
        return batch

    def _fail(self, error: Exception) -> None:
        self.status, self.message = "failed", explained(error, "The model did not load")
        self._changed()

    def _leave_a_core(self) -> None:
        """Keeps a core free for the refit and the browser, which somebody is waiting for."""
        import torch

        # A thread's first question to torch resets its count, so that comes first.
        torch.get_num_threads()
        torch.set_num_threads(max(1, (self.threads or 1) - 1))


def explained(error: Exception, what: str) -> str:
    """Returns a message for the page about work that failed in a thread, and logs it."""
    if isinstance(error, UserError | OSError):
        logger.warning("%s: %s", what, error)
        return f"{what}: {error}"
    logger.error("%s.", what)
    traceback.print_exception(error)
    return f"{what}: {type(error).__name__}. The terminal has the details."
