"""A picture of accuracy against speed, for our recipes and their peers."""

import json
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from efl_fairseq.benchmarks.folders import PREFIX
from efl_fairseq.benchmarks.results import Result
from efl_fairseq.benchmarks.settings import PEERS, Settings
from efl_fairseq.reports.plots import plain_text, save_figure

# What `python -m scripts.time_recipes compare` printed, and the picture.
SPEEDS, PICTURE = "speed.json", "trade-off.png"


def _accuracies(results: Sequence[Result], methods: Sequence[str]) -> dict[str, dict[str, float]]:
    """By task and method: the mean over the splits that every method ran on."""
    runs: dict[tuple[str, int, int | None], dict[str, float]] = defaultdict(dict)
    for result in results:
        own = result.settings
        if own.method not in methods:
            continue
        plain = Settings(own.benchmark, own.method, seed=own.seed, max_eval=own.max_eval)
        if own in (plain.current(), replace(plain, model=own.model)):
            runs[own.benchmark, own.seed, own.max_eval][own.method] = result.metrics["accuracy"]
    tasks = defaultdict(list)
    for (name, *_), found in sorted(runs.items(), key=str):
        if len(found) == len(methods):
            tasks[name.removeprefix(PREFIX)].append(found)
    return {
        name: {method: 100 * statistics.fmean(x[method] for x in splits) for method in methods}
        for name, splits in tasks.items()
    }


@plain_text()
def draw(results: Sequence[Result], folder: Path) -> list[str]:
    """Returns the picture's name, if the folder has timings to draw it from."""
    if not (folder / SPEEDS).exists():
        return []
    timed = [x for x in json.loads((folder / SPEEDS).read_bytes()).values() if isinstance(x, dict)]
    rates = {
        method: statistics.geometric_mean(task["texts_a_second"][method] for task in timed)
        for method in timed[0]["texts_a_second"]
    }
    if not (tasks := _accuracies(results, list(rates))):
        return []
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes, order = figure.subplots(), sorted(rates, key=rates.__getitem__)
    for name, scores in tasks.items():
        xs, ys = [rates[method] for method in order], [scores[method] for method in order]
        axes.plot(xs, ys, marker=".", linewidth=0.6, alpha=0.6, label=name)
    for index, method in enumerate(order):
        place = rates[method], statistics.fmean(scores[method] for scores in tasks.values())
        axes.plot(*place, "s" if method in PEERS else "o", color="black", markersize=8)
        text = f"{PEERS[method].title if method in PEERS else method} {place[1]:.1f}"
        offset = (0, -17 if index % 2 else 9)
        axes.annotate(text, place, offset, textcoords="offset points", ha="center", weight="bold")
    axes.set(xlabel="Texts a second", ylabel="Accuracy (%)", xlim=(0, 1.12 * max(rates.values())))
    axes.set_title("Eight rows a class. The large marks are the mean of the tasks.", size=10)
    figure.legend(loc="outside right center", frameon=False)
    save_figure(figure, folder / PICTURE, dpi=110)
    return [PICTURE]
