"""Score a model on labelled rows: figures for each class, a confusion matrix and mistakes.

It also shows how accuracy rises as the least sure rows are left for review.
"""

import argparse
import json
import logging
from pathlib import Path

from efl_fairseq.cli import arguments
from efl_fairseq.cli.file_flags import add_reading_arguments, read_options
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import read_labelled

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model_arguments(parser)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="labelled rows that it was not trained on")
    add("--json", action="store_true", help="print one JSON object")
    add(
        "--threshold",
        type=arguments.share,
        metavar="P",
        help="show what `efl predict --threshold P` would answer, and how well",
    )
    add(
        "--target-accuracy",
        type=arguments.share,
        metavar="A",
        help="find the lowest threshold at which the answers are this accurate, such as 0.95",
    )
    add("--plot", type=Path, metavar="FILE", help="draw the confusion matrix: .png, .svg or .pdf")
    add("--overwrite", action="store_true", help="replace an existing FILE")
    add_reading_arguments(parser, labelled=True)


def run(args: argparse.Namespace) -> None:
    arguments.check_input(args.data)
    options = read_options(args)
    if args.plot:
        from efl_fairseq.reports import plots

        plots.check_picture(args.plot)
        arguments.check_new_file(args.plot, overwrite=args.overwrite, source=args.data)

    from efl_fairseq.reports.evaluation import as_text, evaluate

    classifier = arguments.load_classifier(args)
    spec, columns = classifier.spec, classifier.columns
    _check_kind(args, spec.kind)
    data = read_labelled(args.data, options, spec=spec, columns=columns)
    least = args.threshold if spec.kind == "multilabel" else None
    answers = classifier.answer(data.examples, least, progress=True)
    report = evaluate(classifier, data, answers, args.threshold, args.target_accuracy)
    print(json.dumps(report, indent=2) if args.json else as_text(report))
    for warning in report["warnings"]:
        logger.warning(warning)
    classifier.scorer.report_shortened()
    if args.plot:
        matrix = report["confusion"]
        plots.plot_confusion(matrix, args.plot, overwrite=args.overwrite, like=args.data)


def _check_kind(args: argparse.Namespace, kind: str) -> None:
    if args.plot and kind != "classification":
        raise UserError(f"A {kind} model has no confusion matrix. Leave out --plot.")
    if args.target_accuracy is not None and kind != "classification":
        raise UserError(f"A {kind} model leaves no row for review. Leave out --target-accuracy.")
    if args.threshold is not None and kind == "regression":
        raise UserError("A regression model has no labels. Leave out --threshold.")
