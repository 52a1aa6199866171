"""Prediction: against the peers, against the machine's own rate, and as rows and labels grow."""

import json
import logging
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from efl_fairseq.benchmarks import catalogue, layouts
from efl_fairseq.benchmarks.speed import timing
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.finetuned import FineTuned
from efl_fairseq.classifier.loading import load
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import cap
from efl_fairseq.network.device import DTYPES
from efl_fairseq.training.time_estimate import matrix_rate

logger = logging.getLogger(__name__)

BENCHMARKS = ("sst2", "agnews")
BATCH_SIZES = {"cpu": (2, 4, 8, 16, 32), "cuda": (16, 64, 256)}
LABEL_COUNTS = (2, 6, 20, 77)


def _task(name: str, data: Path, rows: int) -> tuple[list[Example], dict[str, str]]:
    benchmark = catalogue.get(name)
    examples = cap(layouts.load(benchmark, data / name).evaluation[""], rows)
    return examples, dict(zip(benchmark.spec.labels, benchmark.spec.descriptions, strict=True))


def _best_batch_size(
    make: Callable[[int], Callable[..., Any]], texts: Sequence[str], sizes: Sequence[int]
) -> int:
    make(sizes[0])(texts[:2])
    _, taken = timing.in_turn({size: partial(make(size), texts) for size in sizes}, rounds=1)
    return min(taken, key=taken.__getitem__)


def _operations(scorer: FineTuned, examples: Sequence[Example]) -> int:
    """The matrix products that are really done, without any on padding."""
    config, formulation, total = scorer.network.config, scorer.formulation, 0
    for example in examples:
        for sequence in formulation.sequences(*formulation.encode(example)):
            tokens = len(sequence)
            asking = tokens * (config.layers - 1) + sequence.outputs
            total += asking * (config.layer_flops + 4 * tokens * config.width)
            # In the last layer, the other tokens still give their keys and values.
            total += (tokens - sequence.outputs) * 4 * config.width**2
    return total


def against_peers(model: str, data: Path, rows: int, rounds: int) -> dict[str, Any]:
    """Each peer runs at the batch size that was fastest for it, on half of the texts."""
    from efl_fairseq.benchmarks.speed import peers

    report: dict[str, Any] = {}
    others: dict[str, Any] = {}
    for name in BENCHMARKS:
        examples, descriptions = _task(name, data, rows)
        texts = [example.text for example in examples]
        classifier = load(model, descriptions=descriptions)
        scorer = cast(FineTuned, classifier.scorer)
        device = scorer.device
        if not others:
            others["pipeline"] = peers.Pipeline(model, device, DTYPES[scorer.precision])
            if device.type == "cpu":
                others["onnxruntime"] = peers.OnnxRuntime(model)
        sides, sizes = {"ours": peers.ours(classifier)}, {}
        sides["ours"](texts)
        for peer, runner in others.items():
            make = partial(runner.labeller, list(descriptions.values()))
            sizes[peer] = _best_batch_size(make, texts[: (rows + 1) // 2], BATCH_SIZES[device.type])
            sides[peer] = make(sizes[peer])
        logger.info("Timing %s, with the batch sizes %s.", name, sizes)

        probe = partial(
            matrix_rate,
            device,
            scorer.precision,
            scorer.network.pass_budget(training=False),
            repeats=40,
        )
        works = {"rate": probe} | {side: partial(label, texts) for side, label in sides.items()}
        labels, taken = timing.in_turn(works, rounds)
        rate = float(np.median(labels["rate"]))
        report[name] = {
            "rows": len(texts),
            "precision": scorer.precision,
            "texts_per_second": {side: round(len(texts) / taken[side], 2) for side in sides},
            "times_faster_than": {peer: round(taken[peer] / taken["ours"], 2) for peer in others},
            "batch_sizes": sizes,
            "same_label_as": {
                p: float(np.mean(np.equal(labels[p], labels["ours"]))) for p in others
            },
            "matrix_gflops": round(rate / 1e9),
            "share_of_matrix_rate": round(_operations(scorer, examples) / taken["ours"] / rate, 3),
        }
    return report


def accuracy(model: str, data: Path, rows: int) -> dict[str, Any]:
    """Without training: one pass against separate passes, and int8 against fp32."""
    ways: dict[str, dict[str, Any]] = {
        "one_pass": {},
        "separate_passes": {"one_pass": False},
        "one_pass_int8": {"precision": "int8"},
    }
    report: dict[str, Any] = {}
    for name in BENCHMARKS:
        examples, descriptions = _task(name, data, rows)
        report[name], first = {"rows": len(examples)}, None
        for way, options in ways.items():
            classifier = load(model, descriptions=descriptions, device="cpu", **options)
            labels, taken = timing.timed(partial(_labels, classifier, examples))
            first = labels if first is None else first
            report[name][way] = {
                "accuracy": float(np.mean(labels == [example.label for example in examples])),
                "same_label_as_one_pass": float(np.mean(labels == first)),
                "texts_per_second": round(len(examples) / taken, 2),
            }
    return report


def _labels(classifier: Classifier, examples: Sequence[Example]) -> np.ndarray:
    return np.array(classifier.decide(classifier.probabilities(examples)))


def scaling(model: str, data: Path, rows: int) -> list[dict[str, Any]]:
    """Whole `efl predict` processes on BANKING77's texts, with its first descriptions."""
    examples, descriptions = _task("banking77", data, 10 * rows)
    cases = [(rows, count) for count in LABEL_COUNTS] + [(10 * rows, LABEL_COUNTS[0])]
    report = []
    with tempfile.TemporaryDirectory() as folder:
        texts, described = Path(folder, "texts.jsonl"), Path(folder, "descriptions.json")
        for size, count in cases:
            chosen = cap(examples, size)
            texts.write_text("".join(json.dumps({"text": e.text}) + "\n" for e in chosen))
            described.write_text(json.dumps(dict(list(descriptions.items())[:count])))
            arguments = ["predict", model, texts, "--descriptions", described]
            taken = timing.process("efl_fairseq.cli.main", "main", arguments)
            report.append({"rows": len(chosen), "labels": count, **taken})
    return report
