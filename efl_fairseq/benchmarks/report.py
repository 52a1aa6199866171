"""The results page, as Markdown: the paper's figures beside ours, the suite, and other runs."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from efl_fairseq.benchmarks import catalogue, paper, suite
from efl_fairseq.benchmarks.results import Group, Result, grouped, markdown, shown, signed, title
from efl_fairseq.benchmarks.settings import Settings, expand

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
# The paper's recipe from this checkpoint shows what EFL is worth today.
STRONGEST = "deberta.large.zeroshot"
# STILTS-close reports the mean of this many best sources.
BEST_SOURCES = 4
TRADE_OFF = "trade-off.png"

SIGNATURE = "Written by `efl report`"
INTRODUCTION = f"""\
{SIGNATURE} from the stored results. Figures are in percent, and an empty cell has not
been run."""
OVERVIEW_NOTE = """\
Ours read *mean (standard deviation) [splits × evaluation rows]*. The paper's are for five splits
and whole evaluation sets. **Not reproduced** marks a mean more than two of the paper's standard
deviations below its figure."""
SUITE_NOTE = """\
Each method learns from eight rows a class, and is scored on test rows in their natural class
shares. A recipe with a version is that of an earlier release."""
MEANS_NOTE = """\
A mean is over the tasks and draws that both methods ran. It leaves out the tasks that DeBERTa has
seen, and those that do not have one class a text."""
CHECKS_NOTE = """\
Calibration and the stated range are judged on all of a column's tasks of classes. The gain from
twice the rows is judged on [so many] tasks that also ran at K=16, by their mean absolute gap."""
CLAIMS_NOTE = f"""\
A verdict needs {paper.LEAST_TASKS} tasks with {paper.LEAST_SPLITS} splits each.
A mean that is less than two standard errors from zero is within noise."""
VARIANTS_NOTE = "A signed figure is the gain over EFL's usual reading, on the same splits."
TABLES_NOTE = """\
The paper's figures are in *italics*. `efl benchmark table3 --data DIR -o RESULTS`, and so for each
table, runs what is missing."""


class Report:
    """Sorts results into the page's tables. A run that fits none is listed at the end."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.results = [result for result in results if result.settings.held_out]
        self.suite = suite.headline_results(self.results)
        self.published = [result for result in self.results if not result.settings.is_own_task]
        self.groups = grouped(self.published)
        # Where one set-up was scored on several numbers of rows, the tables take most splits.
        ranked = sorted(self.groups, key=lambda group: (len(group.results), group.rows))
        self._by_settings = {replace(g.settings, max_eval=None): g for g in ranked}
        self._shown = {replace(result.settings, seed=1) for result in self.suite}
        self._tabled: set[Settings] = set()

    def transfers(self) -> list[Group]:
        """Returns the runs of STILTS-close, one for each source and target."""
        scored = (group for group in self._by_settings.values() if not group.settings.spare)
        return [group for group in scored if group.settings.method == "stilts-close"]

    def markdown(self, pictures: Sequence[str]) -> str:
        """Writes the page, with links to the named pictures."""
        links = {name: f"![{name}]({name})" for name in pictures}
        parts = ["# Results", INTRODUCTION, *self._overview(), *self._suite()]
        if TRADE_OFF in links:
            parts.append(links.pop(TRADE_OFF))
        parts += self._other_recipe_runs()
        if any(group.settings.method not in suite.METHODS for group in self.groups):
            parts += ["## The paper's claims", paper.claims_table(self.published), CLAIMS_NOTE]
        parts += self._variants()
        if tables := [part for name in TABLES for part in self._paper_table(name)]:
            parts += ["## The paper's tables", TABLES_NOTE, *tables]
        parts += [*self._languages(), *links.values()]
        rest = [r for g in self.groups if g.settings not in self._shown for r in g.results]
        if rest:
            parts += ["## Other runs", summary_table(rest)]
        hardware = "; ".join(sorted({result.hardware for result in self.results}))
        return "\n\n".join([*parts, f"Hardware: {hardware}."]) + "\n"

    def _take(self, settings: Settings) -> Group | None:
        """Returns the results of a set-up, and notes that a table shows them."""
        if group := self._by_settings.get(settings):
            self._shown.add(group.settings)
        return group

    def _overview(self) -> list[str]:
        """Lays out each of the paper's benchmarks, with its figure for EFL and ours."""
        rows, marked = [], False
        for benchmark in map(catalogue.get, catalogue.names()):
            run = Settings(benchmark.name).with_model()
            if not (theirs := paper.figure_for(run)):
                continue
            ours, strongest = self._by_settings.get(run), self._take(replace(run, model=STRONGEST))
            today = strongest.cell() if strongest else ""
            if strongest and suite.is_seen(benchmark.name):
                today, marked = f"{today} {suite.SEEN_MARK}", True
            rows.append([benchmark.title, benchmark.metric, shown(theirs), _judged(ours), today])
        header = ["Benchmark", "Metric", "The paper", "Ours", f"Ours from `{STRONGEST}`"]
        if not any(row[-1] for row in rows):
            header, rows = header[:-1], [row[:-1] for row in rows]
        if not any(row[-1] for row in rows):
            return []
        note = f"{OVERVIEW_NOTE} {suite.SEEN_NOTE}" if marked else OVERVIEW_NOTE
        return ["## EFL with eight rows a class", markdown(header, rows), note]

    def _suite(self) -> list[str]:
        if not self.suite:
            return []
        tasks = suite.tasks_table(self.suite, self.results)
        parts = ["## The suite", SUITE_NOTE, tasks, CHECKS_NOTE]
        means = suite.means_table(self.suite)
        return [*parts, means, MEANS_NOTE] if means else parts

    def _other_recipe_runs(self) -> list[str]:
        """Lists the recipes and their peers at other K, with other settings or on other rows."""
        headline = {result.settings for result in self.suite}
        runs = [
            r for r in self.results if r.settings.is_own_task or r.settings.method in suite.METHODS
        ]
        runs = [r for r in runs if r.settings not in headline and not r.languages]
        self._shown.update(replace(result.settings, seed=1) for result in runs)
        return ["## Other runs of the recipes", suite.runs_table(runs)] if runs else []

    def _variants(self) -> list[str]:
        """Shows each other reading of the paper's method as its gain over the usual one."""
        groups = [g for g in self.groups if g.settings.spare and g.settings.method == "efl"]
        scores = {r.settings: 100 * r.metrics[g.metric] for g in groups for r in g.results}
        cells: dict[str, dict[str, str]] = {}
        for group in groups:
            self._shown.add(group.settings)
            pairs = [(r.settings, _usual_reading(r.settings)) for r in group.results]
            gains = [scores[a] - scores[b] for a, b in pairs if a != b and b in scores]
            cell = f"{signed(gains)} [{len(gains)} × {group.rows}]" if gains else group.cell()
            row = cells.setdefault(title(replace(group.settings, spare=False)), {})
            row[catalogue.get(group.settings.benchmark).title] = cell
        names = list(dict.fromkeys(catalogue.get(g.settings.benchmark).title for g in groups))
        rows = [[row, *(cells[row].get(name, "") for name in names)] for row in sorted(cells)]
        table = markdown(["On spare training rows", *names], rows)
        return ["## Readings of the paper", table, VARIANTS_NOTE] if rows else []

    def _paper_table(self, name: str) -> Iterator[str]:
        runs = [run for grid in paper.sweeps()[name] for run in expand(grid)]
        sourced = {group.settings.benchmark for group in self.transfers()}
        runs = [r for r in runs if (r.benchmark in sourced if r.source else self._take(r))]
        # A table that only repeats runs of the main tables, or of an earlier one, adds nothing.
        repeated = {run for run in runs if run == Settings(run.benchmark, run.method).with_model()}
        if not (runs if name in MAIN_TABLES else set(runs) - repeated - self._tabled):
            return
        self._tabled.update(runs)
        cells: dict[str, dict[str, Settings]] = {}
        for run in runs:
            # Each source of STILTS-close is a run, and together they make one figure.
            row = "STILTS-close" if run.source else title(run)
            cells.setdefault(row, {})[run.benchmark] = run
        benchmarks = [catalogue.get(name) for name in dict.fromkeys(run.benchmark for run in runs)]
        yield f"### {TABLES[name]}"
        for metric in (None, "macro_f1") if name == "table5" else (None,):
            header = ["", *(f"{b.title}, {metric or b.metric}" for b in benchmarks)]
            rows = [
                [row, *(self._paper_cell(by_name.get(b.name), metric) for b in benchmarks)]
                for row, by_name in cells.items()
            ]
            yield markdown(header, rows)

    def _paper_cell(self, run: Settings | None, metric: str | None) -> str:
        if run is None:
            return ""
        if not run.source:
            return f"{_judged(self._take(run), metric)}<br>*{shown(paper.figure_for(run, metric))}*"
        scores = [g.figure()[0] for g in self.transfers() if g.settings.benchmark == run.benchmark]
        best = sorted(scores, reverse=True)[:BEST_SOURCES]
        ours = f"{statistics.fmean(best):.1f} [best {len(best)} of {len(scores)} sources]"
        return f"{ours}<br>*{shown(paper.figure(run.benchmark, run.method))}*"

    def _languages(self) -> list[str]:
        groups = [group for group in self.groups if group.results[0].languages]
        codes = sorted({code for group in groups for code in group.results[0].languages})
        rows = []
        for group in groups:
            self._shown.add(group.settings)
            scored = group.results[0].languages
            name = f"{catalogue.get(group.settings.benchmark).title}: {title(group.settings)}"
            each = [shown(group.figure(language=code)) if code in scored else "" for code in codes]
            rows.append([name, *each, group.cell()])
        return ["## By language", markdown(["", *codes, "Mean"], rows)] if rows else []


def _judged(group: Group | None, metric: str | None = None) -> str:
    """Spells our figure, and says so if it falls short of the paper's."""
    if group is None:
        return ""
    theirs = paper.figure_for(group.settings, metric)
    if theirs and theirs[1] and group.figure(metric)[0] < theirs[0] - 2 * theirs[1]:
        return f"{group.cell(metric)} **not reproduced**"
    return group.cell(metric)


def _usual_reading(run: Settings) -> Settings:
    """Returns EFL as the paper is usually read, on the same rows as `run`."""
    usual = Settings(run.benchmark, k=run.k, seed=run.seed, max_eval=run.max_eval, spare=True)
    return replace(usual, model=run.model, multilingual=run.multilingual, max_train=run.max_train)


def summary_table(results: Iterable[Result]) -> str:
    """Lays out a row for each set-up on a benchmark of the catalogue, beside the paper's figure."""
    rows = [
        [
            catalogue.get(group.settings.benchmark).title,
            title(group.settings) + ("" if group.settings.held_out else " (**not held out**)"),
            group.metric,
            group.cell(),
            shown(paper.figure_for(group.settings)),
        ]
        for group in grouped(results)
    ]
    return markdown(["Benchmark", "Method", "Metric", "Ours [splits × rows]", "Paper"], rows)
