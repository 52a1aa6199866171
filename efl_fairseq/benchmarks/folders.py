"""A user's own benchmarks: task folders, and catalogue entries in files of their own."""

import json
from collections.abc import Sequence
from pathlib import Path

from efl_fairseq.corpus.descriptions import make_spec
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.tables.readers import ReadOptions, read_labelled

# Keeps a user's benchmark apart from the catalogue's of the same name.
PREFIX = "task-"
ABOUT = "about.json"


def _split(folder: Path, name: str) -> Path | None:
    return next(iter(sorted(folder.glob(f"{name}.*"))), None)


def find(paths: Sequence[Path]) -> dict[str, Path]:
    """Each benchmark's name and place. A folder that is no task stands for the tasks in it."""
    found: dict[str, Path] = {}
    for path in paths:
        whole = path.is_file() or _split(path, "train")
        places = [path] if whole else [p for p in sorted(path.iterdir()) if _split(p, "train")]
        if not places:
            raise UserError(f"{path} holds no task. A task folder has train.csv and test.csv.")
        for place in places:
            name = PREFIX + place.resolve().name.removesuffix(".toml")
            if not found.setdefault(name, place).samefile(place):
                raise UserError(f"{place} and {found[name]} have one name. Rename one.")
    return found


def load(folder: Path) -> tuple[TaskSpec, list[Example], list[Example]]:
    """The task, its training rows and its test rows."""
    train_file, test_file = _split(folder, "train"), _split(folder, "test")
    if train_file is None or test_file is None:
        raise UserError(f"{folder} is not a whole task. It needs train.csv and test.csv.")
    try:
        about = json.loads((folder / ABOUT).read_bytes()) if (folder / ABOUT).exists() else {}
        descriptions = {
            label: text.strip() for label, text in about.get("descriptions", {}).items()
        }
    except (ValueError, AttributeError) as error:
        raise UserError(
            f'{folder / ABOUT} is not like {{"descriptions": {{"LABEL": "TEXT"}}}}. Mend it.'
        ) from error
    several = about.get("multi_label")
    options = ReadOptions(kind="multilabel", label_separator="|") if several else ReadOptions()
    train = read_labelled(train_file, options)
    spec = make_spec(train, descriptions)
    test = read_labelled(test_file, options, spec=spec)
    if unknown := set(test.labels) - set(spec.labels):
        raise UserError(f"{test_file} has the label {min(unknown)!r}, which {train_file} lacks.")
    return spec, train.examples, test.examples
