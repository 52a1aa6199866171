"""Finds the command and runs it.

A command is a module with a docstring, `add_arguments(parser)` and `run(args)`. It imports torch
inside `run`, if at all. This file imports next to nothing before `main` has begun, so that an early
Ctrl-C is caught too.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser
    from collections.abc import Sequence

GROUPS = {
    "everyday work": "check label train predict evaluate rank distill export convert push serve",
    "research": "binarize options recipe benchmark report speed gpu-check",
}
COMMANDS = [name for names in GROUPS.values() for name in names.split()]


def build_parser(names: Sequence[str] = COMMANDS) -> ArgumentParser:
    """Returns the parser of `efl`, with the commands in `names`."""
    import argparse
    from importlib import import_module

    from efl_fairseq import __version__
    from efl_fairseq.cli.process import Parser

    parser = Parser(
        prog="efl",
        usage="efl COMMAND ...",
        epilog="`efl COMMAND --help` shows a command's options.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"efl-fairseq {__version__}")
    commands = parser.add_subparsers(
        dest="command", required=True, metavar="COMMAND", prog="efl", help=argparse.SUPPRESS
    )
    summaries = {}
    for name in names:
        module = import_module(f"efl_fairseq.cli.{name.replace('-', '_')}")
        about = module.__doc__ or ""
        summaries[name] = about.partition("\n")[0]
        command = commands.add_parser(name, description=about, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    parser.description = _overview(summaries)
    return parser


def _overview(summaries: dict[str, str]) -> str:
    """Lists the commands by group, which argparse cannot do."""
    lines = ["Text classifiers from a few labelled rows, by entailment."]
    for title, names in GROUPS.items():
        lines.append(f"\n{title}:")
        lines += [f"  {name:<11}{summaries[name]}" for name in names.split() if name in summaries]
    return "\n".join(lines)


def main(argv: Sequence[str] | None = None) -> None:
    """Runs the command that `argv` names, or else the one on the process's command line."""
    try:
        from efl_fairseq.cli.process import command_process, named_paths
        from efl_fairseq.files import as_private_as

        words = list(sys.argv[1:] if argv is None else argv)
        with command_process():
            # A command starts sooner if the others are not imported.
            names = [name for name in words[:1] if name in COMMANDS] or COMMANDS
            args = build_parser(names).parse_args(words)
            # Models, logs, plots and work folders may all hold the user's texts.
            with as_private_as(named_paths(args)):
                args.run(args)
    except KeyboardInterrupt as stop:
        print("Stopped.", file=sys.stderr)
        raise SystemExit(getattr(stop, "status", 130)) from None
