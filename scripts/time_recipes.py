"""Measures what the recipes cost, on task folders. Run it on a quiet machine.

    python -m scripts.time_recipes compare FOLDER...
    python -m scripts.time_recipes effort FOLDER...
    python -m scripts.time_recipes refit FOLDER
    python -m scripts.time_recipes memory FOLDER

`compare` trains each recipe on eight rows a class and times its prediction beside SetFit's encoder.
`effort` gives the default recipe's accuracy and speed at each effort, beside the same encoder.
`refit` fits again on cached features, and adds a class. `memory` trains on 1,000 and 10,000 rows.
"""

import argparse
import csv
import json
import os
import random
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from efl_fairseq.benchmarks.speed.timing import in_turn, process, timed
from efl_fairseq.benchmarks.splits import find_tasks, load_task
from efl_fairseq.classifier import storing
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.frozen import Frozen
from efl_fairseq.classifier.loading import load
from efl_fairseq.classifier.parts.cache import LIMIT
from efl_fairseq.corpus.dataset import assemble
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import cap, draw_balanced, draw_shots
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import plain_exit
from efl_fairseq.network.device import describe_hardware
from efl_fairseq.training.options import Options
from efl_fairseq.training.recipes import RECIPES
from efl_fairseq.training.train import train
from efl_fairseq.zoo.names import NAMED

COMPARED = [name for name, recipe in RECIPES.items() if not recipe.follows_paper]
# None is the effort that training chose.
EFFORTS = (None, 0, 0.1, 0.3)
REFIT_CLASSES, REFIT_ROWS = 10, 200
# Features have one size whatever the text, so short texts show the memory of long ones.
SHORT_WORDS = 3


def _efl_train(rows: Sequence[Example], spec: TaskSpec, model: Path, *flags: str) -> dict[str, Any]:
    data = model.with_suffix(".csv")
    with data.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *((row.text, row.label) for row in rows)])
    described = (f"--describe={a}={b}" for a, b in zip(spec.labels, spec.descriptions, strict=True))
    return process("efl_fairseq.cli.main", "main", ["train", data, "-o", model, *described, *flags])


def _setfit(encoder: str, texts: list[str]) -> Callable[[], Any]:
    """Returns the work of SetFit's prediction, but for its logistic regression, which is quick."""
    from sentence_transformers import SentenceTransformer

    return partial(SentenceTransformer(NAMED.get(encoder, encoder)).encode, texts)


def compare(folder: Path, scratch: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Times training as a whole process with no feature cache, and prediction without loading."""
    os.environ[LIMIT] = "0"
    spec, pool, test = load_task(folder)
    shots, texts = draw_shots(pool, spec, 8, seed=1), [row.text for row in cap(test, args.rows)]
    names, flags = args.recipe or COMPARED, ["--model", args.model] if args.model else []
    figures = {x: _efl_train(shots, spec, scratch / x, "--recipe", x, *flags) for x in names}
    models = {name: load(str(scratch / name), precision=args.precision) for name in names}
    works: dict[str, Any] = {name: partial(model.predict, texts) for name, model in models.items()}
    _, seconds = in_turn(works | {"setfit": _setfit(args.peer, texts)}, args.rounds)
    return {
        "training_rows": len(shots),
        "training": figures,
        "texts": len(texts),
        "precision": {name: model.scorer.precision for name, model in models.items()},
        "texts_a_second": {name: round(len(texts) / taken, 1) for name, taken in seconds.items()},
    }


def effort(folder: Path, scratch: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Trains one model on eight rows a class, and scores and times it at each effort."""
    spec, pool, test = load_task(folder)
    test, flags = cap(test, args.rows), ["--model", args.model] if args.model else []
    _efl_train(draw_shots(pool, spec, 8, seed=1), spec, scratch / "model", *flags)
    model, texts = load(str(scratch / "model"), precision=args.precision), [r.text for r in test]
    model.with_effort(1).predict(texts[:1])  # Each part is built on its first use.
    works: dict[Any, Any] = {x: partial(model.with_effort(x).predict, texts) for x in EFFORTS}
    said, seconds = in_turn(works | {"setfit": _setfit(args.peer, texts)}, args.rounds)
    figures: dict[str, Any] = {"texts": len(texts)}
    for share in EFFORTS:
        right = sum(label == row.label for label, row in zip(said[share][0], test, strict=True))
        figures["chosen" if share is None else str(share)] = {
            "effort": round(cast(Frozen, model.with_effort(share).scorer).effort, 2),
            "accuracy": round(100 * right / len(test), 1),
            "over_setfit": round(seconds["setfit"] / seconds[share], 2),
        }
    return figures


def refit(folder: Path, scratch: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Times a second fit on the task's first ten classes, and adds the last of them to the rest."""
    spec, pool, test = load_task(folder)
    described = dict(list(zip(spec.labels, spec.descriptions, strict=True))[:REFIT_CLASSES])
    rows = draw_balanced([row for row in pool if row.label in described], spec, REFIT_ROWS, seed=1)
    test, added = cap([row for row in test if row.label in described], args.rows), max(described)

    def trained(recipe: str, some: Sequence[Example], model: str | None) -> Classifier:
        candidates = {str(row.label): [described[str(row.label)]] for row in some}
        return train(assemble(some, spec.kind), Options(recipe, model, candidates=candidates))

    def accuracy(model: Classifier) -> float:
        answers = zip(model.answer(test, cached=True), test, strict=True)
        return round(100 * sum(said.label == row.label for said, row in answers) / len(test), 1)

    figures: dict[str, Any] = {"rows": len(rows), "classes": len(described), "test_rows": len(test)}
    for recipe in args.recipe or ["fast"]:
        whole = trained(recipe, rows, args.model)
        _, seconds = timed(partial(trained, recipe, rows, args.model))
        old = trained(recipe, [row for row in rows if row.label != added], args.model)
        storing.save(old, scratch / recipe)
        grown = trained(recipe, [row for row in rows if row.label == added], str(scratch / recipe))
        figures[recipe] = {
            "seconds_to_refit": round(seconds, 2),
            "accuracy": {"all rows anew": accuracy(whole), "a class added": accuracy(grown)},
        }
    return figures


def memory(folder: Path, scratch: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Measures training's peak memory, on rows that are a few words of the task's rows."""
    os.environ[LIMIT] = "0"
    spec, pool, _ = load_task(folder)
    rng, rows, most = random.Random(1), {}, args.most
    for row in rng.choices(pool, k=10 * most):
        text = " ".join(rng.choices(row.text.split(), k=SHORT_WORDS))
        rows[text] = replace(row, text=text)
    flags, figures = ["--model", args.model] if args.model else [], {}
    for recipe in args.recipe or ["fast"]:
        for count in (most // 10, most):
            some, name = list(rows.values())[:count], f"{recipe}, {count} rows"
            figures[name] = _efl_train(some, spec, scratch / name, "--recipe", recipe, *flags)
    return figures


def main(argv: Sequence[str] | None = None) -> None:
    parts = {"compare": compare, "effort": effort, "refit": refit, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("part", choices=parts)
    add("folders", nargs="+", type=Path, metavar="FOLDER")
    add("--recipe", choices=RECIPES, action="append", help="may be repeated")
    add("--model", metavar="NAME|DIR", help="the entailment model")
    add("--peer", default="mpnet.base", metavar="NAME|DIR", help="SetFit's encoder")
    add("--precision", default="auto", help="of our prediction")
    add("--rows", type=int, default=100, metavar="N", help="test rows")
    add("--rounds", type=int, default=3, metavar="N", help="turns that each model takes")
    add("--most", type=int, default=10_000, metavar="N", help="training rows, for memory")
    args = parser.parse_args(argv)
    figures: dict[str, Any] = {"hardware": describe_hardware()}
    with plain_exit():
        for folder in find_tasks(args.folders).values():
            with tempfile.TemporaryDirectory() as scratch:
                figures[folder.name] = parts[args.part](folder, Path(scratch), args)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
