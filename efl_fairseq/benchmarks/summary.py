"""Results that differ only in their seed, as a mean and a standard deviation beside the paper's."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from efl_fairseq.benchmarks import catalogue, paper
from efl_fairseq.benchmarks.results import Result
from efl_fairseq.benchmarks.settings import METHODS, PEERS, Settings
from efl_fairseq.corpus.paper_variants import BINARY_HEADS


@dataclass(frozen=True)
class Group:
    settings: Settings
    results: tuple[Result, ...]

    @property
    def metric(self) -> str:
        return catalogue.get(self.settings.benchmark).metric

    def figure(self, metric: str | None = None, language: str | None = None) -> paper.Figure:
        """In percent. One split has no deviation."""
        found = (r.languages[language] if language else r.metrics for r in self.results)
        values = [100 * metrics[metric or self.metric] for metrics in found]
        return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None

    @property
    def rows(self) -> int:
        return self.results[0].rows["evaluation"]

    def cell(self, metric: str | None = None) -> str:
        splits = len(self.results)
        return f"{shown(self.figure(metric))} [{splits} × {self.rows}]"


def shown(figure: paper.Figure | None) -> str:
    if figure is None:
        return "–"
    return f"{figure[0]:.1f}" + (f" ({figure[1]:.1f})" if figure[1] is not None else "")


def signed(gaps: Sequence[float]) -> str:
    """The mean and deviation of some splits' differences."""
    spread = f" ({statistics.stdev(gaps):.1f})" if len(gaps) > 1 else ""
    return f"{statistics.fmean(gaps):+.1f}{spread}"


def groups(results: Iterable[Result]) -> list[Group]:
    found = defaultdict(list)
    for result in results:
        found[replace(result.settings, seed=1)].append(result)
    order = catalogue.names()
    keys = sorted(found, key=lambda s: (order.index(s.benchmark), s.method, s.k or 1e9, s.name))
    return [Group(settings, tuple(found[settings])) for settings in keys]


def papers_figure(settings: Settings, metric: str | None = None) -> paper.Figure | None:
    """None unless the paper has this very set-up, however many rows it was scored on."""
    if settings.source:
        return None
    usual = Settings(
        settings.benchmark,
        settings.method,
        settings.k,
        uca=settings.uca,
        description=settings.description,
        multilingual=settings.multilingual,
        negatives=settings.usual_negatives,
    )
    if replace(settings, seed=1, max_eval=None) != usual.with_model():
        return None
    return paper.figure(
        usual.benchmark,
        usual.method,
        k=usual.k,
        uca=usual.uca,
        metric=metric,
        multilingual=usual.multilingual,
        description=usual.description,
    )


def title(settings: Settings) -> str:
    """The method, and whatever else is not the paper's default."""
    usual = settings if settings.method in PEERS else replace(settings, model=None).with_model()
    notes = (
        ("UCA", settings.uca),
        (f"K={settings.k}" if settings.k else "full data", settings.k != 8),
        (settings.model, settings.model != usual.model),
        (f"“{settings.description}”", settings.description),
        (f"from {settings.source}", settings.source),
        (f"{settings.source_rows} source rows", settings.source_rows),
        (settings.multilingual, settings.multilingual),
        ("detokenized", settings.detokenize),
        ("pair swapped", settings.swap_pair),
        (f"negatives {settings.negatives}", settings.negatives != settings.usual_negatives),
        (f"binary head {settings.binary_head}", settings.binary_head != BINARY_HEADS[0]),
        ("on spare training rows", settings.spare),
        (settings.train_file, settings.train_file),
        (f"{settings.epochs} epochs", settings.epochs),
        (f"embedder {settings.embedder}", settings.embedder),
        (f"{settings.unlabelled} unlabelled texts", settings.unlabelled),
        (f"student from {settings.distill} texts", settings.distill),
    )
    return ", ".join(
        [(METHODS | PEERS)[settings.method].title, *(str(note) for note, on in notes if on)]
    )


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def summary_table(results: Iterable[Result]) -> str:
    rows = [
        [
            catalogue.get(group.settings.benchmark).title,
            title(group.settings),
            group.metric,
            group.cell(),
            shown(papers_figure(group.settings)),
        ]
        for group in groups(results)
    ]
    return markdown(["Benchmark", "Method", "Metric", "Ours [splits × rows]", "Paper"], rows)
