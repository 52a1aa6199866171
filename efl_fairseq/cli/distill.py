"""Teach a small, fast student to answer as a model does, on unlabelled texts.

The student is a model folder like any other. If training is stopped, the same command picks it up.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from efl_fairseq.cli import arguments
from efl_fairseq.cli.file_flags import add_reading_arguments, read_options, read_unlabelled
from efl_fairseq.training.hyperparameters import STUDENT_ROWS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model_arguments(parser)
    add = parser.add_argument
    add("unlabelled", type=Path, metavar="UNLABELLED", help="texts like those it will meet")
    arguments.add_output(parser, "STUDENT")
    add(
        "--student",
        metavar="NAME|DIR",
        help="default: minilm.l12, or minilm.multilingual for XLM-R",
    )
    add(
        "--max-rows",
        type=arguments.positive,
        default=STUDENT_ROWS,
        metavar="N",
        help=f"use this many of the texts (default: {STUDENT_ROWS})",
    )
    add("--epochs", type=arguments.positive, metavar="N", help="default: by the number of texts")
    add("--seed", type=arguments.seed, default=1, metavar="N")
    arguments.add_kind_argument(parser)
    add_reading_arguments(parser, labelled=False)


def run(args: argparse.Namespace) -> None:
    arguments.check_input(args.unlabelled)

    from efl_fairseq.classifier import storing
    from efl_fairseq.network.device import training_device
    from efl_fairseq.training.distill import distill
    from efl_fairseq.training.job import open_job, start_or_resume, work_folder
    from efl_fairseq.training.options import Options
    from efl_fairseq.training.pseudo_labels import unlabelled_pool
    from efl_fairseq.zoo.folder import check_output
    from efl_fairseq.zoo.resolve import short_name

    arguments.check_apart(args.output, args.model)
    check_output(args.output, overwrite=args.overwrite)
    about = {"distilled_from": short_name(args.model), "data": args.unlabelled.resolve().name}
    options = Options(seed=args.seed, about=about, progress=True)
    teacher = arguments.load_classifier(args)
    spec, device = teacher.spec, training_device(args.device, args.precision)
    texts = read_unlabelled(args.unlabelled, read_options(args), spec.pair, teacher.columns)
    texts = unlabelled_pool(texts, args.max_rows, args.seed)
    with work_folder(args.output, overwrite=args.overwrite) as work:
        options = replace(options, folder=work, owns_process=True)
        with open_job(options, device, args.precision) as job:
            teaching = spec, teacher.about, sorted(teacher.trained_on)
            asked = texts, teaching, args.student, args.epochs
            start_or_resume(job, asked, options, len(texts))
            student = distill(job, teacher, texts, args.student, args.epochs)
            storing.save(
                student,
                args.output,
                overwrite=args.overwrite,
                log=job.log,
                like=args.unlabelled,
                checked=True,
            )
    teacher.scorer.report_shortened()
    agreement = student.about["agreement"]
    name = "pearson" if spec.kind == "regression" else "accuracy"
    print(
        f"Against its teacher, on {agreement['rows']} texts kept back: {name} {agreement[name]:.3f}"
    )
    print(f"Saved the student. Next: efl predict {args.output} FILE")
