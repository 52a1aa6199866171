"""The zoo's names, for `torch.hub.load(REPO, "roberta.large.mnli")`."""

from functools import partial as _partial

from efl_fairseq.classifier.hub import HubInterface as _HubInterface
from efl_fairseq.zoo.names import NAMED as _NAMED

dependencies = ["torch", "safetensors", "sentencepiece", "tokenizers", "huggingface_hub"]

globals().update({name: _partial(_HubInterface, name) for name in _NAMED})
