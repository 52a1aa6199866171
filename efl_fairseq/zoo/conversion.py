"""Renames and checks a checkpoint's tensors, whether they come from transformers or fairseq."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from efl_fairseq.errors import UserError
from efl_fairseq.network.families import EncoderConfig
from efl_fairseq.network.network import Network
from efl_fairseq.zoo.manifest import Manifest
from efl_fairseq.zoo.tokenizer import Tokenizer, knows_other_languages


class Unpackable(UserError):
    """The packed encoder cannot read a checkpoint exactly. Its own library can, frozen."""

    def __init__(self, source: str, reason: str) -> None:
        super().__init__(source, reason)

    def __str__(self) -> str:
        return (
            "{} {}. Only RoBERTa, XLM-R and DeBERTa-v3 can be converted and fine-tuned, and BERT "
            "and MPNet as embedders. Use it frozen, with `efl train --recipe instant`."
        ).format(*self.args)


@dataclass(frozen=True)
class Converted:
    """A checkpoint under our names, ready to be written as a model folder."""

    manifest: Manifest
    weights: dict[str, Tensor]
    tokenizer: Tokenizer


def rename(state: Mapping[str, Tensor], rules: Mapping[str, str]) -> dict[str, Tensor]:
    """Renames the tensors whose names start with a pattern in `rules`, and drops the rest."""
    weights = {}
    for name, tensor in state.items():
        for pattern, replacement in rules.items():
            if match := re.match(pattern, name):
                weights[match.expand(replacement) + name[match.end() :]] = tensor
                break
    for name in [name for name in weights if ".key." in name]:
        key, value = weights.pop(name), weights.pop(name.replace(".key.", ".value."))
        weights[name.replace(".key.", ".key_value.")] = torch.cat([key, value])
    return weights


def assemble(
    source: str,
    config: EncoderConfig,
    weights: dict[str, Tensor],
    tokenizer: Tokenizer,
    entailment_order: list[int] | None,
) -> Converted:
    """Keeps the heads that are whole, with the entailment classes in our order, and checks all."""
    heads = {}
    if entailment_order and "heads.entailment.out.weight" in weights:
        heads["entailment"] = len(entailment_order)
        for name in ("heads.entailment.out.weight", "heads.entailment.out.bias"):
            weights[name] = weights[name][entailment_order]
    if "heads.prompt.bias" in weights:
        heads["prompt"] = config.vocabulary
    kept = ("encoder.", *(f"heads.{head}." for head in heads))
    weights = {name: tensor for name, tensor in weights.items() if name.startswith(kept)}

    pieces = tokenizer.pieces()
    if not set(tokenizer.family.special_tokens) <= set(pieces) or len(pieces) > config.vocabulary:
        raise Unpackable(source, "has a tokenizer that is not laid out as RoBERTa's or BERT's is")
    expected = Network(config, "entailment", heads.get("entailment", 3)).state_dict()
    for name, tensor in expected.items():
        if name.startswith(kept) and (name not in weights or weights[name].shape != tensor.shape):
            raise UserError(f"{source} lacks a tensor for {name}. Download or copy it again.")
    config = replace(config, other_languages=knows_other_languages(tokenizer.encode))
    return Converted(Manifest(config, heads, about={"converted_from": source}), weights, tokenizer)
