"""The stored result of a run, and the mean of results that differ only in their seed."""

import glob
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from efl_fairseq.benchmarks import catalogue
from efl_fairseq.benchmarks.settings import METHODS, NO_LABELS, PEERS, Settings
from efl_fairseq.errors import UserError
from efl_fairseq.files import Format, names_like

FORMAT = Format("efl-result", 3)

# A mean and a standard deviation, in percent. One split has no deviation.
Figure = tuple[float, float | None]


@dataclass(frozen=True)
class Result:
    """What one run measured.

    `metrics` are fractions; with several languages, they are the mean over `languages`. `rows`
    counts the training and the evaluation rows, and `seconds` has the time of each. A user's own
    task has the `task_checksum` of its files.
    """

    settings: Settings
    metrics: dict[str, float]
    languages: dict[str, dict[str, float]]
    rows: dict[str, int]
    seconds: dict[str, float]
    hardware: str
    task_checksum: str | None = None

    def write(self, path: Path) -> None:
        body = asdict(self)
        FORMAT.write(path, body.pop("metrics") | body)

    def store(self, folder: Path) -> None:
        """Writes it among other results, under the name of its settings.

        A name leaves out the defaults, so an earlier release may have given it to another run.
        """
        for path in names_like(folder / f"{self.settings.name}.json"):
            if not path.exists() or Result.read(path).settings == self.settings:
                return self.write(path)

    @classmethod
    def read(cls, path: Path) -> "Result":
        """Reads a result that any release stored."""
        body = FORMAT.read(path)
        try:
            settings = Settings.stored(body.pop("settings"))
            parts = {key: body.pop(key) for key in ("languages", "rows", "seconds", "hardware")}
        except (KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged. Delete it, and it will be run again.") from error
        checksum = body.pop("task_checksum", None)
        return cls(settings, metrics=body, task_checksum=checksum, **parts)


def find_result(folder: Path, settings: Settings) -> Result | None:
    """Returns the run's stored result. It goes by the settings inside, which outlast file names."""
    files = sorted(folder.glob(f"{glob.escape(settings.benchmark)}-*-seed{settings.seed}-*.json"))
    return next((r for r in map(Result.read, files) if r.settings == settings), None)


def check_same_task(folder: Path, benchmark: str, checksum: str | None) -> None:
    """Refuses a folder whose results on a task would not compare with new ones."""
    for file in folder.glob(f"{glob.escape(benchmark)}-*-seed*.json"):
        result = Result.read(file)
        if result.settings.benchmark == benchmark and result.task_checksum not in (None, checksum):
            raise UserError(
                f"The files of {benchmark} have changed since {file} was made. Choose another "
                "folder for the results, or delete that task's."
            )


def read_all(folder: Path) -> list[Result]:
    """Returns the folder's results. A run that is there under two names counts once."""
    files = sorted(folder.glob("*-seed*.json")) + sorted(folder.glob("metrics.json"))
    if not files:
        raise UserError(f"{folder} holds no results. Make some with `efl benchmark -o {folder}`.")
    return list({result.settings: result for result in map(Result.read, files)}.values())


@dataclass(frozen=True)
class Group:
    """The results of one set-up on a benchmark of the catalogue, one for each split."""

    settings: Settings
    results: tuple[Result, ...]

    @property
    def metric(self) -> str:
        """Names the metric that the paper reports."""
        return catalogue.get(self.settings.benchmark).metric

    @property
    def rows(self) -> int:
        return self.results[0].rows["evaluation"]

    def figure(self, metric: str | None = None, language: str | None = None) -> Figure:
        splits = (r.languages[language] if language else r.metrics for r in self.results)
        values = [100 * metrics[metric or self.metric] for metrics in splits]
        return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None

    def cell(self, metric: str | None = None) -> str:
        """Spells the figure, with the numbers of splits and rows behind it."""
        return f"{shown(self.figure(metric))} [{len(self.results)} × {self.rows}]"


def grouped(results: Iterable[Result]) -> list[Group]:
    """Groups results by everything but their seed, in the catalogue's order."""
    splits = defaultdict(list)
    for result in results:
        splits[replace(result.settings, seed=1)].append(result)
    names = catalogue.names()

    def order(run: Settings) -> tuple[int, str, float, str]:
        return names.index(run.benchmark), run.method, 1e9 if run.k is None else run.k, run.name

    return [Group(run, tuple(splits[run])) for run in sorted(splits, key=order)]


def title(run: Settings) -> str:
    """Names the method, and each setting that is not the usual one."""
    usual = Settings(run.benchmark, run.method, source=run.source, multilingual=run.multilingual)
    names_model = run.method == NO_LABELS or run.model != usual.with_model().model
    notes = (
        (f"version {run.recipe_version}", run.recipe_version != run.recipe.version),
        ("UCA", run.uca),
        (f"K={run.k}" if run.k else "full data", run.k not in (0, usual.k)),
        (run.model, names_model),
        (f"“{run.description}”", run.description),
        (f"from {run.source}", run.source),
        (f"{run.source_rows} source rows", run.source_rows),
        (run.multilingual, run.multilingual),
        ("detokenized", run.detokenize),
        ("capitalized", run.capitalize),
        ("pair swapped", run.swap_pair),
        *((f"{_spelt(name)} {value}", True) for name, value in run.readings().items()),
        ("on spare training rows", run.spare),
        (run.train_file, run.train_file),
        (f"drawn from {run.max_train} rows", run.max_train),
        (f"{run.epochs} epochs", run.epochs),
        (f"embedder {run.embedder}", run.embedder),
        (f"{run.unlabelled} unlabelled texts", run.unlabelled),
        (f"student from {run.distill} texts", run.distill),
    )
    method = (METHODS | PEERS)[run.method].title
    return ", ".join([method, *(str(note) for note, applies in notes if applies)])


def _spelt(reading: str) -> str:
    return reading.removeprefix("uca_").replace("_", " ")


def shown(figure: Figure | None) -> str:
    """Spells a figure as its mean, with any deviation in brackets."""
    if figure is None:
        return "–"
    return f"{figure[0]:.1f}" + (f" ({figure[1]:.1f})" if figure[1] is not None else "")


def signed(gaps: Sequence[float]) -> str:
    """Spells the mean and the deviation of some splits' differences."""
    spread = f" ({statistics.stdev(gaps):.1f})" if len(gaps) > 1 else ""
    return f"{statistics.fmean(gaps):+.1f}{spread}"


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Lays a table out in Markdown."""
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
