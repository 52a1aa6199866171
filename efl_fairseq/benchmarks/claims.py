"""The paper's five claims, each judged on the splits that both of its sides have run on."""

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from efl_fairseq.benchmarks import catalogue
from efl_fairseq.benchmarks.results import Result
from efl_fairseq.benchmarks.settings import Settings
from efl_fairseq.benchmarks.summary import markdown, signed

LEAST_TASKS, LEAST_SPLITS = 2, 3
LARGER_K = 32

Change = Mapping[str, Any]


class Claim(NamedTuple):
    """It holds where the `ahead` runs outscore the `behind` runs. Each is a change from EFL.

    The runs of a side are added up, or with `best`, only the highest counts.
    """

    text: str
    benchmarks: Sequence[str]
    ahead: Sequence[Change]
    behind: Sequence[Change]
    best: bool = False
    multilingual: str | None = None

    def runs(self, benchmark: str, side: Sequence[Change]) -> list[Settings]:
        return [
            Settings(benchmark, multilingual=self.multilingual, **change).with_model()
            for change in side
        ]

    def held_out(self, benchmark: str) -> bool:
        return all(run.held_out for run in self.runs(benchmark, self.ahead))


_TASKS, _PLAIN = ("sst2", "mpqa"), {"method": "finetune"}
CLAIMS = (
    Claim(
        "EFL beats the best of fine-tuning, STILTS and LM-BFF at K=8",
        *(_TASKS, [{}], [_PLAIN, {"method": "stilts-nli"}, {"method": "lm-bff"}]),
        best=True,
    ),
    Claim("The gain comes from entailment training", _TASKS, [{}], [{"method": "efl-no-pt"}]),
    Claim("UCA helps, most on pairs", ("sst2", "mpqa", "qqp"), [{"uca": True}], [{}]),
    Claim(
        f"The gap to fine-tuning narrows from K=8 to K={LARGER_K}",
        _TASKS,
        [{}, {**_PLAIN, "k": LARGER_K}],
        [_PLAIN, {"k": LARGER_K}],
    ),
    Claim(
        "EFL carries over to other languages, ahead of fine-tuning",
        *(("umsab", "xnli"), [{}], [_PLAIN]),
        multilingual="zero-shot",
    ),
)


def grids() -> list[dict[str, Sequence[Any]]]:
    """The sweep that tests them."""
    return [
        {"benchmark": claim.benchmarks, "multilingual": [claim.multilingual]}
        | {name: [value] for name, value in change.items()}
        for claim in CLAIMS
        for change in (*claim.ahead, *claim.behind)
    ]


def _gaps(claim: Claim, benchmark: str, scores: Mapping[Settings, float]) -> Iterator[float]:
    sides = claim.runs(benchmark, claim.ahead), claim.runs(benchmark, claim.behind)
    for seed, rows in {(s.seed, s.max_eval) for s in scores}:
        ahead, behind = ([replace(s, seed=seed, max_eval=rows) for s in side] for side in sides)
        if scores.keys() >= {*ahead, *behind}:
            rivals = [scores[run] for run in behind]
            yield sum(scores[run] for run in ahead) - (max(rivals) if claim.best else sum(rivals))


def _within_noise(gaps: Sequence[float]) -> bool:
    return abs(statistics.fmean(gaps)) < 2 * statistics.stdev(gaps) / len(gaps) ** 0.5


def _verdict(claim: Claim, gaps: Mapping[str, Sequence[float]]) -> str:
    """A lead on rows that the checkpoint was trained on counts for nothing."""
    run = [name for name, own in gaps.items() if len(own) >= LEAST_SPLITS]
    if len(run) < LEAST_TASKS:
        return "Too few runs"
    judged = {catalogue.get(name).title: gaps[name] for name in run if claim.held_out(name)}
    ahead = [task for task, own in judged.items() if statistics.fmean(own) > 0]
    verdict = f"Holds on {', '.join(ahead)} only" if ahead else "Does not hold"
    verdict = "Holds" if len(ahead) == len(run) else verdict
    if seen := [catalogue.get(name).title for name in run if not claim.held_out(name)]:
        verdict += f"; {', '.join(seen)} is no evidence"
    unsure = [task for task, own in judged.items() if _within_noise(own)]
    return f"{verdict}; within noise on {', '.join(unsure)}" if unsure else verdict


def _shown(claim: Claim, benchmark: str, gaps: Sequence[float]) -> str:
    text = f"{catalogue.get(benchmark).title} {signed(gaps)} [{len(gaps)}]"
    return text if claim.held_out(benchmark) else f"{text}, not held out"


def claims_table(results: Iterable[Result]) -> str:
    scores = {
        r.settings: 100 * r.metrics[catalogue.get(r.settings.benchmark).metric] for r in results
    }
    rows = []
    for claim in CLAIMS:
        gaps = {name: own for name in claim.benchmarks if (own := [*_gaps(claim, name, scores)])}
        shown = (_shown(claim, name, own) for name, own in gaps.items())
        rows.append([claim.text, ", ".join(shown) or "–", _verdict(claim, gaps)])
    return markdown(["Claim", "Points in its favour (deviation) [splits]", "Verdict"], rows)
