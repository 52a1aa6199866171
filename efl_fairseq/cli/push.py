"""Upload a trained model to the Hugging Face Hub, from where it loads by its name.

The repository is private, the model is slim and its training rows stay behind, unless you ask
otherwise. Log in first, with `hf auth login` or HF_TOKEN.
"""

import argparse

from efl_fairseq.errors import UserError, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model folder, or a file such as checkpoint_best.pt")
    add("repo_id", metavar="USER/NAME", help="its name on the Hub")
    add("--public", action="store_true", help="let everyone download it")
    add("--whole", action="store_true", help="include the weights that the Hub has already")
    add("--keep-rows", action="store_true", help="include the training rows, texts and all")
    add("--commit-message", metavar="TEXT")


def run(args: argparse.Namespace) -> None:
    from efl_fairseq.classifier.loading import load
    from efl_fairseq.classifier.storing import Stored, push_to_hub

    stored = Stored.find(args.model)
    if stored is None or stored.spec is None:
        raise UserError(f"{args.model} holds no trained model. Check the path.")
    if args.keep_rows and stored.rows() is None:
        raise UserError(f"{args.model} lacks its training rows. Leave --keep-rows out.")
    address = push_to_hub(
        load(args.model, device="cpu", precision="fp32", mapped=True),
        args.repo_id,
        private=not args.public,
        slim=not args.whole,
        keep_rows=args.keep_rows,
        commit_message=args.commit_message,
    )
    rows = "with" if args.keep_rows else "without"
    print(f"Pushed the model, {rows} its training rows, to {printable(address, 500)}")
