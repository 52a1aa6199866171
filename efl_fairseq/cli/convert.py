"""Turn a checkpoint into a model folder, or a model into its slim or whole form.

SOURCE is a checkpoint in Hugging Face's or fairseq's layout, a file of fairseq-train such as
checkpoint_best.pt, or a trained model in a folder or on the Hub.
"""

import argparse
import logging
from pathlib import Path

from efl_fairseq.cli.arguments import add_output
from efl_fairseq.errors import UserError

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a zoo name, a Hub name, a folder or a checkpoint file")
    add_output(parser, "MODEL")
    add("--slim", action="store_true", help="leave out the weights that the Hub has")
    add("--no-keep-rows", action="store_true", help="leave out the training rows and their digests")


def run(args: argparse.Namespace) -> None:
    from efl_fairseq.classifier import storing
    from efl_fairseq.classifier.loading import load
    from efl_fairseq.zoo.folder import LOG, check_output

    check_output(args.output, overwrite=args.overwrite)
    stored = storing.Stored.find(args.source)
    if stored is None or stored.spec is None:
        _convert_checkpoint(args)
        return
    classifier = load(args.source, device="cpu", precision="fp32", mapped=True)
    storing.save(
        storing.without_rows(classifier) if args.no_keep_rows else classifier,
        args.output,
        overwrite=args.overwrite,
        slim=args.slim,
        log=stored.record.folder / LOG,
        like=[stored.record.folder, Path(args.source)],
        checked=True,
    )
    size = sum(file.stat().st_size for file in args.output.rglob("*") if file.is_file())
    print(f"Saved {args.output}, of {size / 1e6:,.1f} MB.")


def _convert_checkpoint(args: argparse.Namespace) -> None:
    from efl_fairseq.zoo.folder import check_output
    from efl_fairseq.zoo.from_hf import LEFT_OUT
    from efl_fairseq.zoo.resolve import resolve

    if args.slim or args.no_keep_rows:
        flag = "--slim" if args.slim else "--no-keep-rows"
        raise UserError(f"{args.source} was not trained on a task, so leave {flag} out.")
    model = resolve(args.source)
    check_output(args.output, overwrite=args.overwrite)  # A download takes a while.
    model.copy_to(args.output, overwrite=args.overwrite)
    if left_out := model.manifest.about.get(LEFT_OUT):
        logger.warning(
            "The folder is without the checkpoint's %s, so it suits only fine-tuning. For a frozen "
            "part, name the checkpoint itself.",
            left_out,
        )
    print(f"Saved {args.output}, with these heads: {', '.join(model.manifest.heads) or 'none'}.")
