"""Our names for an encoder's tensors, and transformers' names for them."""

import re

from efl_fairseq.network.families import FAMILIES

_SHARED = {
    "encoder.embeddings.tokens": "embeddings.word_embeddings",
    "encoder.embeddings.positions": "embeddings.position_embeddings",
    "encoder.embeddings.types": "embeddings.token_type_embeddings",
    "encoder.embeddings.norm": "embeddings.LayerNorm",
    "encoder.embeddings.offsets": "encoder.relative_attention_bias",
}
_LAYER = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "attended": "attention.output.dense",
    "attended_norm": "attention.output.LayerNorm",
    "expand": "intermediate.dense",
    "contract": "output.dense",
    "norm": "output.LayerNorm",
}
_MPNET_LAYER = _LAYER | {
    "query": "attention.attn.q",
    "key": "attention.attn.k",
    "value": "attention.attn.v",
    "attended": "attention.attn.o",
    "attended_norm": "attention.LayerNorm",
}
_DEBERTA_LAYER = _LAYER | {part: f"{_LAYER[part]}_proj" for part in ("query", "key", "value")}
_DEBERTA_SHARED = {
    "encoder.embeddings.tokens": "embeddings.word_embeddings",
    "encoder.embeddings.norm": "embeddings.LayerNorm",
    "encoder.embeddings.offsets": "encoder.rel_embeddings",
    "encoder.embeddings.offsets.norm": "encoder.LayerNorm",
}
_HEAD = {"dense": "classifier.dense", "out": "classifier.out_proj"}
_BERT_HEAD = {"dense": "bert.pooler.dense", "out": "classifier"}


def _layer(family: str) -> dict[str, str]:
    return {"mpnet": _MPNET_LAYER, "deberta": _DEBERTA_LAYER}.get(family, _LAYER)


def _shared(family: str) -> dict[str, str]:
    return _DEBERTA_SHARED if family == "deberta" else _SHARED


def _head(family: str) -> dict[str, str]:
    deberta = {"dense": "pooler.dense", "out": "classifier"}
    return {"bert": _BERT_HEAD, "deberta": deberta}.get(family, _HEAD)


def current_name(name: str, family: str) -> str:
    """Without the family's prefix, and without the names that TensorFlow gave a norm's tensors."""
    name = name.removeprefix(f"{family}.")
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


def reading_rules(family: str) -> dict[str, str]:
    """For `renaming.rename`, on what `current_name` gives."""
    rules = {re.escape(theirs): ours for ours, theirs in _shared(family).items()}
    for ours, theirs in _layer(family).items():
        rules[rf"encoder\.layer\.(\d+)\.{re.escape(theirs)}"] = rf"encoder.layers.\1.{ours}"
    if not FAMILIES[family].heads:
        return rules
    return rules | {
        **{re.escape(theirs): f"heads.entailment.{ours}" for ours, theirs in _head(family).items()},
        r"lm_head\.dense": "heads.prompt.dense",
        r"lm_head\.layer_norm": "heads.prompt.norm",
        r"lm_head\.(decoder\.)?bias": "heads.prompt.bias",
    }


def their_name(name: str, family: str) -> str:
    """In a model for sequence classification."""
    module, _, kind = name.rpartition(".")
    if module in _shared(family):
        return f"{family}.{_shared(family)[module]}.{kind}"
    *_, owner, part = module.split(".")
    if name.startswith("heads."):
        return f"{_head(family)[part]}.{kind}"
    return f"{family}.encoder.layer.{owner}.{_layer(family)[part]}.{kind}"
