"""One run: draw the rows, binarize, call fairseq-train, and score the last checkpoint."""

import json
import logging
import shlex
import statistics
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from efl_fairseq.benchmarks.drawing import Places, Rows, draw, draw_source
from efl_fairseq.benchmarks.results import Result
from efl_fairseq.benchmarks.settings import METHODS, Settings
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.metrics import measure
from efl_fairseq.corpus.uca import Augmenter
from efl_fairseq.corpus.uca_config import UcaConfig
from efl_fairseq.data.binarized import binarize
from efl_fairseq.files import write_text
from efl_fairseq.inference.device import describe_hardware
from efl_fairseq.inference.predictor import Predictor
from efl_fairseq.training import recipes
from efl_fairseq.training.runner import run_fairseq
from efl_fairseq.zoo.resolve import resolve

logger = logging.getLogger(__name__)


def run(settings: Settings, places: Places, folder: Path, sources: Path) -> Result:
    """Leaves `bin/`, `model/` and the predictions in `folder`, and a source model in `sources`."""
    rows = draw(settings, places)
    began = time.perf_counter()
    predict: Callable[[Sequence[Example]], list[Label]] = _majority
    if settings.method != "majority":
        start = str(settings.model)
        if source := settings.source_run():
            start = str(_train(source, draw_source(source, places), start, sources / source.name))
        predictor = Predictor(_train(settings, rows, start, folder))

        def predict(examples: Sequence[Example]) -> list[Label]:
            return predictor.decide(predictor.probabilities(examples))

    trained = time.perf_counter()
    scores, lines = {}, []
    for code, examples in rows.evaluation.items():
        labels = predict(examples)
        scores[code] = measure(
            [e.label for e in examples], labels, rows.spec.kind, rows.spec.labels
        )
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
        hardware=describe_hardware(),
    )


def _majority(examples: Sequence[Example]) -> list[Label]:
    """As in the paper, the commonest label of the evaluation set itself."""
    counts = Counter(example.label for example in examples if example.label is not None)
    return [counts.most_common(1)[0][0]] * len(examples)


def _train(settings: Settings, rows: Rows, start: str, folder: Path) -> Path:
    """Resumes a stopped run, and does nothing to a finished one."""
    checkpoint = resolve(start)
    about = {"benchmark": settings.benchmark, "k": settings.k or "full", "method": settings.method}
    binarize(folder / "bin", rows.spec, rows.splits(), checkpoint.tokenizer(), about)
    options = _options(settings, rows, checkpoint.manifest.encoder.layers)
    gpu = torch.cuda.is_available()
    arguments = recipes.command_line(
        folder / "bin", folder / "model", start, options, seed=settings.seed, gpu=gpu
    )
    logger.info("%s", shlex.join(["fairseq-train", *arguments]))
    run_fairseq(arguments, folder / "train.log", progress=True)
    return folder / "model"


def _options(settings: Settings, rows: Rows, layers: int) -> list[str]:
    method = METHODS[settings.method]
    recipe = recipes.few_shot(method.recipe, rows=len(rows.train), layers=layers)
    recipe = replace(recipe, epochs=settings.epochs or recipe.epochs)
    if settings.k is None and method.recipe == "paper":
        entailment = "--head" not in method.options
        items = len(rows.train) * (recipes.items_per_row(rows.spec, recipe) if entailment else 1)
        if settings.uca:
            items += len(Augmenter(UcaConfig(), rows.train, rows.spec, entailment_head=entailment))
        recipe = recipes.full_data(items, recipe.epochs)
    return [*recipe.options(), *method.options, *["--uca"] * settings.uca]
