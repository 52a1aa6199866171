"""Builds the network that a formulation needs, and checks that the checkpoint can supply it."""

from collections.abc import Sequence

import torch

from efl_fairseq.classifier.formulation import Formulation, PromptFormulation
from efl_fairseq.errors import UserError
from efl_fairseq.network.device import DTYPES
from efl_fairseq.network.int8 import quantize
from efl_fairseq.network.network import Network
from efl_fairseq.network.packing import TokenSequence
from efl_fairseq.zoo.manifest import Manifest
from efl_fairseq.zoo.tokenizer import Tokenizer

SAMPLE = "The parcel came late, so I asked for a refund of $20. Was that wrong? Nobody knows."


def head_outputs(
    manifest: Manifest, formulation: Formulation, source: str
) -> int | Sequence[Sequence[int]]:
    """The `outputs` of a `Network` that reuses the checkpoint's head."""
    head, spec = formulation.scoring.head, formulation.spec
    if head not in manifest.heads:
        cure = (
            "Use a checkpoint trained on NLI whose id2label names its classes, such as "
            "roberta.large.mnli, or train a head with fairseq-train --new-head."
            if head == "entailment"
            else "Use a plain checkpoint, such as roberta.large."
        )
        raise UserError(f"{source} has no {head} head. {cure}")
    if isinstance(formulation, PromptFormulation):
        return formulation.words
    if head == "entailment" and spec.is_inference and spec.outputs > manifest.heads[head]:
        raise UserError(
            f"The task has three inference classes, and the head of {source} has two. "
            "Use a three-class checkpoint, such as roberta.large.mnli."
        )
    return manifest.heads[head]


def sample_for(tokenizer: Tokenizer, limit: int) -> TokenSequence:
    """Returns a text that shows int8 which channels stand out."""
    return TokenSequence(
        (tokenizer.bos, *tokenizer.encode([SAMPLE])[0][: limit - 2], tokenizer.eos)
    )


def ready(
    network: Network,
    device: torch.device,
    precision: str,
    *,
    sample: TokenSequence,
    compile: bool = False,
) -> Network:
    """Sets a network up for prediction. The weights that it adopted stay as they are.

    `sample` is for int8.
    """
    network.requires_grad_(False).eval().encoder.fix_distances()
    network = network.to(device, DTYPES[precision])
    if precision == "int8":
        quantize(network, sample)
    if compile:
        network.compile_layers()
    return network
