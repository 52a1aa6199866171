"""Write the results page: the paper's figures beside ours, and the suite's table.

The tables go to standard output and to RESULTS/README.md, and the pictures beside it.
"""

import argparse
from pathlib import Path

from efl_fairseq.errors import UserError
from efl_fairseq.files import write_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", type=Path, metavar="RESULTS", help="from `efl benchmark`")


def run(args: argparse.Namespace) -> None:
    from efl_fairseq.benchmarks.plots import draw_all
    from efl_fairseq.benchmarks.report import SIGNATURE, Report
    from efl_fairseq.benchmarks.results import read_all

    report, page = Report(read_all(args.results)), args.results / "README.md"
    if page.exists() and SIGNATURE.encode() not in page.read_bytes():
        raise UserError(f"{page} was not written by this command. Move it first.")
    text = report.markdown(draw_all(report, args.results))
    write_text(page, text)
    print(text, end="")
