"""Runs SetFit on the very rows of `efl benchmark`, and stores its results beside ours.

pip install setfit    # it is no dependency of efl-fairseq
python examples/peers/setfit_benchmark.py sst2 trec --data data/ --seeds 3 -o results/
python examples/peers/setfit_benchmark.py tasks/ --seeds 3 -o results/
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

from efl_fairseq.benchmarks import catalogue, folders
from efl_fairseq.benchmarks.results import Result
from efl_fairseq.benchmarks.settings import Settings
from efl_fairseq.benchmarks.splits import Places, draw
from efl_fairseq.corpus.metrics import calibration_error, indicators, measure
from efl_fairseq.errors import UserError, plain_exit
from efl_fairseq.network.device import describe_hardware, pick_device, training_precision


def run(settings: Settings, places: Places) -> Result:
    rows = draw(settings, places)
    labels, scored = rows.spec.labels, rows.evaluation[""]
    if not rows.spec.suits_embedder:
        raise UserError(f"SetFit takes classes of single texts, unlike {settings.benchmark}.")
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
        found = np.asarray(model.predict_proba([row.text for row in scored], as_numpy=True))
    seconds = {"train": trained - began, "evaluation": time.perf_counter() - trained}

    truth = [row.label for row in scored]
    metrics = measure(truth, [labels[i] for i in found.argmax(1)], "classification", labels)
    error = calibration_error(found, indicators(truth, labels), "classification")
    return Result(
        settings,
        metrics=metrics | {"calibration_error": error},
        languages={},
        rows={"train": len(rows.train), "evaluation": len(scored)},
        seconds={name: round(value, 1) for name, value in seconds.items()},
        hardware=describe_hardware(precision),
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="+", metavar="NAME")
    add("--data", type=Path, metavar="DIR", help="without it, each NAME is a task folder")
    add("-o", "--output", type=Path, required=True, metavar="RESULTS")
    add("--k", type=int, default=8, metavar="N")
    add("--seeds", type=int, default=5, metavar="N")
    add("--max-eval", type=int, metavar="N")
    add("--model", default="sentence-transformers/all-mpnet-base-v2", metavar="NAME")
    args = parser.parse_args()
    own = {} if args.data else folders.find([Path(name) for name in args.names])
    for name in own or [catalogue.get(name).name for name in args.names]:
        for seed in range(1, args.seeds + 1):
            settings = Settings(name, "setfit", args.k, seed, args.model, max_eval=args.max_eval)
            file = args.output / f"{settings.name}.json"
            if not file.exists():
                run(settings, Places(args.data or Path(), own=own)).write(file)
            print(f"{settings.name}: accuracy {Result.read(file).metrics['accuracy']:.3f}")


if __name__ == "__main__":
    with plain_exit():
        main()
