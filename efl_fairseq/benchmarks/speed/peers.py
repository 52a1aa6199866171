"""Each way of labelling texts that is timed, as a function from texts to label indices."""

import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.corpus.examples import Example
from efl_fairseq.zoo.from_hf import entailment_order

Labeller = Callable[[Sequence[str]], list[int]]


def ours(classifier: Classifier) -> Labeller:
    """Returns our side of a comparison."""
    return lambda texts: list(classifier.probabilities([*map(Example, texts)]).argmax(1).tolist())


class Pipeline:
    """transformers' zero-shot pipeline. Its batch size counts (text, label) pairs."""

    def __init__(self, model: str, device: torch.device, dtype: torch.dtype) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.inner = transformers.pipeline(
            "zero-shot-classification", model=model, device=device, dtype=dtype
        )

    def labeller(self, descriptions: Sequence[str], batch_size: int) -> Labeller:
        def label(texts: Sequence[str]) -> list[int]:
            answers = self.inner(
                list(texts), list(descriptions), hypothesis_template="{}", batch_size=batch_size
            )
            return [descriptions.index(row["labels"][0]) for row in answers]

        return label


class OnnxRuntime:
    """The same checkpoint as an ONNX graph, with a pass for each label, sorted by length."""

    def __init__(self, model: str) -> None:
        reference = transformers.AutoModelForSequenceClassification.from_pretrained(
            model, attn_implementation="eager"
        )
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        self.entailment = (entailment_order(reference.config.id2label) or [-1])[-1]
        sample = self.tokenizer(["a", "a b c"], ["b", "c"], padding=True, return_tensors="pt")
        self.inputs = ["input_ids", "attention_mask"]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # Its idle threads would spin, and slow whatever is timed next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            file = str(Path(folder) / "model.onnx")
            torch.onnx.export(
                _Logits(reference).eval(),
                tuple(sample[name] for name in self.inputs),
                file,
                input_names=self.inputs,
                dynamic_axes={name: {0: "batch", 1: "tokens"} for name in self.inputs},
                dynamo=False,
            )
            self.session = onnxruntime.InferenceSession(file, options)

    def labeller(self, descriptions: Sequence[str], batch_size: int) -> Labeller:
        def label(texts: Sequence[str]) -> list[int]:
            premises = [text for text in texts for _ in descriptions]
            ids = self.tokenizer(premises, list(descriptions) * len(texts), truncation="only_first")
            order = np.argsort([len(row) for row in ids["input_ids"]])
            scores = np.empty(len(order))
            for start in range(0, len(order), batch_size):
                rows = order[start : start + batch_size]
                chosen = {"input_ids": [ids["input_ids"][row] for row in rows]}
                batch = self.tokenizer.pad(chosen, return_tensors="np")
                logits = self.session.run(None, {name: batch[name] for name in self.inputs})[0]
                scores[rows] = logits[:, self.entailment]
            return list(scores.reshape(len(texts), -1).argmax(1).tolist())

        return label


class _Logits(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> Any:
        return self.model(input_ids=ids, attention_mask=mask).logits
