"""The routes of `efl serve`."""

import json
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from efl_fairseq import __version__
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.reports.output_rows import OutputRows
from efl_fairseq.serving import schemas
from efl_fairseq.serving.answering import Answerer, Question, ranked
from efl_fairseq.serving.guard import Guard
from efl_fairseq.serving.inputs import read_inputs, read_task
from efl_fairseq.serving.limits import Limits
from efl_fairseq.serving.metrics import Measured
from efl_fairseq.serving.refusals import add_refusals
from efl_fairseq.serving.service import Service

REFUSALS = {
    400: "The body is not JSON",
    413: "Too many bytes or texts",
    415: "The content type is not application/json",
    422: "The body does not fit the schema or the model",
    424: "The model failed",
    429: "The queue is full",
}
DTYPES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16", "int8": "int8"}
Scores = list[schemas.Score] | list[list[schemas.Score]]


def build_app(
    classifier: Classifier,
    name: str,
    limits: Limits,
    *,
    threshold: float | None = None,
    api_key: str | None = None,
) -> FastAPI:
    answerer = Answerer(classifier, threshold)
    service = Service(answerer, limits)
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
    app.include_router(_answering(service, answerer), dependencies=keyed, responses=refusals)
    about = _about(classifier, name, limits, threshold)

    @app.get("/info", summary="The model and the limits", dependencies=keyed)
    async def info() -> dict[str, Any]:
        return about

    @app.get("/health", summary="Whether the service is up")
    @app.get("/", include_in_schema=False)
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", summary="Metrics for Prometheus", response_class=Response)
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    add_refusals(app)
    app.add_middleware(Guard, api_key, limits.request_bytes)
    app.add_middleware(Measured, service.metrics, ("/", "/predict", "/classify"))
    return app


def _answering(service: Service, answerer: Answerer) -> APIRouter:
    router, spec = APIRouter(), answerer.classifier.spec
    as_row = OutputRows(spec, table=False).row

    @router.post(
        "/classify",
        summary="The row that `efl predict` writes",
        response_model=schemas.Row | list[schemas.Row],
    )
    async def classify(body: schemas.ClassifyRequest, request: Request) -> Response:
        rows, is_batch = read_inputs(body.inputs, pair=spec.pair, flat_batch=True)
        found = [as_row(answer) for answer in await service.ask(request, Question(), rows)]
        return _json(found if is_batch else found[0])

    @router.post("/predict", summary="Text Embeddings Inference's schema", response_model=Scores)
    async def predict(body: schemas.PredictRequest, request: Request) -> Response:
        rows, is_batch = read_inputs(body.inputs, pair=spec.pair, flat_batch=False)
        question = answerer.question(None, "none" if body.raw_scores else None)
        found = [ranked(answer, spec) for answer in await service.ask(request, question, rows)]
        return _json(found if is_batch else found[0])

    @router.post("/", summary="Hugging Face's inference schema", response_model=Scores)
    async def infer(body: schemas.InferenceRequest, request: Request) -> Response:
        parameters = body.parameters or schemas.Parameters.model_construct()
        task = read_task(parameters)
        asked = task or spec
        rows, is_batch = read_inputs(body.inputs, pair=asked.pair, flat_batch=True)
        question = answerer.question(task, parameters.function_to_apply)
        answers = await service.ask(request, question, rows)
        found = [ranked(answer, asked, parameters.top_k) for answer in answers]
        # The clients expect one text's labels inside a list, but not its candidates.
        return _json(found[0] if task and not is_batch else found)

    return router


def _json(body: object) -> Response:
    """Past FastAPI's own encoder, which takes longer than a small model does."""
    return Response(json.dumps(body), media_type="application/json")


def _about(
    classifier: Classifier, name: str, limits: Limits, threshold: float | None
) -> dict[str, Any]:
    """The keys up to `version` are those of Text Embeddings Inference."""
    spec = classifier.spec
    labels = spec.labels or ("value",)
    numbering = {
        "id2label": {str(index): label for index, label in enumerate(labels)},
        "label2id": {label: index for index, label in enumerate(labels)},
    }
    return {
        "model_id": name,
        "model_dtype": DTYPES[classifier.scorer.precision],
        "model_type": {"classifier": numbering},
        "max_client_batch_size": limits.request_texts,
        "max_concurrent_requests": limits.queue_texts,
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
