"""Declares and checks the arguments that several commands share."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING

from efl_fairseq.corpus.spec import Kind
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import read_descriptions

if TYPE_CHECKING:
    from efl_fairseq.classifier.classifier import Classifier


def positive(text: str) -> int:
    """Parses a whole number of 1 or more."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def amount(text: str) -> float:
    """Parses a finite number above 0."""
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)


def share(text: str) -> float:
    """Parses a number from 0 to 1."""
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")
    return float(text)


def seed(text: str) -> int:
    """Parses a seed that every random generator accepts."""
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
        help="a sentence that is true of texts with this label",
    )
    parser.add_argument(
        "--descriptions", type=Path, metavar="FILE", help="a file of labels and their descriptions"
    )


def candidates(args: argparse.Namespace) -> dict[str, list[str]]:
    """Returns each label's descriptions. A label's flags replace what the file says of it."""
    from_file = read_descriptions(args.descriptions) if args.descriptions else {}
    typed: dict[str, list[str]] = {}
    for item in args.describe:
        label, _, text = (part.strip() for part in item.partition("="))
        if not label or not text:
            raise UserError(f'--describe {item!r} is not LABEL=TEXT. Try "spam=This is spam."')
        if text not in typed.setdefault(label, []):
            typed[label].append(text)
    return from_file | typed


def descriptions(args: argparse.Namespace) -> dict[str, str]:
    """Returns one description for each described label, and refuses several."""
    described = candidates(args)
    if several := [label for label, texts in described.items() if len(texts) > 1]:
        raise UserError(
            f"The label {several[0]!r} is described twice. Keep one; `efl rank` helps to choose."
        )
    return {label: texts[0] for label, texts in described.items()}


def add_kind_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kind",
        choices=("classification", "multilabel"),
        help="for an untrained checkpoint: one label for a text (the default), or any number",
    )


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        default="auto",
        help="auto (CUDA if there is one), cpu, cuda or, to predict, mps",
    )


def add_effort_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--effort",
        type=share,
        metavar="SHARE",
        help="the share of rows that entailment may read: 0 is the fastest, 1 the most accurate",
    )


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds MODEL, and the flags that `load_classifier` reads."""
    parser.add_argument("model", metavar="MODEL", help="a model folder, a zoo name or a Hub name")
    add_description_arguments(parser)
    add_device_argument(parser)
    parser.add_argument(
        "--precision",
        choices=("auto", "fp32", "fp16", "bf16", "int8"),
        default="auto",
        help="auto is fp16 on a GPU, and on a CPU the fastest that keeps the accuracy",
    )
    add_effort_argument(parser)
    parser.add_argument(
        "--passes",
        choices=("one", "separate"),
        help="one pass for all labels, or one for each (default: as the model was trained)",
    )
    parser.add_argument("--compile", action="store_true", help="use torch.compile")


def untrained_kind(args: argparse.Namespace) -> Kind:
    """Returns the kind of task where no model and no labels tell it."""
    return args.kind if args.kind in ("multilabel", "regression") else "classification"


def load_classifier(args: argparse.Namespace, *, mapped: bool = True) -> "Classifier":
    """Loads MODEL. A long command must not have it `mapped`, as its files may be written over."""
    given = descriptions(args)

    from efl_fairseq.classifier.loading import load

    return load(
        args.model,
        descriptions=given,
        kind=untrained_kind(args),
        needs_task=not getattr(args, "pair_column", None),
        device=args.device,
        precision=args.precision,
        one_pass=args.passes and args.passes == "one",
        compile=args.compile,
        mapped=mapped,
    ).with_effort(args.effort)


def check_input(path: Path) -> None:
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")


def check_apart(output: Path, model: str) -> None:
    """Refuses an output that would replace the model it is made from, or become part of it."""
    if Path(model).exists() and output.resolve().is_relative_to(Path(model).resolve()):
        raise UserError(f"{output} is the model's own folder, or inside it. Choose another place.")


def check_new_file(path: Path | None, *, overwrite: bool, source: Path | None) -> None:
    """Refuses an output that is the input, or that exists and may not be replaced."""
    if path is None or not path.is_file():
        return
    if source is not None and path.samefile(source):
        raise UserError(f"{path} is the input. Write to another file.")
    if not overwrite:
        raise UserError(f"{path} exists. Choose another name, or add --overwrite.")
