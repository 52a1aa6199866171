"""A model that is ready to label raw text."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from efl_fairseq.corpus.describing import redescribe
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.inputs import as_examples
from efl_fairseq.corpus.spec import Kind, TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.inference.building import head_outputs
from efl_fairseq.inference.decisions import decide
from efl_fairseq.inference.device import DTYPES, pick_device
from efl_fairseq.inference.formulation import formulate
from efl_fairseq.network.int8 import quantize
from efl_fairseq.network.network import Network
from efl_fairseq.zoo.manifest import Manifest
from efl_fairseq.zoo.resolve import resolve

NLI_LABELS = {2: ("not_entailment", "entailment"), 3: ("contradiction", "neutral", "entailment")}


class Predictor:
    """The hub interface. `labels`, `predict` and `predict_proba` are public.

    `descriptions` add to or replace the model's own. A checkpoint that was never trained on a
    task uses them as they are, and without any it labels (premise, hypothesis) pairs,
    unless `needs_task` forbids that.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        *,
        descriptions: Mapping[str, str] | None = None,
        kind: Kind = "classification",
        needs_task: bool = False,
        device: str = "auto",
        precision: str = "auto",
        one_pass: bool | None = None,
        compile: bool = False,
    ) -> None:
        self.device, self.precision = pick_device(device, precision)
        folder = resolve(source)
        if needs_task and not descriptions and folder.manifest.spec is None:
            raise UserError(
                f"{os.fspath(source)} was not trained on a task. Name the labels with "
                "--describe LABEL=TEXT, or train it with `efl train`."
            )
        self.spec = _task(folder.manifest, descriptions or {}, kind)
        self.manifest = manifest = replace(folder.manifest, spec=self.spec)
        self.formulation = formulate(
            self.spec,
            manifest.scoring,
            folder.tokenizer(),
            manifest.encoder.max_positions,
            one_pass,
        )
        outputs = head_outputs(manifest, self.formulation, os.fspath(source))
        network = Network(manifest.encoder, manifest.scoring.head, outputs).adopt(folder.weights())
        self.network = network.requires_grad_(False).eval().to(self.device, DTYPES[self.precision])
        if self.precision == "int8":
            quantize(self.network)
        if compile:
            self.network.compile_layers()
        # How many rows since the last report were longer than the model reads.
        self.shortened = 0

    @property
    def labels(self) -> tuple[str, ...]:
        return self.spec.labels

    def predict(self, texts: Iterable[Any] | str) -> Any:
        """A label for each text or (premise, hypothesis) pair. One string gives one label."""
        labels = self.decide(self.predict_proba([texts] if isinstance(texts, str) else texts))
        return labels[0] if isinstance(texts, str) else labels

    def predict_proba(self, texts: Iterable[Any]) -> np.ndarray:
        """[rows, labels], in the order of `labels`."""
        found = self.probabilities(as_examples(texts, pair=self.spec.pair))
        self.report_shortened()
        return found

    def decide(self, probabilities: np.ndarray, threshold: float = 0.5) -> list[Label]:
        return decide(probabilities, self.spec, threshold)

    @property
    def rows_per_step(self) -> int:
        """Enough rows to sort into even batches, and few enough to keep memory flat."""
        return max(
            16, self.network.pass_budget(training=False) // 4 // max(1, self.spec.outputs // 4)
        )

    @torch.inference_mode()
    def probabilities(self, examples: Sequence[Example], *, progress: bool = False) -> np.ndarray:
        formulation, found = self.formulation, [torch.empty(0, self.spec.outputs)]
        starts = range(0, len(examples), self.rows_per_step)
        quiet = None if progress and len(starts) > 1 else True
        for start in tqdm(starts, "Scoring", disable=quiet, leave=False, unit="step"):
            texts = list(map(formulation.encode, examples[start : start + self.rows_per_step]))
            self.shortened += sum(formulation.fit(*row) != row for row in texts)
            logits = self.network([s for row in texts for s in formulation.sequences(*row)])
            found.append(formulation.probabilities(formulation.scores(logits)).cpu())
        return torch.cat(found).numpy()

    def report_shortened(self) -> None:
        self.formulation.warn_shortened(self.shortened)
        self.shortened = 0


def _task(manifest: Manifest, descriptions: Mapping[str, str], kind: Kind) -> TaskSpec:
    spec = manifest.spec
    if not descriptions:
        classes = manifest.heads.get("entailment", 3)
        return spec or TaskSpec("classification", NLI_LABELS[classes], pair=True)
    if manifest.scoring.head != "entailment":
        raise UserError("This model does not read descriptions. Leave them out.")
    if spec is None or spec.is_inference:
        if kind == "regression":
            raise UserError("Regression needs a trained model. Make one with efl train.")
        return TaskSpec(kind, tuple(descriptions), tuple(descriptions.values()))
    return redescribe(spec, descriptions)
