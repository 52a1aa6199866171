"""Builds the web application of `efl serve`: its routes, and the service that answers them."""

import asyncio
import json
import logging
from concurrent.futures import Executor
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from efl_fairseq import __version__
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.decision import EMPTY, Answer
from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.reports.output_rows import OutputRows
from efl_fairseq.serving import schemas
from efl_fairseq.serving.batching import BATCH_CHARACTERS, Batcher, Limits, QueueFull
from efl_fairseq.serving.middleware import (
    CLIENT_LEFT,
    EXAMPLE,
    EmptyInput,
    Guard,
    JsonRoute,
    Measured,
    Metrics,
    add_refusals,
)
from efl_fairseq.serving.schemas import ranked, read_inputs, read_task

logger = logging.getLogger(__name__)

REFUSALS = {
    400: "The body is not JSON or, at /predict, has no text",
    408: "The request did not arrive in time",
    413: "Too many bytes or texts",
    415: "The content type is not application/json",
    422: "The body does not fit the schema or the model",
    424: "The model failed",
    429: "The queue is full",
    503: "The service is stopping, or has too many connections",
}
DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16", "int8": "int8"}
Scores = list[schemas.Score] | list[list[schemas.Score]]
# A client tends to send the same candidates again. Each set kept is only its token ids.
TASKS_KEPT = 32
FUNCTIONS = {"none": lambda x: x, "softmax": lambda x: x.softmax(1), "sigmoid": torch.sigmoid}


class Question(NamedTuple):
    """Says what a request asks: a `task` other than the model's, or a `function` of the logits."""

    task: TaskSpec | None = None
    function: str | None = None


class Service:
    """Takes a request's rows through the limits, the queue and the model to their answers."""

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


def build_app(
    classifier: Classifier,
    name: str,
    limits: Limits,
    executor: Executor,
    *,
    threshold: float | None = None,
    api_key: str | None = None,
) -> FastAPI:
    """Returns the application. The `executor`, which has one thread, runs the model."""
    service = Service(classifier, threshold, limits, executor)
    app = FastAPIOffline(
        title=name,
        summary="A text classifier, served by efl-fairseq.",
        version=__version__,
        redoc_url=None,
        # Swagger UI would otherwise send the schema's address to its makers' validator.
        swagger_ui_parameters={"validatorUrl": None, "tryItOutEnabled": True},
        lifespan=lambda _: service.batcher.running(),
    )
    # The guard checks the key. This only gives the page its field for one.
    keyed = [Depends(HTTPBearer(auto_error=False))] if api_key else []
    refusals: Any = {s: {"model": schemas.Error, "description": d} for s, d in REFUSALS.items()}
    app.include_router(_answering(service), dependencies=keyed, responses=refusals)
    about = _about(classifier, name, limits, threshold)

    @app.get("/info", summary="The model and the limits", dependencies=keyed)
    async def info() -> dict[str, Any]:
        return about

    @app.get("/health", summary="Whether the service is up")
    @app.get("/ping", include_in_schema=False)
    @app.get("/", include_in_schema=False)
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", summary="Metrics for Prometheus", response_class=Response)
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    add_refusals(app)
    app.add_middleware(Guard, api_key, limits.request_bytes)
    app.add_middleware(Measured, service.metrics, ("/", "/predict", "/invocations", "/classify"))
    return app


def _answering(service: Service) -> APIRouter:
    router, spec = APIRouter(route_class=JsonRoute), service.classifier.spec
    as_row = OutputRows(spec, table=False).row

    @router.post(
        "/classify",
        summary="The row that `efl predict` writes",
        response_model=schemas.Row | list[schemas.Row],
    )
    async def classify(body: schemas.ClassifyRequest, request: Request) -> Response:
        rows, is_batch = read_inputs(body.inputs, pair=spec.pair, flat_batch=True)
        replies = [as_row(answer) for answer in await service.ask(request, Question(), rows)]
        return _json(replies if is_batch else replies[0])

    @router.post("/predict", summary="Text Embeddings Inference's schema", response_model=Scores)
    @router.post("/invocations", include_in_schema=False)
    async def predict(body: schemas.PredictRequest, request: Request) -> Response:
        if body.inputs == [] or (isinstance(body.inputs, str) and not cell_text(body.inputs)):
            raise EmptyInput(400, f"inputs is empty. Send a body like {EXAMPLE}.")
        rows, is_batch = read_inputs(body.inputs, pair=spec.pair, flat_batch=False)
        question = service.question(None, "none" if body.raw_scores else None)
        replies = [ranked(answer, spec) for answer in await service.ask(request, question, rows)]
        return _json(replies if is_batch else replies[0])

    @router.post("/", summary="Hugging Face's inference schema", response_model=Scores)
    async def infer(body: schemas.InferenceRequest, request: Request) -> Response:
        parameters = body.parameters or schemas.Parameters.model_construct()
        task = read_task(parameters)
        asked = task or spec
        rows, _ = read_inputs(body.inputs, pair=asked.pair, flat_batch=True)
        question = service.question(
            task, "none" if body.raw_scores else parameters.function_to_apply
        )
        answers = await service.ask(request, question, rows)
        replies = [ranked(answer, asked, parameters.top_k) for answer in answers]
        # The clients expect one text's labels inside a list, but not its candidates, even
        # where they sent the text inside a list.
        return _json(replies[0] if task and len(rows) == 1 else replies)

    return router


def _json(body: object) -> Response:
    """Encodes a reply without FastAPI's encoder, which takes longer than a small model does."""
    return Response(json.dumps(body), media_type="application/json")


def _about(
    classifier: Classifier, name: str, limits: Limits, threshold: float | None
) -> dict[str, Any]:
    """Returns `/info`. The keys up to `version` are those of Text Embeddings Inference."""
    spec = classifier.spec
    labels = spec.labels or ("value",)
    numbering = {
        "id2label": {str(index): label for index, label in enumerate(labels)},
        "label2id": {label: index for index, label in enumerate(labels)},
    }
    return {
        "model_id": name,
        "served_model_name": name,
        "model_dtype": DTYPES[classifier.scorer.precision],
        "model_type": {"classifier": numbering},
        "max_client_batch_size": limits.request_texts,
        "max_concurrent_requests": limits.queue_texts,
        # No text is refused for its tokens, and a token takes at least a byte or a character.
        "max_input_length": limits.request_bytes,
        "max_batch_tokens": BATCH_CHARACTERS,
        "tokenization_workers": 1,
        "auto_truncate": True,
        "version": __version__,
        "kind": spec.kind,
        "pair": spec.pair,
        "labels": spec.labels,
        "descriptions": spec.descriptions,
        "value_range": spec.value_range,
        "threshold": threshold,
        "max_request_bytes": limits.request_bytes,
    }
