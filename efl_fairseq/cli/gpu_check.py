"""Check half-precision training on this machine's GPU, and time it against transformers.

It uses random weights of a large model's size, and downloads nothing. It also runs the recipes
instant, fast and default. Each check is reported on standard error as it ends, and the whole report
is then printed as JSON. The exit status is 1 if a model does not learn, or disagrees with fp32.
"""

import argparse
import json
import os
import sys
from typing import Any

from efl_fairseq.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--precision", choices=("fp16", "bf16"), default="fp16")
    families = ("roberta", "xlm-roberta", "deberta")
    add("--family", choices=families, help="default: roberta, and then deberta")
    add("--compile", action="store_true", help="also time torch.compile")


def run(args: argparse.Namespace) -> None:
    import torch

    if not torch.cuda.is_available():
        raise UserError("This check needs a CUDA GPU, and torch finds none. Run it where one is.")

    # transformers would fetch kernels, and cached features would shorten the timings.
    os.environ.update(USE_HUB_KERNELS="0", EFL_FEATURE_CACHE_GB="0")

    from efl_fairseq.network.device import describe_hardware

    report = {"hardware": describe_hardware(), **_report(args.family or "roberta", args)}
    if not args.family:
        report["deberta"] = deberta = _report("deberta", args)
        report["checks"] |= {f"deberta_{name}": ok for name, ok in deberta.pop("checks").items()}
    print(json.dumps(report, indent=2))
    if not all(report["checks"].values()):
        raise SystemExit(1)


def _report(family: str, args: argparse.Namespace) -> dict[str, Any]:
    """Runs one family's checks and gathers their findings, showing each as it comes."""
    from efl_fairseq.benchmarks.speed.gpu_check import Size, check

    report: dict[str, Any] = {}
    for findings in check(family, Size(), args.precision, "cuda", compile=args.compile):
        for key, value in findings.items():
            report[key] = report.get(key, {}) | value if isinstance(value, dict) else value
        checks = findings.pop("checks", {}).items()
        verdict = ", ".join(f"{name} {'passed' if ok else 'FAILED'}" for name, ok in checks)
        print(f"{family}: {verdict or 'timed'} {json.dumps(findings)}", file=sys.stderr, flush=True)
    return report
