"""Check half-precision training on this machine's GPU, and time it against transformers.

It uses random weights of the size of RoBERTa-large or XLM-R large, and downloads nothing. It also
runs the recipes instant, fast and default. The exit status is 1 if one does not learn, or does not
agree with fp32.
"""

import argparse
import json
import os


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--precision", choices=("fp16", "bf16"), default="fp16")
    parser.add_argument("--family", choices=("roberta", "xlm-roberta"), default="roberta")
    parser.add_argument("--compile", action="store_true", help="also time torch.compile")


def run(args: argparse.Namespace) -> None:
    import torch

    from efl_fairseq.errors import UserError

    if not torch.cuda.is_available():
        raise UserError("This check needs a CUDA GPU, and torch finds none. Run it where one is.")

    # transformers would fetch kernels, and cached features would shorten the timings.
    os.environ.update(USE_HUB_KERNELS="0", EFL_FEATURE_CACHE_GB="0")

    from efl_fairseq.benchmarks.speed.gpu_check import VOCABULARIES, Size, check
    from efl_fairseq.network.device import describe_hardware

    report = check(
        Size(vocabulary=VOCABULARIES[args.family]), args.precision, "cuda", compile=args.compile
    )
    print(json.dumps({"hardware": describe_hardware(), **report}, indent=2))
    if not all(report["checks"].values()):
        raise SystemExit(1)
