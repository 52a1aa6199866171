"""The heads, which turn an encoder's final states into logits."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from efl_fairseq.network.families import FAMILIES, EncoderConfig


class ClassHead(nn.Module):
    """Classifies the first token's state. As an entailment head, its last class is entailment."""

    def __init__(self, config: EncoderConfig, classes: int) -> None:
        super().__init__()
        self.dense = nn.Linear(config.width, config.width)
        self.activation = FAMILIES[config.family].head_activation
        self.out = nn.Linear(config.width, classes)

    def forward(self, x: Tensor, embeddings: Tensor) -> Tensor:
        return self.out(self.activation(self.dense(x)))


class EmbeddingHead(nn.Module):
    """Classifies the direction of a text's pooled state, with one linear layer."""

    def __init__(self, config: EncoderConfig, classes: int) -> None:
        super().__init__()
        self.out = nn.Linear(config.width, classes)
        # Features of unit variance let this layer learn at the encoder's rate.
        self.gain = config.width**0.5

    def forward(self, x: Tensor, embeddings: Tensor) -> Tensor:
        return self.out(self.gain * functional.normalize(x, dim=1))


class WordHead(nn.Module):
    """Asks the language-model head about a few words. A word scores the mean of its pieces."""

    def __init__(self, config: EncoderConfig, words: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.dense = nn.Linear(config.width, config.width)
        self.norm = nn.LayerNorm(config.width, config.norm_eps)
        self.bias = nn.Parameter(torch.empty(config.vocabulary))
        self.pieces = [piece for word in words for piece in word]
        self.lengths = [len(word) for word in words]

    def forward(self, x: Tensor, embeddings: Tensor) -> Tensor:
        x = self.norm(functional.gelu(self.dense(x)))
        logits = functional.linear(x, embeddings[self.pieces].to(x.dtype), self.bias[self.pieces])
        return torch.stack([word.mean(1) for word in logits.split(self.lengths, dim=1)], dim=1)
