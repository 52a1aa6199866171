"""The page's server: its files, the requests that it makes, and the guard in front of them.

The requests are no public interface. Any user of the machine can reach the loopback address, and a
browser lets any site's page send requests to it, so the guard keeps both out. Each run has a token
of its own, which also keeps a tab that was left open from writing to another project.
"""

import re
import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Body, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from pydantic import BaseModel
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from efl_fairseq.errors import UserError
from efl_fairseq.labelling import views
from efl_fairseq.labelling.database import Held
from efl_fairseq.labelling.final_training import Finisher, Rule
from efl_fairseq.labelling.loop import Loop
from efl_fairseq.labelling.project import Conflict
from efl_fairseq.labelling.views import Json, Selection

_PAGE = Path(__file__).with_name("page")
# Not left to the system: Windows often takes .js for plain text, which a browser will not run.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# Any port, so that an SSH tunnel works. Any other name is one that a stranger has pointed here.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
# Far more than an answer with every one of 5,000 classes.
MAX_BODY_BYTES = 100_000
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
Id = Annotated[int, Body()]


class NewAnswer(BaseModel):
    row: int
    classes: list[int] | None
    source: Literal["blind", "suggested", "cleared"]
    replaces: int | None = None
    # The suggestion that was on show, if the page chose the row.
    shown: list[int] | None = None


class ClassChange(BaseModel):
    name: str | None = None
    description: str | None = None


def make_app(loop: Loop, finisher: Finisher, token: str) -> FastAPI:
    """Returns the application. Only a request with the token gets or changes any data."""
    app = FastAPI(openapi_url=None)
    app.add_middleware(Guard, token=token)
    for routes in (_reading(loop, finisher), _changing(loop), _finishing(finisher)):
        app.include_router(routes, prefix="/api")
    files = {path.name: path for path in _PAGE.iterdir() if path.suffix in _TYPES}

    @app.exception_handler(UserError)
    def refuse(request: Request, error: UserError) -> JSONResponse:
        status = {Conflict: 409, Held: 503}.get(type(error), 400)
        return JSONResponse({"error": str(error)}, status)

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> JSONResponse:
        return JSONResponse({"error": f"{error.errors()[0]['msg']}. Reload the page."}, 422)

    @app.get("/", response_model=None)
    @app.get("/{name}", response_model=None)
    def page(name: str = "index.html") -> FileResponse | JSONResponse:
        if name not in files:
            return JSONResponse({"error": "There is no such page."}, 404)
        return FileResponse(files[name], media_type=_TYPES[files[name].suffix])

    return app


def _reading(loop: Loop, finisher: Finisher) -> APIRouter:
    api = APIRouter()

    @api.get("/progress")
    def progress() -> Json:
        loop.notice()
        return views.progress(loop, finisher)

    @api.get("/next")
    def next_row(only_checks: bool = False) -> Json | None:
        pick = loop.next(only_checks)
        return views.card(loop, *pick) if pick else None

    @api.get("/rows/{row}")
    def one_row(row: int, check: bool = False) -> Json:
        loop.project.check_row(row)
        loop.catch_up()
        return views.card(loop, row, "check" if check else "opened")

    @api.get("/list")
    def some_rows(selection: Annotated[Selection, Query()]) -> Json:
        return views.listing(loop, finisher, selection)

    @api.get("/accuracy")
    def accuracy() -> Json:
        return views.accuracy_details(loop, finisher)

    return api


def _changing(loop: Loop) -> APIRouter:
    api, project = APIRouter(), loop.project

    @api.post("/answers")
    def answer(new: NewAnswer) -> Json:
        guess: Sequence[int] | None = new.shown
        if new.source == "blind" and new.replaces is None and (fit := loop.fit):
            guess = suggestion.classes if (suggestion := fit.suggest(new.row)) else None
        agreed = None if guess is None or new.classes is None else set(guess) == set(new.classes)
        return {"action": project.answer(new.row, new.classes, new.source, new.replaces, agreed)}

    @api.post("/answers/many")
    def accept(answers: dict[int, list[int]]) -> Json:
        action = project.accept(answers)
        return {"action": action, "row": action and project.state.actions[action][-1].row}

    @api.post("/undo")
    def undo(action: Id, row: Id) -> None:
        project.undo(action, row)

    @api.post("/flags")
    def flag(row: Id, flagged: Annotated[bool, Body()]) -> None:
        project.flag(row, flagged)

    @api.post("/classes")
    def add_class(new: ClassChange) -> Json:
        return {"id": project.add_class(new.name or "", new.description or "")}

    @api.post("/classes/{id}")
    def edit_class(id: int, change: ClassChange) -> None:
        project.edit_class(id, change.name, change.description)

    @api.post("/classes/{id}/merge")
    def merge_classes(id: int, into: Annotated[int, Body(embed=True)]) -> None:
        project.merge_classes(id, into)

    @api.post("/classes/{id}/remove")
    def remove_class(id: int) -> None:
        project.remove_class(id)

    @api.post("/classes/{id}/restore")
    def restore_class(id: int) -> None:
        project.restore_class(id)

    @api.post("/kind")
    def set_kind(
        kind: Annotated[Literal["classification", "multilabel"], Body(embed=True)],
    ) -> None:
        project.set_kind(kind)

    @api.post("/guidelines")
    def set_guidelines(text: Annotated[str, Body(embed=True)]) -> None:
        project.note("guidelines", text)

    @api.post("/label-column")
    def take_labels(column: Annotated[str | None, Body(embed=True)] = None) -> None:
        options = replace(project.state.layout.options, label_columns=(column,) if column else ())
        project.read_again(options)

    return api


def _finishing(finisher: Finisher) -> APIRouter:
    api = APIRouter(prefix="/finish")

    @api.post("/train")
    def train(recipe: Annotated[Literal["fast", "instant", "default"], Body(embed=True)]) -> None:
        finisher.train(recipe)

    @api.get("/review")
    def review(rule: Annotated[Rule, Query()]) -> Json:
        return finisher.review(rule).summary()

    @api.post("/write")
    def write(rule: Rule) -> None:
        finisher.write(rule)

    @api.post("/stop")
    def stop() -> None:
        finisher.stop()

    @api.get("/sheet")
    def download() -> FileResponse:
        if not (path := finisher.written("sheet")):
            raise UserError("There is no labelled sheet. Finish first.")
        return FileResponse(path, filename=path.name)

    return api


class Guard:
    """Refuses what does not come from this run's own page, and adds the security headers."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self.app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "http" and (refusal := self._refusal(Request(scope))):
            await JSONResponse({"error": refusal[1]}, refusal[0])(scope, receive, with_headers)
        else:
            await self.app(scope, receive, with_headers)

    def _refusal(self, request: Request) -> tuple[int, str] | None:
        headers, path = request.headers, request.scope["path"]
        host = headers.get("host", "").lower()
        if not _OWN_HOST.fullmatch(host):
            return 403, "Open this page at 127.0.0.1 or localhost."
        origin = f"http://{host}"
        # A link from elsewhere may open the page, which holds no data until it asks for it.
        is_page = (request.method, path) == ("GET", "/")
        is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if headers.get("origin", origin) != origin or (is_foreign and not is_page):
            return 403, "Only the project's own page may use it."
        # No cookie: a browser would send that to every other port of the machine too.
        token = request.query_params.get("token", "").encode()
        if path.startswith("/api") and not secrets.compare_digest(token, self._token.encode()):
            return 401, (
                "This tab is not of the project that is running now, so nothing is saved from it. "
                "Open the whole address that efl label printed, with its token."
            )
        if request.method == "POST":
            # Unlike a form, JSON cannot be sent across sites without asking first.
            if headers.get("content-type", "").partition(";")[0] != "application/json":
                return 415, "Send JSON."
            length = headers.get("content-length", "")
            if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
                return 413, "That is too long. Shorten it."
        return None
