"""The rows of one run: the shots that it trains on, and the sets that it is scored on.

They come from a benchmark of the catalogue, from a catalogue entry in a file of the user's, or from
a task folder: `train.*` and `test.*` in any format that `efl train` reads, and perhaps
`about.json`.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from efl_fairseq.benchmarks import catalogue, formats, layouts
from efl_fairseq.benchmarks.settings import TASK_PREFIX, Settings
from efl_fairseq.corpus.descriptions import make_spec
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import cap, draw_shots, strata
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import ReadOptions, read_labelled

ABOUT = "about.json"


class Unsuited(UserError):
    """The settings do not suit this benchmark, though they may suit the others of a sweep."""


@dataclass(frozen=True)
class Places:
    """Where the files are. `data` and `languages` are a benchmark's folder, or a folder of such.

    `tasks` has the task folder or the catalogue entry of each of the user's own benchmarks.
    """

    data: Path
    languages: Path | None = None
    tasks: Mapping[str, Path] = field(default_factory=dict)

    def task_files(self, benchmark: str) -> list[Path]:
        """Returns the files that define a user's own benchmark. The catalogue's have none."""
        if not (task := self.tasks.get(benchmark)):
            return []
        files = task, _task_file(task, "train"), _task_file(task, "test"), task / ABOUT
        return [file for file in files if file and file.is_file()]

    def checksum(self, benchmark: str) -> str | None:
        """Returns a checksum of those files, by which a change to them is noticed."""
        files = self.task_files(benchmark)
        content = b"\0".join(file.read_bytes() for file in files)
        return hashlib.sha256(content).hexdigest()[:16] if files else None


@dataclass(frozen=True)
class RunRows:
    """The rows of a run. `evaluation` has one set under "", or one for each language.

    `unlabelled` are training texts that are neither drawn nor scored, without their labels.
    """

    spec: TaskSpec
    train: list[Example]
    evaluation: dict[str, list[Example]]
    unlabelled: list[Example] = field(default_factory=list)

    def splits(self) -> dict[str, list[Example]]:
        """Returns them under fairseq's names: `train`, and `valid` or `valid-de` and so on."""
        sets = {f"valid-{code}".rstrip("-"): rows for code, rows in self.evaluation.items()}
        return {"train": self.train, **sets}


def locate(
    names: Sequence[str], data: Path | None, languages: Path | None = None
) -> tuple[list[str], Places]:
    """Turns what a user typed into benchmarks' names for `Settings`, and the places of their files.

    With `data`, a catalogue's name keeps its meaning beside a folder of that name.
    """
    paths = [Path(name) for name in names if Path(name).exists()]
    paths = [path for path in paths if not (data and catalogue.has(str(path)))]
    published = [catalogue.get(name).name for name in names if Path(name) not in paths]
    tasks = find_tasks(paths)
    if data is None and (published or not all(map(Path.is_dir, tasks.values()))):
        raise UserError("Say where the benchmarks' files are, with --data DIR or DATA_DIR.")
    return [*published, *tasks], Places(data or Path(), languages, tasks)


def locate_one(name: str, data: Path | None, languages: Path | None = None) -> tuple[str, Places]:
    """Does as `locate` does, for a command that takes exactly one benchmark."""
    names, places = locate([name], data, languages)
    if len(names) > 1:
        raise UserError(f"{name} holds {len(names)} tasks. Name one, or run `efl benchmark`.")
    return names[0], places


def find_tasks(paths: Sequence[Path]) -> dict[str, Path]:
    """Returns each task's name and place. A folder that is no task stands for the tasks in it."""
    tasks: dict[str, Path] = {}
    for path in paths:
        whole = path.is_file() or _task_file(path, "train")
        places = [path] if whole else [p for p in sorted(path.iterdir()) if _task_file(p, "train")]
        if not places:
            raise UserError(f"{path} holds no task. A task folder has train.csv and test.csv.")
        for place in places:
            name = TASK_PREFIX + place.resolve().name.removesuffix(".toml")
            if not tasks.setdefault(name, place).samefile(place):
                raise UserError(f"{place} and {tasks[name]} have one name. Rename one.")
    return tasks


def _task_file(folder: Path, split: str) -> Path | None:
    """Returns the task folder's file of that split, whatever its format."""
    return min(folder.glob(f"{split}.*"), default=None)


def load_task(
    folder: Path, read_options: str | None = None
) -> tuple[TaskSpec, list[Example], list[Example]]:
    """Returns a task folder's task, its training rows and its test rows.

    `read_options` are fields of `ReadOptions`, as JSON. They win over those of `about.json`.
    """
    train_file, test_file = _task_file(folder, "train"), _task_file(folder, "test")
    if train_file is None or test_file is None:
        raise UserError(f"{folder} is not a whole task. It needs train.csv and test.csv.")
    descriptions, fields = _read_about(folder / ABOUT)
    for name, value in json.loads(read_options or "{}").items():
        fields[name] = tuple(value) if isinstance(value, list) else value
    options = ReadOptions(**fields)
    train = read_labelled(train_file, options, training=True)
    spec = make_spec(train, descriptions)
    columns = train.text_columns, train.pair_column
    test = read_labelled(test_file, options, spec=spec, columns=columns)
    if unknown := set(test.labels) - set(spec.labels):
        raise UserError(f"{test_file} has the label {min(unknown)!r}, which {train_file} lacks.")
    return spec, train.examples, test.examples


def _read_about(file: Path) -> tuple[dict[str, str], dict[str, Any]]:
    """Returns the labels' descriptions, and the fields of `ReadOptions` that the file sets."""
    fields: dict[str, Any] = {}
    try:
        about = json.loads(file.read_bytes()) if file.exists() else {}
        descriptions = {name: text.strip() for name, text in about.get("descriptions", {}).items()}
        if about.get("multi_label"):
            fields |= {"kind": "multilabel", "label_separator": "|"}
        if about.get("pair_column"):
            fields["pair_column"] = about["pair_column"].strip()
        for name in ("text_column", "label_column"):
            if about.get(name):
                fields[f"{name}s"] = (about[name].strip(),)
    except (ValueError, AttributeError) as error:
        example = '{"descriptions": {"LABEL": "TEXT"}, "pair_column": "NAME"}'
        raise UserError(f"{file} is not like {example}. Mend it.") from error
    return descriptions, fields


def draw(settings: Settings, places: Places) -> RunRows:
    """Loads the benchmark, and draws the rows that these settings train and are scored on."""
    benchmark, splits = _load(settings, places)
    spec, origin, pool, evaluation = benchmark.spec, benchmark, splits.train, splits.evaluation
    if benchmark.trains_on and not pool:
        origin = catalogue.get(benchmark.trains_on)
        folder = _folder_beside(places.data, origin.name)
        pool = layouts.load(origin, folder, train_file=settings.train_file).train
    train = whole = pool = cap(pool, settings.max_train)
    if settings.k is not None:
        pool = _fit_for_shots(pool, origin, settings.k)
        try:
            train = draw_shots(pool, spec, settings.k, settings.seed) if settings.k else []
        except UserError as error:
            raise Unsuited(error) from error

    if settings.spare:
        seen = {(example.text, example.second) for example in train}
        evaluation = {"": [e for e in pool if (e.text, e.second) not in seen]}
    elif places.languages:
        if not benchmark.layouts:
            raise Unsuited("--languages is for benchmarks of the catalogue, not task folders.")
        languages = layouts.load_languages(benchmark, _folder(places.languages, benchmark.name))
        evaluation = {code: files.evaluation[""] for code, files in languages.items()}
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
            raise Unsuited(f"--description is for two described classes, unlike {benchmark.name}.")
        spec = replace(spec, descriptions=(spec.descriptions[0], settings.description))
    if settings.swap_pair and not spec.pair:
        raise Unsuited(f"--swap-pair is for pair tasks, and {benchmark.name} is not one.")
    for wanted, edit in ((settings.capitalize, _capitalized), (settings.swap_pair, _swapped)):
        if wanted:
            train, unlabelled = edit(train), edit(unlabelled)
            evaluation = {code: edit(rows) for code, rows in evaluation.items()}
    return RunRows(spec, train, evaluation, unlabelled)


def draw_source(settings: Settings, places: Places) -> RunRows:
    """Loads the training rows of a benchmark that another run's model is first trained on."""
    benchmark = catalogue.get(settings.benchmark)
    train = layouts.load(benchmark, _folder_beside(places.data, benchmark.name)).train
    return RunRows(benchmark.spec, cap(train, settings.source_rows), {})


def _load(settings: Settings, places: Places) -> tuple[catalogue.Benchmark, layouts.Splits]:
    task = places.tasks.get(settings.benchmark)
    if task and task.is_dir():
        if settings.train_file:
            raise Unsuited("--train-file is for benchmarks of the catalogue, not task folders.")
        spec, train, test = load_task(task, settings.read_options)
        return catalogue.Benchmark(task.name, task.name, spec), layouts.Splits(train, {"": test})
    benchmark = catalogue.from_file(task) if task else catalogue.get(settings.benchmark)
    folder = _folder(places.data, benchmark.name)
    return benchmark, layouts.load(benchmark, folder, train_file=settings.train_file)


def _folder(root: Path, name: str) -> Path:
    return root / name if (root / name).is_dir() else root


def _folder_beside(root: Path, name: str) -> Path:
    """Finds another benchmark's folder, in or beside `root`."""
    for folder in (root / name, root.resolve().parent / name):
        if folder.is_dir():
            return folder
    raise UserError(f"This run trains on {name}. Put its folder, {name}/, in or beside {root}.")


def _fit_for_shots(pool: list[Example], benchmark: catalogue.Benchmark, k: int) -> list[Example]:
    if benchmark.shot_pattern is None:
        return pool
    matching = [example for example in pool if re.fullmatch(benchmark.shot_pattern, example.text)]
    return matching if min(map(len, strata(matching, benchmark.spec).values())) >= k else pool


def _detokenized(rows: list[Example]) -> list[Example]:
    return [replace(row, text=formats.detokenize(row.text)) for row in rows]


def _capitalized(rows: list[Example]) -> list[Example]:
    def capital(text: str) -> str:
        return text[:1].upper() + text[1:]  # str.capitalize would put the rest in lower case.

    return [replace(r, text=capital(r.text), second=r.second and capital(r.second)) for r in rows]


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
