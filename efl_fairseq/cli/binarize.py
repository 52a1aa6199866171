"""Turn labelled files into the data folder that fairseq-train reads."""

import argparse
import logging
from pathlib import Path

from efl_fairseq.cli import arguments
from efl_fairseq.cli.file_flags import add_reading_arguments, read_options
from efl_fairseq.corpus.descriptions import make_spec
from efl_fairseq.corpus.sampling import draw_shots
from efl_fairseq.errors import UserError, listed
from efl_fairseq.tables.readers import read_labelled
from efl_fairseq.zoo.names import DEFAULT

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="the training rows")
    arguments.add_output(parser, "BIN")
    add("--valid", type=Path, metavar="FILE", help="rows for fairseq's validation")
    add("--test", type=Path, metavar="FILE", help="rows for fairseq-validate --valid-subset test")
    arguments.add_description_arguments(parser)
    add("--template", help="describes the other labels from their names, such as 'It is {}.'")
    add("--model", default=DEFAULT, metavar="NAME|DIR", help="whose vocabulary to use")
    add("--k", type=arguments.positive, metavar="N", help="draw this many rows a class, not all")
    add("--seed", type=arguments.seed, default=1, metavar="N", help="of the draw")
    add_reading_arguments(parser, labelled=True)


def run(args: argparse.Namespace) -> None:
    data = read_labelled(args.data, read_options(args))
    given, warnings = arguments.descriptions(args), data.warnings
    spec = make_spec(data, given, template=args.template, lone_description=True)
    rows = draw_shots(data.examples, spec, args.k, args.seed) if args.k else data.examples
    splits = {"train": rows}
    columns = data.text_columns, data.pair_column
    for name, path in (("valid", args.valid), ("test", args.test)):
        if path:
            split = read_labelled(path, read_options(args), spec=spec, columns=columns)
            if new := [label for label in split.labels if label not in spec.labels]:
                raise UserError(f"Only {path} has {listed(new)}. Give each a --describe.")
            splits[name], warnings = split.examples, warnings + split.warnings
    for warning in warnings:
        logger.warning(warning)

    from efl_fairseq.plugin.binarized import binarize, check_output
    from efl_fairseq.zoo.resolve import resolve

    check_output(args.output, overwrite=args.overwrite)
    about = {"data": args.data.resolve().name, "pair_column": data.pair_column}
    about |= {"text_columns": data.text_columns or None}
    tokenizer = resolve(args.model).tokenizer()
    binarize(args.output, spec, splits, tokenizer, about, overwrite=args.overwrite)
    print(f"Saved {args.output}: " + ", ".join(f"{len(r)} {n} rows" for n, r in splits.items()))
