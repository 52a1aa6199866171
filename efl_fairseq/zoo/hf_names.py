"""Maps our names for an encoder's tensors and sizes to transformers' names, and back."""

import re
from typing import Any

from efl_fairseq.network.families import FAMILIES, EncoderConfig

# The settings that make a DebertaV2Config one of version 3.
DEBERTA_V3 = {
    "relative_attention": True,
    "share_att_key": True,
    "position_biased_input": False,
    "pos_att_type": ["c2p", "p2c"],
    "norm_rel_ebd": "layer_norm",
    "type_vocab_size": 0,
}

_EMBEDDINGS = {"tokens": "embeddings.word_embeddings", "norm": "embeddings.LayerNorm"}
_POSITIONS = _EMBEDDINGS | {
    "positions": "embeddings.position_embeddings",
    "types": "embeddings.token_type_embeddings",
    "offsets": "encoder.relative_attention_bias",
}
_DISTANCES = _EMBEDDINGS | {
    "offsets": "encoder.rel_embeddings",
    "offsets.norm": "encoder.LayerNorm",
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
_HEAD = {"dense": "classifier.dense", "out": "classifier.out_proj"}
# The names in each family's embeddings, layers and head.
_NAMES = {
    "roberta": (_POSITIONS, _LAYER, _HEAD),
    "bert": (_POSITIONS, _LAYER, {"dense": "bert.pooler.dense", "out": "classifier"}),
    "mpnet": (_POSITIONS, _MPNET_LAYER, _HEAD),
    "deberta": (_DISTANCES, _DEBERTA_LAYER, {"dense": "pooler.dense", "out": "classifier"}),
}


def current_name(name: str, family: str) -> str:
    """Drops the family's prefix, and the names that TensorFlow gave a norm's tensors."""
    name = name.removeprefix(f"{family}.")
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")


def renaming_rules(family: str) -> dict[str, str]:
    """Returns the rules for `conversion.rename`, on names that `current_name` gave."""
    embeddings, layer, head = _NAMES[family]
    rules = {re.escape(theirs): f"encoder.embeddings.{ours}" for ours, theirs in embeddings.items()}
    for ours, theirs in layer.items():
        rules[rf"encoder\.layer\.(\d+)\.{re.escape(theirs)}"] = rf"encoder.layers.\1.{ours}"
    if not FAMILIES[family].heads:
        return rules
    return rules | {
        **{re.escape(theirs): f"heads.entailment.{ours}" for ours, theirs in head.items()},
        r"lm_head\.dense": "heads.prompt.dense",
        r"lm_head\.layer_norm": "heads.prompt.norm",
        r"lm_head\.(decoder\.)?bias": "heads.prompt.bias",
    }


def their_name(name: str, family: str) -> str:
    """Returns a tensor's name in transformers' model for sequence classification."""
    embeddings, layer, head = _NAMES[family]
    module, _, kind = name.rpartition(".")
    if module.startswith("encoder.embeddings."):
        return f"{family}.{embeddings[module.removeprefix('encoder.embeddings.')]}.{kind}"
    *_, owner, part = module.split(".")
    if name.startswith("heads."):
        return f"{head[part]}.{kind}"
    return f"{family}.encoder.layer.{owner}.{layer[part]}.{kind}"


def their_config(encoder: EncoderConfig) -> dict[str, Any]:
    """Returns the settings that transformers needs for a family, beside the usual sizes."""
    if encoder.family != "deberta":
        return {}
    sizes = {"position_buckets": encoder.position_buckets, "pooler_hidden_size": encoder.width}
    return {"model_type": "deberta-v2", **DEBERTA_V3, **sizes}
