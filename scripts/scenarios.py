"""Accuracy on task folders, where rows of every class are not to be had.

    python -m scripts.scenarios none-of-these FOLDER...
    python -m scripts.scenarios no-labels FOLDER...

`none-of-these` trains on eight of a task's classes, and a third of the test rows are from the rest.
`no-labels` trains on descriptions and unlabelled texts, beside the zero-shot checkpoint.
"""

import argparse
import json
import random
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from efl_fairseq.benchmarks.splits import find_tasks, load_task
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.loading import load
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import cap, draw_shots
from efl_fairseq.errors import UserError, plain_exit
from efl_fairseq.training.options import Options
from efl_fairseq.training.recipes import RECIPES
from efl_fairseq.training.train import fit
from efl_fairseq.zoo.names import ZERO_SHOT

KNOWN_CLASSES, K = 8, 8


def _accuracy(model: Classifier, rows: Sequence[Example]) -> float:
    answers = zip(model.answer(rows, cached=True), rows, strict=True)
    return round(100 * statistics.fmean(said.label == row.label for said, row in answers), 1)


def none_of_these(folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Scores rows inside and outside the known classes. Each seed draws the classes too."""
    whole, pool, test = load_task(folder)
    if len(whole.labels) < 2 * KNOWN_CLASSES:
        raise UserError(
            f"{folder} has too few classes. Give a task of {2 * KNOWN_CLASSES} or more."
        )
    draws = []
    for seed in range(1, args.seeds + 1):
        known = sorted(random.Random(seed).sample(range(len(whole.labels)), KNOWN_CLASSES))
        labels, texts = (tuple(x[i] for i in known) for x in (whole.labels, whole.descriptions))
        spec = replace(whole, labels=labels, descriptions=texts)
        shots = draw_shots([row for row in pool if row.label in labels], spec, K, seed)
        model = fit(shots, spec, Options(args.recipe, seed=seed, none_of_these=True))
        inside = cap([row for row in test if row.label in labels], 2 * args.max_eval // 3)
        others = [replace(row, label=None) for row in test if row.label not in labels]
        outside = cap(others, len(inside) // 2, seed)
        sets = {"all": inside + outside, "inside": inside, "outside": outside}
        scores = {name: _accuracy(model, rows) for name, rows in sets.items()}
        draws.append(scores | {"test_rows": len(sets["all"])})
    return {name: round(statistics.fmean(draw[name] for draw in draws), 1) for name in draws[0]}


def no_labels(folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Scores a model taught by unlabelled texts, and its entailment checkpoint as it is."""
    spec, pool, test = load_task(folder)
    texts = [replace(row, label=None) for row in cap(pool, args.rows)]
    test = cap(test, args.max_eval)
    zero_shot = load(RECIPES[args.recipe].entailment or ZERO_SHOT).zero_shot(spec)
    return {
        "unlabelled_rows": len(texts),
        "test_rows": len(test),
        "zero_shot": _accuracy(zero_shot, test),
        args.recipe: _accuracy(fit([], spec, Options(args.recipe, unlabelled=texts)), test),
    }


def main(argv: Sequence[str] | None = None) -> None:
    scenarios = {"none-of-these": none_of_these, "no-labels": no_labels}
    frozen = [name for name, recipe in RECIPES.items() if not recipe.tunes_entailment]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("scenario", choices=scenarios)
    add("folders", nargs="+", type=Path, metavar="FOLDER")
    add("--recipe", choices=frozen, default="default")
    add("--seeds", type=int, default=3, metavar="N", help="for none-of-these")
    add("--rows", type=int, default=1000, metavar="N", help="unlabelled texts, for no-labels")
    add("--max-eval", type=int, default=200, metavar="N")
    args = parser.parse_args(argv)
    with plain_exit():
        places = find_tasks(args.folders).values()
        print(json.dumps({x.name: scenarios[args.scenario](x, args) for x in places}, indent=2))


if __name__ == "__main__":
    main()
