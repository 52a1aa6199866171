"""Runs benchmarks: draws the rows, trains, scores the model, and stores each result as it ends.

Each method trains as its users do. The recipes go through `training.train.fit`, like `efl train`.
The paper's methods are one fairseq-train line, which the scripts in `examples/` spell out.
"""

import json
import logging
import shutil
import statistics
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import torch

from efl_fairseq.benchmarks.results import FORMAT, Result, check_same_task, find_result
from efl_fairseq.benchmarks.settings import MAJORITY, METHODS, NO_LABELS, Settings
from efl_fairseq.benchmarks.splits import Places, RunRows, Unsuited, draw, draw_source
from efl_fairseq.classifier import storing
from efl_fairseq.classifier.classifier import Classifier, cleaned
from efl_fairseq.classifier.finetuned import FineTuned
from efl_fairseq.classifier.loading import load
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.metrics import calibration_error, indicators, measure
from efl_fairseq.errors import UserError
from efl_fairseq.files import Format, is_vacant, write_text
from efl_fairseq.network.device import describe_hardware, pick_device
from efl_fairseq.training import hyperparameters
from efl_fairseq.training.distill import distill
from efl_fairseq.training.fine_tuning import tuning_precision
from efl_fairseq.training.hyperparameters import Hyperparameters
from efl_fairseq.training.job import PRIVATE, Job
from efl_fairseq.training.options import Options
from efl_fairseq.training.pseudo_labels import unlabelled_pool
from efl_fairseq.training.train import fit
from efl_fairseq.uca.augmenter import Augmenter, UcaConfig
from efl_fairseq.zoo.folder import LOG, is_model

logger = logging.getLogger(__name__)

# What `efl recipe` leaves in its folder, besides a job's files.
RECIPE = Format("efl-recipe", FORMAT.version)
RECORD, METRICS, PREDICTIONS = "settings.json", "metrics.json", "predictions.jsonl"


def sweep(
    runs: Sequence[Settings], places: Places, folder: Path, shard: tuple[int, int] = (1, 1)
) -> Iterator[Result | UserError]:
    """Yields each run's result, or why it failed. Results that `folder` has are not made again.

    `shard` (i, n) takes every n-th run. A run that does not suit its benchmark is skipped.
    """
    for task in places.tasks:
        check_same_task(folder, task, places.checksum(task))
    runs = sorted(dict.fromkeys(runs), key=_source_name)[shard[0] - 1 :: shard[1]]
    unsuited = _check_data([run for run in runs if not find_result(folder, run)], places)
    if unsuited and len(unsuited) == len(runs):
        raise next(iter(unsuited.values()))
    for benchmark, reason in dict.fromkeys((run.benchmark, str(x)) for run, x in unsuited.items()):
        logger.warning("Skipping runs on %s: %s", benchmark, reason)
    runs = [run for run in runs if run not in unsuited]

    work = folder / ".work"
    sources = work / f"sources-{shard[0]}-of-{shard[1]}"
    for source, group in groupby(runs, _source_name):
        for settings in group:
            outcome: Result | UserError | None = find_result(folder, settings)
            if outcome is None:
                logger.info("Run %d of %d: %s", runs.index(settings) + 1, len(runs), settings.name)
                work.mkdir(PRIVATE, parents=True, exist_ok=True)
                try:
                    outcome = train_and_score(settings, places, work / settings.name, sources)
                    outcome.store(folder)
                except UserError as error:
                    outcome = UserError(f"{settings.name}: {error}")
                    logger.warning("%s", outcome)
            shutil.rmtree(work / settings.name, ignore_errors=True)
            yield outcome
        if source:
            shutil.rmtree(sources / source, ignore_errors=True)
    for emptied in (sources, work):
        if emptied.exists() and is_vacant(emptied):
            emptied.rmdir()


def _source_name(settings: Settings) -> str:
    source = settings.source_run()
    return source.name if source else ""


def _check_data(runs: Sequence[Settings], places: Places) -> dict[Settings, Unsuited]:
    """Returns the runs that cannot be drawn. A missing file stops a sweep now, not hours in."""

    def rows_of(run: Settings) -> tuple[object, ...]:
        return run.benchmark, run.k, run.description, run.multilingual

    reasons = {}
    for key, settings in {rows_of(run): run for run in runs}.items():
        try:
            draw(settings, places)
        except Unsuited as error:
            reasons[key] = error
    for source in {run.source_run() for run in runs}:
        if source:
            draw_source(source, places)
    return {run: reasons[rows_of(run)] for run in runs if rows_of(run) in reasons}


def run_recipe(settings: Settings, places: Places, folder: Path) -> None:
    """Makes one run in `folder`, which keeps its model, its predictions and its metrics."""
    _claim(settings, places, folder)
    result = train_and_score(settings, places, folder, folder / "source", keep=True)
    result.write(folder / METRICS)
    for work in ("source", "job", "taught-by"):
        shutil.rmtree(folder / work, ignore_errors=True)


def binarize_recipe(settings: Settings, places: Places, folder: Path) -> list[str]:
    """Writes the run's `bin/`, and returns what its fairseq-train line adds to the paper's."""
    _check_is_one_command(settings)
    rows, start = _claim(settings, places, folder), str(settings.model)
    job = _job(settings, start, folder)
    if not is_model(job.model):
        job.binarize(start, rows.spec, rows.splits())
    usual = _by_flag(Hyperparameters().options())
    added = [words for words in _by_flag(_paper_options(settings, rows)) if words not in usual]
    device = hyperparameters.device_options(gpu=job.device.type == "cuda", precision=job.precision)
    return [*(word for words in added for word in words), *device]


def train_recipe(settings: Settings, places: Places, folder: Path, *, keep_epochs: int) -> Path:
    """Trains in `folder`, and returns a model folder that has the last epochs' checkpoints too."""
    _check_is_one_command(settings)
    rows, start = _claim(settings, places, folder), str(settings.model)
    options = [*_paper_options(settings, rows), "--keep-last-epochs", str(keep_epochs)]
    return _job(settings, start, folder).run(start, rows.spec, rows.splits(), options)


def evaluate_recipe(settings: Settings, places: Places, folder: Path) -> None:
    """Scores the model that fairseq-train has left in `folder`, and writes what a run writes."""
    _check_is_one_command(settings)
    if not is_model(folder / "model"):
        raise UserError(f"{folder / 'model'} holds no finished model. Run fairseq-train first.")
    rows, job = _claim(settings, places, folder), _job(settings, str(settings.model), folder)
    began, ended = ((job.model / name).stat().st_mtime for name in ("run.json", "efl.json"))
    result = _evaluate(settings, job.load(job.model), rows, folder, max(0, ended - began))
    replace(result, task_checksum=places.checksum(settings.benchmark)).write(folder / METRICS)


def _check_is_one_command(settings: Settings) -> None:
    if settings.source or not settings.is_one_command:
        raise UserError("--step is for a run that is one fairseq-train line. Leave it out.")


def _by_flag(options: Sequence[str]) -> list[list[str]]:
    groups: list[list[str]] = []
    for word in options:
        if word.startswith("--"):
            groups.append([])
        groups[-1].append(word)
    return groups


def _claim(settings: Settings, places: Places, folder: Path) -> RunRows:
    """Records the run in a folder that holds no other, and returns its rows."""
    record, checksum = folder / RECORD, places.checksum(settings.benchmark)
    if any((folder / name).exists() for name in ("model", METRICS)):
        stored = RECIPE.read(record) if record.exists() else {}
        if stored.pop("task_checksum", checksum) != checksum:
            raise UserError(f"{folder} holds a run on other rows of the task. Choose another.")
        if not stored or Settings.stored(stored) != settings:
            raise UserError(f"{folder} holds a run with other settings. Choose another folder.")
    elif not record.exists() and not is_vacant(folder):
        raise UserError(f"{folder} holds other files. Choose a new or empty folder.")
    rows = draw(settings, places)
    RECIPE.write(record, asdict(settings) | {"task_checksum": checksum})
    return rows


def train_and_score(
    settings: Settings, places: Places, folder: Path, sources: Path, *, keep: bool = False
) -> Result:
    """Trains and scores one run, in `folder`. A stopped run is picked up there.

    It leaves the predictions in `folder`, with `model/` if asked to `keep` it, and the model of any
    source task in `sources`.
    """
    rows, classifier, start = draw(settings, places), None, settings.model
    checksum, began = places.checksum(settings.benchmark), time.perf_counter()
    if settings.method != MAJORITY:
        if source := settings.source_run():
            source_rows = draw_source(source, places)
            job = _job(source, str(start), sources / source.name)
            start = str(_fine_tune(source, source_rows, str(start), job))
        classifier = _train(settings, rows, start, folder)
        # fairseq-train has left its own, with what it needs to resume.
        if keep and (settings.distill or not is_model(folder / "model")):
            storing.save(classifier, folder / "model", overwrite=True)
    result = _evaluate(settings, classifier, rows, folder, time.perf_counter() - began)
    return replace(result, task_checksum=checksum)


def _train(settings: Settings, rows: RunRows, start: str | None, folder: Path) -> Classifier:
    if settings.distill:
        teacher = _train(replace(settings, distill=None), rows, start, folder / "taught-by")
        texts = unlabelled_pool(rows.unlabelled, settings.distill, settings.seed)
        return distill(_job(settings, None, folder), teacher, texts)
    if settings.method == NO_LABELS:
        return load(str(start)).zero_shot(rows.spec)
    if settings.is_one_command:
        job = _job(settings, str(start), folder)
        return job.load(_fine_tune(settings, rows, str(start), job))
    most = settings.unlabelled
    options = Options(
        recipe=METHODS[settings.method].recipe,
        model=start,
        embedder=settings.embedder or "auto",
        epochs=settings.epochs,
        seed=settings.seed,
        unlabelled=unlabelled_pool(rows.unlabelled, most, settings.seed) if most else None,
        warm_start=False,
        fairseq_options=settings.options(),
        about=_about(settings),
        progress=True,
        folder=folder,
        owns_process=True,
    )
    return fit(rows.train, rows.spec, options)


def _about(settings: Settings) -> dict[str, Any]:
    shots = "full" if settings.k is None else settings.k
    return {"benchmark": settings.benchmark, "k": shots, "method": settings.method}


def _job(settings: Settings, start: str | None, folder: Path) -> Job:
    """Returns the job that tunes `start`. Without one, it is a student's, in any precision."""
    device, _ = pick_device()
    return Job(
        folder=folder,
        log=folder / LOG,
        seed=settings.seed,
        device=device,
        precision=tuning_precision(settings.recipe, start, device) if start else "auto",
        about=_about(settings),
        echo=True,
        owns_process=True,
    )


def _fine_tune(settings: Settings, rows: RunRows, start: str, job: Job) -> Path:
    return job.run(start, rows.spec, rows.splits(), _paper_options(settings, rows))


def _paper_options(settings: Settings, rows: RunRows) -> list[str]:
    """Returns the paper's hyper-parameters for a few rows or for all, and the method's options."""
    chosen = Hyperparameters(epochs=settings.epochs or Hyperparameters.epochs)
    if settings.k is None:
        entailment, items = "--head" not in settings.options(), len(rows.train)
        if entailment:
            items *= hyperparameters.items_per_row(rows.spec, chosen)
        if settings.uca:
            items += len(Augmenter(UcaConfig(), rows.train, rows.spec, entailment_head=entailment))
        chosen = hyperparameters.full_data(items, chosen.epochs)
    return [*chosen.options(), *settings.options()]


def _evaluate(
    settings: Settings, classifier: Classifier | None, rows: RunRows, folder: Path, training: float
) -> Result:
    """Scores each evaluation set, and writes the predictions. Training took `training` seconds."""
    began, scores, lines = time.perf_counter(), {}, []
    for code, examples in rows.evaluation.items():
        labels, more = _predict(classifier, examples) if classifier else (_majority(examples), {})
        truth = [example.label for example in examples]
        scores[code] = measure(truth, labels, rows.spec.kind, rows.spec.labels) | more
        for example, label in zip(examples, labels, strict=True):
            line = {"row": example.row, "language": code, "truth": example.label, "label": label}
            lines.append(json.dumps({k: v for k, v in line.items() if v != ""}) + "\n")
    write_text(folder / PREDICTIONS, "".join(lines))

    names = next(iter(scores.values()))
    metrics = {name: statistics.fmean(s[name] for s in scores.values()) for name in names}
    return Result(
        settings,
        metrics=metrics | (_stated(classifier) if classifier else {}),
        languages={code: figures for code, figures in scores.items() if code},
        rows={"train": len(rows.train), "evaluation": len(lines)},
        seconds={"train": round(training, 1), "evaluation": round(time.perf_counter() - began, 1)},
        hardware=describe_hardware(classifier.scorer.precision if classifier else "fp32"),
    )


def _majority(examples: Sequence[Example]) -> list[Label]:
    """Answers as the paper's baseline does, with the commonest label of the evaluation set."""
    counts = Counter(example.label for example in examples if example.label is not None)
    return [counts.most_common(1)[0][0]] * len(examples)


def _predict(
    classifier: Classifier, examples: Sequence[Example]
) -> tuple[list[Label], dict[str, float]]:
    """Returns the labels, with the calibration error and how a blend's parts do alone."""
    spec, scorer, more = classifier.spec, classifier.scorer, {}
    rows, truth = list(map(cleaned, examples)), [example.label for example in examples]
    if isinstance(scorer, FineTuned) and scorer.embedder:
        step = scorer.rows_per_step
        steps = [scorer.logits(rows[start : start + step]) for start in range(0, len(rows), step)]
        logits, entailed, embedded = map(torch.cat, zip(*steps, strict=True))
        alone = {"entailment": (classifier, entailed)}
        alone["embedder"] = Classifier(scorer.embedder), embedded
        for name, (part, part_logits) in alone.items():
            labels = part.decide(part.calibrated(part_logits))
            more[f"{name}_accuracy"] = measure(truth, labels, spec.kind, spec.labels)["accuracy"]
    else:
        logits = classifier.scores(rows, cached=True).logits
    probabilities = classifier.calibrated(logits)
    if spec.kind != "regression":
        true = indicators(truth, spec.labels)
        more["calibration_error"] = calibration_error(probabilities, true, spec.kind)
    return classifier.decide(probabilities), more


def _stated(classifier: Classifier) -> dict[str, float]:
    """Returns what training told the user to expect, so that a report can check it."""
    stated = {}
    if (estimate := classifier.about.get("estimate")) and classifier.spec.kind != "regression":
        stated = {f"estimate_{name}": estimate[name] for name in ("accuracy", "low", "high")}
    if curve := classifier.about.get("learning_curve"):
        stated["stated_gain"] = curve["gain"]
    return stated
