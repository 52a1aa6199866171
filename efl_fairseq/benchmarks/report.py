"""The paper's tables with our figures beside its own, as Markdown."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

from efl_fairseq.benchmarks import catalogue, comparison, folders, paper, plans
from efl_fairseq.benchmarks.claims import LEAST_SPLITS, LEAST_TASKS, claims_table
from efl_fairseq.benchmarks.results import Result
from efl_fairseq.benchmarks.settings import Settings
from efl_fairseq.benchmarks.suite import suite_table
from efl_fairseq.benchmarks.summary import (
    Group,
    groups,
    markdown,
    papers_figure,
    shown,
    summary_table,
    title,
)

TABLES = {
    "table1": "Table 1: descriptions",
    "table3": "Table 3: single sentences",
    "table4": "Table 4: pairs",
    "table5": "Table 5: more than two classes",
    "table6": "Table 6: larger K",
    "table7": "Table 7: EFL with UCA",
    "table8": "Table 8: UCA with each method",
    "table9": "Table 9: other languages",
}
MAIN_TABLES = ("table3", "table4", "table5")
INTRODUCTION = """\
Written by `efl report` from the stored results. Figures are in percent. Ours read *mean (standard
deviation) [splits × evaluation rows]*. The paper's are in *italics*, and are for five splits and
whole evaluation sets. **Not reproduced** marks a mean more than two of the paper's standard
deviations below its figure. Only what has been run is shown: `efl benchmark claims table3 --data
DIR -o RESULTS`, and so for each table, runs the rest."""
CLAIMS_NOTE = f"""\
A verdict needs {LEAST_TASKS} tasks with {LEAST_SPLITS} splits each.
A mean that is less than two standard errors from zero is within noise."""
READINGS_NOTE = "A signed figure is the gain over EFL's usual reading, on the same splits."
# STILTS-close reports the mean of this many best sources.
BEST_SOURCES = 4


class Report:
    def __init__(self, results: Sequence[Result]) -> None:
        self.results = results
        self.own = [r for r in results if r.settings.benchmark.startswith(folders.PREFIX)]
        self.named = [result for result in results if result not in self.own]
        self.groups = groups(self.named)
        # Where one set-up was scored on several numbers of rows, the tables take most splits.
        ranked = sorted(self.groups, key=lambda group: (len(group.results), group.rows))
        self._by_settings = {replace(g.settings, max_eval=None): g for g in ranked}
        self._shown: set[Settings] = set()

    def find(self, settings: Settings) -> Group | None:
        group = self._by_settings.get(settings)
        if group:
            self._shown.add(group.settings)
        return group

    def transfers(self) -> list[Group]:
        found = (group for group in self._by_settings.values() if not group.settings.spare)
        return [group for group in found if group.settings.method == "stilts-close"]

    def markdown(self, pictures: Sequence[str]) -> str:
        parts = ["# Results", INTRODUCTION]
        if self.named:
            parts += ["## The paper's claims", claims_table(self.named), CLAIMS_NOTE]
        if readings := comparison.readings(self.groups):
            self._shown.update(group.settings for group in readings)
            table = comparison.readings_table(readings)
            parts += ["## Readings of the paper", table, READINGS_NOTE]
        if self.own:
            parts += ["## The recipes on task folders", suite_table(self.own)]
        if compared := comparison.compared(self.groups):
            self._shown.update(group.settings for group in compared)
            parts += ["## The recipes on the paper's benchmarks", *comparison.tables(compared)]
        for name, heading in TABLES.items():
            if tables := list(self._tables(name)):
                parts += [f"## {heading}", *tables]
        parts += self._languages()
        parts += [f"![{name}]({name})" for name in pictures]
        rest = [r for g in self.groups if g.settings not in self._shown for r in g.results]
        if rest:
            parts += ["## Other runs", summary_table(rest)]
        hardware = "; ".join(sorted({result.hardware for result in self.results}))
        return "\n\n".join([*parts, f"Hardware: {hardware}."]) + "\n"

    def _tables(self, name: str) -> Iterator[str]:
        runs = [run for grid in plans.paper_grids()[name] for run in plans.expand(grid)]
        sourced = {group.settings.benchmark for group in self.transfers()}
        # A table that only repeats runs of an earlier one adds nothing.
        known = set(self._shown)
        runs = [r for r in runs if (r.benchmark in sourced if r.source else self.find(r))]
        if not runs or (self._shown == known and name not in MAIN_TABLES):
            return
        cells: dict[str, dict[str, Settings]] = {}
        for run in runs:
            # Each source of STILTS-close is a run, and together they make one figure.
            row = "STILTS-close" if run.source else title(run)
            cells.setdefault(row, {})[run.benchmark] = run
        benchmarks = [catalogue.get(name) for name in dict.fromkeys(run.benchmark for run in runs)]
        for metric in (None, "macro_f1") if name == "table5" else (None,):
            header = ["", *(f"{b.title}, {metric or b.metric}" for b in benchmarks)]
            rows = [
                [row, *(self._cell(found.get(b.name), metric) for b in benchmarks)]
                for row, found in cells.items()
            ]
            yield markdown(header, rows)

    def _cell(self, settings: Settings | None, metric: str | None) -> str:
        if settings is None:
            return ""
        if settings.source:
            theirs = paper.figure(settings.benchmark, settings.method)
            return f"{self._best_sources(settings.benchmark)}<br>*{shown(theirs)}*"
        group, theirs = self.find(settings), papers_figure(settings, metric)
        ours = group.cell(metric) if group else "–"
        if group and theirs and theirs[1] and group.figure(metric)[0] < theirs[0] - 2 * theirs[1]:
            ours += " **not reproduced**"
        return f"{ours}<br>*{shown(theirs)}*"

    def _best_sources(self, benchmark: str) -> str:
        found = [group for group in self.transfers() if group.settings.benchmark == benchmark]
        best = sorted((group.figure()[0] for group in found), reverse=True)[:BEST_SOURCES]
        return f"{statistics.fmean(best):.1f} [best {len(best)} of {len(found)} sources]"

    def _languages(self) -> list[str]:
        found = [group for group in self.groups if group.results[0].languages]
        codes = sorted({code for group in found for code in group.results[0].languages})
        rows = []
        for group in found:
            self._shown.add(group.settings)
            own = group.results[0].languages
            name = f"{catalogue.get(group.settings.benchmark).title}: {title(group.settings)}"
            if not group.settings.held_out:
                name += " (**not held out**: the checkpoint was trained on these rows)"
            each = [shown(group.figure(language=code) if code in own else None) for code in codes]
            rows.append([name, *each, group.cell()])
        return ["## By language", markdown(["", *codes, "Mean"], rows)] if rows else []
