"""Reads what `efl train` was given: labelled files, labelling projects and unlabelled texts."""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from efl_fairseq.cli import arguments
from efl_fairseq.cli.check import summary
from efl_fairseq.cli.file_flags import read_options, read_unlabelled
from efl_fairseq.corpus.dataset import Dataset, assemble
from efl_fairseq.corpus.descriptions import matched
from efl_fairseq.corpus.examples import Example
from efl_fairseq.errors import UserError
from efl_fairseq.labelling.project import is_project, read_project
from efl_fairseq.tables.readers import ReadOptions, read_labelled
from efl_fairseq.training.options import Options

logger = logging.getLogger(__name__)


def read_training_data(args: argparse.Namespace, options: Options) -> tuple[Dataset, Options]:
    if not args.data:
        return _without_labels(args, options)
    files, outsiders, described = [], list[Example](), dict[str, str]()
    for path in args.data:
        if is_project(path):
            project = read_project(path)
            data = project.data
            described |= project.descriptions
            outsiders += project.none
        else:
            data = read_labelled(path, read_options(args))
        logger.info(summary(data))
        for warning in data.warnings:
            logger.warning(warning)
        files.append(data)
    data = _joined(files, args.data)
    candidates: dict[str, Sequence[str]] = {label: [text] for label, text in described.items()}
    return data, replace(
        options,
        candidates=candidates | matched(options.candidates, list(described)),
        unlabelled=args.unlabelled and _more_texts(args.unlabelled, data),
        outsiders=outsiders,
        about={"data": ", ".join(path.resolve().name for path in args.data)},
    )


def _joined(files: Sequence[Dataset], paths: Sequence[Path]) -> Dataset:
    first = files[0]
    if len(files) == 1:
        return first
    for path, data in zip(paths, files, strict=True):
        if (data.kind, data.pair) != (first.kind, first.pair):
            raise UserError(
                f"{paths[0]} holds {_task(first)}, and {path} holds {_task(data)}. Give files of "
                "one task, or say which it is with --kind."
            )
    whole = assemble([row for data in files for row in data.examples], first.kind)
    unused = {label: 0 for data in files for label, rows in data.labels.items() if not rows}
    return replace(first, examples=whole.examples, labels=unused | whole.labels)


def _task(data: Dataset) -> str:
    return f"{data.kind} of {'pairs' if data.pair else 'texts'}"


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
