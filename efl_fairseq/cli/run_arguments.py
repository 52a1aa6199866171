"""The arguments that describe a benchmark run, for `efl benchmark` and `efl recipe`."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from efl_fairseq.benchmarks.settings import METHODS, READINGS, Grid
from efl_fairseq.cli.arguments import positive
from efl_fairseq.cli.file_flags import add_reading_arguments, read_options
from efl_fairseq.corpus.spec import (
    BINARY_HEADS,
    BINARY_HEADS_HELP,
    NEGATIVES,
    NEGATIVES_HELP,
    PAIR_FORMS,
    PAIR_FORMS_HELP,
    REGRESSION_SCALES,
    REGRESSION_SCALES_HELP,
)
from efl_fairseq.tables.readers import ReadOptions


def shots(text: str) -> int | None:
    """Parses K, which is None for the whole training set."""
    return None if text == "full" else positive(text)


def add_run_arguments(parser: argparse.ArgumentParser, *, sweep: bool) -> None:
    """Adds the flags of a run. In a sweep, the first nine may be repeated."""
    many: dict[str, Any] = {"action": "append", "default": argparse.SUPPRESS}
    if not sweep:
        many |= {"action": "store", "nargs": 1}
    add = parser.add_argument
    add("--method", choices=METHODS, help="default: efl; no-labels trains nothing", **many)
    add("--k", type=shots, metavar="N", help="rows a class, or 'full' (default: 8)", **many)
    add("--model", metavar="NAME|DIR", help="default: the paper's, or the recipe's", **many)
    add("--description", metavar="TEXT", help="another description for the last class", **many)
    add("--source", metavar="NAME", help="a benchmark to train the model on first", **many)
    add("--negatives", choices=NEGATIVES, help=NEGATIVES_HELP, **many)
    add("--binary-head", choices=BINARY_HEADS, help=BINARY_HEADS_HELP, **many)
    add("--regression-scale", choices=REGRESSION_SCALES, help=REGRESSION_SCALES_HELP, **many)
    add("--uca-pair-form", choices=PAIR_FORMS, help=PAIR_FORMS_HELP, **many)
    add("--source-rows", type=positive, metavar="N", help="use this many of the source's rows")
    add("--uca", action="store_true", help="add unsupervised contrastive augmentation")
    add("--max-eval", type=positive, metavar="N", help="score this many seeded rows, not all")
    add("--max-train", type=positive, metavar="N", help="draw from this many seeded training rows")
    add("--spare", action="store_true", help="score on training rows that were not drawn")
    add("--languages", type=Path, metavar="DIR", help="score on a sub-folder for each language")
    add("--translate-train", action="store_true", help="add the shots' translations to training")
    add("--detokenize", action="store_true", help="undo the tokenization that a corpus ships with")
    add("--capitalize", action="store_true", help="start each text with a capital letter")
    add("--swap-pair", action="store_true", help="exchange premise and hypothesis")
    add("--train-file", metavar="FILE", help="another training file in the benchmark's folder")
    add("--epochs", type=positive, metavar="N", help="in place of the method's own number")
    add("--embedder", metavar="NAME|DIR", help="for the recipes: another embedder, or none")
    add("--unlabelled", type=positive, metavar="N", help="self-train on N spare training texts")
    add("--distill", type=positive, metavar="N", help="score a student taught on N spare texts")
    add_reading_arguments(parser, labelled=True)


def grid(args: argparse.Namespace) -> Grid:
    """Returns only what the user set, so that it can be laid over one of the paper's sweeps."""
    swept = ["method", "k", "model", "description", "source", *READINGS]
    single = ["source_rows", "uca", "max_eval", "max_train", "spare", "detokenize", "swap_pair"]
    single += ["capitalize", "train_file", "epochs", "embedder", "unlabelled", "distill"]
    chosen = {name: getattr(args, name) for name in swept if hasattr(args, name)}
    chosen |= {name: [getattr(args, name)] for name in single if getattr(args, name)}
    if args.translate_train:
        chosen["multilingual"] = ["translate-train"]
    if changed := changed_read_options(args):
        chosen["read_options"] = [changed]
    return chosen


def changed_read_options(args: argparse.Namespace) -> str | None:
    """Returns the flags for reading files that the user gave, as `Settings` holds them."""
    usual = asdict(ReadOptions())
    changed = {name: x for name, x in asdict(read_options(args)).items() if x != usual[name]}
    return json.dumps(changed, sort_keys=True) if changed else None


def default_grid(args: argparse.Namespace) -> Grid:
    """Returns what the flags imply, which one of the paper's sweeps may override."""
    return {"multilingual": ["zero-shot"]} if args.languages else {}
