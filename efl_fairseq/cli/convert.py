"""Convert a RoBERTa or XLM-R checkpoint, from the Hub or a folder, to a model folder."""

import argparse

from efl_fairseq.cli.arguments import add_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="NAME|DIR", help="in Hugging Face's or fairseq's layout")
    add_output(parser, "MODEL")


def run(args: argparse.Namespace) -> None:
    from efl_fairseq.zoo.folder import check_output
    from efl_fairseq.zoo.resolve import resolve

    check_output(args.output, overwrite=args.overwrite)
    model = resolve(args.source)
    model.copy_to(args.output)
    print(f"Saved {args.output}, with these heads: {', '.join(model.manifest.heads) or 'none'}.")
