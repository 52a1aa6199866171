"""Train a model on files of labelled texts, or on a labelling project.

Give --model an earlier model to add rows, classes or corrections to what it knows. Of several
descriptions for a label, the best is used. With no DATA, it learns from descriptions and
--unlabelled alone. If training is stopped, the same command picks it up.
"""

import argparse
import json
import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from efl_fairseq.cli import arguments
from efl_fairseq.cli.check import summary
from efl_fairseq.cli.file_flags import add_reading_arguments, read_options, read_unlabelled
from efl_fairseq.cli.process import named_paths
from efl_fairseq.corpus.cells import parse_number
from efl_fairseq.corpus.dataset import Dataset, NoLabels
from efl_fairseq.corpus.descriptions import TEMPLATE, matched
from efl_fairseq.corpus.examples import Example
from efl_fairseq.errors import UserError, printable
from efl_fairseq.labelling.project import is_project, read_project
from efl_fairseq.tables.readers import ReadOptions, read_labelled
from efl_fairseq.training import continue_model
from efl_fairseq.training.options import Options
from efl_fairseq.training.recipes import RECIPES

if TYPE_CHECKING:
    from efl_fairseq.classifier.classifier import Classifier
    from efl_fairseq.classifier.storing import Stored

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
        help="an earlier model, or an entailment model (default: by the recipe and the language)",
    )
    add("--new-task", action="store_true", help="take an earlier model's weights, and not its task")
    add(
        "--embedder",
        default="auto",
        metavar="NAME|DIR",
        help="a sentence encoder, or none (default: by the language)",
    )
    add("--none-of-these", action="store_true", help="give no label to texts outside every class")
    add(
        "--class-weight",
        action="append",
        metavar="LABEL=X",
        help="how much a class's rows count; or the word balanced, to make all classes equal",
    )
    add(
        "--class-prior",
        action="append",
        metavar="LABEL=X",
        help="each class's share of new texts, where the rows do not show it",
    )
    add("--unlabelled", type=Path, metavar="FILE", help="more texts, without labels, to learn from")
    add("--no-keep-rows", action="store_true", help="leave the training rows out of MODEL")
    add("--slim", action="store_true", help="leave out weights that loading can fetch from the Hub")
    add("--json", action="store_true", help="print how good the model is as one JSON object")
    add("--plot", type=Path, metavar="FILE", help="draw the learning curve: png, svg or pdf")
    add("--seed", type=arguments.seed, default=1, metavar="N")
    add("--max-rows", type=arguments.positive, metavar="N", help="train on at most this many")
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
    is_balanced = args.class_weight == [continue_model.BALANCED]
    options = Options(
        **{name: getattr(args, name) for name in (*same, "device", "precision", "none_of_these")},
        candidates=arguments.candidates(args),
        class_weight="balanced" if is_balanced else _by_label("--class-weight", args.class_weight),
        class_shares=_by_label("--class-prior", args.class_prior),
        warm_start=not args.new_task,
        progress=True,
        owns_process=True,
    )
    if args.plot:
        _check_plot(args)
    earlier = _earlier_model(args, options)
    recipe = args.recipe or continue_model.inherited_recipe(earlier)
    options = replace(options, recipe=recipe, warm_start=earlier is not None)
    data, options = _read(args, options, earlier) if args.data else _without_labels(args, options)

    from efl_fairseq.classifier import storing
    from efl_fairseq.training.job import work_folder
    from efl_fairseq.training.train import train
    from efl_fairseq.zoo.folder import LOG

    with work_folder(args.output, overwrite=args.overwrite) as work:
        classifier = train(data, replace(options, folder=work), args.template)
        storing.save(
            classifier,
            args.output,
            overwrite=args.overwrite,
            keep_rows=not args.no_keep_rows,
            slim=args.slim,
            log=work / LOG,
            like=named_paths(args),
            checked=True,
        )
    _report(classifier, args)


def _by_label(flag: str, items: list[str] | None) -> dict[str, float] | None:
    amounts = {}
    for item in items or ():
        label, _, text = item.rpartition("=")
        amount = parse_number(text.removesuffix("%"))
        if not label.strip() or amount is None:
            raise UserError(f'{flag} {item!r} is not LABEL=NUMBER. Try "spam=0.2".')
        amounts[label.strip()] = amount / 100 if text.endswith("%") else amount
    return amounts or None


def _check_plot(args: argparse.Namespace) -> None:
    from efl_fairseq.reports.plots import check_picture

    check_picture(args.plot)
    arguments.check_new_file(args.plot, overwrite=args.overwrite, source=None)
    if args.plot.resolve().is_relative_to(args.output.resolve()):
        raise UserError(f"{args.plot} would be inside the model's folder. Choose another place.")


def _earlier_model(args: argparse.Namespace, options: Options) -> "Stored | None":
    """Returns the model to continue. One tuned on inference may be the start of another task."""
    earlier = continue_model.earlier_model(options)
    if not (earlier and args.data and continue_model.is_entailment_checkpoint(earlier)):
        return earlier
    # It is never replaced by a model of another task unless that was asked for.
    if args.output.resolve() != earlier.record.folder.resolve():
        with suppress(UserError):
            path = args.data[0]
            data = read_project(path).data if is_project(path) else _read_file(path, args, None)
            if continue_model.is_only_a_start(earlier, data.labels):
                return None
    return earlier


def _read(
    args: argparse.Namespace, options: Options, earlier: "Stored | None"
) -> tuple[Dataset, Options]:
    """Reads the labelled files and projects, as the task of the model that is continued."""
    files, projects, described, echoed = [], [], dict[str, str](), set[str]()
    for path in args.data:
        if is_project(path):
            project = read_project(path)
            data = replace(project.data, outsiders=project.none)
            projects.append(data)
            described |= project.descriptions
            echoed |= data.digests() - project.measured_on
        else:
            files.append(data := _read_file(path, args, earlier))
        logger.info(summary(data))
        for warning in data.warnings:
            logger.warning(warning)
    data = continue_model.joined(files, projects, earlier.spec if earlier else None)
    candidates: dict[str, Any] = {label: [text] for label, text in described.items()}
    return data, replace(
        options,
        candidates=candidates | matched(options.candidates, list(described)),
        measured_on=data.digests() - echoed,
        unlabelled=args.unlabelled and _more_texts(args.unlabelled, data),
        about={"data": ", ".join(path.resolve().name for path in args.data)},
    )


def _read_file(path: Path, args: argparse.Namespace, earlier: "Stored | None") -> Dataset:
    if earlier is None:
        return read_labelled(path, read_options(args), training=True)
    spec = earlier.spec
    columns = tuple(earlier.about.get("text_columns") or ()), earlier.about.get("pair_column")
    try:
        return read_labelled(path, read_options(args), spec=spec, columns=columns, training=True)
    except UserError as error:
        # A file of single texts seems to have no labels once its second column is the pair's.
        if not path.exists() or (isinstance(error, NoLabels) and not (spec and spec.pair)):
            raise
        cause = str(error).splitlines()[0]
        task = "takes pairs" if spec and spec.pair else "sets the task"
        raise UserError(f"{cause} --model {task}; for another task, add --new-task.") from error


def _more_texts(path: Path, data: Dataset) -> list[Example]:
    arguments.check_input(path)
    try:
        columns = data.text_columns, data.pair_column
        return read_unlabelled(path, ReadOptions(), data.pair, columns)
    except UserError as error:
        raise UserError(
            f"{str(error).splitlines()[0]}\nThe reading flags apply to DATA alone. Give this "
            "file the same column names, or one text a line."
        ) from error


def _without_labels(args: argparse.Namespace, options: Options) -> tuple[Dataset, Options]:
    if not args.unlabelled or not options.candidates:
        raise UserError(
            "DATA is missing. Give a file of labelled texts or, with no labels, --unlabelled FILE "
            "and --describe LABEL=TEXT for each class."
        )
    arguments.check_input(args.unlabelled)
    pair, labels = bool(args.pair_column), dict.fromkeys(options.candidates, 0)
    texts = read_unlabelled(args.unlabelled, read_options(args), pair, ((), None))
    data = Dataset([], arguments.untrained_kind(args), pair, labels)
    return data, replace(options, unlabelled=texts, about={"data": args.unlabelled.resolve().name})


def _report(classifier: "Classifier", args: argparse.Namespace) -> None:
    """Says how good the saved model is, and whether more labels would help."""
    from efl_fairseq.reports import training_summary

    if classifier.rows and not args.no_keep_rows:
        logger.info(
            "The folder keeps the training rows, to explain its answers and to be continued. "
            "--no-keep-rows leaves them out."
        )
    if args.json:
        figures = training_summary.as_dict(classifier)
        print(json.dumps({"model": str(args.output), **figures}, indent=2))
    else:
        print(training_summary.as_text(classifier))
        print(f"Saved the model. Next: efl predict {printable(args.output, 500)} FILE")
    if args.plot and (curve := classifier.about.get("learning_curve")):
        from efl_fairseq.reports.plots import plot_learning_curve

        plot_learning_curve(curve, args.plot, overwrite=args.overwrite)
    elif args.plot:
        logger.warning("There are too few rows for a learning curve, so there is no plot.")
