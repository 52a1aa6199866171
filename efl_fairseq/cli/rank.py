"""Rank candidate descriptions by how well each tells its label's rows from the rest.

Give a label several, with --describe or in a file. Nothing is trained. `efl train` takes the same
flags, and uses the best of each.
"""

import argparse
import json
import logging
from functools import partial
from pathlib import Path

from efl_fairseq.cli import arguments
from efl_fairseq.cli.file_flags import add_reading_arguments, read_options
from efl_fairseq.corpus.descriptions import make_spec
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import read_labelled
from efl_fairseq.training.recipes import RECIPES

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="the training rows")
    arguments.add_description_arguments(parser)
    judge = RECIPES["default"].entailment
    add("--model", default=judge, metavar="NAME|DIR", help=f"default: {judge}")
    add("--json", action="store_true", help="print each label's descriptions with their AUC")
    arguments.add_device_argument(parser)
    add_reading_arguments(parser, labelled=True)


def run(args: argparse.Namespace) -> None:
    candidates = arguments.candidates(args)
    if not candidates:
        raise UserError("There is nothing to rank. Give --describe LABEL=TEXT for each candidate.")
    data = read_labelled(args.data, read_options(args), training=True)
    for warning in data.warnings:
        logger.warning(warning)
    spec = make_spec(data, {label: texts[0] for label, texts in candidates.items()})

    from efl_fairseq.classifier.parts.opening import open_part
    from efl_fairseq.training import descriptions

    judge = partial(open_part, args.model, "entailment", args.device)
    ranking = descriptions.rank(judge, data.examples, spec, candidates, fewest=1)
    if args.json:
        print(json.dumps(descriptions.as_dict(ranking), indent=2))
    else:
        print(descriptions.as_text(ranking))
