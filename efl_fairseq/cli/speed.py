"""Time prediction and training against other libraries, on the same checkpoint and real texts.

The parts: `peers` (the transformers pipeline and ONNX Runtime), `accuracy` (what one pass and int8
cost), `scaling` (more rows and more labels) and `training` (stock fairseq). Run it on a quiet
machine.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from efl_fairseq.cli.arguments import positive
from efl_fairseq.zoo.names import DEFAULT, NAMED

PARTS = ("peers", "accuracy", "scaling", "training")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", type=Path, required=True, metavar="DIR", help="has sst2/, agnews/ and banking77/")
    add("--only", choices=PARTS, action="append", help="run this part; may be repeated")
    add("--model", default=DEFAULT, metavar="NAME|DIR", help="in the Hugging Face layout")
    add("--rows", type=positive, metavar="N", help="default: 48, and 400 for accuracy")
    add("--rounds", type=positive, default=3, metavar="N", help="turns that each peer takes")


def run(args: argparse.Namespace) -> None:
    from efl_fairseq.benchmarks.speed import comparisons
    from efl_fairseq.network.device import describe_hardware

    model, rows = NAMED.get(args.model, args.model), args.rows
    parts = {
        "peers": lambda: comparisons.against_peers(model, args.data, rows or 48, args.rounds),
        "accuracy": lambda: comparisons.accuracy(model, args.data, rows or 400),
        "scaling": lambda: comparisons.scaling(model, args.data, rows or 48),
        "training": lambda: comparisons.against_stock(model, args.data),
    }
    report: dict[str, Any] = {"model": model, "hardware": describe_hardware()}
    print(json.dumps(report | {name: parts[name]() for name in args.only or PARTS}, indent=2))
