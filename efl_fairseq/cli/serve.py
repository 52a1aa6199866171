"""Answer HTTP requests with a model.

POST /classify gives the rows of `efl predict`. POST /predict speaks the schema of Text Embeddings
Inference, and POST / that of Hugging Face's inference clients. The page at /docs describes them.
"""

import argparse
import gc
import logging
import os
from ipaddress import ip_address
from pathlib import Path

from efl_fairseq.cli import arguments
from efl_fairseq.corpus.examples import Example
from efl_fairseq.errors import UserError
from efl_fairseq.serving.batching import CallingThread, Limits

logger = logging.getLogger(__name__)

KEY_VARIABLE = "EFL_API_KEY"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model_arguments(parser)
    arguments.add_kind_argument(parser)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="default: this machine only; 0.0.0.0 is everywhere")
    add("--port", type=int, default=8000, metavar="N", help="default: 8000; 0 takes a free one")
    add("--api-key", metavar="KEY", help=f"that requests must bear (default: ${KEY_VARIABLE})")
    add("--threshold", type=arguments.share, metavar="P", help="as for efl predict")
    for flag, default, what in (
        ("--max-request-bytes", Limits.request_bytes, "in one body"),
        ("--max-request-texts", Limits.request_texts, "in one request"),
        ("--max-queue-texts", Limits.queue_texts, "that may wait for the model"),
    ):
        help = f"{what} (default: {default:,})"
        add(flag, type=arguments.positive, default=default, metavar="N", help=help)
    # An entailment checkpoint with no task of its own is served too: it labels pairs, and
    # candidates that the requests bring.
    parser.set_defaults(pair_column=True)


def _api_key(args: argparse.Namespace) -> str | None:
    key = os.environ.get(KEY_VARIABLE) if args.api_key is None else args.api_key
    if key is None:
        return None
    if not (key := key.strip()) or not (key.isascii() and key.isprintable()):
        raise UserError(
            "The API key is blank, or has characters that a header cannot carry. Use ASCII "
            f"letters and digits, or leave out --api-key and unset {KEY_VARIABLE}."
        )
    return key


def run(args: argparse.Namespace) -> None:
    key = _api_key(args)
    # A request that could never fit the queue is too large, and trying again would not help it.
    texts = min(args.max_request_texts, args.max_queue_texts)
    limits = Limits(args.max_request_bytes, texts, args.max_queue_texts)

    from efl_fairseq.serving import listening

    with listening.listen(args.host, args.port) as listener:
        from efl_fairseq.serving.app import build_app

        classifier = arguments.load_classifier(args, mapped=False)
        if args.threshold is not None and classifier.spec.kind == "regression":
            raise UserError("A regression model has no labels. Leave out --threshold.")
        name = Path(args.model).resolve().name if Path(args.model).exists() else args.model
        model_thread = CallingThread()
        app = build_app(
            classifier, name, limits, model_thread, threshold=args.threshold, api_key=key
        )
        # A model that cannot answer should fail now, and the first client not wait for set-up.
        sample = Example("Hello.", second="Hello." if classifier.spec.pair else None)
        classifier.with_effort(None if args.effort == 0 else 1).answer([sample])
        if key is None and not ip_address(listener.getsockname()[0]).is_loopback:
            logger.warning("Whoever can reach this port can use the model. --api-key limits that.")
        url = listening.url_of(listener)
        print(url, flush=True)
        logger.info("Serving %s. Try it at %s/docs, and stop it with Ctrl-C.", name, url)
        # Otherwise each full collection goes through all of torch, while the clients wait.
        gc.freeze()
        listening.run(app, listener, model_thread.work)
    logger.info("Stopped.")
