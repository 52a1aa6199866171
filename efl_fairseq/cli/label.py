"""Label a sheet in the browser, with a model that suggests and learns as you go.

Answers are kept in PROJECT, and DATA is never changed. To go on later, run the same command, or
`efl label PROJECT`. Finishing writes a model folder and a labelled copy of the sheet.
"""

import argparse
import logging
import secrets
import shlex
import socket
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from efl_fairseq.cli import arguments
from efl_fairseq.cli.file_flags import add_reading_arguments, read_options
from efl_fairseq.corpus.cells import counted
from efl_fairseq.errors import UserError
from efl_fairseq.files import workspace_for
from efl_fairseq.labelling.project import is_project, open_project
from efl_fairseq.training.options import Options

if TYPE_CHECKING:
    from fastapi import FastAPI

    from efl_fairseq.labelling.loop import Loop

logger = logging.getLogger(__name__)

# The same each time, so that an SSH tunnel and the browser's settings for the page stay valid.
USUAL_PORT = 8765


class Session(NamedTuple):
    """An open project, and the application that serves it. `workspace` is a private folder."""

    loop: "Loop"
    app: "FastAPI"
    token: str
    workspace: Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="a table or a folder of texts, or a PROJECT")
    add("-o", "--output", type=Path, metavar="PROJECT", help="the file that keeps your answers")
    arguments.add_description_arguments(parser)
    add(
        "--class",
        dest="classes",
        action="append",
        default=[],
        metavar="NAME",
        help="a class without a description; classes can also be named on the page",
    )
    add("--no-labels", action="store_true", help="do not take in the labels that DATA has")
    add("--port", type=int, metavar="N", help=f"0 for any (default: {USUAL_PORT}, if it is free)")
    add("--no-browser", action="store_true", help="only print the page's address")
    add(
        "--recipe",
        choices=("fast", "instant"),
        help="what makes the suggestions: embedders alone, or also entailment, which is slower "
        "and more accurate (default: fast, and instant for pairs)",
    )
    add(
        "--embedder",
        default="auto",
        metavar="NAME|DIR",
        help="the sentence encoder behind the suggestions (default: by the texts' language)",
    )
    add("--model", metavar="NAME|DIR", help="the entailment model, for recipes that have one")
    arguments.add_device_argument(parser)
    add_reading_arguments(parser, labelled=True)


def run(args: argparse.Namespace) -> None:
    from efl_fairseq.serving import listening

    with _listen(args.port) as listener, open_session(args) as session:
        project = session.loop.project
        labelled = f"{len(project.state.labelled):,}"
        logger.info("%s, %s labelled.", counted(len(project.rows), "text"), labelled)
        url = f"{listening.url_of(listener)}/?token={session.token}"
        print(f"Label at {url} (Ctrl-C stops)", flush=True)
        if not args.no_browser:
            _open_browser(url, session.workspace / "open.html")
        listening.run(session.app, listener)
    logger.info("Your answers are saved. To go on: efl label %s", shlex.quote(str(project.path)))


@contextmanager
def open_session(args: argparse.Namespace) -> Iterator[Session]:
    from efl_fairseq.labelling.app import make_app
    from efl_fairseq.labelling.final_training import Finisher
    from efl_fairseq.labelling.loop import Loop

    if args.embedder == "none":
        raise UserError("Suggestions need an embedder. Name one, or leave out --embedder.")
    path, token = _project_path(args), secrets.token_hex(24)
    classes = dict.fromkeys(args.classes, "") | arguments.descriptions(args)
    project = open_project(args.data, path, read_options(args), classes, labels=not args.no_labels)
    # Embedders cannot tell whether one text follows from another, so pairs get entailment.
    recipe = args.recipe or ("instant" if project.state.layout.pair or args.model else "fast")
    options = Options(recipe, args.model, args.embedder, device=args.device)
    with (
        closing(project),
        workspace_for(path) as workspace,
        closing(Loop(project, options)) as loop,
        closing(Finisher(loop, workspace)) as finisher,
    ):
        yield Session(loop, make_app(loop, finisher, token), token, workspace)


def _project_path(args: argparse.Namespace) -> Path:
    arguments.check_input(args.data)
    path = args.output or args.data
    if is_project(args.data):
        if not (path.exists() and path.samefile(args.data)):
            raise UserError(f"{args.data} is a project already. Leave out -o to go on with it.")
    elif args.output is None:
        raise UserError(f"Name a file for your answers: -o {args.data.resolve().stem}.efl")
    return path


def _listen(port: int | None) -> socket.socket:
    from efl_fairseq.serving.listening import LOOPBACK, listen

    if port is None:
        with suppress(UserError):
            return listen(LOOPBACK, USUAL_PORT)
    return listen(LOOPBACK, port or 0)


def _open_browser(url: str, page: Path) -> None:
    """Goes by way of a private page, since other users can read a browser's command line."""
    page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={url}">')
    # A browser that lives in the terminal does not return until it is closed.
    threading.Thread(target=webbrowser.open, args=(page.as_uri(),), daemon=True).start()
