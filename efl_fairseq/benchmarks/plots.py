"""The pictures of the results page: accuracy against speed, and the paper's Figures 2 to 4."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from efl_fairseq.benchmarks import catalogue, suite
from efl_fairseq.benchmarks.report import TRADE_OFF, Report
from efl_fairseq.benchmarks.results import Group, Result, title
from efl_fairseq.benchmarks.settings import PEERS, Settings
from efl_fairseq.reports.plots import plain_text, save_figure

# What `python -m scripts.time_recipes compare` printed.
SPEEDS = "speed.json"


@plain_text()
def draw_all(report: Report, folder: Path) -> list[str]:
    """Draws each picture that there are results for into `folder`, and returns their names."""
    scored = [g for g in report.groups if not (g.settings.spare or g in report.transfers())]
    figures = {
        TRADE_OFF: _trade_off(report.suite, folder / SPEEDS),
        "transfer.png": _transfer(report.transfers()),
        "shots.png": _lines([g for g in scored if g.settings.k], "K", _by_k),
        "model-size.png": _lines([g for g in scored if _is_roberta(g)], "Model", _by_model),
    }
    for name, figure in figures.items():
        if figure is not None:
            save_figure(figure, folder / name, dpi=100)
    return [name for name, figure in figures.items() if figure is not None]


def _trade_off(results: Sequence[Result], speeds: Path) -> Figure | None:
    """Draws today's recipes and their peers: the suite's mean against texts a second."""
    if not speeds.exists():
        return None
    timed = [task for task in json.loads(speeds.read_bytes()).values() if isinstance(task, dict)]
    rates = {
        method: statistics.geometric_mean(task["texts_a_second"][method] for task in timed)
        for method in timed[0]["texts_a_second"]
    }
    today = (r for r in results if r.settings.recipe_version == r.settings.recipe.version)
    columns = suite.columns(r for r in today if r.settings.method in rates)
    tasks = {c.title: len({draw[0] for draw in suite.shared_draws([c])}) for c in columns}
    # All marks are means over the same draws, which a method that ran few tasks would cut short.
    columns = [column for column in columns if 2 * tasks[column.title] >= max(tasks.values())]
    if len(columns) < 2 or not (draws := suite.shared_draws(columns)):
        return None

    figure = Figure(figsize=(8, 3.6), layout="constrained")
    metrics = {"accuracy": "Accuracy (%)", "macro_f1": "Macro-F1 (%)"}
    for axes, metric in zip(figure.subplots(1, 2), metrics, strict=True):
        for column in columns:
            method = column.settings.method
            place = rates[method], column.mean(draws, metric)
            axes.plot(*place, "sC7" if method in PEERS else "oC0", markersize=8)
            text = f"{PEERS[method].title if method in PEERS else method} {place[1]:.1f}"
            axes.annotate(text, place, (8, 0), textcoords="offset points", va="center")
        axes.margins(y=0.1)
        axes.set(xlabel="Texts a second", ylabel=metrics[metric])
        axes.set_xlim(0, 1.35 * max(rates.values()))
    count = len({task for task, *_ in draws})
    figure.suptitle(f"Eight rows a class: the mean of {count} tasks that DeBERTa has not seen")
    return figure


def _is_roberta(group: Group) -> bool:
    """Tells whether a run belongs in the paper's figure of sizes, which is of one family."""
    return bool(group.settings.k and group.settings.model) and "deberta" not in title(
        group.settings
    )


def _by_k(settings: Settings) -> tuple[Any, Settings]:
    return settings.k, replace(settings, k=8)


def _by_model(settings: Settings) -> tuple[Any, Settings]:
    size = Path(str(settings.model)).name.removesuffix(".mnli").removesuffix(".xnli")
    return size, replace(settings, model=None, source=None, source_rows=None).with_model()


def _lines(
    groups: Sequence[Group], axis: str, split: Callable[[Settings], tuple[Any, Settings]]
) -> Figure | None:
    """Draws a panel for each benchmark, and a line for each set-up that has two points or more."""
    lines: dict[Settings, dict[Any, Group]] = defaultdict(dict)
    for group in groups:
        x, rest = split(group.settings)
        lines[rest][x] = group
    lines = {settings: points for settings, points in lines.items() if len(points) > 1}
    names = list(dict.fromkeys(settings.benchmark for settings in lines))
    if not names:
        return None
    figure = Figure(figsize=(4.5 * len(names), 3.6), layout="constrained")
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        panel = {
            settings: points for settings, points in lines.items() if settings.benchmark == name
        }
        ticks = sorted({x for points in panel.values() for x in points})
        for settings, points in panel.items():
            xs = sorted(points)
            means, spreads = zip(*(points[x].figure() for x in xs), strict=True)
            errors = [spread or 0 for spread in spreads]
            axes.errorbar([*map(ticks.index, xs)], means, errors, marker="o", label=title(settings))
        benchmark = catalogue.get(name)
        axes.set_xticks(range(len(ticks)), map(str, ticks))
        axes.set(title=benchmark.title, xlabel=axis, ylabel=f"{benchmark.metric} (%)")
        axes.legend()
    return figure


def _transfer(groups: Sequence[Group]) -> Figure | None:
    if not groups:
        return None
    scores = {(str(g.settings.source), g.settings.benchmark): g.figure()[0] for g in groups}
    sources, targets = (sorted(set(names)) for names in zip(*scores, strict=True))
    matrix = np.array([[scores.get((s, t), np.nan) for t in targets] for s in sources])
    size = (2.5 + 0.6 * len(targets), 1.8 + 0.5 * len(sources))
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    axes.imshow(matrix, cmap="Blues", vmin=40, vmax=130)
    for (source, target), score in scores.items():
        axes.text(targets.index(target), sources.index(source), f"{score:.0f}", ha="center")
    axes.set_xticks(range(len(targets)), targets, rotation=45)
    axes.set_yticks(range(len(sources)), sources)
    axes.set(title="STILTS-close (%)", xlabel="Target", ylabel="Source")
    return figure
