"""Run one benchmark once, and keep its model, predictions and metrics."""

import argparse
from dataclasses import replace
from pathlib import Path

from efl_fairseq.cli.arguments import seed
from efl_fairseq.cli.run_arguments import add_run_arguments, default_grid, grid
from efl_fairseq.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a benchmark")
    parser.add_argument("data", type=Path, metavar="DATA_DIR", help="its files, as published")
    parser.add_argument("output", type=Path, metavar="OUT_DIR")
    parser.add_argument("--seed", type=seed, default=1, metavar="N")
    add_run_arguments(parser, sweep=False)


def run(args: argparse.Namespace) -> None:
    from efl_fairseq.benchmarks.plans import expand
    from efl_fairseq.benchmarks.splits import Places
    from efl_fairseq.benchmarks.sweep import begun, run_recipe

    runs = expand(
        {"benchmark": [args.name], "seed": [args.seed], **default_grid(args), **grid(args)}
    )
    if not runs:
        raise UserError("The source is the benchmark itself. Name another.")
    settings, earlier = runs[0], begun(args.output)
    # A run goes on with the negatives that it began with.
    if earlier and "negatives" not in args:
        same = earlier == replace(settings, negatives=earlier.negatives)
        settings = earlier if same else settings
    run_recipe(settings, Places(args.data, args.languages), args.output)
    print((args.output / "metrics.json").read_text(encoding="utf-8"), end="")
