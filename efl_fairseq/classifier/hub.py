"""The object that `from_pretrained` and `torch.hub.load` return.

It has the calls of fairseq's RoBERTa interface that a classifier can answer, and it labels plain
texts too.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.loading import load
from efl_fairseq.classifier.parts.opening import packed_folder
from efl_fairseq.classifier.storing import Stored
from efl_fairseq.errors import UserError
from efl_fairseq.network.device import pick_device
from efl_fairseq.network.network import Network
from efl_fairseq.network.packing import TokenSequence
from efl_fairseq.zoo.folder import Checkpoint

ENTAILMENT_HEADS = ("mnli", "xnli", "entailment")
# What fairseq's sentence_prediction task calls the head that it trains.
TASK_HEAD = "sentence_classification_head"
_HALF_PRECISIONS = {torch.float16: "fp16", torch.bfloat16: "bf16"}


@dataclass(frozen=True)
class HubTask:
    """Stands for fairseq's task, by which a script turns a predicted index into its label."""

    labels: Sequence[str]

    @cached_property
    def label_dictionary(self) -> Any:
        """Gives the labels as a fairseq `Dictionary`, after its `nspecial` special symbols."""
        from fairseq.data import Dictionary  # Slow to import, and nothing else here needs it.

        dictionary = Dictionary()
        for label in self.labels:
            dictionary.add_symbol(label, overwrite=True)
        return dictionary


class HubInterface(nn.Module):
    """A model as a torch module, with dropout off. `cuda`, `half` and `to` move all of it.

    Token ids may be one sequence or a padded batch. Of a model with several encoders, `model` and
    the calls that read tokens use the first.
    """

    _float_tensor: Tensor

    def __init__(
        self,
        name: str | os.PathLike[str],
        descriptions: Mapping[str, str] | None = None,
        *,
        device: str = "cpu",
        precision: str = "auto",
    ) -> None:
        super().__init__()
        self.name, self._precision = os.fspath(name), precision
        place, _ = pick_device(device, precision)
        self._classifier: Classifier | None = None
        self._checkpoint = None if descriptions else _plain_checkpoint(self.name)
        if self._checkpoint is None:
            self._classifier = load(
                name, descriptions=descriptions, device=device, precision=precision
            )
            self._checkpoint = _first_checkpoint(self._classifier)
        if self._checkpoint:
            manifest = self._checkpoint.manifest
            network = Network(manifest.encoder, "entailment", manifest.heads.get("entailment", 0))
            self.model = network.adopt(self._checkpoint.weights)
        # It shows where the module has been moved to, and in which precision.
        self.register_buffer("_float_tensor", torch.zeros(1), persistent=False)
        self.to(place).eval()
        self._placed = self.device, torch.float32

    @property
    def device(self) -> torch.device:
        return self._float_tensor.device

    @property
    def labels(self) -> tuple[str, ...]:
        """Gives the labels, in the order of `predict_proba`'s columns."""
        return self._labeller().labels

    @cached_property
    def task(self) -> HubTask:
        return HubTask(self.labels)

    def encode(self, sentence: str, *more: str, no_separator: bool = False) -> Tensor:
        """Returns the token ids of one or more sentences, with the model's special tokens."""
        checkpoint = self._encoder()
        tokenizer = checkpoint.tokenizer
        between = [tokenizer.eos] * (0 if no_separator else self.model.config.separators - 1)
        first, *others = tokenizer.encode([sentence, *more])
        rest = [token for ids in others for token in (*between, *ids, tokenizer.eos)]
        return torch.tensor([tokenizer.bos, *first, tokenizer.eos, *rest])

    def decode(self, tokens: Tensor) -> str | list[str]:
        """Returns the sentence of one sequence's ids, or a list if it holds several."""
        tokenizer = self._encoder().tokenizer
        ids = [token for token in tokens.tolist() if token != tokenizer.pad]
        runs = groupby(ids, lambda token: token == tokenizer.eos)
        sentences = [tokenizer.decode(list(run)) for is_separator, run in runs if not is_separator]
        return sentences[0] if len(sentences) == 1 else sentences

    def extract_features(self, tokens: Tensor, return_all_hiddens: bool = False) -> Any:
        """Returns the last layer's states, [sequences, tokens, width], with zeros for padding.

        With `return_all_hiddens`, it returns a list of the embeddings' and each layer's.
        """
        tokens = torch.atleast_2d(tokens).cpu()
        real = tokens != self._encoder().tokenizer.pad
        if (longest := int(real.sum(1).max())) > (limit := self.model.config.max_positions):
            raise UserError(
                f"A sequence has {longest} tokens, and {self.name} reads {limit}. Shorten it."
            )
        rows = (ids[kept].tolist() for ids, kept in zip(tokens, real, strict=True))
        layers = self.model.layer_states([TokenSequence(tuple(row)) for row in rows])
        mask = real.to(self.device)[..., None]
        padded = [
            states.new_zeros(*tokens.shape, states.shape[1]).masked_scatter(mask, states)
            for states in (layers if return_all_hiddens else layers[-1:])
        ]
        return padded if return_all_hiddens else padded[0]

    def predict(
        self,
        head: Any = None,
        tokens: Tensor | None = None,
        return_logits: bool = False,
        *,
        texts: Iterable[Any] | str | None = None,
    ) -> Any:
        """Returns a head's log-probabilities for `tokens`. Given only texts, it labels them.

        The head "mnli" has contradiction first and entailment last. "sentence_classification_head"
        has the model's `labels`, or a regression's value, and passes no gradient.
        """
        if tokens is None:
            return self._labeller().predict(head if texts is None else texts)
        if head == TASK_HEAD:
            return self._predict_task(torch.atleast_2d(tokens), return_logits)
        if head not in ENTAILMENT_HEADS or "entailment" not in self._encoder().manifest.heads:
            raise UserError(
                f"{self.name} has no head {head!r}. An entailment model has 'mnli', and a trained "
                f"one has {TASK_HEAD!r}."
            )
        logits = self.model.heads["entailment"](self.extract_features(tokens)[:, 0], None)
        return logits if return_logits else logits.log_softmax(1)

    def predict_proba(self, texts: Iterable[Any]) -> np.ndarray:
        """Returns the probabilities for each text or pair: [rows, labels]."""
        return self._labeller().predict_proba(texts)

    def _predict_task(self, tokens: Tensor, return_logits: bool) -> Tensor:
        """Goes by way of the texts, since each of a model's encoders has its own tokenizer."""
        classifier = self._labeller()
        texts = [row if isinstance(row, str) else tuple(row) for row in map(self.decode, tokens)]
        if classifier.spec.kind == "regression":
            values = np.array(classifier.predict(texts), dtype=np.float32)
            return torch.from_numpy(values).to(self.device)[:, None]
        chances = torch.from_numpy(classifier.predict_proba(texts)).to(self.device)
        several = classifier.spec.kind == "multilabel"
        return chances.logit() if several and return_logits else chances.log()

    def _labeller(self) -> Classifier:
        """Returns the classifier, after bringing it to wherever the module has been moved."""
        if self._classifier is None:
            raise UserError(
                f"{self.name} has no entailment head and was not trained on a task, so it labels "
                "nothing. Use a checkpoint such as roberta.large.mnli, or a trained model."
            )
        dtype = self._float_tensor.dtype
        if self._placed != (self.device, dtype):
            # A precision that was asked for may not exist on the new device.
            usual = self._precision if self.device == self._placed[0] else "auto"
            precision = _HALF_PRECISIONS.get(dtype, usual)
            self._classifier = self._classifier.on(str(self.device), precision)
            self._placed = self.device, dtype
        return self._classifier

    def _encoder(self) -> Checkpoint:
        if self._checkpoint is None:
            raise UserError(
                f"{self.name} runs through transformers, and takes texts in place of tokens. "
                "Call predict or predict_proba with them."
            )
        return self._checkpoint


def _plain_checkpoint(name: str) -> Checkpoint | None:
    """Loads a checkpoint that has neither a task nor an entailment head. Any other gives None."""
    if (stored := Stored.find(name)) and stored.spec:
        return None
    folder = packed_folder(name, "entailment")
    return folder.load() if folder and "entailment" not in folder.manifest.heads else None


def _first_checkpoint(classifier: Classifier) -> Checkpoint | None:
    """Returns the weights of the first packed encoder, so that they are held only once."""
    parts = getattr(classifier.scorer, "parts", {}).values()
    holders = (part for part in (classifier.scorer, *parts) if hasattr(part, "checkpoint"))
    return next((holder.checkpoint for holder in holders), None)
