"""The task to train: a new one, or that of an earlier model with rows or labels added."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from efl_fairseq.classifier.storing import Stored
from efl_fairseq.corpus.dataset import Dataset, assemble, label_key
from efl_fairseq.corpus.descriptions import make_spec
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError, listed
from efl_fairseq.training.options import Options
from efl_fairseq.zoo.folder import is_model

logger = logging.getLogger(__name__)

# What a continued model keeps of the earlier card, unless it is told otherwise.
INHERITED = ("text_columns", "pair_column", "python_columns", "python_labels")


def stored_model(model: str | None) -> Stored | None:
    path = Path(model or "").expanduser()
    return Stored.open(path) if model and is_model(path) else None


def inherited_recipe(model: str | None) -> str:
    """For a caller that names none."""
    stored = stored_model(model)
    return stored.about.get("recipe", "default") if stored and stored.frozen else "default"


def specify(
    data: Dataset, options: Options, template: str | None
) -> tuple[list[Example], TaskSpec, Options]:
    """The rows to learn from, old and new, and their task.

    Each label has its first candidate as its description.
    """
    stored = stored_model(options.model)
    earlier = _continued_task(stored, data)
    if stored and earlier:
        data, options = _continued(data, options, stored, earlier)
    given = {label: texts[0] for label, texts in options.candidates.items()}
    lone = options.recipe == "paper"
    spec = make_spec(data, given, template=template, earlier=earlier, lone_description=lone)
    return data.examples, spec, options


def _continued_task(stored: Stored | None, data: Dataset) -> TaskSpec | None:
    """The earlier task, if `data` adds rows or labels to it. Any other model is only a start."""
    spec = stored.spec if stored else None
    if spec is None or (spec.kind, spec.pair) != (data.kind, data.pair):
        return None
    own, given = set(map(label_key, spec.labels)), set(map(label_key, data.labels))
    return None if spec.is_inference and not given <= own else spec


def _continued(
    data: Dataset, options: Options, stored: Stored, earlier: TaskSpec
) -> tuple[Dataset, Options]:
    if options.recipe == "default" and not stored.frozen:
        logger.info("%s is fine-tuned, so the recipe blend continues it.", options.model)
        options = replace(options, recipe="blend")
    kept = stored.rows()
    if kept is None:
        _report_lost_rows(data, options, stored, earlier)
    # Where a text comes again, its new label is a correction.
    new = {(row.text, row.second) for row in (*data.examples, *options.outsiders)}
    old = [row for row in kept or () if (row.text, row.second) not in new]
    labelled = [row for row in old if row.label is not None]
    if labelled:
        logger.info("Continuing %s, with %d of its rows.", options.model, len(labelled))
    if rows := [*data.examples, *labelled]:
        respelt = assemble(rows, data.kind, known_labels=earlier.labels)
        # A multi-label column of zeros has no rows, and is a label all the same.
        known = set(map(label_key, earlier.labels))
        unused = {
            x: 0 for x, count in data.labels.items() if not count and label_key(x) not in known
        }
        data = replace(data, examples=respelt.examples, labels=respelt.labels | unused)
    about = {name: options.about.get(name) or stored.about.get(name) for name in INHERITED}
    options = replace(options, about={**options.about, **about})
    if stored.frozen and options.recipe not in ("blend", "paper"):
        options = replace(
            options,
            none_of_these=options.none_of_these or bool(stored.about.get("none_of_these")),
            outsiders=[*options.outsiders, *(row for row in old if row.label is None)],
        )
    return data, options


def _report_lost_rows(data: Dataset, options: Options, stored: Stored, earlier: TaskSpec) -> None:
    lack = f"{options.model} lacks the rows that it learnt from"
    given = {label_key(label) for label, rows in data.labels.items() if rows}
    absent: Sequence[str] = [label for label in earlier.labels if label_key(label) not in given]
    # Tuned weights remember their rows for a while. A head is fitted anew.
    if absent and (stored.frozen or (earlier.kind == "classification" and len(given) < 2)):
        raise UserError(
            f"{lack}, so it would forget {listed(absent)}. Give the old rows too: "
            "efl train OLD_ROWS NEW_ROWS."
        )
    if absent:
        logger.warning(
            "%s. Its labels %s stay, but may fade unless some of their rows are here.",
            *(lack, listed(absent)),
        )
    elif stored.trained_on - {row.digest() for row in data.examples}:
        logger.warning("%s, so it learns from the new ones alone. Give the old ones too.", lack)
