"""A request's way from its rows to its answers: the limits, the queue and what can go wrong."""

import asyncio
import logging

from starlette.exceptions import HTTPException
from starlette.requests import Request

from efl_fairseq.classifier.decision import Answer
from efl_fairseq.corpus.examples import Example
from efl_fairseq.errors import UserError
from efl_fairseq.serving.answering import Answerer, Question
from efl_fairseq.serving.batching import Batcher, QueueFull
from efl_fairseq.serving.limits import Limits
from efl_fairseq.serving.metrics import Metrics

logger = logging.getLogger(__name__)

# nginx's status for a client that left. Only the metrics see it.
CLIENT_LEFT = 499


class Service:
    def __init__(self, answerer: Answerer, limits: Limits) -> None:
        self.limits, self.metrics = limits, Metrics()
        self.batcher = Batcher(answerer, limits.queue_texts, self.metrics)

    async def ask(self, request: Request, question: Question, rows: list[Example]) -> list[Answer]:
        reply = self._submit(question, rows)
        # The body has been read, so the next message says that the client has left.
        leaving = asyncio.ensure_future(request.receive())
        leaving.add_done_callback(lambda _: reply.cancel())
        try:
            answers = await reply
        except asyncio.CancelledError:
            if leaving.done() and not leaving.cancelled():
                raise HTTPException(CLIENT_LEFT, "The client left.") from None
            raise HTTPException(503, "The service is stopping. Try again.") from None
        except UserError:
            raise
        except Exception as error:
            logger.exception("The model failed on a request.")
            raise HTTPException(424, "The model failed. The service's log says how.") from error
        finally:
            leaving.cancel()
        for answer in answers:
            self.metrics.answers.labels(answer.status).inc()
        return answers

    def _submit(self, question: Question, rows: list[Example]) -> asyncio.Future[list[Answer]]:
        if len(rows) > self.limits.request_texts:
            raise HTTPException(
                413,
                f"The request has {len(rows):,} texts, and the limit is "
                f"{self.limits.request_texts:,}. Send fewer at once, or start the service with a "
                "higher --max-request-texts.",
            )
        try:
            return self.batcher.submit(question, rows)
        except QueueFull:
            message = "The queue is full. Try again shortly."
            raise HTTPException(429, message, {"Retry-After": "1"}) from None
