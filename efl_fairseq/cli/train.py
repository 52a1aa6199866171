"""Train a model on files of labelled texts, or on a labelling project.

Give --model the folder of an earlier model to add rows or labels to what it knows. Of several
descriptions for a label, the best is used. With no DATA, it learns from descriptions and
--unlabelled alone. If training is stopped, the same command picks it up.
"""

import argparse
import json
import logging
from dataclasses import replace
from pathlib import Path

from efl_fairseq.cli import arguments
from efl_fairseq.cli.file_flags import add_reading_arguments
from efl_fairseq.cli.training_data import read_training_data
from efl_fairseq.corpus.descriptions import TEMPLATE
from efl_fairseq.errors import printable
from efl_fairseq.training.options import RECIPES, Options
from efl_fairseq.zoo.names import DEFAULT

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "data",
        nargs="*",
        type=Path,
        metavar="DATA",
        help="a table of texts and labels, a folder of classes, or a project of efl label",
    )
    arguments.add_output(parser, "MODEL")
    arguments.add_description_arguments(parser)
    add("--template", help=f"describes the other labels from their names (default: {TEMPLATE})")
    add(
        "--recipe",
        choices=RECIPES,
        help="instant tunes nothing, and takes seconds; fast has embedders alone, for many rows; "
        "blend and paper fine-tune the entailment model",
    )
    add(
        "--model",
        metavar="NAME|DIR",
        help=f"an entailment model, or an earlier model (default for English: {DEFAULT})",
    )
    add(
        "--embedder",
        default="auto",
        metavar="NAME|DIR",
        help="a sentence encoder, or none (default: by the language)",
    )
    add("--none-of-these", action="store_true", help="give no label to texts outside every class")
    add("--unlabelled", type=Path, metavar="FILE", help="more texts, without labels, to learn from")
    add("--no-keep-rows", action="store_true", help="leave the training rows out of MODEL")
    add("--json", action="store_true", help="print the estimate and doubtful rows as one object")
    add("--seed", type=arguments.seed, default=1, metavar="N")
    add(
        "--max-rows",
        type=arguments.positive,
        metavar="N",
        help="train on this many (default: 1,000; fast: 10,000; blend and paper: 256)",
    )
    add("--max-minutes", type=arguments.amount, metavar="N", help="train on as many rows as fit")
    add("--epochs", type=arguments.positive, metavar="N", help="for blend and paper")
    add("--learning-rate", type=arguments.amount, metavar="X", help="for blend and paper")
    arguments.add_device_argument(parser)
    add(
        "--precision",
        choices=("auto", "fp32", "fp16", "bf16"),
        default="auto",
        help="auto is fp16 on a GPU, and on a CPU the fastest that keeps the accuracy",
    )
    add_reading_arguments(parser, labelled=True)


def run(args: argparse.Namespace) -> None:
    same = ("model", "embedder", "epochs", "learning_rate", "seed", "max_rows", "max_minutes")
    options = Options(
        args.recipe or "default",
        **{name: getattr(args, name) for name in (*same, "device", "precision", "none_of_these")},
        candidates=arguments.candidates(args),
        progress=True,
        owns_process=True,
    )
    data, options = read_training_data(args, options)

    from efl_fairseq.classifier import storing
    from efl_fairseq.reports import training_summary
    from efl_fairseq.training.continue_model import inherited_recipe
    from efl_fairseq.training.job import work_folder
    from efl_fairseq.training.train import train
    from efl_fairseq.zoo.folder import LOG

    options = replace(options, recipe=args.recipe or inherited_recipe(args.model))
    keep = not args.no_keep_rows
    with work_folder(args.output, overwrite=args.overwrite) as work:
        made = train(data, replace(options, folder=work), args.template)
        storing.save(made, args.output, overwrite=args.overwrite, keep_rows=keep, log=work / LOG)
    if keep and made.rows:
        logger.info(
            "The folder keeps the training rows, to explain its answers and to be continued. "
            "--no-keep-rows leaves them out."
        )
    if args.json:
        print(json.dumps({"model": str(args.output), **training_summary.as_dict(made)}, indent=2))
        return
    print(training_summary.as_text(made))
    print(f"Saved the model. Next: efl predict {printable(args.output, 500)} FILE")
