"""The paper's Figures 2, 3 and 4, from whatever results there are for them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from efl_fairseq.benchmarks import catalogue
from efl_fairseq.benchmarks.settings import Settings
from efl_fairseq.benchmarks.summary import Group, title
from efl_fairseq.reports.plots import plain_text, save_figure

TRANSFER, SHOTS, SIZE = "transfer.png", "shots.png", "model-size.png"


@plain_text()
def draw_all(groups: Sequence[Group], transfers: Sequence[Group], folder: Path) -> list[str]:
    """Returns the names of the pictures that there was something to draw for."""
    scored = [g for g in groups if not g.settings.spare and g.settings.method != "stilts-close"]
    figures = {
        TRANSFER: _transfer(transfers),
        SHOTS: _lines([g for g in scored if g.settings.k], "K", _by_k),
        SIZE: _lines([g for g in scored if g.settings.model], "Model", _by_model),
    }
    for name, figure in figures.items():
        if figure is not None:
            save_figure(figure, folder / name, dpi=90)
    return [name for name, figure in figures.items() if figure is not None]


def _by_k(settings: Settings) -> tuple[Any, Settings]:
    return settings.k, replace(settings, k=8)


def _by_model(settings: Settings) -> tuple[Any, Settings]:
    size = Path(str(settings.model)).name.removesuffix(".mnli").removesuffix(".xnli")
    return size, replace(settings, model=None, source=None, source_rows=None).with_model()


def _lines(
    groups: Sequence[Group], axis: str, split: Callable[[Settings], tuple[Any, Settings]]
) -> Figure | None:
    """A panel for each benchmark, and a line for each set-up that has two points or more."""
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
        own = {settings: points for settings, points in lines.items() if settings.benchmark == name}
        ticks = sorted({x for points in own.values() for x in points})
        for settings, points in own.items():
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
