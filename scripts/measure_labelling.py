"""Measures `efl label` on task folders, with a simulated person who knows the task's own labels.

    python -m scripts.measure_labelling waits FOLDER       # from an answer to the next text
    python -m scripts.measure_labelling labels FOLDER...   # what the page's choice of rows is worth
    python -m scripts.measure_labelling range FOLDER...    # how often the range holds the accuracy

A sheet is made of the task's training rows, and each seed shuffles it. Scores are on its test rows.
"""

import argparse
import csv
import http.client
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from efl_fairseq.benchmarks.splits import find_tasks, load_task
from efl_fairseq.classifier.parts.cache import LIMIT
from efl_fairseq.classifier.parts.features import joined
from efl_fairseq.corpus.metrics import measure
from efl_fairseq.corpus.sampling import cap
from efl_fairseq.errors import UserError, plain_exit
from efl_fairseq.labelling.active_learning import Turns
from efl_fairseq.labelling.sheet import Layout
from efl_fairseq.labelling.state import Answer, Class, Source, State
from efl_fairseq.labelling.suggestions import Encoders, Fit, use_one_thread
from efl_fairseq.labelling.views import ESTIMATE_ROWS
from efl_fairseq.network.device import describe_hardware
from efl_fairseq.training.options import Options
from scripts.time_serving import EFL, SECONDS_TO_REPLY

# The page gets this share of the labels that the random draw gets.
SHARE = 0.7
# The range is checked after each so many answers.
CHECKPOINT_EVERY = 10
# The share of suggestions that each person accepts unread. All answer spot checks rightly.
PEOPLE = {"careful": 0.0, "hasty": 0.5, "accepts": 1.0}


def _ask(url: str, path: str, body: object = None) -> Any:
    address = urlsplit(url)
    with closing(http.client.HTTPConnection(address.netloc, timeout=SECONDS_TO_REPLY)) as link:
        sent = None if body is None else json.dumps(body)
        headers = {"Content-Type": "application/json"}
        link.request("POST" if sent else "GET", f"/api/{path}?{address.query}", sent, headers)
        return json.load(link.getresponse())


def waits(folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Makes the requests that the page makes, with no feature cache, while the sheet is read."""
    spec, train, _ = load_task(folder)
    rows = args.rows or 50_000
    # The header is row 1. A row's number keeps its text unlike its copies.
    sheet = dict(zip(range(2, rows + 2), cycle(train)))
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "sheet.csv")
        with data.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["text"], *([f"{e.text} ({n})"] for n, e in sheet.items())])
        described = zip(spec.labels, spec.descriptions, strict=True)
        command = [*EFL, "label", str(data), "-o", f"{data}.efl", "--no-browser", "--port=0"]
        command += [f"--describe={label}={text}" for label, text in described]
        command += [f"--embedder={args.embedder}", f"--kind={spec.kind}"]
        began, environment = time.perf_counter(), os.environ | {LIMIT: "0"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as run:
            try:
                if not (line := run.stdout and run.stdout.readline()):
                    raise UserError("efl label did not start.")
                card = _ask(url := line.split()[2], "next")
                ids = {item["name"]: item["id"] for item in _ask(url, "progress")["classes"]}
                first_text = time.perf_counter() - began
                while not _ask(url, f"rows/{card['row']}")["suggestion"]:
                    if (model := _ask(url, "progress")["model"])["status"] == "failed":
                        raise UserError(model["message"])
                    time.sleep(0.25)
                first_suggestion, taken = time.perf_counter() - began, []
                for _ in range(min(args.answers, rows - 1)):
                    time.sleep(args.pause)
                    began, label = time.perf_counter(), sheet[card["row"]].label
                    names = label if isinstance(label, tuple) else (label,)
                    source = "blind" if card["blind"] else "suggested"
                    shown = card["suggestion"] and card["suggestion"]["classes"]
                    answer = {"row": card["row"], "classes": [ids[name] for name in names]}
                    _ask(url, "answers", answer | {"source": source, "shown": shown})
                    card, progress = _ask(url, "next"), _ask(url, "progress")
                    taken.append(1000 * (time.perf_counter() - began))
            finally:
                run.kill()
    return {
        "rows": rows,
        "answers": progress["labelled"],
        "seconds_to_first_text": round(first_text, 1),
        "seconds_to_first_suggestion": round(first_suggestion, 1),
        "milliseconds_to_next_text": {
            "p50": round(statistics.median(taken)),
            "p95": round(sorted(taken)[len(taken) * 95 // 100]),
        },
    }


class Simulation:
    """The page's own model and choice of rows, on one task, without the server."""

    def __init__(self, folder: Path, args: argparse.Namespace) -> None:
        spec, train, test = load_task(folder)
        if args.misleading:
            spec = replace(spec, descriptions=(*spec.descriptions[1:], spec.descriptions[0]))
        sheet = cap(train, args.rows or 500)
        if args.dev:
            test = [row for row in train if row not in sheet]
        self.sheet = {number: replace(row, row=number) for number, row in enumerate(sheet)}
        self.test = [replace(row, row=-n) for n, row in enumerate(cap(test, args.max_eval), 1)]
        classes = {id: Class(id, label) for id, label in enumerate(spec.labels)}
        self.start, self.spec = State(Layout(folder.name, spec.kind, spec.pair), classes), spec
        encoders = Encoders(Options("fast", embedder=args.embedder), list(self.sheet.values()))
        self.task, self.given = encoders.retask(spec), args.given
        encoders.read([*self.sheet.values(), *self.test], keep=True)
        self.test_features = joined([self.task.features[row.row] for row in self.test])
        shuffles = (random.Random(seed) for seed in range(args.seed, args.seed + args.seeds))
        self.orders = [shuffle.sample(list(self.sheet), len(self.sheet)) for shuffle in shuffles]
        self.sizes = {"rows": len(self.sheet), "test_rows": len(self.test), "seeds": args.seeds}
        use_one_thread()

    def fits(self, order: list[int], *, accepts: float = 0) -> Iterator[Fit]:
        """Yields the model before each answer. The share `accepts` of suggestions goes unread."""
        state, turns = self.labelled(order[: self.given]), Turns(order)
        chance = random.Random(order[0])
        while True:
            yield (fit := Fit(state, self.task, turns))
            if not (pick := turns.next(state, fit.picks, only_checks=False)):
                return
            (guess,) = fit.predict(self.task.features[pick.row])
            source: Source = "blind" if pick.reason == "check" else "suggested"
            classes, number = state.ids(self.sheet[pick.row].label), len(state.answers) + 1
            if source == "suggested" and chance.random() < accepts:
                classes = guess
            answer = Answer(number, pick.row, classes, source, number, classes == guess)
            state = state.with_answers([answer])

    def labelled(self, rows: list[int]) -> State:
        """Returns the project of a sheet that came with these rows' labels."""
        truth = ((row, self.start.ids(self.sheet[row].label)) for row in rows)
        return self.start.with_answers(Answer(0, row, ids, "sheet", 0) for row, ids in truth)

    def accuracy(self, fit: Fit) -> float:
        pairs = zip(self.test, fit.predict(self.test_features), strict=True)
        return statistics.fmean(fit.state.ids(row.label) == classes for row, classes in pairs)

    def macro_f1(self, fit: Fit) -> float:
        truth = [row.label for row in self.test]
        said = [fit.state.label(classes) or () for classes in fit.predict(self.test_features)]
        return measure(truth, said, self.spec.kind, self.spec.labels)["macro_f1"]


def labels_saved(folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Compares the rows that the page picks with as many, and with more, drawn at random."""
    run, fewer = Simulation(folder, args), round(SHARE * args.answers)
    fits = {f"{fewer} chosen": [[*islice(run.fits(order), fewer + 1)][-1] for order in run.orders]}
    for count in (fewer, args.answers):
        states = [(run.labelled(order[:count]), Turns(order)) for order in run.orders]
        fits[f"{count} at random"] = [Fit(state, run.task, turns) for state, turns in states]
    means = {name: statistics.fmean(map(run.macro_f1, each)) for name, each in fits.items()}
    return run.sizes | {"macro_f1": {name: round(100 * mean, 1) for name, mean in means.items()}}


def range_held(folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    """Counts the checkpoints at which the range on the page holds the model's test accuracy."""
    run, people = Simulation(folder, args), {}
    for person, accepts in PEOPLE.items():
        checks = [
            (estimate["low"], run.accuracy(fit), estimate["high"])
            for order in run.orders
            for fit in islice(
                run.fits(order, accepts=accepts), 0, args.answers + 1, CHECKPOINT_EVERY
            )
            if (estimate := fit.assessment.estimate) and estimate["rows"] >= ESTIMATE_ROWS
        ]
        means = (round(100 * statistics.fmean(column), 1) for column in zip(*checks, strict=True))
        people[person] = {
            "checkpoints": len(checks),
            "held": sum(low <= accuracy <= high for low, accuracy, high in checks),
            "too_high": sum(accuracy < low for low, accuracy, _ in checks),
            "mean": dict(zip(("low", "accuracy", "high"), means, strict=False)),
        }
    return run.sizes | people


PARTS = {"waits": waits, "labels": labels_saved, "range": range_held}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("part", choices=PARTS)
    add("folders", nargs="+", type=Path, metavar="FOLDER")
    add("--rows", type=int, metavar="N", help="in the sheet (default: 500, and 50,000 for waits)")
    add("--answers", type=int, default=100, metavar="N")
    add("--pause", type=float, default=1.0, metavar="SECONDS", help="before each answer")
    add("--seeds", type=int, default=5, metavar="N")
    add("--seed", type=int, default=1, metavar="N", help="the first of them")
    add("--given", type=int, default=0, metavar="N", help="rows that come with their labels")
    add("--dev", action="store_true", help="score on the training rows that the sheet leaves over")
    add("--max-eval", type=int, default=300, metavar="N")
    add("--embedder", default="auto", metavar="NAME|DIR")
    add("--misleading", action="store_true", help="give each class the next one's description")
    args = parser.parse_args(argv)
    with plain_exit():
        folders = find_tasks(args.folders).values()
        results = {folder.name: PARTS[args.part](folder, args) for folder in folders}
    print(json.dumps({"hardware": describe_hardware(), **results}, indent=2))


if __name__ == "__main__":
    main()
