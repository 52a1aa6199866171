"""Takes a request's rows through the limits, the queue and the model to their answers."""

import asyncio
import logging
from concurrent.futures import Executor
from functools import lru_cache
from typing import NamedTuple

import torch
from starlette.exceptions import HTTPException
from starlette.requests import Request

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.decision import EMPTY, Answer
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.serving.batching import Batcher, Limits, QueueFull
from efl_fairseq.serving.middleware import CLIENT_LEFT, Metrics

logger = logging.getLogger(__name__)

# A client tends to send the same candidates again. Each set kept is only its token ids.
TASKS_KEPT = 32
FUNCTIONS = {"none": lambda x: x, "softmax": lambda x: x.softmax(1), "sigmoid": torch.sigmoid}


class Question(NamedTuple):
    """What a request asks: a `task` other than the model's, or a `function` of the logits."""

    task: TaskSpec | None = None
    function: str | None = None


class Service:
    """A classifier behind a queue. The `executor`, which has one thread, runs it."""

    def __init__(
        self, classifier: Classifier, threshold: float | None, limits: Limits, executor: Executor
    ) -> None:
        self.classifier, self.threshold = classifier, threshold
        self.limits, self.metrics = limits, Metrics()
        self.batcher = Batcher(self._answer, executor, limits.queue_texts, self.metrics)
        self._for_task = lru_cache(TASKS_KEPT)(classifier.zero_shot)

    def question(self, task: TaskSpec | None, function: str | None) -> Question:
        """Leaves out a function that the model applies anyway, so that such rows share a batch."""
        kind = (task or self.classifier.spec).kind
        usual = "softmax" if kind == "classification" else "sigmoid"
        return Question(task, None if function == usual or kind == "regression" else function)

    async def ask(self, request: Request, question: Question, rows: list[Example]) -> list[Answer]:
        """Returns the rows' answers, or raises the error that the client is to get."""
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

    def _answer(self, question: Question, rows: list[Example]) -> list[Answer]:
        classifier = self._for_task(question.task) if question.task else self.classifier
        if question.function is None:
            return classifier.answer(rows, self.threshold)
        return _of_logits(classifier, rows, question.function)


def _of_logits(classifier: Classifier, rows: list[Example], function: str) -> list[Answer]:
    """Returns answers that carry other scores in place of probabilities, and no label."""
    filled = [index for index, row in enumerate(rows) if row.text and row.second != ""]
    logits, outside = classifier.scores([rows[index] for index in filled])
    calibration, answers = classifier.calibration, [EMPTY] * len(rows)
    scores = FUNCTIONS[function](logits / calibration.temperature + calibration.offset).numpy()
    for place, index in enumerate(filled):
        novel = outside is not None and bool(outside[place])
        answers[index] = Answer(None, "none" if novel else "ok", scores[place])
    return answers
