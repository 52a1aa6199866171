"""List the options that the plugin adds to fairseq-train, which its own --help leaves out."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds none."""


def run(args: argparse.Namespace) -> None:
    from efl_fairseq.plugin import EflRobertaModel, EntailmentFewshotTask

    parser = argparse.ArgumentParser(
        usage="fairseq-train DATA --user-dir efl_fairseq --task entailment_fewshot "
        "--criterion entailment_fewshot --arch efl_roberta ...",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        add_help=False,
    )
    EflRobertaModel.add_args(parser.add_argument_group("--arch efl_roberta"))
    EntailmentFewshotTask.add_args(parser.add_argument_group("--task entailment_fewshot"))
    parser.print_help()
