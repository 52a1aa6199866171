"""Builds the web application of `efl serve`: its routes, and what it says of itself."""

import json
from concurrent.futures import Executor
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from efl_fairseq import __version__
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.corpus.cells import cell_text
from efl_fairseq.reports.output_rows import OutputRows
from efl_fairseq.serving import schemas
from efl_fairseq.serving.batching import BATCH_CHARACTERS, Limits
from efl_fairseq.serving.middleware import (
    EXAMPLE,
    EmptyInput,
    Guard,
    JsonRoute,
    Measured,
    add_refusals,
)
from efl_fairseq.serving.schemas import ranked, read_inputs, read_task
from efl_fairseq.serving.service import Question, Service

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
