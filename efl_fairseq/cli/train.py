"""Train a model on a file of labelled texts.

Give --model the folder of an earlier model to continue it with new rows or labels. If training
is stopped, the same command picks it up.
"""

import argparse
import logging
from pathlib import Path

from efl_fairseq.cli import arguments
from efl_fairseq.cli.check import summary
from efl_fairseq.cli.reading import add_reading_arguments, read_options
from efl_fairseq.corpus.describing import TEMPLATE
from efl_fairseq.corpus.readers import read_labelled
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.training.recipes import RECIPES
from efl_fairseq.zoo.names import DEFAULT

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "data",
        type=Path,
        metavar="DATA",
        help="a table of texts and labels, or a folder of classes",
    )
    arguments.add_output(parser, "MODEL")
    arguments.add_description_arguments(parser)
    add("--template", help=f"describes the other labels from their names (default: {TEMPLATE})")
    add("--model", default=DEFAULT, metavar="NAME|DIR", help=f"where to start (default: {DEFAULT})")
    add("--recipe", choices=RECIPES, default="default")
    add("--seed", type=arguments.seed, default=1, metavar="N")
    add(
        "--max-rows", type=arguments.positive, metavar="N", help="train on this many (default: 256)"
    )
    add("--max-minutes", type=arguments.amount, metavar="N", help="train on as many rows as fit")
    add("--epochs", type=arguments.positive, metavar="N", help="in place of the recipe's")
    add("--learning-rate", type=arguments.amount, metavar="X", help="in place of the recipe's")
    arguments.add_device_argument(parser)
    add_reading_arguments(parser, labelled=True)


def run(args: argparse.Namespace) -> None:
    given = arguments.descriptions(args)
    data = read_labelled(args.data, read_options(args))
    logger.info(summary(data))
    for warning in data.warnings:
        logger.warning(warning)

    from efl_fairseq.training.continuing import specify
    from efl_fairseq.training.fit import Request, fit
    from efl_fairseq.zoo.folder import ModelFolder

    data, spec = specify(data, given, args.template, model=args.model, recipe=args.recipe)
    _show(spec)
    request = Request(
        model=args.model,
        recipe=args.recipe,
        seed=args.seed,
        max_rows=args.max_rows,
        max_minutes=args.max_minutes,
        epochs=args.epochs,
        learning_rate=args.learning_rate,
        device=args.device,
        about={"data": args.data.resolve().name},
    )
    fit(data, spec, args.output, request, progress=True, overwrite=args.overwrite)
    if scores := dict(ModelFolder.open(args.output).manifest.about.get("held_out", {})):
        rows = scores.pop("rows")
        figures = ", ".join(f"{name} {value:.3f}" for name, value in scores.items())
        print(f"On {rows} rows that it did not train on: {figures}")
    print(f"Saved the model. Next: efl predict {args.output} FILE")


def _show(spec: TaskSpec, most: int = 20) -> None:
    if spec.is_inference and spec.labels:
        logger.info("%r is read as: the text entails its second text.", spec.labels[-1])
    elif spec.descriptions:
        named = list(zip(spec.labels or ("high",), spec.descriptions, strict=True))
        lines = [f"  {label}: {text}" for label, text in named[:most]]
        more = [f"  and {len(named) - most} more"] if len(named) > most else []
        logger.info("\n".join(["Descriptions (--describe LABEL=TEXT sets one):", *lines, *more]))
