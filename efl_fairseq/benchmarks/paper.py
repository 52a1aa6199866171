"""What the paper reports: its figures, the runs behind its tables, and its five claims.

The figures of its Tables 1 and 3 to 9 are kept in each benchmark's entry. A claim is judged on the
splits that both of its sides have run on.
"""

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from efl_fairseq.benchmarks import catalogue
from efl_fairseq.benchmarks.results import Figure, Result, markdown, signed
from efl_fairseq.benchmarks.settings import Grid, Settings

ONE_SENTENCE = ("sst2", "mr", "cr", "mpqa", "subj", "imdb", "os", "cola")
PAIRS = ("qqp", "qnli", "snli", "rte", "mrpc", "stsb", "boolq")
MANY_CLASSES = ("agnews", "yelp", "trec")
# The paper does not list the eleven tasks of its Figure 2.
SOURCES = (*ONE_SENTENCE, "qqp", "qnli", "rte")
_BASELINES = ("finetune", "lm-bff", "efl")
_NO_PT = ("finetune", "efl-no-pt", "efl")
# A verdict on a claim needs this much evidence.
LEAST_TASKS, LEAST_SPLITS = 2, 3
LARGER_K = 32


def figure(
    benchmark: str,
    method: str,
    *,
    k: int | None = 8,
    uca: bool = False,
    metric: str | None = None,
    multilingual: str | None = None,
    description: str | None = None,
) -> Figure | None:
    """Returns the paper's mean and standard deviation in percent, or None where it has none.

    `method` is majority, finetune, stilts-nli, stilts-close, lm-bff, efl-no-pt or efl. `k=None` is
    the full training set. `multilingual` is "zero-shot" or "translate-train". `description` is
    that of the last label.
    """
    entry = catalogue.get(benchmark)
    figures = entry.figures
    if metric not in (None, entry.metric):
        figures = figures.get("other_metrics", {}).get(metric, {})

    if description is not None and (description,) != entry.spec.descriptions[-1:]:
        measured = (method, k, uca, multilingual) == ("efl", 8, False, None)
        return _parsed(figures.get("descriptions", {}).get(description)) if measured else None
    if method == "majority":
        # It does not train, so one figure serves every K.
        measured = not uca and (multilingual is None or multilingual in figures)
        return _parsed(figures.get("majority")) if measured else None
    if multilingual is not None:
        return _parsed(figures.get(multilingual, {}).get(method)) if k == 8 and not uca else None

    plain = _parsed(figures.get("full" if k is None else f"k{k}", {}).get(method))
    if not uca:
        return plain
    if k != 8 or plain is None:
        return None
    if method in figures.get("uca", {}):
        return _parsed(figures["uca"][method])
    change = figures.get("uca_change", {}).get(method)
    return None if change is None else (round(plain[0] + change, 2), None)


def _parsed(stored: float | list[float] | None) -> Figure | None:
    if isinstance(stored, list):
        return stored[0], stored[1]
    return None if stored is None else (stored, None)


def figure_for(run: Settings, metric: str | None = None) -> Figure | None:
    """Returns the paper's figure for this very set-up, however many rows it was scored on."""
    varied: dict[str, Any] = {"k": run.k, "uca": run.uca, "description": run.description}
    varied["multilingual"] = run.multilingual
    usual = Settings(run.benchmark, run.method, **varied).with_model()
    if replace(run, seed=1, max_eval=None) != usual:
        return None
    return figure(run.benchmark, run.method, metric=metric, **varied)


def _main_table(benchmarks: Sequence[str], methods: Sequence[str]) -> list[Grid]:
    return [
        {"benchmark": benchmarks, "method": ("majority", *methods)},
        {"benchmark": benchmarks, "method": ("finetune", "efl"), "k": [None]},
    ]


def sweeps() -> dict[str, list[Grid]]:
    """Returns the runs behind each of the paper's tables and figures, and behind its claims."""
    close = {"method": ["stilts-close"], "source": SOURCES}
    translated = [name for name in ONE_SENTENCE if name != "imdb"]
    sizes = {"benchmark": ("sst2", "mr", "qnli")}
    return {
        "claims": _claim_grids(),
        "table1": [
            {"benchmark": [name], "description": (None, *catalogue.get(name).other_descriptions)}
            for name in ("sst2", "os")
        ],
        "table3": [
            *_main_table(ONE_SENTENCE, (*_BASELINES, "stilts-nli", "efl-no-pt")),
            {"benchmark": ONE_SENTENCE, **close},
        ],
        "table4": _main_table(PAIRS, _BASELINES),
        "table5": _main_table(MANY_CLASSES, _BASELINES)[:1],
        "table6": [{"benchmark": ("subj", "os"), "method": _NO_PT, "k": (16, 32)}],
        "table7": [{"benchmark": ONE_SENTENCE + PAIRS, "uca": (False, True)}],
        "table8": [
            {
                "benchmark": ("mpqa", "subj", "imdb", "os", "cola", "qqp", "qnli", "stsb"),
                "method": _BASELINES,
                "uca": (False, True),
            }
        ],
        "table9": [
            {"benchmark": translated, "method": ["majority"], "multilingual": ["zero-shot"]},
            {
                "benchmark": translated,
                "method": _NO_PT,
                "multilingual": ("zero-shot", "translate-train"),
            },
        ],
        "figure2": [{"benchmark": SOURCES, **close}],
        "figure3": [
            {
                "benchmark": ("sst2", "qnli"),
                "method": (*_BASELINES, "efl-no-pt"),
                "k": (8, 16, 32, 64, 128, 256),
            }
        ],
        "figure4": [
            {**sizes, "method": _BASELINES},
            {**sizes, "method": ("finetune", "lm-bff"), "model": ["roberta.base"]},
            {**sizes, "model": ["roberta.base"], "source": ["mnli"]},
        ],
    }


Change = Mapping[str, Any]


class Claim(NamedTuple):
    """A claim holds where the `ahead` runs outscore the `behind` runs. Each is a change from EFL.

    The runs of a side are added up, or with `best`, only the highest counts.
    """

    text: str
    benchmarks: Sequence[str]
    ahead: Sequence[Change]
    behind: Sequence[Change]
    best: bool = False
    multilingual: str | None = None


_TASKS, _EFL, _PLAIN = ("sst2", "mpqa"), {"method": "efl"}, {"method": "finetune"}
CLAIMS = (
    Claim(
        "EFL beats the best of fine-tuning, STILTS and LM-BFF at K=8",
        _TASKS,
        ahead=[_EFL],
        behind=[_PLAIN, {"method": "stilts-nli"}, {"method": "lm-bff"}],
        best=True,
    ),
    Claim("The gain comes from entailment training", _TASKS, [_EFL], [{"method": "efl-no-pt"}]),
    Claim("UCA helps, most on pairs", ("sst2", "mpqa", "qqp"), [{"uca": True}], [_EFL]),
    Claim(
        f"The gap to fine-tuning narrows from K=8 to K={LARGER_K}",
        _TASKS,
        ahead=[_EFL, {**_PLAIN, "k": LARGER_K}],
        behind=[_PLAIN, {"k": LARGER_K}],
    ),
    Claim(
        "EFL carries over to other languages, ahead of fine-tuning",
        ("umsab", "xnli"),
        ahead=[_EFL],
        behind=[_PLAIN],
        multilingual="zero-shot",
    ),
)


def _claim_grids() -> list[Grid]:
    grids: list[Grid] = []
    for claim in CLAIMS:
        for benchmark in claim.benchmarks:
            for change in (*claim.ahead, *claim.behind):
                run = {"benchmark": benchmark, "multilingual": claim.multilingual, **change}
                if benchmark == "xnli":  # The zoo's checkpoint has seen XNLI, so one is trained.
                    run |= {"model": "xlmr.base", "source": "mnli" if change == _EFL else None}
                grids.append({name: [value] for name, value in run.items()})
    return grids


def claims_table(results: Iterable[Result]) -> str:
    """Lays out each claim, the points in its favour, and a verdict. `results` are held out."""
    scores = {}
    for result in results:
        run = result.settings
        if run.benchmark == "xnli":  # Any checkpoint that has not seen it will do.
            run = replace(run, model=None, source=None, source_rows=None).with_model()
        scores[run] = 100 * result.metrics[catalogue.get(run.benchmark).metric]
    rows = []
    for claim in CLAIMS:
        gaps = {catalogue.get(x).title: list(_gaps(claim, x, scores)) for x in claim.benchmarks}
        cells = (
            f"{task} {signed(splits)} [{len(splits)}]" for task, splits in gaps.items() if splits
        )
        rows.append([claim.text, ", ".join(cells) or "–", _verdict(gaps)])
    return markdown(["Claim", "Points in its favour (deviation) [splits]", "Verdict"], rows)


def _gaps(claim: Claim, benchmark: str, scores: Mapping[Settings, float]) -> Iterator[float]:
    """Yields the points in the claim's favour, for each split that all of its runs have."""
    for seed, rows in {(run.seed, run.max_eval) for run in scores}:
        usual = Settings(benchmark, seed=seed, max_eval=rows, multilingual=claim.multilingual)
        ahead = [replace(usual, **change).with_model() for change in claim.ahead]
        behind = [replace(usual, **change).with_model() for change in claim.behind]
        if scores.keys() >= {*ahead, *behind}:
            rivals = [scores[run] for run in behind]
            yield sum(scores[run] for run in ahead) - (max(rivals) if claim.best else sum(rivals))


def _verdict(gaps: Mapping[str, Sequence[float]]) -> str:
    judged = {task: splits for task, splits in gaps.items() if len(splits) >= LEAST_SPLITS}
    if len(judged) < LEAST_TASKS:
        return "Too few runs"
    ahead = [task for task, splits in judged.items() if statistics.fmean(splits) > 0]
    verdict = f"Holds on {', '.join(ahead)} only" if ahead else "Does not hold"
    verdict = "Holds" if len(ahead) == len(judged) else verdict
    unsure = [task for task, splits in judged.items() if _within_noise(splits)]
    return f"{verdict}; within noise on {', '.join(unsure)}" if unsure else verdict


def _within_noise(gaps: Sequence[float]) -> bool:
    return bool(abs(statistics.fmean(gaps)) < 2 * statistics.stdev(gaps) / len(gaps) ** 0.5)
