"""Makes a Classifier of a model folder, a checkpoint, a Hub name, or the files in a pickle."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.finetuned import FineTuned
from efl_fairseq.classifier.fit_rows import refit
from efl_fairseq.classifier.frozen import ENTAILMENT, Frozen
from efl_fairseq.classifier.parts.library import LibraryEntailment
from efl_fairseq.classifier.parts.opening import open_library, packed_folder
from efl_fairseq.classifier.storing import Stored, save, without_estimate
from efl_fairseq.corpus.descriptions import redescribe
from efl_fairseq.corpus.spec import Kind, TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.files import temporary_folder
from efl_fairseq.network.device import pick_device
from efl_fairseq.zoo.manifest import Manifest
from efl_fairseq.zoo.resolve import cache_root, short_name

logger = logging.getLogger(__name__)

NLI_LABELS = {2: ("not_entailment", "entailment"), 3: ("contradiction", "neutral", "entailment")}


def load(
    source: str | os.PathLike[str],
    *,
    descriptions: Mapping[str, str] | None = None,
    kind: Kind = "classification",
    needs_task: bool = False,
    device: str = "auto",
    precision: str = "auto",
    one_pass: bool | None = None,
    compile: bool = False,
    mapped: bool = False,
) -> Classifier:
    """Opens any model. `descriptions` add to or replace its own.

    A checkpoint that was never trained on a task uses them as they are, and without any it labels
    (premise, hypothesis) pairs, unless `needs_task` forbids that. `mapped` weights load faster, but
    would change if their files were written over, so they suit only a short command.
    """
    pick_device(device, precision)  # A wrong one is refused before any download.
    name = os.fspath(source)
    if (stored := Stored.find(name)) and stored.frozen:
        if one_pass is False:
            logger.warning("This model's head was fitted on one pass for all labels, and keeps it.")
        scorer = stored.frozen_scorer(device, precision, mapped=mapped, compile=compile)
        classifier = stored.classifier(scorer)
        return _redescribed(classifier, scorer, descriptions) if descriptions else classifier

    folder = packed_folder(name, "entailment")
    if needs_task and not descriptions and (folder is None or folder.manifest.spec is None):
        raise UserError(
            f"{name} was not trained on a task. Name the labels with --describe LABEL=TEXT, or "
            "train it with `efl train`."
        )
    if folder is None:
        part = open_library(name, "entailment", short_name(name), mapped=mapped)
        spec = _untrained_task(descriptions or {}, kind, len(cast(LibraryEntailment, part).order))
        return Classifier(Frozen(spec, {ENTAILMENT: part.on(device, precision)}))
    spec = _task(folder.manifest, descriptions or {}, kind)
    # The cache's files are replaced, never written over.
    mapped |= folder.path.is_relative_to(cache_root())
    embedder = folder.embedder().load(mapped=mapped) if folder.manifest.blend else None
    tuned = FineTuned(
        folder.load(mapped=mapped),
        spec,
        name,
        embedder,
        device=device,
        precision=precision,
        one_pass=one_pass,
        compile=compile,
    )
    classifier = Stored.of(folder.record).classifier(tuned)
    return classifier if spec == folder.manifest.spec else without_estimate(classifier)


def to_files(classifier: Classifier) -> dict[str, bytes]:
    """Returns the files of a model's folder. A pickle holds these, so later releases open it."""
    with temporary_folder() as scratch:
        save(classifier, folder := scratch / "model")
        files = filter(Path.is_file, folder.rglob("*"))
        return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def from_files(files: Mapping[str, bytes]) -> Classifier:
    """Opens what `to_files` returned, on the CPU."""
    with temporary_folder() as scratch:
        for name, content in files.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).write_bytes(content)
        return load(scratch, device="cpu")


def _redescribed(model: Classifier, scorer: Frozen, descriptions: Mapping[str, str]) -> Classifier:
    if model.spec.is_inference:
        texts = tuple(descriptions.values())
        return model.zero_shot(TaskSpec("classification", tuple(descriptions), texts))
    if (spec := redescribe(model.spec, descriptions)) == model.spec:
        return model
    if not model.rows:
        raise UserError(
            "Other descriptions need the rows that the model learnt from, and its folder lacks "
            "them. Leave the descriptions out, or train it again with them."
        )
    logger.info("Fitting the head to these descriptions.")
    return refit(model, scorer, spec)


def _task(manifest: Manifest, descriptions: Mapping[str, str], kind: Kind) -> TaskSpec:
    spec = manifest.spec
    if not descriptions:
        return spec or _untrained_task({}, kind, manifest.heads.get("entailment", 3))
    if manifest.scoring.head != "entailment":
        raise UserError("This model does not read descriptions. Leave them out.")
    if spec is None or spec.is_inference:
        return _untrained_task(descriptions, kind)
    return redescribe(spec, descriptions)


def _untrained_task(descriptions: Mapping[str, str], kind: Kind, classes: int = 3) -> TaskSpec:
    if not descriptions:
        return TaskSpec("classification", NLI_LABELS[classes], pair=True)
    if kind == "regression":
        raise UserError("Regression needs a trained model. Make one with efl train.")
    return TaskSpec(kind, tuple(descriptions), tuple(descriptions.values()))
