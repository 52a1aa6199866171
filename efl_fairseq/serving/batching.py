"""Puts the texts of waiting requests together, for one model on one thread."""

import asyncio
import queue
from collections import deque
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from concurrent.futures import Executor, Future
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from efl_fairseq.corpus.examples import Example

if TYPE_CHECKING:
    from efl_fairseq.serving.middleware import Metrics

# A new request waits for the batch in progress, so a batch is only as large as pays: past a few
# thousand tokens, the matrix products get no faster.
BATCH_TEXTS, BATCH_CHARACTERS = 64, 16_000
# Clients that were just answered ask again at once. Without a pause for them, the first would
# get a batch of its own. The pause ends when all are back, or nobody has come for this long.
QUIET_SECONDS = 0.003

# From what is asked, and rows that ask it, to a result for each row.
Work = Callable[[Any, list[Example]], Sequence[Any]]


@dataclass(frozen=True)
class Limits:
    """Says how much the service takes on. What is past a limit is refused before any work."""

    # As in Text Embeddings Inference.
    request_bytes: int = 2_000_000
    request_texts: int = 256
    # Texts that wait for the model, over all requests.
    queue_texts: int = 1024


class QueueFull(Exception):
    """More texts would be waiting than the limit allows."""


class CallingThread(Executor):
    """Runs its calls on the thread that calls `work`.

    The model should run on the thread that loaded it. Any other gets a second team of OpenMP
    threads, and with more threads than cores, OpenMP lets them sleep between one product and the
    next. Waking them hundreds of times for each batch is slow.
    """

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]] = queue.SimpleQueue()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        result: Future[Any] = Future()
        self._calls.put((result, partial(fn, *args, **kwargs)))
        return result

    def work(self) -> None:
        """Runs the next call. If none comes soon, it returns, so that the caller can stop."""
        try:
            result, call = self._calls.get(timeout=0.1)
        except queue.Empty:
            return
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(call())
            except Exception as error:
                result.set_exception(error)


@dataclass(eq=False)
class _Request:
    question: Hashable
    waiting: deque[Example]
    reply: asyncio.Future[list[Any]]
    results: list[Any] = field(default_factory=list)


class Batcher:
    """Makes batches in which requests take turns, so that a large one holds up no small one."""

    def __init__(self, work: Work, executor: Executor, capacity: int, metrics: "Metrics") -> None:
        self._work, self._capacity, self._metrics = work, capacity, metrics
        self._requests: list[_Request] = []
        self._arrived = asyncio.Event()
        self._executor = executor
        metrics.queue_texts.set_function(lambda: self.waiting)

    @property
    def waiting(self) -> int:
        return sum(len(r.waiting) for r in self._requests if not r.reply.done())

    def submit(self, question: Hashable, rows: Sequence[Example]) -> asyncio.Future[list[Any]]:
        """Queues rows, to share a batch with equal questions. Cancelling withdraws them."""
        if self.waiting + len(rows) > self._capacity:
            raise QueueFull
        request = _Request(question, deque(rows), asyncio.get_running_loop().create_future())
        request.reply.add_done_callback(lambda _: self._requests.remove(request))
        self._requests.append(request)
        self._arrived.set()
        return request.reply

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loop = asyncio.create_task(self._serve())
        try:
            yield
        finally:
            loop.cancel()

    async def _serve(self) -> None:
        clients = 0
        while True:
            while not self.waiting:
                await self._arrival()
            with suppress(TimeoutError):
                while self._unanswered < clients and self.waiting < BATCH_TEXTS:
                    async with asyncio.timeout(QUIET_SECONDS):
                        await self._arrival()
            if batch := self._take():
                await self._answer(batch)
            clients = self._unanswered + sum(request.reply.done() for request in batch)
            # Those that had a turn go behind those that had none.
            self._requests.sort(key=batch.__contains__)

    @property
    def _unanswered(self) -> int:
        return sum(not request.reply.done() for request in self._requests)

    async def _arrival(self) -> None:
        self._arrived.clear()
        await self._arrived.wait()

    def _take(self) -> dict[_Request, list[Example]]:
        """Takes a batch from the queue. The first in line sets the question, and always gets in."""
        live = [r for r in self._requests if not r.reply.done()]
        turns = deque(r for r in live if r.question == live[0].question)
        batch: dict[_Request, list[Example]] = {}
        texts = characters = 0
        while turns and texts < BATCH_TEXTS:
            request = turns.popleft()
            size = len(request.waiting[0].text) + len(request.waiting[0].second or "")
            if batch and characters + size > BATCH_CHARACTERS:
                continue
            batch.setdefault(request, []).append(request.waiting.popleft())
            texts, characters = texts + 1, characters + size
            if request.waiting:
                turns.append(request)
        return batch

    async def _answer(self, batch: dict[_Request, list[Example]]) -> None:
        first, rows = next(iter(batch)), [row for share in batch.values() for row in share]
        self._metrics.batch_texts.observe(len(rows))
        run = asyncio.get_running_loop().run_in_executor
        try:
            with self._metrics.batch_seconds.time():
                results = iter(await run(self._executor, self._work, first.question, rows))
        except Exception as error:
            if len(batch) > 1:
                # Each goes alone, so that only the request that caused it fails.
                for request, share in batch.items():
                    await self._answer({request: share})
            elif not first.reply.done():
                first.reply.set_exception(error)
            return
        for request, share in batch.items():
            request.results += [next(results) for _ in share]
            if not request.waiting and not request.reply.done():
                request.reply.set_result(request.results)
