"""What `torch.hub.load` gives: a checkpoint with the main calls of fairseq's hub interface."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.loading import load
from efl_fairseq.errors import UserError
from efl_fairseq.network.families import FAMILIES
from efl_fairseq.network.network import Network
from efl_fairseq.network.packing import TokenSequence, pack
from efl_fairseq.zoo.resolve import resolve

ENTAILMENT_HEADS = ("mnli", "xnli", "entailment")


class HubInterface(nn.Module):
    """It starts on the CPU, with dropout off. Token ids may be one sequence or a padded batch."""

    def __init__(self, name: str, descriptions: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self.name, self.descriptions = name, descriptions
        checkpoint = resolve(name).load(mapped=False)
        self.tokenizer, self.config = checkpoint.tokenizer, checkpoint.manifest.encoder
        self.classes = checkpoint.manifest.heads.get("entailment")
        network = Network(self.config, "entailment", self.classes or 1)
        if not self.classes:
            network.heads.clear()
        self.model = network.adopt(checkpoint.weights)
        self.eval()

    def encode(self, sentence: str, *more: str) -> Tensor:
        tokenizer = self.tokenizer
        first, *others = tokenizer.encode([sentence, *more])
        again = [] if FAMILIES[self.config.family].typed_pairs else [tokenizer.eos]
        rest = [token for ids in others for token in (*again, *ids, tokenizer.eos)]
        return torch.tensor([tokenizer.bos, *first, tokenizer.eos, *rest])

    def extract_features(self, tokens: Tensor) -> Tensor:
        """The last layer's states, [sequences, tokens, width]. Padding's are zero."""
        tokens, like = torch.atleast_2d(tokens).cpu(), self.model.encoder.embeddings.tokens.weight
        real = tokens != self.tokenizer.pad
        if (longest := int(real.sum(1).max())) > self.config.max_positions:
            raise UserError(
                f"A sequence has {longest} tokens, and {self.name} reads "
                f"{self.config.max_positions}. Shorten it."
            )
        rows = [TokenSequence((*ids[own].tolist(),)) for ids, own in zip(tokens, real, strict=True)]
        batch = pack(rows, like.device, like.dtype, exact=False)
        states = self.model.encoder.lower(batch, self.config.layers)
        padded = states.new_zeros(*tokens.shape, states.shape[1])
        return padded.masked_scatter(real.to(like.device)[..., None], states)

    def predict(self, head: Any, tokens: Tensor | None = None, return_logits: bool = False) -> Any:
        """Log-probabilities, contradiction first. Given only texts or pairs, it labels them."""
        if tokens is None:
            return self._classifier.predict(head)
        if not self.classes or head not in ENTAILMENT_HEADS:
            raise UserError(f"{self.name} has no head {head!r}. roberta.large.mnli has 'mnli'.")
        logits = self.model.heads["entailment"](self.extract_features(tokens)[:, 0], None)
        return logits if return_logits else logits.log_softmax(1)

    def predict_proba(self, texts: Iterable[Any]) -> np.ndarray:
        return self._classifier.predict_proba(texts)

    @property
    def labels(self) -> tuple[str, ...]:
        return self._classifier.labels

    @cached_property
    def _classifier(self) -> Classifier:
        return load(self.name, descriptions=self.descriptions)
