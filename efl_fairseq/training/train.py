"""The one way into training, for the command, the estimators, the benchmarks and the page.

`fit` refuses what cannot work before any model is loaded, turns class weights into row weights,
runs the recipe, and records on the new model how it was made and which rows it was given.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from efl_fairseq import __version__
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.frozen import ENTAILMENT
from efl_fairseq.classifier.storing import Stored
from efl_fairseq.corpus.dataset import Dataset, label_key
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import labels_with_rows
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError, listed
from efl_fairseq.network.device import pick_device
from efl_fairseq.training.continue_model import specify
from efl_fairseq.training.fine_tuning import fit_fine_tuned
from efl_fairseq.training.frozen_recipes import fit_frozen_recipe
from efl_fairseq.training.options import Options
from efl_fairseq.training.recipes import RECIPES


def train(data: Dataset, options: Options, template: str | None = None) -> Classifier:
    """Trains on rows as they were read from a file: `prepare`, and then `fit`."""
    return fit(*prepare(data, options, template))


def prepare(
    data: Dataset, options: Options, template: str | None
) -> tuple[list[Example], TaskSpec, Options]:
    """Returns the arguments of `fit`: the rows, with those of a continued model, and their task.

    `template` describes the labels that `options.candidates` leave out.
    """
    columns = {"text_columns": data.text_columns or None, "pair_column": data.pair_column}
    return specify(data, replace(options, about={**columns, **options.about}), template)


def fit(rows: Sequence[Example], spec: TaskSpec, options: Options) -> Classifier:
    """Trains a classifier for `spec` on `rows`, with the recipe that `options` name.

    A recipe sees only rows of some weight, with `class_weight` already multiplied in, and
    `class_shares` that name every label and add up to 1. The model keeps all the rows as they were
    given, whichever of them the recipe learnt from.
    """
    recipe = RECIPES[options.recipe]
    class_weight = _class_weights(rows, spec, options.class_weight)
    class_shares = _class_shares(spec, options.class_shares)
    weighted = _weighted(rows, class_weight)
    options = replace(options, class_weight=None, class_shares=class_shares)
    _check(weighted, spec, options)

    fit_recipe = fit_fine_tuned if recipe.tunes_entailment else fit_frozen_recipe
    classifier = fit_recipe(weighted, spec, options)

    about = {"recipe": options.recipe, "recipe_version": recipe.version}
    about |= {"rows_given": len(rows), "seed": options.seed, **options.about}
    if class_weight:
        about["class_weight"] = class_weight
    if class_shares:
        about["class_shares"] = class_shares
    outsiders = (replace(row, label=None) for row in options.outsiders)
    classifier = replace(classifier, rows=(*rows, *outsiders))
    return classifier.noting(**about, made_with=f"efl-fairseq {__version__}")


def _class_weights(rows: Sequence[Example], spec: TaskSpec, asked: Any) -> dict[str, float]:
    """Returns the weight of each class that has one. "balanced" gives all classes equal totals."""
    for row in rows:
        if not _is_amount(row.weight):
            raise UserError(f"A row's weight is {row.weight!r}. Give numbers of 0 or more.")
    if asked is None:
        return {}
    if not (isinstance(asked, str) and asked == "balanced"):
        return _by_label("class_weight", asked, spec)
    _check_has_classes("class_weight", spec)
    totals: dict[str, float] = defaultdict(float)
    for row in rows:
        if row.weight:
            totals[str(row.label)] += row.weight
    mean = sum(totals.values()) / max(len(totals), 1)
    return {label: mean / total for label, total in totals.items()}


def _class_shares(spec: TaskSpec, asked: Any) -> dict[str, float] | None:
    """Returns each label's share, scaled to add up to 1, so that counts and percentages do too."""
    if asked is None:
        return None
    shares = _by_label("class_shares", asked, spec)
    if missing := [label for label in spec.labels if not shares.get(label)]:
        raise UserError(f"class_shares has no share for {listed(missing)}. Give each one above 0.")
    return {label: shares[label] / sum(shares.values()) for label in spec.labels}


def _by_label(name: str, asked: Any, spec: TaskSpec) -> dict[str, float]:
    """Checks a number for each of some classes, and spells the classes as the task does."""
    _check_has_classes(name, spec)
    if not isinstance(asked, Mapping):
        raise UserError(f"{name} is {asked!r}. Give a number for each class, by its label.")
    labels = {label_key(label): label for label in spec.labels}
    amounts = {}
    for given, amount in asked.items():
        label = given if given in spec.labels else labels.get(label_key(str(given)))
        if label is None:
            raise UserError(
                f"{name} names {given!r}, which is no label. The labels are {listed(spec.labels)}."
            )
        if not _is_amount(amount):
            raise UserError(f"{name} of {given!r} is {amount!r}. Give a number of 0 or more.")
        amounts[label] = float(amount)
    return amounts


def _check_has_classes(name: str, spec: TaskSpec) -> None:
    if spec.kind != "classification":
        raise UserError(f"{name} is for tasks where each row has one class. Leave it out.")


def _is_amount(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf


def _weighted(rows: Sequence[Example], class_weight: Mapping[str, float]) -> list[Example]:
    """Multiplies each row's weight by its class's, and leaves out the rows that weigh nothing."""
    if class_weight:
        rows = [replace(r, weight=r.weight * class_weight.get(str(r.label), 1.0)) for r in rows]
    counted = [row for row in rows if row.weight]
    if rows and not counted:
        raise UserError("Every row has a weight of zero, which leaves nothing to learn.")
    return counted


def _check(rows: Sequence[Example], spec: TaskSpec, options: Options) -> None:
    """Refuses a request that the recipe could not meet."""
    pick_device(options.device, options.precision)
    named = Stored.find(None if options.embedder in ("auto", "none") else options.embedder)
    if named and named.frozen and ENTAILMENT in named.parts:
        raise UserError(
            f"{options.embedder} is a whole model, and no embedder. Give it as --model, or name a "
            "folder in its parts/."
        )
    if RECIPES[options.recipe].tunes_entailment:
        _check_fine_tuning(rows, options)
    elif options.epochs or options.learning_rate:
        raise UserError(
            f"The recipe {options.recipe} does not tune the entailment model, so it has no epochs "
            "or learning rate. Leave them out, or choose --recipe blend."
        )
    if not rows and options.unlabelled is None:
        raise UserError(
            f"The recipe {options.recipe} needs labelled rows. Give some, or unlabelled texts."
        )
    present = [spec.labels[index] for index in labels_with_rows(rows, spec)] if rows else []
    if spec.kind == "classification" and len(present) == 1:
        raise UserError(
            f"All rows have the label {listed(present)}, which leaves nothing to learn. Add "
            "rows of another, or use `efl predict --describe`, which needs no training."
        )
    if spec.kind == "regression" and options.unlabelled is not None:
        raise UserError("Regression cannot learn from unlabelled text. Leave it out.")
    if options.max_rows is not None and options.max_rows < (len(present) or 2):
        raise UserError(
            f"A budget of {options.max_rows} rows is too small. Allow {len(present) or 2} or more."
        )
    if options.none_of_these or options.outsiders:
        if spec.kind != "classification" or spec.pair:
            raise UserError("None of these is for classes of single texts. Leave it out.")
        if len(rows) <= len(present):
            raise UserError("None of these needs two rows of some class, to know its spread.")


def _check_fine_tuning(rows: Sequence[Example], options: Options) -> None:
    """Refuses what only a head on frozen features can do."""
    if not rows:
        raise UserError(
            f"The recipe {options.recipe} needs labelled rows. Give some, or choose the recipe "
            "instant."
        )
    frozen = ", ".join(name for name, recipe in RECIPES.items() if not recipe.tunes_entailment)
    if options.none_of_these or options.outsiders:
        raise UserError(
            f"The recipe {options.recipe} cannot answer none of these. Choose one of {frozen}."
        )
    if options.class_shares:
        raise UserError(
            f"The recipe {options.recipe} takes its class shares from the rows. Leave them out, "
            f"or choose one of {frozen}."
        )
