"""Write a model out for use without this package, and check the copy against it.

onnx holds the whole model, and runs with onnxruntime, tokenizers and numpy. hf is a standard
transformers folder, which holds only the encoder.
"""

import argparse
import gc
from pathlib import Path
from typing import TYPE_CHECKING, Any

from efl_fairseq.cli import arguments
from efl_fairseq.cli.file_flags import add_reading_arguments, read_options, read_unlabelled
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import cap
from efl_fairseq.errors import UserError
from efl_fairseq.files import atomic_folder, check_replaceable

if TYPE_CHECKING:
    from efl_fairseq.classifier.classifier import Classifier

MOST_CHECKED = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model folder, a zoo name or a Hub name")
    add("--to", choices=("hf", "onnx"), required=True)
    arguments.add_output(parser, "DIR")
    add("--int8", action="store_true", help="for onnx: smaller and faster on a CPU, and less exact")
    add(
        "--check", type=Path, metavar="FILE", help=f"compare on up to {MOST_CHECKED} of these texts"
    )
    arguments.add_description_arguments(parser)
    arguments.add_kind_argument(parser)
    arguments.add_effort_argument(parser)
    add_reading_arguments(parser, labelled=False)


def run(args: argparse.Namespace) -> None:
    if args.int8 and args.to != "onnx":
        raise UserError("--int8 is for --to onnx. Leave it out.")
    if args.check:
        arguments.check_input(args.check)
    arguments.check_apart(args.output, args.model)

    from efl_fairseq.export import report, to_hf, to_onnx
    from efl_fairseq.zoo.folder import CARD

    ours = (report.RECORD, CARD, *to_hf.FILES, *to_onnx.FILES)
    check_replaceable(args.output, "an export", ours, overwrite=args.overwrite)
    with atomic_folder(args.output, overwrite=args.overwrite) as folder:
        classifier, remark = _load(args), ""
        samples = _samples(args, classifier)
        if args.to == "hf":
            agreement, remark = to_hf.export(classifier, folder, samples)
        else:
            check = to_onnx.export(classifier, folder, samples, int8=args.int8)
            # The copy takes the memory that the model gives back.
            del classifier
            gc.collect()
            agreement = check()
    if remark:
        print(remark)
    print(agreement)
    if not args.check:
        print("Those are general samples. --check FILE compares on texts of your own.")
    print(f"Saved {args.output}. Its {CARD} shows how to use it.")


def _load(args: argparse.Namespace) -> "Classifier":
    from efl_fairseq.classifier.loading import load
    from efl_fairseq.classifier.storing import without_estimate

    given, kind = arguments.descriptions(args), arguments.untrained_kind(args)
    options: Any = {"device": "cpu", "precision": "fp32", "mapped": True}
    saved = load(args.model, descriptions=given, kind=kind, **options)
    classifier = saved.with_effort(args.effort)
    return classifier if classifier.scorer is saved.scorer else without_estimate(classifier)


def _samples(args: argparse.Namespace, classifier: "Classifier") -> list[Example]:
    from efl_fairseq.export.report import sample_rows

    if not args.check:
        return sample_rows(classifier.spec)
    pair, columns = classifier.spec.pair, classifier.columns
    if samples := cap(read_unlabelled(args.check, read_options(args), pair, columns), MOST_CHECKED):
        return samples
    raise UserError(f"{args.check} holds no text. Give another file, or leave --check out.")
