"""Runs SetFit on the very rows of `efl benchmark`, and stores its results beside ours.

pip install setfit    # it is no dependency of efl-fairseq
python examples/peers/setfit_benchmark.py sst2 trec --data data/ --seeds 3 -o results/
python examples/peers/setfit_benchmark.py tasks/ --seeds 3 -o results/
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

from efl_fairseq.benchmarks.results import Result, check_same_task, find_result
from efl_fairseq.benchmarks.settings import PEER_EMBEDDER, Settings
from efl_fairseq.benchmarks.splits import Places, Unsuited, draw, locate
from efl_fairseq.corpus.metrics import calibration_error, indicators, measure
from efl_fairseq.errors import plain_exit
from efl_fairseq.network.device import describe_hardware, pick_device, training_precision


def run(settings: Settings, places: Places) -> Result:
    """Trains and scores SetFit on the rows that these settings draw."""
    rows = draw(settings, places)
    labels, scored = rows.spec.labels, rows.evaluation[""]
    if rows.spec.kind != "classification" or rows.spec.pair:
        raise Unsuited("This script takes single texts with one class each.")
    shots = {
        "text": [row.text for row in rows.train],
        "label": [labels.index(str(row.label)) for row in rows.train],
    }
    began = time.perf_counter()
    model = SetFitModel.from_pretrained(settings.model)
    # The precision of our own runs, so that the times compare.
    device, _ = pick_device()
    precision = training_precision(device, model.model_body.get_sentence_embedding_dimension())
    # Cached casts would keep the first update's weights.
    mixed = partial(
        torch.autocast, device.type, torch.bfloat16, precision == "bf16", cache_enabled=False
    )
    with tempfile.TemporaryDirectory() as scratch, mixed():
        # The settings of SetFit's paper.
        arguments = TrainingArguments(
            output_dir=scratch,
            num_iterations=20,
            num_epochs=1,
            batch_size=16,
            body_learning_rate=2e-5,
            use_amp=precision == "fp16",
            seed=settings.seed,
            save_strategy="no",
            report_to="none",
        )
        Trainer(model=model, args=arguments, train_dataset=Dataset.from_dict(shots)).train()
    trained = time.perf_counter()
    with mixed():
        probabilities = np.asarray(model.predict_proba([row.text for row in scored], as_numpy=True))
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


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="+", metavar="NAME")
    add("--data", type=Path, metavar="DIR", help="has a folder for each named benchmark")
    add("-o", "--output", type=Path, required=True, metavar="RESULTS")
    add("--k", type=int, default=8, metavar="N")
    add("--seeds", type=int, default=5, metavar="N")
    add("--max-eval", type=int, metavar="N")
    add("--model", default=PEER_EMBEDDER, metavar="NAME")
    args = parser.parse_args(argv)
    names, places = locate(args.names, args.data)
    for name in names:
        check_same_task(args.output, name, places.checksum(name))
        for seed in range(1, args.seeds + 1):
            settings = Settings(name, "setfit", args.k, seed, args.model, max_eval=args.max_eval)
            try:
                if not (result := find_result(args.output, settings)):
                    result = run(settings, places)
                    result.store(args.output)
            except Unsuited as reason:
                print(f"Skipping {name}: {reason}")
                break
            print(f"{settings.name}: accuracy {result.metrics['accuracy']:.3f}")


if __name__ == "__main__":
    with plain_exit():
        main()
