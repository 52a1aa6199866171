"""Checks each request before its route, shapes the errors, and keeps the metrics."""

import json
import time
from collections.abc import Callable, Coroutine
from hmac import compare_digest
from typing import Any, get_type_hints

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from pydantic import BaseModel, ValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from efl_fairseq.errors import UserError

# nginx's status for a client that left. Only the metrics see it.
CLIENT_LEFT = 499
# Errors have the shape and the types of Text Embeddings Inference's.
ERROR_TYPES = {424: "Backend", 429: "Overloaded", 503: "Unhealthy"}
EXAMPLE = '{"inputs": "Some text."}'
# From a small embedder on a GPU to entailment over a long text on a CPU.
SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
TEXTS = (1, 2, 4, 8, 16, 32, 64)


class EmptyInput(HTTPException):
    """A request has nothing to classify, for which TEI has an error type."""


def refusal(error: HTTPException) -> JSONResponse:
    """Returns the reply for an error."""
    usual = "Empty" if isinstance(error, EmptyInput) else "Validation"
    kind = ERROR_TYPES.get(error.status_code, usual)
    body = {"error": error.detail, "error_type": kind}
    return JSONResponse(body, error.status_code, error.headers)


async def _refuse(request: Request, error: Exception) -> JSONResponse:
    return refusal(error if isinstance(error, HTTPException) else HTTPException(422, str(error)))


def add_refusals(app: FastAPI) -> None:
    """Makes the application answer each kind of mistake with a `refusal`."""
    for kind in (HTTPException, UserError):
        app.add_exception_handler(kind, _refuse)


class JsonRoute(APIRoute):
    """Calls a function that takes a `body` and the `request`, and returns a whole response.

    FastAPI still describes it, but its general way to call one costs more than all our own code.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        endpoint, schema = self.endpoint, get_type_hints(self.endpoint)["body"]

        async def handle(request: Request) -> Response:
            response: Response = await endpoint(await _read_body(request, schema), request)
            return response

        return handle


async def _read_body(request: Request, schema: type[BaseModel]) -> BaseModel:
    """Returns the body, or an error that names its first fault and repeats nothing of it."""
    try:
        return schema.model_validate(json.loads(await request.body() or "null"))
    except ClientDisconnect:
        raise HTTPException(CLIENT_LEFT, "The client left.") from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at character {error.pos}"
        status, message = 400, f"The body is not JSON: {cause}. Send one like {EXAMPLE}."
    except ValidationError as error:
        fault = error.errors()[0]
        status, message = 422, f"The body must be a JSON object, like {EXAMPLE}."
        if fault["loc"]:
            message = f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}."
    except (ValueError, RecursionError):
        status, message = 400, f"The body is not JSON in UTF-8, like {EXAMPLE}."
    raise HTTPException(status, message)


class Guard:
    """Checks a request's key, type and size before its body is read.

    The key protects the model and its labels. Probes, metrics and the manual need none.
    """

    def __init__(self, app: ASGIApp, api_key: str | None, most_bytes: int) -> None:
        self.app, self.api_key, self.most_bytes = app, api_key, most_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, posted = Headers(scope=scope), scope["method"] == "POST"
        try:
            if posted or scope["path"] == "/info":
                self._check_key(headers.get("authorization", ""))
            if posted:
                self._check_type(headers.get("content-type", ""))
                self._check_size(int(headers.get("content-length", 0)))
        except HTTPException as error:
            return await refusal(error)(scope, receive, send)
        received = 0

        async def counting() -> Message:
            """Counts the body's bytes, since one that comes in chunks does not state its length."""
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            self._check_size(received)
            return message

        await self.app(scope, counting, send)

    def _check_key(self, header: str) -> None:
        if self.api_key is None:
            return
        scheme, _, key = header.partition(" ")
        if scheme.lower() != "bearer" or not compare_digest(
            key.strip().encode(), self.api_key.encode()
        ):
            raise HTTPException(
                401,
                "The API key is missing or wrong. Send the header 'Authorization: Bearer KEY'.",
                {"WWW-Authenticate": "Bearer"},
            )

    def _check_type(self, header: str) -> None:
        # Another site's page cannot send this type, so it cannot set a local service to work.
        if header.partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "Send JSON, with the header 'Content-Type: application/json'.")

    def _check_size(self, size: int) -> None:
        if size > self.most_bytes:
            raise HTTPException(
                413,
                f"The body is past the limit of {self.most_bytes:,} bytes. Send less at once, or "
                "start the service with a higher --max-request-bytes.",
            )


class Metrics:
    """Holds what the service counts for Prometheus."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "efl_requests", "Requests, by route and status", ("route", "status"), registry=registry
        )
        self.request_seconds = Histogram(
            "efl_request_seconds", "Time to reply", ("route",), buckets=SECONDS, registry=registry
        )
        self.answers = Counter(
            "efl_answers", "Texts answered, by label_status", ("label_status",), registry=registry
        )
        self.queue_texts = Gauge(
            "efl_queue_texts", "Texts that wait for the model", registry=registry
        )
        self.batch_texts = Histogram(
            "efl_batch_texts", "Texts in a batch", buckets=TEXTS, registry=registry
        )
        self.batch_seconds = Histogram(
            "efl_batch_seconds", "The model's time for a batch", buckets=SECONDS, registry=registry
        )


class Measured:
    """Counts each POST. Unknown paths share one name, so that the series stay few."""

    def __init__(self, app: ASGIApp, metrics: Metrics, routes: tuple[str, ...]) -> None:
        self.app, self.metrics, self.routes = app, metrics, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self.app(scope, receive, send)
        route = scope["path"] if scope["path"] in self.routes else "other"
        began = time.perf_counter()

        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                self.metrics.requests.labels(route, message["status"]).inc()
                self.metrics.request_seconds.labels(route).observe(time.perf_counter() - began)
            await send(message)

        await self.app(scope, receive, counting)
