#!/usr/bin/env python
"""Binarize a benchmark for fairseq-train, from the layout in which it is published.

    python preprocess/binarize.py sst2 SST-2/ -o sst2-bin --k 8 --seed 1

Each split's .jsonl file records which rows were drawn. For files of your own, use `efl binarize`.
"""

import argparse
from pathlib import Path

from efl_fairseq.benchmarks import catalogue
from efl_fairseq.benchmarks.settings import Settings
from efl_fairseq.benchmarks.splits import Places, draw
from efl_fairseq.cli.arguments import add_output, positive, seed
from efl_fairseq.cli.run_arguments import shots
from efl_fairseq.errors import plain_exit
from efl_fairseq.zoo.names import DEFAULT


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("name", metavar="NAME", help=", ".join(catalogue.names()))
    add("data", type=Path, metavar="DATA_DIR")
    add_output(parser, "BIN")
    add("--k", type=shots, default=8, metavar="N", help="rows a class, or 'full' (default: 8)")
    add("--seed", type=seed, default=1, metavar="N", help="of the draw")
    add("--model", default=DEFAULT, metavar="NAME|DIR", help="whose vocabulary to use")
    add("--max-eval", type=positive, metavar="N", help="keep this many seeded evaluation rows")
    add("--detokenize", action="store_true", help="undo the tokenization that a corpus ships with")
    return parser.parse_args()


def main() -> None:
    args = parse()
    name = catalogue.get(args.name).name
    settings = Settings(
        name, k=args.k, seed=args.seed, max_eval=args.max_eval, detokenize=args.detokenize
    )
    rows = draw(settings, Places(args.data))

    from efl_fairseq.plugin.binarized import binarize, check_output
    from efl_fairseq.zoo.resolve import resolve

    check_output(args.output, overwrite=args.overwrite)
    about = {"benchmark": name, "k": args.k or "full", "split_seed": args.seed}
    binarize(args.output, rows.spec, rows.splits(), resolve(args.model).tokenizer(), about)
    for split, examples in rows.splits().items():
        print(f"{split}: {len(examples)} rows")


if __name__ == "__main__":
    with plain_exit():
        main()
