"""Builds a network and its formulation from a manifest, for training and prediction alike."""

from collections.abc import Sequence
from typing import TypeVar

import torch

from efl_fairseq.classifier.formulation import (
    Formulation,
    PromptFormulation,
    check_inference_classes,
    formulate_for,
)
from efl_fairseq.errors import UserError
from efl_fairseq.network.device import DTYPES
from efl_fairseq.network.int8 import quantize
from efl_fairseq.network.network import Network
from efl_fairseq.network.packing import TokenSequence
from efl_fairseq.zoo.folder import Checkpoint
from efl_fairseq.zoo.manifest import Manifest
from efl_fairseq.zoo.tokenizer import Tokenizer

AnyNetwork = TypeVar("AnyNetwork", bound=Network)

# Shows int8 which channels stand out.
SAMPLE = "The parcel came late, so I asked for a refund of $20. Was that wrong? Nobody knows."


def head_outputs(
    manifest: Manifest, formulation: Formulation, source: str
) -> int | Sequence[Sequence[int]]:
    """Returns the `outputs` of the checkpoint's head, and refuses a task that it cannot answer."""
    head = formulation.scoring.head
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
    if head == "entailment":
        check_inference_classes(formulation.spec, manifest.heads[head], source)
    return manifest.heads[head]


def build(
    manifest: Manifest,
    tokenizer: Tokenizer,
    source: str,
    kind: type[AnyNetwork],
    one_pass: bool | None = None,
) -> tuple[AnyNetwork, Formulation]:
    """Returns a network of the class `kind`, still without weights, and its task's formulation."""
    assert manifest.spec is not None
    formulation = formulate_for(manifest, manifest.spec, tokenizer, one_pass)
    outputs = head_outputs(manifest, formulation, source)
    return build_network(manifest, outputs, kind), formulation


def build_network(
    manifest: Manifest,
    outputs: int | Sequence[Sequence[int]],
    kind: type[AnyNetwork],
) -> AnyNetwork:
    """Returns the network alone, for a frozen part, which serves many tasks."""
    return kind(manifest.encoder, manifest.scoring.head, outputs, manifest.reading.pooling)


def for_prediction(
    network: Network,
    checkpoint: Checkpoint,
    device: torch.device,
    precision: str,
    *,
    compile: bool = False,
) -> Network:
    """Gives a network the checkpoint's weights, which stay as they are, and sets it to predict."""
    network.adopt(checkpoint.weights).requires_grad_(False).eval().encoder.fix_distances()
    network.to(device, DTYPES[precision])
    if device.type == "cpu" and precision != "fp32":
        # The table is up to half of the weights and is only looked up in, so no copy of it is kept.
        table = checkpoint.weights["encoder.embeddings.tokens.weight"]
        network.encoder.embeddings.tokens.weight.data = table
    if precision == "int8":
        tokenizer = checkpoint.tokenizer
        ids = tokenizer.encode([SAMPLE])[0][: network.config.max_positions - 2]
        quantize(network, TokenSequence((tokenizer.bos, *ids, tokenizer.eos)))
    if compile:
        network.compile_layers()
    return network
