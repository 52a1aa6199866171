"""Loads a benchmark from a folder, in whichever of its published layouts is there."""

import random
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Literal, NamedTuple

from efl_fairseq.benchmarks import formats
from efl_fairseq.benchmarks.catalogue import Benchmark
from efl_fairseq.benchmarks.formats import Layout, PublishedRow
from efl_fairseq.corpus.examples import Example
from efl_fairseq.errors import UserError, listed

Role = Literal["train", "evaluation", "unsplit"]


@dataclass(frozen=True)
class Splits:
    """A benchmark's rows. `evaluation` has the ordinary set under "", or one for each language.

    `Example.row` counts a file's rows from 1, without its header and with the rows that are left
    out. Where each class has a file or a folder of its own, the count runs on through them.
    """

    train: list[Example]
    evaluation: dict[str, list[Example]]


class _File(NamedTuple):
    layout: Layout
    name: str
    language: str = ""


def load(
    benchmark: Benchmark,
    folder: Path,
    *,
    train_file: str | None = None,
) -> Splits:
    """Loads the rows. `train_file` names another training file, in the folder or by its path."""
    _check_folder(benchmark, folder)
    splits = _load(benchmark, folder, train_file)
    # A set in several languages is there to score a model trained on another benchmark.
    if not splits.train and "" in splits.evaluation:
        raise _missing(benchmark, folder, "train")
    return splits


def load_languages(benchmark: Benchmark, folder: Path) -> dict[str, Splits]:
    """Loads translations from one sub-folder a language. Each evaluation set is under ""."""
    _check_folder(benchmark, folder)
    languages = {}
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.name.startswith((".", "_")):
            code = benchmark.layouts[0].languages.get(path.name, path.name)
            splits = _load(benchmark, path, None)
            rows = splits.evaluation.get("") or splits.evaluation.get(code)
            if not rows:
                raise UserError(f"{path} has no rows in {code!r}. Name it after its language.")
            languages[code] = Splits(splits.train, {"": rows})
    if not languages:
        raise UserError(
            f"{folder} has no sub-folders. Put each language's {benchmark.title} files in one of "
            "its own, such as de/ or fr/."
        )
    return languages


def _load(benchmark: Benchmark, folder: Path, train_file: str | None) -> Splits:
    evaluation_files = _find(benchmark, folder, "evaluation")
    train_files = (
        [_named(benchmark, train_file)] if train_file else _find(benchmark, folder, "train")
    )
    if not evaluation_files:
        # A corpus holds the rows of any split made from it, so it is never mixed with other files.
        if not train_files and (corpus := _find(benchmark, folder, "unsplit")):
            return _split(benchmark, folder, corpus[0])
        raise _missing(benchmark, folder, "evaluation")
    evaluation: dict[str, list[Example]] = {}
    for file in evaluation_files:
        for record, example in _rows(benchmark, folder, file):
            evaluation.setdefault(record.language or file.language, []).append(example)
    train = [example for file in train_files for _, example in _rows(benchmark, folder, file)]
    return Splits(train, evaluation)


def _check_folder(benchmark: Benchmark, folder: Path) -> None:
    if not folder.is_dir():
        raise UserError(
            f"There is no folder {folder}. Give the one that holds {benchmark.title}'s files "
            f"({benchmark.source})."
        )


def _missing(benchmark: Benchmark, folder: Path, role: Role) -> UserError:
    expected = [name for layout in benchmark.layouts for name in getattr(layout, role)]
    corpora = [name for layout in benchmark.layouts for name in layout.unsplit]
    choices = " or ".join(expected + [f"{name} with no other split" for name in corpora])
    return UserError(
        f"{folder} lacks {benchmark.title}'s {'training' if role == 'train' else role} rows. "
        f"Add {choices} ({benchmark.source})."
    )


def _find(benchmark: Benchmark, folder: Path, role: Role) -> list[_File]:
    """Finds the first of the role's names that is there: one file, or one for each language."""
    for layout in benchmark.layouts:
        for name in getattr(layout, role):
            if "{language}" in name:
                if files := list(_language_files(layout, folder, name)):
                    return files
            elif any(path.exists() for path in formats.paths(layout, folder, name).values()):
                return [_File(layout, name)]
    return []


def _language_files(layout: Layout, folder: Path, name: str) -> Iterator[_File]:
    before, _, after = name.partition("{language}")
    for path in sorted(folder.glob(f"{before}*{after}")):
        relative = path.relative_to(folder).as_posix()
        language = relative.removeprefix(before).removesuffix(after)
        if re.fullmatch(r"[^\W_][\w-]*", language):
            yield _File(layout, relative, layout.languages.get(language, language))


def _named(benchmark: Benchmark, name: str) -> _File:
    """Reads a file of the user's choice as the training files with its suffix are read."""
    kinds: dict[str, Layout] = {}
    for layout in benchmark.layouts:
        for usual in layout.train:
            if "{label}" not in usual:
                kinds.setdefault(Path(usual).suffix, layout)
    if Path(name).suffix not in kinds:
        cure = f"Name a file that ends in {' or '.join(kinds)}." if kinds else "Name none."
        raise UserError(f"{benchmark.title} cannot take {name} as its training file. {cure}")
    return _File(kinds[Path(name).suffix], name)


def _rows(benchmark: Benchmark, folder: Path, file: _File) -> list[tuple[PublishedRow, Example]]:
    rows = []
    for number, record in enumerate(formats.read(file.layout, folder, file.name), 1):
        if record.label not in file.layout.dropped:
            parts = (
                formats.clean(part or "", benchmark.markup) for part in (record.title, record.text)
            )
            second = (
                None if record.second is None else formats.clean(record.second, benchmark.markup)
            )
            label = _label(benchmark, file.layout, record)
            rows.append((record, Example(" ".join(parts).strip(), label, second, number)))
    if not rows:
        raise UserError(f"{folder / file.name} has no labelled rows. Download it again.")
    return rows


def _label(benchmark: Benchmark, layout: Layout, record: PublishedRow) -> str | float:
    if benchmark.spec.value_range:
        low, high = benchmark.spec.value_range
        with suppress(ValueError):
            if low <= float(record.label) <= high:
                return float(record.label)
        expected = f"a number from {low:g} to {high:g}"
    else:
        known = layout.values or benchmark.spec.labels
        if record.label in known:
            return layout.values.get(record.label, record.label)
        expected = f"one of {listed(known)}"
    problem = f"has the label {record.label[:40]!r}, which is not {expected}"
    raise formats.malformed(record.path, record.line, problem)


def _split(benchmark: Benchmark, folder: Path, file: _File) -> Splits:
    """Draws by position and published class alone, so a translation is split as its original."""
    classes: dict[str, list[Example]] = {}
    for record, example in _rows(benchmark, folder, file):
        classes.setdefault(record.label, []).append(example)
    wanted = file.layout.held_out
    equal_share = min(wanted, min(map(len, classes.values())) // 2)
    train: list[Example] = []
    held_out: list[Example] = []
    for rows in classes.values():
        random.Random(benchmark.name).shuffle(rows)
        if file.layout.equal_classes:
            count, end = equal_share, 2 * equal_share
        else:
            count, end = wanted if len(rows) > wanted else len(rows) // 2, len(rows)
        held_out += rows[:count]
        train += rows[count:end]
    if not held_out:
        raise UserError(f"{folder / file.name} has too few rows to split. Download it again.")
    by_row = attrgetter("row")
    return Splits(sorted(train, key=by_row), {"": sorted(held_out, key=by_row)})
