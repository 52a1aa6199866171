"""Arguments that several commands share."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING

from efl_fairseq.corpus.readers import read_descriptions
from efl_fairseq.errors import UserError

if TYPE_CHECKING:
    from efl_fairseq.inference.predictor import Predictor


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def amount(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)


def seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**31 - 1}")
    return int(text)


def add_output(parser: argparse.ArgumentParser, metavar: str) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar=metavar)
    parser.add_argument("--overwrite", action="store_true", help=f"replace an existing {metavar}")


def add_description_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--describe",
        action="append",
        default=[],
        metavar="LABEL=TEXT",
        help="a sentence that is true of texts with this label; once for each label",
    )
    parser.add_argument(
        "--descriptions", type=Path, metavar="FILE", help="a file of labels and their descriptions"
    )


def descriptions(args: argparse.Namespace) -> dict[str, str]:
    found = read_descriptions(args.descriptions) if args.descriptions else {}
    typed: dict[str, str] = {}
    for item in args.describe:
        label, _, text = (part.strip() for part in item.partition("="))
        if not label or not text:
            raise UserError(f'--describe {item!r} is not LABEL=TEXT. Try "spam=This is spam."')
        if typed.setdefault(label, text) != text:
            raise UserError(f"The label {label!r} is described twice. Keep one description.")
    return found | typed


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device", default="auto", help="auto (a GPU if there is one), cpu or cuda"
    )


def add_predictor_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model folder, a zoo name or a Hub name")
    add_description_arguments(parser)
    add_device_argument(parser)
    parser.add_argument(
        "--precision",
        choices=("auto", "fp32", "fp16", "bf16", "int8"),
        default="auto",
        help="auto is fp32 on a CPU and fp16 on a GPU; int8 is for CPUs",
    )
    parser.add_argument(
        "--passes",
        choices=("one", "separate"),
        help="one pass for all labels, or one for each (default: as the model was trained)",
    )
    parser.add_argument("--compile", action="store_true", help="use torch.compile")


def load_predictor(args: argparse.Namespace) -> "Predictor":
    from efl_fairseq.inference.predictor import Predictor

    given = descriptions(args)
    return Predictor(
        args.model,
        descriptions=given,
        kind=args.kind if args.kind in ("multilabel", "regression") else "classification",
        needs_task=not args.pair_column,
        device=args.device,
        precision=args.precision,
        one_pass=args.passes and args.passes == "one",
        compile=args.compile,
    )


def check_new_file(path: Path | None, *, overwrite: bool, source: Path | None) -> None:
    if path is None or not path.is_file():
        return
    if source is not None and path.samefile(source):
        raise UserError(f"{path} is the input. Write to another file.")
    if not overwrite:
        raise UserError(f"{path} exists. Choose another name, or add --overwrite.")
