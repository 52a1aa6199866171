"""Run benchmarks by the paper's protocol, and store each run's result.

A NAME is a benchmark, or one of the paper's sweeps: claims, table1, table3 to table9, figure2 to
figure4. It may also be a catalogue entry of your own (FILE.toml), a task folder with train.csv,
test.csv and perhaps about.json, or a folder of such tasks. Those run the default recipe.
--method, --k, --model, --description and --source may be repeated, to sweep them. A run that is
already in RESULTS is skipped.
"""

import argparse
import re
from pathlib import Path

from efl_fairseq.cli.arguments import positive
from efl_fairseq.cli.run_arguments import add_run_arguments, default_grid, grid
from efl_fairseq.errors import UserError


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 1/4")
    return int(match[1]), int(match[2])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="+", metavar="NAME")
    add("--data", type=Path, metavar="DIR", help="has a folder for each named benchmark")
    add("-o", "--output", type=Path, default=Path("results"), metavar="RESULTS")
    add("--seeds", type=positive, default=5, metavar="N", help="splits 1 to N (default: 5)")
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="run the I-th of N shares")
    add("--dry-run", action="store_true", help="list the runs that are still to do")
    add_run_arguments(parser, sweep=True)


def run(args: argparse.Namespace) -> None:
    from efl_fairseq.benchmarks import catalogue, folders, plans
    from efl_fairseq.benchmarks.results import result_file
    from efl_fairseq.benchmarks.splits import Places

    sweeps, runs = plans.paper_grids(), []
    chosen = grid(args) | {"seed": list(range(1, args.seeds + 1))}
    # A name keeps its meaning beside a folder of that name, which may well hold its data.
    known = {*sweeps, *catalogue.names()}
    named = [n for n in args.names if (args.data and n in known) or not Path(n).exists()]
    own = folders.find([Path(name) for name in args.names if name not in named])
    for name in named:
        for preset in sweeps.get(name, [{"benchmark": [name]}]):
            runs += plans.expand({**default_grid(args), **preset, **chosen})
    runs += plans.expand({"benchmark": list(own), "method": ["default"], **chosen})
    if not args.data and (named or not all(map(Path.is_dir, own.values()))):
        raise UserError("Say where the benchmarks' files are, with --data DIR.")
    if "table9" in args.names and not args.languages:
        raise UserError("table9 is scored on translations. Add --languages DIR.")
    if args.dry_run:
        for settings in dict.fromkeys(runs):
            if not result_file(args.output, settings).exists():
                print(settings.name)
        return

    from efl_fairseq.benchmarks.suite import suite_table
    from efl_fairseq.benchmarks.summary import summary_table
    from efl_fairseq.benchmarks.sweep import sweep

    places = Places(args.data or Path(), args.languages, own)
    results = list(sweep(runs, places, args.output, args.shard))
    if named:
        print(summary_table(r for r in results if r.settings.benchmark not in own))
    if own:
        print(suite_table(r for r in results if r.settings.benchmark in own))
