"""How one run of the paper's method scores on spare training rows, epoch by epoch.

    python -m scripts.learning_curve mr --data data/ --seed 1 --after 1 4 7 10

It tells three causes of a low figure apart. If the last epochs differ, the last checkpoint is a
matter of luck. If the best offsets help, the model ranks well and leans to some class. If neither,
it has not learnt the task. The flags are those of `efl recipe`, and with `-o` the run is also
scored on the evaluation set and stored, as `efl benchmark` would.
"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import recall_score, roc_auc_score

from efl_fairseq.benchmarks import protocol
from efl_fairseq.benchmarks.results import Result
from efl_fairseq.benchmarks.settings import Settings, expand
from efl_fairseq.benchmarks.splits import Places, draw, locate_one
from efl_fairseq.classifier.classifier import Classifier, cleaned
from efl_fairseq.classifier.loading import load
from efl_fairseq.cli.arguments import positive, seed
from efl_fairseq.cli.run_arguments import add_run_arguments, grid
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.metrics import indicators, measure
from efl_fairseq.errors import UserError, plain_exit
from efl_fairseq.files import temporary_folder
from efl_fairseq.training.hyperparameters import Hyperparameters


def best_offsets_accuracy(logits: np.ndarray, truth: np.ndarray) -> float:
    """Returns the accuracy once each class's logit is shifted to suit these very rows.

    It searches a class at a time, which is exact for two. Being fitted, it is a little high.
    """
    shifted, best = logits.astype(float), -1.0
    while (accuracy := float((shifted.argmax(1) == truth).mean())) > best:
        best = accuracy
        for label, unit in enumerate(np.eye(logits.shape[1])):
            ties = np.delete(shifted, label, 1).max(1) - shifted[:, label]
            tries = [shifted + offset * unit for offset in [0, ties.min() - 1, *(ties + 1e-6)]]
            shifted = max(tries, key=lambda tried: (tried.argmax(1) == truth).sum())
    return best


def _recalls(truth: Sequence[Any], said: Sequence[Any]) -> dict[str, float]:
    labels = sorted(set(truth))
    shares = recall_score(truth, said, labels=labels, average=None)
    return {label: round(100 * share, 1) for label, share in zip(labels, shares, strict=True)}


def _figures(model: Classifier, rows: Sequence[Example]) -> dict[str, Any]:
    spec, truth = model.spec, [row.label for row in rows]
    logits = model.scores(list(map(cleaned, rows))).logits
    said = model.decide(model.calibrated(logits))
    shares, more = measure(truth, said, spec.kind, spec.labels), {}
    shares.pop("mse", None)
    if spec.kind == "classification":
        true = indicators(truth, spec.labels).argmax(1)
        shares["best_offsets_accuracy"] = best_offsets_accuracy(logits.numpy(), true)
        if spec.outputs == 2:
            shares["auc"] = roc_auc_score(true, logits[:, 1] - logits[:, 0])
        more["recall"] = _recalls(truth, said)
    return {name: round(100 * share, 1) for name, share in shares.items()} | more


def curve(run: Settings, places: Places, folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Trains in `folder`, and scores the checkpoints of the epochs that were asked for."""
    last = run.epochs or Hyperparameters.epochs
    epochs = args.after or range(1, last + 1)
    if max(epochs) > last:
        raise UserError(f"The run has {last} epochs. Name earlier ones, or add --epochs.")
    spare = draw(replace(run, spare=True, max_eval=args.rows), places).evaluation[""]
    model = protocol.train_recipe(run, places, folder, keep_epochs=last - min(epochs) + 1)
    report: dict[str, Any] = {"run": run.name, "spare_rows": len(spare)}
    report["epochs"] = {n: _figures(load(model / f"checkpoint{n}.pt"), spare) for n in epochs}
    if args.output:
        protocol.evaluate_recipe(run, places, folder)
        Result.read(folder / protocol.METRICS).store(args.output)
        lines = list(map(json.loads, (folder / protocol.PREDICTIONS).read_bytes().splitlines()))
        if isinstance(lines[0]["truth"], str):
            truth, said = ([line[key] for line in lines] for key in ("truth", "label"))
            report["evaluation_recall"] = _recalls(truth, said)
    return report


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("name", metavar="NAME")
    add("--data", type=Path, metavar="DIR")
    add("--seed", type=seed, default=1, metavar="N")
    add("--after", type=positive, nargs="+", metavar="EPOCH", help="default: every epoch")
    add("--rows", type=positive, default=200, metavar="N", help="spare rows to score")
    add("-o", "--output", type=Path, metavar="RESULTS")
    add_run_arguments(parser, sweep=False)
    args = parser.parse_args(argv)
    with plain_exit(), temporary_folder() as folder:
        name, places = locate_one(args.name, args.data)
        (run,) = expand({"benchmark": [name], "seed": [args.seed], **grid(args)})
        print(json.dumps(curve(run, places, folder, args)))


if __name__ == "__main__":
    main()
