"""Sweeps: every combination of some settings, and the sweeps behind the paper's tables."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from efl_fairseq.benchmarks import catalogue, claims, folders
from efl_fairseq.benchmarks.settings import Settings

ONE_SENTENCE = ("sst2", "mr", "cr", "mpqa", "subj", "imdb", "os", "cola")
PAIRS = ("qqp", "qnli", "snli", "rte", "mrpc", "stsb", "boolq")
MANY_CLASSES = ("agnews", "yelp", "trec")
# The paper does not list the eleven tasks of its Figure 2.
SOURCES = (*ONE_SENTENCE, "qqp", "qnli", "rte")
_BASELINES = ("finetune", "lm-bff", "efl")
_NO_PT = ("finetune", "efl-no-pt", "efl")

Grid = dict[str, Sequence[Any]]


def _main_table(benchmarks: Sequence[str], methods: Sequence[str]) -> list[Grid]:
    return [
        {"benchmark": benchmarks, "method": ("majority", *methods)},
        {"benchmark": benchmarks, "method": ("finetune", "efl"), "k": [None]},
    ]


def paper_grids() -> dict[str, list[Grid]]:
    close = {"method": ["stilts-close"], "source": SOURCES}
    translated = [name for name in ONE_SENTENCE if name != "imdb"]
    sizes = {"benchmark": ("sst2", "mr", "qnli")}
    return {
        "claims": claims.grids(),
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


def _run(chosen: dict[str, Any]) -> Settings:
    run = Settings(**chosen).current()
    return run if "negatives" in chosen else replace(run, negatives=run.usual_negatives)


def expand(grid: Grid) -> list[Settings]:
    """Every combination that means something, with the paper's checkpoint where none is named."""
    runs = []
    for values in product(*grid.values()):
        chosen = dict(zip(grid, values, strict=True))
        if chosen["benchmark"].startswith(folders.PREFIX):
            runs.append(_run(chosen))
            continue
        benchmark = catalogue.get(chosen["benchmark"])
        chosen["benchmark"] = benchmark.name
        if chosen.get("source"):
            chosen["source"] = catalogue.get(chosen["source"]).name
            if chosen["source"] == benchmark.name:
                continue
        else:
            chosen.pop("source_rows", None)
        if benchmark.trains_on and not chosen.get("multilingual"):
            chosen["multilingual"] = "zero-shot"
        if (chosen.get("description"),) == benchmark.spec.descriptions[-1:]:
            chosen["description"] = None
        runs.append(_run(chosen))
    return runs
