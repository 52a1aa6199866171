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

from efl_fairseq.benchmarks.settings import expand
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
    from efl_fairseq.benchmarks import paper, report, suite
    from efl_fairseq.benchmarks.results import Result, find_result
    from efl_fairseq.benchmarks.splits import locate

    sweeps = paper.sweeps()
    # Without --data, a folder that has a sweep's name is a task.
    named = [
        name for name in args.names if name in sweeps and (args.data or not Path(name).exists())
    ]
    if named and not args.data:
        raise UserError("Say where the benchmarks' files are, with --data DIR.")
    if "table9" in named and not args.languages:
        raise UserError("table9 is scored on translations. Add --languages DIR.")
    names, places = locate([x for x in args.names if x not in named], args.data, args.languages)
    presets = [preset for name in named for preset in sweeps[name]]
    for name in names:
        usual_method = "default" if name in places.tasks else "efl"
        presets.append({"benchmark": [name], "method": [usual_method]})
    chosen = grid(args) | {"seed": range(1, args.seeds + 1)}
    runs = [run for preset in presets for run in expand(default_grid(args) | preset | chosen)]
    if args.dry_run:
        for settings in dict.fromkeys(runs):
            if not find_result(args.output, settings):
                print(settings.name)
        return

    from efl_fairseq.benchmarks.protocol import sweep

    outcomes = list(sweep(runs, places, args.output, args.shard))
    results = [outcome for outcome in outcomes if isinstance(outcome, Result)]
    tables: list[str | None] = []
    if published := [result for result in results if not result.settings.is_own_task]:
        tables.append(report.summary_table(published))
    if on_tasks := [result for result in results if result.settings.is_own_task]:
        tables += [suite.tasks_table(on_tasks, on_tasks), suite.means_table(on_tasks)]
    print("\n\n".join(filter(None, tables)))
    if failures := [outcome for outcome in outcomes if isinstance(outcome, UserError)]:
        raise UserError(f"{len(failures)} of {len(outcomes)} runs failed, first {failures[0]}")
