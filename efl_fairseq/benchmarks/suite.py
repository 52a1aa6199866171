"""The suite's tables: methods side by side on task folders, and on SST-2, Subj and TREC.

A mean or a difference is only ever taken over the tasks and draws that both sides ran, and never
over a task that DeBERTa's checkpoints were trained on.
"""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from efl_fairseq.benchmarks import catalogue
from efl_fairseq.benchmarks.results import Result, markdown, title
from efl_fairseq.benchmarks.settings import NO_LABELS, PEERS, RECIPE_METHODS, TASK_PREFIX, Settings

PAPER_TASKS = ("sst2", "subj", "trec")
METHODS = (*RECIPE_METHODS, *PEERS, NO_LABELS)
# The zero-shot DeBERTa checkpoints were trained on these sets, or on the corpus that they came
# from: Rotten Tomatoes for SST-2 and MR, and MASSIVE for HWU64. Their model cards list them.
SEEN_BY_DEBERTA = frozenset(
    {"agnews", "banking77", "financial_phrasebank", "hwu64", "imdb", "mnli", "mr", "os"}
    | {"sst2", "yelp"}
)
SEEN_MARK = "†"
SEEN_NOTE = f"{SEEN_MARK} DeBERTa's checkpoints were trained on this data set or on its source."
_BOTH = ("accuracy", "macro_f1")

# A task, the number of rows that it is scored on, and a seed.
Draw = tuple[str, int, int]


def is_seen(benchmark: str) -> bool:
    """Tells whether DeBERTa has met a benchmark, or a task folder of that name, in training."""
    return benchmark.removeprefix(TASK_PREFIX) in SEEN_BY_DEBERTA


def is_headline(run: Settings) -> bool:
    """Tells whether a run belongs in the suite's main table: K=8, and nothing else changed."""
    if not (run.is_own_task or run.benchmark in PAPER_TASKS) or run.method not in METHODS:
        return False
    usual = Settings(run.benchmark, run.method, recipe_version=run.recipe_version)
    if run.method not in RECIPE_METHODS:
        usual = replace(usual, model=run.model, k=0 if run.method == NO_LABELS else usual.k)
    return replace(run, seed=1, max_eval=None, read_options=None) == usual


@dataclass(frozen=True)
class MethodColumn:
    """One method's results. Without labels there is no draw, so one result stands for them all."""

    title: str
    results: Mapping[Draw, Result]

    @property
    def settings(self) -> Settings:
        return next(iter(self.results.values())).settings

    def on(self, draw: Draw) -> Result | None:
        return self.results.get((*draw[:2], 1) if self.settings.k == 0 else draw)

    def on_task(self, task: str, rows: int) -> list[Result]:
        return [result for draw, result in self.results.items() if draw[:2] == (task, rows)]

    def by_task(self, draws: Iterable[Draw], metric: str) -> dict[str, float]:
        """Returns each task's mean over those of these draws that it ran, in percent."""
        values = defaultdict(list)
        for draw in draws:
            if result := self.on(draw):
                values[draw[0]].append(100 * result.metrics[metric])
        return {task: statistics.fmean(figures) for task, figures in values.items()}

    def mean(self, draws: Iterable[Draw], metric: str) -> float:
        """Returns the mean over tasks, each of which counts the same."""
        return statistics.fmean(self.by_task(draws, metric).values())


def columns(results: Iterable[Result]) -> list[MethodColumn]:
    """Sorts results into a column for each method: today's recipes, peers, then the rest."""

    def order(result: Result) -> tuple[bool, bool, int, float, str]:
        run = result.settings
        place = METHODS.index(run.method) if run.method in METHODS else len(METHODS)
        outdated = run.recipe_version != run.recipe.version
        return run.k == 0, outdated, place, 1e9 if run.k is None else run.k, title(run)

    titled: dict[str, dict[Draw, Result]] = defaultdict(dict)
    for result in sorted(results, key=order):
        run = result.settings
        titled[title(run)][run.benchmark, result.rows["evaluation"], run.seed] = result
    return [MethodColumn(name, draws) for name, draws in titled.items()]


def headline_results(results: Iterable[Result]) -> list[Result]:
    """Picks the main table's results, with each task on one set of evaluation rows.

    Where a task was scored on several, it is the set on which the first column ran most draws.
    """
    table = columns(result for result in results if is_headline(result.settings))
    rows: dict[str, int] = {}
    for column in table:
        for (task, count), _ in Counter(draw[:2] for draw in column.results).most_common():
            rows.setdefault(task, count)
    return [r for c in table for (task, count, _), r in c.results.items() if rows[task] == count]


def shared_draws(compared: Sequence[MethodColumn]) -> list[Draw]:
    """Returns the draws that all these methods ran, on unseen tasks with one class a text."""
    draws = {draw for column in compared for draw, r in column.results.items() if _has_classes(r)}
    unseen = (draw for draw in draws if not is_seen(draw[0]))
    return sorted(draw for draw in unseen if all(column.on(draw) for column in compared))


def means_table(results: Iterable[Result]) -> str | None:
    """Compares the first method with each other one. It is None if no mean can be taken."""
    first, *others = columns(results)
    rows = []
    if draws := shared_draws([first]):
        rows.append([first.title, _count(draws), _means(first, draws), "", "", ""])
    for other in others:
        if not (draws := shared_draws([first, other])):
            continue
        leads = [first.mean(draws, name) - other.mean(draws, name) for name in _BOTH]
        worst = []
        for metric in _BOTH:
            ours, theirs = first.by_task(draws, metric), other.by_task(draws, metric)
            lead, task = min((ours[task] - theirs[task], task) for task in ours)
            worst.append(f"{lead:+.1f} ({_name(task)})")
        means = _means(other, draws), _means(first, draws)
        lead_cell = " / ".join(f"{lead:+.1f}" for lead in leads)
        rows.append([other.title, _count(draws), *means, lead_cell, " / ".join(worst)])
    header = ["Accuracy / macro-F1", "Tasks, draws", "Mean", f"{first.title}: mean on the same"]
    header += [f"{first.title}: lead", f"{first.title}: smallest lead"]
    return markdown(header, rows) if rows else None


def tasks_table(results: Iterable[Result], every_k: Iterable[Result]) -> str:
    """Lays out a row for each task and a column for each method, and how honest each is.

    The gain that a run stated from twice its rows is checked against such a run in `every_k`.
    """
    table = columns(results)
    tasks = {draw[:2]: result for column in table for draw, result in column.results.items()}
    rows = []
    for task in sorted(tasks, key=lambda task: (is_seen(task[0]), _name(task[0]).lower(), task)):
        cells = [_cell(column.on_task(*task)) for column in table]
        rows.append([_task_heading(tasks[task]), task[1], *cells])
    of_classes = [list(filter(_has_classes, column.results.values())) for column in table]
    checks: dict[str, Callable[[Sequence[Result]], str]] = {
        "Calibration error": _calibration,
        "The stated range held the accuracy": _ranges,
        "Stated less measured accuracy": _bias,
        "Gain from twice the rows": partial(_gains, by_settings={r.settings: r for r in every_k}),
    }
    for heading, check in checks.items():
        if any(cells := [check(runs) for runs in of_classes]):
            rows.append([heading, "", *cells])
    header = ["Accuracy / macro-F1 [draws]", "Rows", *(column.title for column in table)]
    note = f"\n\n{SEEN_NOTE}" if any(is_seen(task) for task, _ in tasks) else ""
    return markdown(header, rows) + note


def runs_table(results: Iterable[Result]) -> str:
    """Lays out a row for each task and method, where there are too many methods for columns."""
    rows = []
    for column in columns(results):
        for task in {draw[:2] for draw in column.results}:
            runs = column.on_task(*task)
            heading = _task_heading(runs[0])
            rows.append([heading, column.title, task[1], _cell(runs), _calibration(runs)])
    header = ["Task", "Method", "Rows", "Accuracy / macro-F1 [draws]", "Calibration error"]
    return markdown(header, sorted(rows, key=lambda row: (str(row[0]).lower(), row[2])))


def _has_classes(result: Result) -> bool:
    return "matthews" in result.metrics


def _metrics_shown(result: Result) -> tuple[str, str]:
    if _has_classes(result):
        return _BOTH
    return ("pearson", "spearman") if "pearson" in result.metrics else ("f1", "macro_f1")


def _name(benchmark: str) -> str:
    if benchmark.startswith(TASK_PREFIX):
        return benchmark.removeprefix(TASK_PREFIX)
    return catalogue.get(benchmark).title


def _task_heading(result: Result) -> str:
    benchmark = result.settings.benchmark
    kind = {"pearson": " (Pearson / Spearman)", "f1": " (micro-F1 / macro-F1)"}
    mark = f" {SEEN_MARK}" if is_seen(benchmark) else ""
    return _name(benchmark) + mark + kind.get(_metrics_shown(result)[0], "")


def _cell(results: Sequence[Result]) -> str:
    if not results:
        return ""
    names = _metrics_shown(results[0])
    means = (statistics.fmean(100 * result.metrics[name] for result in results) for name in names)
    return " / ".join(f"{mean:.1f}" for mean in means) + f" [{len(results)}]"


def _count(draws: Sequence[Draw]) -> str:
    return f"{len({task for task, *_ in draws})}, {len(draws)}"


def _means(column: MethodColumn, draws: Sequence[Draw]) -> str:
    return " / ".join(f"{column.mean(draws, metric):.1f}" for metric in _BOTH)


def _metrics_with(name: str, results: Iterable[Result]) -> list[dict[str, float]]:
    return [result.metrics for result in results if name in result.metrics]


def _calibration(results: Sequence[Result]) -> str:
    errors = [run["calibration_error"] for run in _metrics_with("calibration_error", results)]
    return f"{statistics.fmean(errors):.3f}" if errors else ""


def _ranges(results: Sequence[Result]) -> str:
    """Says how often the range that training stated held the accuracy that was then measured."""
    if not (stated := _metrics_with("estimate_low", results)):
        return ""
    held = sum(run["estimate_low"] <= run["accuracy"] <= run["estimate_high"] for run in stated)
    width = statistics.fmean(run["estimate_high"] - run["estimate_low"] for run in stated)
    return f"{held} of {len(stated)}, {100 * width:.0f} points wide"


def _bias(results: Sequence[Result]) -> str:
    stated = _metrics_with("estimate_accuracy", results)
    gaps = [run["estimate_accuracy"] - run["accuracy"] for run in stated]
    return f"{100 * statistics.fmean(gaps):+.1f}" if gaps else ""


def _gains(results: Sequence[Result], by_settings: Mapping[Settings, Result]) -> str:
    """Compares the stated gain in accuracy with that of the same run at twice its K.

    Each task counts the same, with the mean of its draws.
    """
    draws = defaultdict(list)
    for result in results:
        run, stated = result.settings, result.metrics.get("stated_gain")
        if stated is not None and run.k and (twice := by_settings.get(replace(run, k=2 * run.k))):
            measured = twice.metrics["accuracy"] - result.metrics["accuracy"]
            draws[run.benchmark].append((100 * stated, 100 * measured))
    if not draws:
        return ""
    by_task = np.array([np.mean(gains, axis=0) for gains in draws.values()])
    (said, real), gap = by_task.mean(0), np.abs(by_task[:, 0] - by_task[:, 1]).mean()
    return f"stated {said:+.1f}, measured {real:+.1f}, {gap:.1f} apart [{len(draws)}]"
