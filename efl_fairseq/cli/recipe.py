"""Run one benchmark once, and keep its model, predictions and metrics.

NAME is a benchmark, a catalogue entry of your own (FILE.toml), or a task folder, which needs no
DATA_DIR. With --step, a script can run fairseq-train itself between the two steps.
"""

import argparse
import shlex
from pathlib import Path

from efl_fairseq.benchmarks.settings import expand
from efl_fairseq.cli.arguments import seed
from efl_fairseq.cli.run_arguments import add_run_arguments, default_grid, grid
from efl_fairseq.errors import UserError
from efl_fairseq.files import as_private_as


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help="a benchmark or a task folder")
    add("data", nargs="?", type=Path, metavar="DATA_DIR", help="its files, as published")
    add("output", type=Path, metavar="OUT_DIR")
    add("--seed", type=seed, default=1, metavar="N")
    add(
        "--step",
        choices=("binarize", "evaluate"),
        help="binarize writes OUT_DIR/bin, and prints what this run adds to the paper's "
        "fairseq-train options; evaluate scores OUT_DIR/model",
    )
    add_run_arguments(parser, sweep=False)


def run(args: argparse.Namespace) -> None:
    from efl_fairseq.benchmarks.splits import locate_one

    name, places = locate_one(args.name, args.data, args.languages)
    runs = expand({"benchmark": [name], "seed": [args.seed], **default_grid(args), **grid(args)})
    if not runs:
        raise UserError("The source is the benchmark itself. Name another.")

    from efl_fairseq.benchmarks import protocol

    # The folder keeps the rows, and a user's own may be private.
    with as_private_as([*places.tasks.values(), *places.task_files(name)]):
        if args.step == "binarize":
            print(shlex.join(protocol.binarize_recipe(runs[0], places, args.output)))
            return
        step = protocol.evaluate_recipe if args.step else protocol.run_recipe
        step(runs[0], places, args.output)
    print((args.output / protocol.METRICS).read_text(encoding="utf-8"), end="")
