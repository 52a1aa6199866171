"""Scores another library on the very rows of `efl benchmark`, and stores its results beside ours.

The scripts in this folder each give `main` a function that trains that library's model.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from efl_fairseq.benchmarks.results import Result, check_same_task, find_result
from efl_fairseq.benchmarks.settings import PEERS, Settings
from efl_fairseq.benchmarks.splits import Places, Unsuited, draw, locate
from efl_fairseq.cli.run_arguments import shots
from efl_fairseq.corpus.metrics import calibration_error, indicators, measure
from efl_fairseq.errors import plain_exit
from efl_fairseq.network.device import describe_hardware

# From texts to their [texts, classes] probabilities.
Predict = Callable[[list[str]], np.ndarray]
# From texts and the numbers of their classes, to a model and the precision that it runs in.
Train = Callable[[list[str], list[int], Settings], tuple[Predict, str]]


def run(train: Train, settings: Settings, places: Places) -> Result:
    """Trains and scores a peer on the rows that these settings draw."""
    rows = draw(settings, places)
    labels, scored = rows.spec.labels, rows.evaluation[""]
    if rows.spec.kind != "classification" or rows.spec.pair:
        raise Unsuited("This script takes single texts with one class each.")
    classes = [labels.index(str(row.label)) for row in rows.train]
    began = time.perf_counter()
    predict, precision = train([row.text for row in rows.train], classes, settings)
    trained = time.perf_counter()
    probabilities = predict([row.text for row in scored])
    seconds = {"train": trained - began, "evaluation": time.perf_counter() - trained}

    truth = [row.label for row in scored]
    metrics = measure(truth, [labels[i] for i in probabilities.argmax(1)], "classification", labels)
    error = calibration_error(probabilities, indicators(truth, labels), "classification")
    return Result(
        settings,
        metrics=metrics | {"calibration_error": error},
        languages={},
        rows={"train": len(rows.train), "evaluation": len(scored)},
        seconds={name: round(value, 1) for name, value in seconds.items()},
        hardware=describe_hardware(precision),
        task_checksum=places.checksum(settings.benchmark),
    )


def main(method: str, train: Train, usage: str, argv: Sequence[str] | None = None) -> None:
    """Runs the command line of the peer `method`. A run that is already stored is skipped."""
    parser = argparse.ArgumentParser(
        description=usage, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="+", metavar="NAME")
    add("--data", type=Path, metavar="DIR", help="has a folder for each named benchmark")
    add("-o", "--output", type=Path, required=True, metavar="RESULTS")
    add("--k", type=shots, default=8, metavar="N", help="rows a class, or 'full'")
    add("--seeds", type=int, default=5, metavar="N")
    add("--max-eval", type=int, metavar="N")
    add("--model", default=PEERS[method].start, metavar="NAME")
    args = parser.parse_args(argv)
    with plain_exit():
        names, places = locate(args.names, args.data)
        for name in names:
            check_same_task(args.output, name, places.checksum(name))
            for seed in range(1, args.seeds + 1):
                settings = Settings(name, method, args.k, seed, args.model, max_eval=args.max_eval)
                try:
                    if not (result := find_result(args.output, settings)):
                        result = run(train, settings, places)
                        result.store(args.output)
                except Unsuited as reason:
                    print(f"Skipping {name}: {reason}")
                    break
                print(f"{settings.name}: accuracy {result.metrics['accuracy']:.3f}")
