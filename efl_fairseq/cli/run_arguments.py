"""The arguments that describe a benchmark run, for `efl benchmark` and `efl recipe`."""

import argparse
from pathlib import Path
from typing import Any

from efl_fairseq.benchmarks.settings import METHODS
from efl_fairseq.cli.arguments import positive
from efl_fairseq.corpus.paper_variants import (
    BINARY_HEADS,
    BINARY_HEADS_HELP,
    NEGATIVES,
    NEGATIVES_HELP,
)


def shots(text: str) -> int | None:
    return None if text == "full" else positive(text)


def add_run_arguments(parser: argparse.ArgumentParser, *, sweep: bool) -> None:
    """In a sweep, the first seven may be repeated."""
    many: dict[str, Any] = {"action": "append", "default": argparse.SUPPRESS}
    if not sweep:
        many |= {"action": "store", "nargs": 1}
    add = parser.add_argument
    add("--method", choices=METHODS, help="default: efl", **many)
    add("--k", type=shots, metavar="N", help="rows a class, or 'full' (default: 8)", **many)
    add("--model", metavar="NAME|DIR", help="default: the paper's, for each method", **many)
    add("--description", metavar="TEXT", help="another description for the last class", **many)
    add("--source", metavar="NAME", help="a benchmark to train the model on first", **many)
    add("--negatives", choices=NEGATIVES, help=NEGATIVES_HELP, **many)
    add("--binary-head", choices=BINARY_HEADS, help=BINARY_HEADS_HELP, **many)
    add("--source-rows", type=positive, metavar="N", help="use this many of the source's rows")
    add("--uca", action="store_true", help="add unsupervised contrastive augmentation")
    add("--max-eval", type=positive, metavar="N", help="score this many seeded rows, not all")
    add("--max-train", type=positive, metavar="N", help="draw from this many seeded training rows")
    add("--spare", action="store_true", help="score on training rows that were not drawn")
    add("--languages", type=Path, metavar="DIR", help="score on a sub-folder for each language")
    add("--translate-train", action="store_true", help="add the shots' translations to training")
    add("--detokenize", action="store_true", help="undo the tokenization that a corpus ships with")
    add("--swap-pair", action="store_true", help="exchange premise and hypothesis")
    add("--train-file", metavar="FILE", help="another training file in the benchmark's folder")
    add("--epochs", type=positive, metavar="N", help="in place of the method's own number")
    add("--embedder", metavar="NAME|DIR", help="for the recipes: another embedder, or none")
    add("--unlabelled", type=positive, metavar="N", help="self-train on N spare training texts")
    add("--distill", type=positive, metavar="N", help="score a student taught on N spare texts")


def grid(args: argparse.Namespace) -> dict[str, list[Any]]:
    """Only what the user set, so that it can be laid over one of the paper's sweeps."""
    swept = ("method", "k", "model", "description", "source", "negatives", "binary_head")
    single = (
        *("source_rows", "uca", "max_eval", "max_train", "spare"),
        *("detokenize", "swap_pair", "train_file", "epochs"),
        *("embedder", "unlabelled", "distill"),
    )
    found = {name: getattr(args, name) for name in swept if hasattr(args, name)}
    found |= {name: [getattr(args, name)] for name in single if getattr(args, name)}
    if args.translate_train:
        found["multilingual"] = ["translate-train"]
    return found


def default_grid(args: argparse.Namespace) -> dict[str, list[Any]]:
    return {"multilingual": ["zero-shot"]} if args.languages else {}
