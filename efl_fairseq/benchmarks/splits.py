"""The rows of one run: the shots that it trains on, and the sets that it is scored on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from efl_fairseq.benchmarks import catalogue, folders, layouts, markup
from efl_fairseq.benchmarks.settings import Settings
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import cap, draw_shots, strata
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError


@dataclass(frozen=True)
class Places:
    """Each is one benchmark's folder, or a folder with one for each benchmark.

    `own` has the task folder or the catalogue entry of each of the user's benchmarks.
    """

    data: Path
    languages: Path | None = None
    own: Mapping[str, Path] = field(default_factory=dict)


@dataclass(frozen=True)
class Rows:
    """`evaluation` has one set under "", or one for each language.

    `unlabelled` are training texts that are neither drawn nor scored, without their labels.
    """

    spec: TaskSpec
    train: list[Example]
    evaluation: dict[str, list[Example]]
    unlabelled: list[Example] = field(default_factory=list)

    def splits(self) -> dict[str, list[Example]]:
        """Under fairseq's names: `train`, and `valid` or `valid-de` and so on."""
        sets = {f"valid-{code}".rstrip("-"): rows for code, rows in self.evaluation.items()}
        return {"train": self.train, **sets}


def _own(root: Path, name: str) -> Path:
    return root / name if (root / name).is_dir() else root


def _other(root: Path, name: str) -> Path:
    """Another benchmark's folder, in or beside `root`."""
    for folder in (root / name, root.resolve().parent / name):
        if folder.is_dir():
            return folder
    raise UserError(f"This run trains on {name}. Put its folder, {name}/, in or beside {root}.")


def draw_source(settings: Settings, places: Places) -> Rows:
    benchmark = catalogue.get(settings.benchmark)
    train = layouts.load(benchmark, _other(places.data, benchmark.name)).train
    return Rows(benchmark.spec, cap(train, settings.source_rows), {})


def draw(settings: Settings, places: Places) -> Rows:
    load, own = (
        partial(layouts.load, train_file=settings.train_file),
        places.own.get(settings.benchmark),
    )
    if own and own.is_dir():
        spec, pool, test = folders.load(own)
        benchmark, evaluation = catalogue.Benchmark(own.name, own.name, spec), {"": test}
    else:
        benchmark = catalogue.from_file(own) if own else catalogue.get(settings.benchmark)
        splits = load(benchmark, _own(places.data, benchmark.name))
        pool, evaluation, spec = splits.train, splits.evaluation, benchmark.spec
    origin = benchmark
    if benchmark.trains_on and not pool:
        origin = catalogue.get(benchmark.trains_on)
        pool = load(origin, _other(places.data, origin.name)).train
    train = whole = pool = cap(pool, settings.max_train)
    if settings.k is not None:
        pool = _fit_for_shots(pool, origin, settings.k)
        train = draw_shots(pool, spec, settings.k, settings.seed)

    if settings.spare:
        seen = {(example.text, example.second) for example in train}
        evaluation = {"": [e for e in pool if (e.text, e.second) not in seen]}
    elif places.languages:
        languages = layouts.load_languages(benchmark, _own(places.languages, benchmark.name))
        evaluation = {code: found.evaluation[""] for code, found in languages.items()}
        if settings.multilingual == "translate-train":
            train = train + _translations(train, languages)
    elif settings.multilingual == "translate-train":
        raise UserError("Translate-train needs translated training files. Add --languages DIR.")
    evaluation = {code: cap(rows, settings.max_eval) for code, rows in evaluation.items()}

    unlabelled = []
    if settings.unlabelled or settings.distill:
        used = {row.digest() for rows in (train, *evaluation.values()) for row in rows}
        unlabelled = [replace(row, label=None) for row in whole if row.digest() not in used]

    if settings.detokenize and origin.tokenized:
        train, unlabelled = _detokenized(train), _detokenized(unlabelled)
    if settings.detokenize and benchmark.tokenized and not places.languages:
        evaluation = {code: _detokenized(rows) for code, rows in evaluation.items()}
    if settings.description:
        if len(spec.descriptions) != 2:
            raise UserError(f"--description is for two described classes, unlike {benchmark.name}.")
        spec = replace(spec, descriptions=(spec.descriptions[0], settings.description))
    if settings.swap_pair:
        if not spec.pair:
            raise UserError(f"--swap-pair is for pair tasks, and {benchmark.name} is not one.")
        train, evaluation = _swapped(train), {c: _swapped(r) for c, r in evaluation.items()}
        unlabelled = _swapped(unlabelled)
    return Rows(spec, train, evaluation, unlabelled)


def _fit_for_shots(pool: list[Example], benchmark: catalogue.Benchmark, k: int) -> list[Example]:
    if benchmark.shot_pattern is None:
        return pool
    matching = [example for example in pool if re.fullmatch(benchmark.shot_pattern, example.text)]
    return matching if min(map(len, strata(matching, benchmark.spec).values())) >= k else pool


def _detokenized(rows: list[Example]) -> list[Example]:
    return [replace(row, text=markup.detokenize(row.text)) for row in rows]


def _swapped(rows: list[Example]) -> list[Example]:
    return [replace(row, text=row.second or "", second=row.text) for row in rows]


def _translations(shots: list[Example], languages: dict[str, layouts.Splits]) -> list[Example]:
    added = []
    for code, splits in languages.items():
        by_row = {example.row: example for example in splits.train}
        for shot in shots if by_row else ():
            if shot.row not in by_row or by_row[shot.row].label != shot.label:
                raise UserError(
                    f"Row {shot.row} of the {code} training file is missing or has another label "
                    "than the English one. Translate the file row for row."
                )
            added.append(by_row[shot.row])
    if not added:
        raise UserError("No language has a training file. Add them, or drop --translate-train.")
    return added
