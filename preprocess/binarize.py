#!/usr/bin/env python
"""Binarize a benchmark as it is published, or a task folder, for fairseq-train.

    python preprocess/binarize.py sst2 SST-2/ -o sst2-bin --k 8 --seed 1
    python preprocess/binarize.py my-task/ -o my-bin --k 8

The evaluation rows become the split `valid`, and each split's .jsonl file records which rows were
drawn. For single files of your own, use `efl binarize`.
"""

import argparse
from pathlib import Path

from efl_fairseq.benchmarks import catalogue
from efl_fairseq.benchmarks.settings import Settings
from efl_fairseq.benchmarks.splits import draw, locate_one
from efl_fairseq.cli.arguments import add_output, positive, seed
from efl_fairseq.cli.file_flags import add_reading_arguments
from efl_fairseq.cli.run_arguments import changed_read_options, shots
from efl_fairseq.errors import plain_exit
from efl_fairseq.files import as_private_as
from efl_fairseq.zoo.names import DEFAULT


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("name", metavar="NAME", help="a task folder, or one of " + ", ".join(catalogue.names()))
    add("data", nargs="?", type=Path, metavar="DATA_DIR", help="a benchmark's files")
    add_output(parser, "BIN")
    add("--k", type=shots, default=8, metavar="N", help="rows a class, or 'full' (default: 8)")
    add("--seed", type=seed, default=1, metavar="N", help="of the draw")
    add("--model", default=DEFAULT, metavar="NAME|DIR", help="whose vocabulary to use")
    add("--max-eval", type=positive, metavar="N", help="keep this many seeded evaluation rows")
    add("--detokenize", action="store_true", help="undo the tokenization that a corpus ships with")
    add_reading_arguments(parser, labelled=True)
    return parser.parse_args()


def main() -> None:
    args = parse()
    name, places = locate_one(args.name, args.data)
    settings = Settings(
        name,
        k=args.k,
        seed=args.seed,
        max_eval=args.max_eval,
        detokenize=args.detokenize,
        read_options=changed_read_options(args),
    )
    rows = draw(settings, places)

    from efl_fairseq.plugin.binarized import binarize, check_output
    from efl_fairseq.zoo.resolve import resolve

    check_output(args.output, overwrite=args.overwrite)
    about = {"benchmark": name, "k": args.k or "full", "split_seed": args.seed}
    tokenizer = resolve(args.model).tokenizer()
    # The folder holds the rows, and a user's own may be private.
    with as_private_as([*places.tasks.values(), *places.task_files(name)]):
        binarize(args.output, rows.spec, rows.splits(), tokenizer, about, overwrite=args.overwrite)
    for split, examples in rows.splits().items():
        print(f"{split}: {len(examples)} rows")


if __name__ == "__main__":
    with plain_exit():
        main()
