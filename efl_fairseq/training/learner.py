"""The fairseq runs of a fine-tuned model: the embedder, entailment, and then self-training."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import draw_balanced, labels_with_rows
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.network.device import training_precision
from efl_fairseq.training import hyperparameters
from efl_fairseq.training.job import Job
from efl_fairseq.training.pseudo_labels import confident_rows
from efl_fairseq.zoo.folder import EMBEDDER, ModelFolder
from efl_fairseq.zoo.names import DEFAULT, embedder_for
from efl_fairseq.zoo.resolve import resolve

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Learner:
    """`embedder` is a model, "auto" or "none". `epochs` and `learning_rate` are entailment's."""

    model: str = DEFAULT
    recipe: str = "blend"
    embedder: str = "auto"
    epochs: int | None = None
    learning_rate: float | None = None

    def embedder_start(self, spec: TaskSpec) -> str | None:
        possible = self.recipe == "blend" and spec.suits_embedder
        if self.embedder not in ("auto", "none") and not possible:
            raise UserError(
                "Fine-tuning uses an embedder only in the recipe blend, on classes of single "
                "texts. Leave it out, or choose the recipe instant."
            )
        if self.embedder != "auto" or not possible:
            return self.embedder if possible and self.embedder != "none" else None
        start = resolve(self.model)
        if start.manifest.blend:
            return str(start.embedder().path)
        return embedder_for(multilingual=start.manifest.encoder.multilingual)

    def precision(self, device: torch.device, asked: str = "auto") -> str:
        """The paper's recipe keeps to fp32 on a CPU."""
        if self.recipe == "paper" and device.type == "cpu" and asked in ("auto", "int8"):
            return "fp32"
        return training_precision(device, resolve(self.model).manifest.encoder.width, asked)

    def shortlist(self, spec: TaskSpec, rows: Sequence[Example]) -> int:
        many = len(taught(spec, rows).labels) > hyperparameters.MANY_LABELS
        return hyperparameters.SHORTLIST[spec.kind] if many and self.embedder_start(spec) else 0

    def entailment_rows(self, spec: TaskSpec, rows: Sequence[Example], seed: int) -> list[Example]:
        """With a shortlist, the embedder learns from all rows, and entailment from a few."""
        if self.shortlist(spec, rows) and len(rows) > hyperparameters.USUAL_ROWS:
            return draw_balanced(rows, spec, hyperparameters.USUAL_ROWS, seed)
        return list(rows)

    def entailment(self, spec: TaskSpec, rows: int) -> hyperparameters.Hyperparameters:
        layers = resolve(self.model).manifest.encoder.layers
        blended = self.embedder_start(spec) is not None
        recipe = hyperparameters.few_shot(
            self.recipe, spec.kind, rows=rows, layers=layers, blended=blended
        )
        return replace(
            recipe,
            epochs=self.epochs or recipe.epochs,
            learning_rate=self.learning_rate or recipe.learning_rate,
        )

    def train(
        self,
        job: Job,
        spec: TaskSpec,
        splits: Mapping[str, Sequence[Example]],
        unlabelled: Sequence[Example] = (),
        options: Sequence[str] = (),
    ) -> Path:
        """`options` are further ones for fairseq-train, on the entailment encoder."""
        rows = splits["train"]
        if unlabelled:
            teacher = self.train(job.within("teacher"), spec, splits, options=options)
            return self._self_train(job, teacher, spec, rows, unlabelled, options)
        own = self.entailment_rows(spec, rows, job.seed)
        options = [*self.entailment(spec, len(own)).options(), *options]
        if start := self.embedder_start(spec):
            embedder = tune_embedder(job, start, spec, rows)
            options += hyperparameters.blend_options(embedder, self.shortlist(spec, rows))
            logger.info("Training the entailment model.")
        return job.run(self.model, spec, {**splits, "train": own}, options)

    def _self_train(
        self,
        job: Job,
        teacher: Path,
        spec: TaskSpec,
        rows: Sequence[Example],
        unlabelled: Sequence[Example],
        options: Sequence[str],
    ) -> Path:
        """The embedder learns the teacher's surest answers. Without one, entailment does."""
        added = confident_rows(job.load(teacher), unlabelled, job)
        about = {"unlabelled_rows": len(unlabelled), "model_labelled_rows": len(added)}
        if start := self.embedder_start(spec):
            known = set(taught(spec, rows).labels)
            embedder = tune_embedder(job, start, spec, [*rows, *_within(added, known)])
            own = ModelFolder.open(teacher).load(mapped=True)
            manifest = replace(own.manifest, about=own.manifest.about | about)
            ModelFolder.open(embedder).copy_to(job.model / EMBEDDER)
            replace(own, manifest=manifest).save(job.model)
            return job.model
        rows = [*rows, *draw_balanced(added, spec, hyperparameters.USUAL_ROWS, job.seed)]
        job = replace(job, about={**job.about, **about})
        options = [*self.entailment(spec, len(rows)).options(), *options]
        return job.run(self.model, spec, {"train": rows}, options)


def taught(spec: TaskSpec, rows: Sequence[Example]) -> TaskSpec:
    """The task, cut down to the labels that have rows."""
    kept = labels_with_rows(rows, spec)
    if not spec.suits_embedder or not kept:
        return spec
    labels, texts = (tuple(part[i] for i in kept) for part in (spec.labels, spec.descriptions))
    return replace(spec, labels=labels, descriptions=texts, prompt=None)


def _within(rows: Sequence[Example], labels: set[str]) -> list[Example]:
    return [e for e in rows if labels >= set(e.label if isinstance(e.label, tuple) else [e.label])]


def tune_embedder(job: Job, start: str, spec: TaskSpec, rows: Sequence[Example]) -> Path:
    logger.info("Tuning the embedder on %d rows.", len(rows))
    spec = taught(spec, rows)
    recipe = hyperparameters.contrastive(rows=len(rows), labels=len(spec.labels))
    return job.within(EMBEDDER).run(start, spec, {"train": rows}, recipe.options())
