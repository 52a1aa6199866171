"""Label a sheet in the browser, with a model that suggests and learns as you go.

Answers are kept in PROJECT, and DATA is never changed. To go on later, run the same command, or
`efl label PROJECT`. Finishing writes a model folder and a labelled copy of the sheet.
"""

import argparse
import logging
import shlex
import socket
import threading
import webbrowser
from contextlib import closing, suppress
from pathlib import Path

from efl_fairseq.cli import arguments
from efl_fairseq.cli.file_flags import add_reading_arguments, read_options
from efl_fairseq.corpus.cells import counted
from efl_fairseq.errors import UserError, listed
from efl_fairseq.labelling import database
from efl_fairseq.labelling.project import Project, is_project
from efl_fairseq.labelling.sheet import read_content, read_sheet
from efl_fairseq.tables.readers import ReadOptions
from efl_fairseq.training.options import Options

logger = logging.getLogger(__name__)

# The same each time, so that a tab that was left open finds the project again.
USUAL_PORT = 8765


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
    from efl_fairseq.labelling.app import make_app
    from efl_fairseq.labelling.finisher import Finisher
    from efl_fairseq.labelling.loop import Loop
    from efl_fairseq.serving import listening

    if args.embedder == "none":
        raise UserError("Suggestions need an embedder. Name one, or leave out --embedder.")
    with _listen(args.port) as listener, closing(open_project(args)) as project:
        url, options = listening.url_of(listener), model_options(args, project)
        labelled = f"{len(project.state.labelled):,}"
        logger.info("%s, %s labelled.", counted(len(project.rows), "text"), labelled)
        with closing(Loop(project, options)) as loop, closing(Finisher(loop)) as finisher:
            app = make_app(loop, finisher)
            print(f"Label at {url}/ (Ctrl-C stops)", flush=True)
            if not args.no_browser:
                # A browser that lives in the terminal does not return until it is closed.
                threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
            listening.run(app, listener)
        logger.info(
            "Your answers are saved. To go on: efl label %s", shlex.quote(str(project.path))
        )


def _listen(port: int | None) -> socket.socket:
    from efl_fairseq.serving.listening import LOOPBACK, listen

    if port is None:
        with suppress(UserError):
            return listen(LOOPBACK, USUAL_PORT)
    return listen(LOOPBACK, port or 0)


def model_options(args: argparse.Namespace, project: Project) -> Options:
    """Embedders cannot tell whether one text follows from another, so pairs get entailment."""
    recipe = args.recipe or ("instant" if project.layout.pair or args.model else "fast")
    return Options(recipe, args.model, args.embedder, device=args.device)


def open_project(args: argparse.Namespace) -> Project:
    arguments.check_input(args.data)
    named = dict.fromkeys(args.classes, "") | arguments.descriptions(args)
    options, path = read_options(args), args.output or args.data
    is_new = not is_project(path)
    if is_project(args.data):
        if not (path.exists() and path.samefile(args.data)):
            raise UserError(f"{args.data} is a project already. Leave out -o to go on with it.")
    elif args.output is None:
        raise UserError(f"Name a file for your answers: -o {args.data.resolve().stem}.efl")
    elif is_new:
        database.check_vacant(path)
        sheet = read_sheet(args.data, options, named, labels=not args.no_labels)
        for warning in sheet.warnings:
            logger.warning(warning)
        if columns := sheet.layout.label_columns:
            logger.info("Took in the labels under %s. --no-labels does not.", listed(columns))
        database.create(path, sheet)
    project = Project(path)
    try:
        if not is_new:
            _check_same(project, args.data, options)
        project.describe(named)
    except UserError:
        project.close()
        if is_new:
            path.unlink()
        raise
    return project


def _check_same(project: Project, data: Path, options: ReadOptions) -> None:
    cure = f"Go on with `efl label {project.path}`, or start anew with another -o."
    if not is_project(data) and database.digest(read_content(data, options)) != project.digest:
        raise UserError(f"{project.path} was not made from {data} as it is now. {cure}")
    if options not in (ReadOptions(), project.layout.options):
        raise UserError(f"{project.path} was made with other reading flags. {cure}")
