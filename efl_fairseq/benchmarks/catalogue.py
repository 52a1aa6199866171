"""The benchmarks, each read from its own TOML file in `entries/`."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from efl_fairseq.benchmarks.formats import Layout
from efl_fairseq.corpus.spec import Prompt, TaskSpec
from efl_fairseq.errors import UserError


@dataclass(frozen=True)
class Benchmark:
    """A public data set, with its task and the paper's figures for it.

    `metric` is the one that the paper reports, and `source` gives the credit and the download.
    `other_descriptions` are the paper's alternatives for the last label. `layouts` are the forms
    in which the files are published, the preferred one first. `figures` is for `paper.figure`.
    """

    name: str
    title: str
    spec: TaskSpec
    metric: str = "accuracy"
    source: str = ""
    tokenized: bool = False
    other_descriptions: tuple[str, ...] = ()
    # The benchmark whose training rows serve, where this one has none.
    trains_on: str | None = None
    # Shots are drawn from the rows that match, if there are enough of them.
    shot_pattern: str | None = None
    markup: tuple[str, ...] = field(default=(), repr=False)
    layouts: tuple[Layout, ...] = field(default=(), repr=False, hash=False)
    figures: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)


def names() -> list[str]:
    """Lists the paper's 18 in the order of its Table 2, then the rest."""
    return list(_catalogue())


def has(name: str) -> bool:
    """Tells whether `get` knows this name."""
    return _key(name) in _catalogue()


def get(name: str) -> Benchmark:
    """Returns a benchmark by its name, whatever the case and punctuation: `SST-2` is `sst2`."""
    if not has(name):
        raise UserError(
            f"There is no benchmark or task folder {name!r}. Choose from {', '.join(names())}."
        )
    return _catalogue()[_key(name)]


def _key(name: str) -> str:
    return re.sub(r"[^\w/\\]|_", "", name.lower())  # A path's slashes stay, so it is no name.


def from_file(path: Path) -> Benchmark:
    """Reads a catalogue entry of the user's own."""
    try:
        return _benchmark(path.stem, tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (ValueError, KeyError, TypeError, IndexError) as error:
        raise UserError(
            f"{path} is not a catalogue entry ({error}). See docs/datasets.md."
        ) from error


@cache
def _catalogue() -> dict[str, Benchmark]:
    entries = {
        path.name.removesuffix(".toml"): tomllib.loads(path.read_text(encoding="utf-8"))
        for path in (files(__package__) / "entries").iterdir()
        if path.name.endswith(".toml")
    }
    order = sorted(entries, key=lambda name: (entries[name]["position"], name))
    return {name: _benchmark(name, entries[name]) for name in order}


def _benchmark(name: str, entry: dict[str, Any]) -> Benchmark:
    layouts = tuple(Layout(**layout) for layout in entry["layouts"])
    figures = entry.get("paper", {})
    return Benchmark(
        name=name,
        title=entry["title"],
        spec=_spec(entry, pair=layouts[0].second is not None),
        metric=entry["metric"],
        source=f"{entry['credit']}. Download: {entry['download']}",
        tokenized=entry.get("tokenized", False),
        other_descriptions=tuple(figures.get("descriptions", ())),
        shot_pattern=entry.get("shot_pattern"),
        trains_on=entry.get("trains_on"),
        markup=tuple(entry.get("markup", ())),
        layouts=layouts,
        figures=figures,
    )


def _spec(entry: dict[str, Any], *, pair: bool) -> TaskSpec:
    labels = tuple(entry.get("labels", ()))
    descriptions = tuple(entry.get("descriptions", ()))
    if pattern := entry.get("description_pattern"):
        phrases = (" ".join(re.findall(r"[a-z0-9]+", label.lower())) for label in labels)
        descriptions = tuple(pattern.format(label=phrase) for phrase in phrases)
    prompt, value_range = entry.get("prompt"), entry.get("value_range")
    return TaskSpec(
        kind="regression" if value_range else "classification",
        labels=labels,
        descriptions=descriptions,
        pair=pair,
        value_range=(value_range[0], value_range[1]) if value_range else None,
        prompt=Prompt(prompt["template"], tuple(prompt["words"])) if prompt else None,
    )
