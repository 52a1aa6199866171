"""Settles what to train on: the rows of several files, and those of a model that is continued.

New rows are read as the continued model's own task. None of its rows is dropped: where a text comes
again, it takes the newer label, and no budget may leave such a correction out.
"""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from efl_fairseq.corpus.cells import counted, name_rows, parse_number
from efl_fairseq.corpus.dataset import Dataset, assemble, label_key, label_names, misspellings
from efl_fairseq.corpus.descriptions import make_spec
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError, listed
from efl_fairseq.training.options import Options
from efl_fairseq.training.recipes import RECIPES

if TYPE_CHECKING:
    from efl_fairseq.classifier.storing import Stored

logger = logging.getLogger(__name__)

# What a continued model keeps of the earlier one's `about`, unless it is told otherwise.
INHERITED = ("text_columns", "pair_column", "python_columns", "python_labels")
# In `about`: the digests of the corrected rows, and of the rows that accuracy may not be measured
# on, as their labels may echo a model's suggestions; and whether class weights were "balanced".
CORRECTIONS, UNMEASURED, BALANCED = "corrections", "unmeasured", "balanced"


def earlier_model(options: Options) -> "Stored | None":
    """Returns the trained model that `options` ask to continue, if there is one."""
    if not (options.model and options.warm_start):
        return None
    # Imports torch, which a mistake in the files need not wait for.
    from efl_fairseq.classifier.storing import Stored

    stored = Stored.find(options.model)
    return stored if stored and stored.spec else None


def inherited_recipe(stored: "Stored | None") -> str:
    """Returns the recipe that continues a model, for a caller that names none."""
    if stored is None:
        return "default"
    name = stored.about.get("recipe")
    # fairseq-train and distillation record no recipe, and `blend` was once called `default`.
    if name in RECIPES and RECIPES[name].tunes_entailment != stored.frozen:
        return str(name)
    return "default" if stored.frozen else "blend"


def is_entailment_checkpoint(stored: "Stored") -> bool:
    """Returns whether the weights were tuned on inference, and so can start any other task."""
    return bool(stored.spec and stored.spec.is_inference and not stored.frozen)


def is_only_a_start(stored: "Stored", labels: Iterable[str]) -> bool:
    """Returns whether an entailment checkpoint is given the labels of a task other than its own."""
    if stored.spec is None or not is_entailment_checkpoint(stored):
        return False
    known, given = set(map(label_key, stored.spec.labels)), set(map(label_key, labels))
    return given.isdisjoint(known) or not (given <= known or stored.rows())


def specify(
    data: Dataset, options: Options, template: str | None
) -> tuple[list[Example], TaskSpec, Options]:
    """Returns the rows to learn from, old and new, their task, and the options that follow.

    Each label has its first candidate as its description.
    """
    stored = earlier_model(options)
    if stored and is_only_a_start(stored, data.labels):
        stored = None
    earlier = stored.spec if stored else None
    data = replace(data, outsiders=[*options.outsiders, *data.outsiders])
    unmeasured = _unmeasured(data, options, stored)
    emptied: Collection[str] = ()
    if stored and earlier:
        data, emptied = _with_stored_rows(as_task(data, earlier), stored, earlier, options)
        options = _with_stored_settings(options, stored, data, emptied)
        if earlier.value_range and stored.frozen and stored.rows():
            # The rows give the range anew, in case a correction took an extreme value away.
            values = [row.label for row in data.examples if isinstance(row.label, float | int)]
            earlier = replace(earlier, value_range=(min(values), max(values)))
    if earlier or data.corrections:
        known = [label for label in earlier.labels if label not in emptied] if earlier else []
        _check_new_labels(data, known, options.candidates)

    spec = make_spec(
        data,
        {label: texts[0] for label, texts in options.candidates.items()},
        template=template,
        earlier=earlier,
        without=emptied,
        lone_description=RECIPES[options.recipe].follows_paper,
    )
    corrections = options.corrections | data.corrections
    digests = {CORRECTIONS: corrections, UNMEASURED: unmeasured}
    about: dict[str, Any] = {name: " ".join(sorted(x)) for name, x in digests.items() if x}
    if options.class_weight == BALANCED:
        about[BALANCED] = True
    options = replace(
        options,
        outsiders=data.outsiders,
        corrections=corrections,
        measured_on=data.digests() - unmeasured if unmeasured else None,
        about={**options.about, **about},
    )
    return data.examples, spec, options


def _unmeasured(data: Dataset, options: Options, stored: "Stored | None") -> frozenset[str]:
    """Returns the digests of the rows, new and stored, whose labels would flatter the model."""
    new = data.digests()
    measured = (new if options.measured_on is None else options.measured_on) - data.guesses
    earlier = stored.about.get(UNMEASURED, "").split() if stored else ()
    return new.union(earlier) - measured


def as_task(data: Dataset, spec: TaskSpec) -> Dataset:
    """Returns the rows as rows of a model's task, or refuses them if a label would be lost."""
    if data.pair != spec.pair:
        takes, are = ("pairs", "single texts") if spec.pair else ("single texts", "pairs")
        raise UserError(
            f"The model that is continued takes {takes}, and the new rows are {are}. Give {takes}, "
            "or train a new model."
        )
    if data.kind == spec.kind:
        return data
    rows = [replace(row, label=_label_as(spec, row)) for row in _all_rows(data)]
    return _with_rows(replace(data, kind=spec.kind), rows, spec.labels)


def _label_as(spec: TaskSpec, row: Example) -> Label | None:
    names = label_names(row.label)
    if spec.kind == "multilabel":
        return names
    if spec.kind == "classification" and len(names) < 2:
        return names[0] if names else None
    if spec.kind == "regression" and len(names) == 1 and parse_number(names[0]) is not None:
        return parse_number(names[0])
    takes = "a number" if spec.kind == "regression" else "one label"
    raise UserError(
        f"Row {row.row} has {listed(names) or 'no label'}, and the model that is continued takes "
        f"{takes} for each text. Mend it, or train a new model."
    )


def joined(files: Sequence[Dataset], projects: Sequence[Dataset], spec: TaskSpec | None) -> Dataset:
    """Joins data sets, which must be of one task, or can be read as the task `spec`.

    The answers in `projects` and the corrections in `files` replace other labels of their texts. A
    model's guess counts only where nobody gave a label.
    """
    projects = [as_task(data, spec) if spec else data for data in projects]
    first, *others = everything = [*files, *projects]
    if not others:
        return first
    tasks = sorted({f"{x.kind} of {'pairs' if x.pair else 'texts'}" for x in everything})
    if len(tasks) > 1:
        raise UserError(
            f"One file holds {tasks[0]}, and another {tasks[1]}. Give files of one task, or say "
            "which it is with --kind."
        )
    rows, corrected, guessed = list[Example](), list[Example](), list[Example]()
    for data in files:
        for row in data.examples:
            if row.digest() in data.corrections:
                corrected.append(row)
            else:
                (guessed if row.digest() in data.guesses else rows).append(row)
    corrections = {row.digest() for row in corrected}
    for answers in (*map(_all_rows, projects), corrected):
        rows, changed = _overlaid(rows, answers)
        corrections |= changed
    labelled = {row.digest() for row in rows}
    guessed = [row for row in guessed if row.digest() not in labelled]
    whole = replace(
        first,
        labels={label: 0 for data in everything for label, n in data.labels.items() if not n},
        corrections=frozenset(corrections),
        guesses=frozenset(row.digest() for row in guessed),
    )
    return _with_rows(whole, [*rows, *guessed])


def _all_rows(data: Dataset) -> list[Example]:
    """Returns the labelled rows, and then those in no class, with None for their label."""
    return [*data.examples, *(replace(row, label=None) for row in data.outsiders)]


def _with_rows(data: Dataset, rows: Sequence[Example], known: Sequence[str] = ()) -> Dataset:
    """Puts `rows` in the place of a data set's own, and spells their labels as the `known` ones."""
    labelled = [row for row in rows if row.label is not None]
    counts: dict[str, int] = {}
    if labelled:
        respelt = assemble(labelled, data.kind, known_labels=known)
        labelled, counts = respelt.examples, respelt.labels
    # A multi-label column of zeros has no rows, and is a label all the same.
    named = set(map(label_key, [*known, *counts]))
    unused = {x: 0 for x, n in data.labels.items() if not n and label_key(x) not in named}
    outsiders = [row for row in rows if row.label is None]
    return replace(data, examples=labelled, labels=counts | unused, outsiders=outsiders)


def _overlaid(old: Sequence[Example], new: Sequence[Example]) -> tuple[list[Example], set[str]]:
    """Returns old and new rows together, and the digests of the texts whose label has changed.

    A new row takes the place of one old row with its text, and that row's weight unless it has one
    of its own. Further copies of the text stay, with the new label.
    """

    def said(row: Example) -> tuple[str, frozenset[str]]:
        return row.digest(), frozenset(map(label_key, label_names(row.label)))

    newest, agreeing = {row.digest(): row.label for row in new}, set(map(said, new))
    places = Counter((row.text, row.second) for row in new)
    rows, changed, weights = [], set(), {}
    for row in old:
        if (digest := row.digest()) in newest and said(row) not in agreeing:
            changed.add(digest)
            row = replace(row, label=newest[digest])
        if places[row.text, row.second]:
            places[row.text, row.second] -= 1
            weights[row.text, row.second] = row.weight
        else:
            rows.append(row)
    for row in new:
        weight = weights.get((row.text, row.second), 1.0) if row.weight == 1 else row.weight
        rows.append(replace(row, weight=weight))
    return rows, changed


def _with_stored_rows(
    data: Dataset, stored: "Stored", earlier: TaskSpec, options: Options
) -> tuple[Dataset, set[str]]:
    """Returns the model's rows and the new ones, and the labels that are left without any."""
    old = stored.rows()
    if old is None:
        _report_lost_rows(data, stored, earlier)
        old = ()
    elif (given := stored.about.get("rows_given", 0)) > len(old):
        logger.warning(
            "The model that is continued kept %d of the %d rows that it was given. To use them "
            "all, give its first file too.",
            len(old),
            given,
        )
    overruled = data.guesses & {row.digest() for row in old}
    new = [row for row in _all_rows(data) if row.digest() not in overruled]
    if data.kind == "multilabel":
        new = _with_unasked_labels(new, old, data, earlier)
    rows, changed = _overlaid(old, new)
    if old:
        logger.info("Continuing from the model's %s.", counted(len(old), "row"))
    if changed:
        logger.info("The new rows correct the label of %s.", counted(len(changed), "text"))
    corrections = data.corrections | changed | set(stored.about.get(CORRECTIONS, "").split())
    kept_on_purpose = {label_key(label) for label, count in data.labels.items() if not count}
    kept_on_purpose |= set(map(label_key, options.candidates))
    data = _with_rows(replace(data, corrections=corrections), rows, earlier.labels)

    emptied = {name for row in old for name in label_names(row.label)} & set(earlier.labels)
    emptied = {x for x in emptied - set(data.labels) if label_key(x) not in kept_on_purpose}
    if earlier.is_inference or not emptied:
        return data, set()
    logger.info("No row has the label %s any more, so it is left out.", listed(sorted(emptied)))
    return data, emptied


def _with_unasked_labels(
    new: list[Example], old: Sequence[Example], data: Dataset, earlier: TaskSpec
) -> list[Example]:
    """Gives texts that come again their old labels, where a table has columns for others only."""
    asked, given = (
        set(map(label_key, data.roles.get("label", ()))),
        set(map(label_key, data.labels)),
    )
    if not given <= asked or asked.isdisjoint([*given, *map(label_key, earlier.labels)]):
        return new
    unasked = {
        row.digest(): tuple(name for name in label_names(row.label) if label_key(name) not in asked)
        for row in old
    }
    return [replace(r, label=label_names(r.label) + unasked.get(r.digest(), ())) for r in new]


def _with_stored_settings(
    options: Options, stored: "Stored", data: Dataset, emptied: Collection[str]
) -> Options:
    """Fills in what the caller left open with what the continued model was trained with."""
    about = stored.about
    columns = {name: options.about.get(name) or about.get(name) for name in INHERITED}
    options = replace(options, about={**options.about, **columns})
    if RECIPES[options.recipe].tunes_entailment:
        return options
    weights: Any = BALANCED if about.get(BALANCED) else about.get("class_weight")
    weights, shares = options.class_weight or weights, about.get("class_shares")
    if isinstance(weights, Mapping):
        weights = {label: weight for label, weight in weights.items() if label not in emptied}
    if shares:
        # Nobody has stated the share of a new class, so its rows do.
        counts = dict.fromkeys(options.candidates, 0) | data.labels
        shares = {label: max(n, 1) / len(data.examples) for label, n in counts.items()} | shares
        shares = {label: share for label, share in shares.items() if label not in emptied}
    return replace(
        options,
        none_of_these=options.none_of_these or bool(about.get("none_of_these")),
        class_weight=weights or None,
        class_shares=options.class_shares or shares,
    )


def _check_new_labels(data: Dataset, known: Sequence[str], described: Iterable[str]) -> None:
    """Asks about a new label that looks like a slip, which would otherwise become a class."""
    meant = set(map(label_key, [*known, *described]))
    new = [label for label in data.labels if label_key(label) not in meant]
    doubts = {
        label: f"looks like {listed([likely])}"
        for label, likely in misspellings(new, data.labels, known).items()
    }
    if known and not any(map(_is_fraction, known)):
        doubts |= dict.fromkeys(filter(_is_fraction, new), "looks like a score, and not a class")
    for label, doubt in doubts.items():
        rows = [row.row for row in data.examples if label in label_names(row.label)]
        where = f" in {name_rows(rows)}" if rows else ""
        raise UserError(
            f"The new label {listed([label])}{where} {doubt}. Mend it or, if it is a class of its "
            "own, give it a description."
        )


def _is_fraction(label: str) -> bool:
    return bool((parse_number(label) or 0) % 1)


def _report_lost_rows(data: Dataset, stored: "Stored", earlier: TaskSpec) -> None:
    """Refuses to forget a class of a model that kept no rows, and warns of a smaller loss."""
    lack = "The model that is continued lacks the rows that it learnt from"
    given = {label_key(label) for label, rows in data.labels.items() if rows}
    absent = [label for label in earlier.labels if label_key(label) not in given]
    # Tuned weights remember their rows for a while. A head is fitted anew.
    if absent and (stored.frozen or (earlier.kind == "classification" and len(given) < 2)):
        raise UserError(
            f"{lack}, so it would forget {listed(absent)}. Give the old rows too: "
            "efl train OLD_ROWS NEW_ROWS."
        )
    if absent:
        logger.warning(
            "%s. Its labels %s stay, but may fade unless some of their rows are here.",
            lack,
            listed(absent),
        )
    elif not stored.trained_on or stored.trained_on - {row.digest() for row in data.examples}:
        logger.warning("%s, so it learns from the new ones alone. Give the old ones too.", lack)
