"""One run: draw the rows, train, and score the model."""

import json
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from efl_fairseq.benchmarks.results import Result
from efl_fairseq.benchmarks.settings import METHODS, Settings
from efl_fairseq.benchmarks.splits import Places, Rows, draw, draw_source
from efl_fairseq.classifier import storing
from efl_fairseq.classifier.classifier import Classifier, cleaned
from efl_fairseq.classifier.finetuned import FineTuned
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.metrics import calibration_error, indicators, measure
from efl_fairseq.files import write_text
from efl_fairseq.network.device import describe_hardware, pick_device
from efl_fairseq.training import hyperparameters
from efl_fairseq.training.distill import distill
from efl_fairseq.training.job import Job
from efl_fairseq.training.learner import Learner
from efl_fairseq.training.options import Options
from efl_fairseq.training.pseudo_labels import unlabelled_pool
from efl_fairseq.training.recipes import RECIPES
from efl_fairseq.training.train import fit
from efl_fairseq.uca.augmenter import Augmenter
from efl_fairseq.uca.config import UcaConfig
from efl_fairseq.zoo.folder import LOG, is_model
from efl_fairseq.zoo.names import DEFAULT


def run(
    settings: Settings, places: Places, folder: Path, sources: Path, *, keep: bool = False
) -> Result:
    """Works in `folder`, and leaves the predictions there, and a source model in `sources`.

    With `keep`, it leaves `model/` too.
    """
    rows, model = draw(settings, places), None
    began = time.perf_counter()
    if settings.method != "majority":
        start = str(settings.model)
        if source := settings.source_run():
            job = _job(source, start, sources / source.name)
            start = str(_fine_tune(source, draw_source(source, places), start, job))
        model = _train(settings, rows, start, folder)
        # fairseq-train has left its own, with what it needs to resume.
        if keep and (settings.distill or not is_model(folder / "model")):
            storing.save(model, folder / "model", overwrite=True)

    trained = time.perf_counter()
    scores, lines = {}, []
    for code, examples in rows.evaluation.items():
        labels, more = _predict(model, examples) if model else (_majority(examples), {})
        truth = [example.label for example in examples]
        scores[code] = measure(truth, labels, rows.spec.kind, rows.spec.labels) | more
        for example, label in zip(examples, labels, strict=True):
            line = {"row": example.row, "language": code, "truth": example.label, "label": label}
            lines.append(json.dumps({k: v for k, v in line.items() if v != ""}) + "\n")
    write_text(folder / "predictions.jsonl", "".join(lines))

    names = next(iter(scores.values()))
    return Result(
        settings,
        metrics={name: statistics.fmean(s[name] for s in scores.values()) for name in names},
        languages={code: found for code, found in scores.items() if code},
        rows={"train": len(rows.train), "evaluation": len(lines)},
        seconds={
            "train": round(trained - began, 1),
            "evaluation": round(time.perf_counter() - trained, 1),
        },
        hardware=describe_hardware(model.scorer.precision if model else "fp32"),
    )


def _majority(examples: Sequence[Example]) -> list[Label]:
    """As in the paper, the commonest label of the evaluation set itself."""
    counts = Counter(example.label for example in examples if example.label is not None)
    return [counts.most_common(1)[0][0]] * len(examples)


def _predict(
    model: Classifier, examples: Sequence[Example]
) -> tuple[list[Label], dict[str, float]]:
    """The labels, with the calibration error, the stated range and how a blend's parts do alone."""
    spec, scorer, more = model.spec, model.scorer, {}
    rows, truth = list(map(cleaned, examples)), [example.label for example in examples]
    if isinstance(scorer, FineTuned) and scorer.embedder:
        step = scorer.rows_per_step
        steps = [scorer.logits(rows[start : start + step]) for start in range(0, len(rows), step)]
        logits, *parts = map(torch.cat, zip(*steps, strict=True))
        alone = (model, Classifier(scorer.embedder))
        for name, part, own in zip(("entailment", "embedder"), alone, parts, strict=True):
            labels = part.decide(part.calibrated(own))
            more[f"{name}_accuracy"] = measure(truth, labels, spec.kind, spec.labels)["accuracy"]
    else:
        logits = model.scores(rows, cached=True).logits
    found = model.calibrated(logits)
    if spec.kind == "classification":
        true = indicators(truth, spec.labels)
        more["calibration_error"] = calibration_error(found, true, spec.kind)
    if (stated := model.about.get("estimate")) and spec.kind != "regression":
        more |= {"estimate_low": stated["low"], "estimate_high": stated["high"]}
    return model.decide(found), more


def _about(settings: Settings) -> dict[str, Any]:
    return {"benchmark": settings.benchmark, "k": settings.k or "full", "method": settings.method}


def _job(settings: Settings, start: str, folder: Path) -> Job:
    device, _ = pick_device()
    precision = "auto" if settings.distill else Learner(start, settings.recipe).precision(device)
    place = folder, folder / LOG, settings.seed, device, precision
    return Job(*place, _about(settings), echo=True, owns_process=True)


def _train(settings: Settings, rows: Rows, start: str, folder: Path) -> Classifier:
    """Resumes a stopped run, and repeats no tuning that has finished."""
    if settings.distill:
        teacher = _train(replace(settings, distill=None), rows, start, folder / "taught-by")
        texts = unlabelled_pool(rows.unlabelled, settings.distill, settings.seed)
        return distill(_job(settings, start, folder), teacher, texts)
    if RECIPES[settings.recipe].tunes_entailment:
        job = _job(settings, start, folder)
        return job.load(_fine_tune(settings, rows, start, job))
    options = Options(
        settings.recipe,
        # The recipe chooses by the language, as it does for anyone who names no model.
        None if start == DEFAULT else start,
        settings.embedder or "auto",
        seed=settings.seed,
        max_rows=len(rows.train),
        unlabelled=_unlabelled(settings, rows) or None,
        about=_about(settings),
        progress=True,
        folder=folder,
        owns_process=True,
    )
    return fit(rows.train, rows.spec, options)


def _unlabelled(settings: Settings, rows: Rows) -> list[Example]:
    most = settings.unlabelled
    return unlabelled_pool(rows.unlabelled, most, settings.seed) if most else []


def _fine_tune(settings: Settings, rows: Rows, start: str, job: Job) -> Path:
    """On the rows in the order of their file, with the method's own options for fairseq-train."""
    known = METHODS[settings.method]
    options = settings.options()
    learner = Learner(start, known.recipe, settings.embedder or "auto", settings.epochs)
    if settings.k is None and known.recipe == "paper":
        recipe = _full_data(learner.entailment(rows.spec, len(rows.train)), settings, rows)
        return job.run(start, rows.spec, rows.splits(), [*recipe.options(), *options])
    return learner.train(job, rows.spec, rows.splits(), _unlabelled(settings, rows), options)


def _full_data(
    few_shot: hyperparameters.Hyperparameters, settings: Settings, rows: Rows
) -> hyperparameters.Hyperparameters:
    entailment = "--head" not in METHODS[settings.method].options
    items = len(rows.train) * (
        hyperparameters.items_per_row(rows.spec, few_shot) if entailment else 1
    )
    if settings.uca:
        items += len(Augmenter(UcaConfig(), rows.train, rows.spec, entailment_head=entailment))
    return hyperparameters.full_data(items, few_shot.epochs)
