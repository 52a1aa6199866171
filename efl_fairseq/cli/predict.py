"""Label each row of a file, or of standard input.

One row comes out for each row in, in order, with its columns kept, and a workbook comes back whole.
Given a checkpoint such as deberta.base.zeroshot and --describe for each label, it classifies with
no training. Under torchrun, the processes share the file.
"""

import argparse
import logging
import sys
from collections import Counter
from pathlib import Path

from efl_fairseq.cli import arguments
from efl_fairseq.cli.file_flags import add_reading_arguments, read_options
from efl_fairseq.corpus.cells import counted
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import open_rows
from efl_fairseq.tables.writers import OUTPUT_FORMATS, open_copy, output_format

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model_arguments(parser)
    add = parser.add_argument
    add("input", nargs="?", default="-", metavar="INPUT", help="a file, or - for standard input")
    add("-o", "--output", type=Path, metavar="FILE", help="default: standard output")
    add("--overwrite", action="store_true", help="replace an existing FILE")
    add("--format", choices=OUTPUT_FORMATS, help="default: by FILE's ending, else jsonl")
    add("--top-k", type=arguments.positive, metavar="N", help="list the N likeliest labels")
    add(
        "--threshold",
        type=arguments.share,
        metavar="P",
        help="leave rows below this probability for review; multi-label: a label applies from it",
    )
    add("--explain", action="store_true", help="add the nearest labelled rows")
    add("--explain-words", action="store_true", help="add the words that mattered; much slower")
    add(
        "--no-formula-guard",
        action="store_true",
        help="in CSV and TSV, put no apostrophe before a text that a spreadsheet would run",
    )
    arguments.add_kind_argument(parser)
    add_reading_arguments(parser, labelled=False)


def run(args: argparse.Namespace) -> None:
    source = None if args.input == "-" else Path(args.input)
    if source and not source.exists():
        raise UserError(f"{source} does not exist. Give a file, or pipe the texts in.")
    if source is None and sys.stdin.isatty():
        logger.info("Type one text a line, then Ctrl-D.")
    format, options = output_format(args.output, args.format), read_options(args)
    arguments.check_new_file(args.output, overwrite=args.overwrite, source=source)

    from tqdm import tqdm

    from efl_fairseq.reports.explanations import Explainer
    from efl_fairseq.reports.output_rows import OutputRows
    from efl_fairseq.reports.streaming import rank_and_size, score_stream

    rank, size = rank_and_size()
    if size > 1 and source is None:
        raise UserError("Several processes cannot share standard input. Give a file.")
    classifier = arguments.load_classifier(args)
    spec, similar, words = classifier.spec, args.explain, args.explain_words
    if spec.kind == "regression" and (args.top_k or args.threshold is not None):
        raise UserError("A regression model has no labels. Leave out --top-k and --threshold.")
    shape = OutputRows(spec, not format.startswith("json"), args.top_k, similar, words)
    statuses: Counter[str] = Counter()
    with open_rows(source, options, pair=spec.pair, columns=classifier.columns) as rows:
        if rank > 0:
            for _ in score_stream(classifier, rows, args.threshold):
                pass
            return
        explainer = (
            Explainer(classifier, similar=similar, words=words) if similar or words else None
        )
        with open_copy(
            rows,
            source,
            args.output,
            shape.columns,
            format=format,
            guard=not args.no_formula_guard,
            numbers=shape.numbers,
            choices=shape.choices,
            overwrite=args.overwrite,
            # Standard input may be a private file too, and the nearest rows are the model's texts.
            like=[source or Path("/dev/stdin"), Path(args.model) if similar else None],
        ) as copy:
            scored = score_stream(classifier, copy, args.threshold, explainer)
            quiet = None if args.output else True
            for record, answer in tqdm(
                scored, total=copy.count, unit=" rows", disable=quiet, smoothing=0
            ):
                copy.write(record, shape.row(answer))
                statuses[answer.status] += 1
    for warning in rows.warnings:
        logger.warning(warning)
    _report(statuses)
    classifier.scorer.report_shortened()


def _report(statuses: Counter[str]) -> None:
    if statuses["empty"]:
        logger.warning("%s had no text, and got no label.", counted(statuses["empty"], "row"))
    for status, meaning in (("review", "Left for review"), ("none", "In none of the classes")):
        if statuses[status]:
            logger.info(f"{meaning}: {statuses[status]:,} of {counted(statuses.total(), 'row')}.")
