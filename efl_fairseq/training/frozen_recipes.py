"""The recipes that fit a head on frozen features: `default`, `instant` and `fast`.

`fit_frozen_recipe` reads from top to bottom: open the parts, choose the rows and the descriptions,
tune an embedder if the recipe has one, and fit the heads.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import torch

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.fit_rows import distinct, fit_frozen, reading_bar
from efl_fairseq.classifier.fitting import targets_of
from efl_fairseq.classifier.frozen import ENTAILMENT, TUNED, warn_sampled
from efl_fairseq.classifier.parts.chunks import MOST_CHARACTERS
from efl_fairseq.classifier.parts.features import read_features
from efl_fairseq.classifier.parts.opening import load_part, open_part
from efl_fairseq.classifier.parts.packed import PackedPart
from efl_fairseq.classifier.parts.part import MOST_DESCRIBED, Part
from efl_fairseq.classifier.ridge import LANDMARKS, deal
from efl_fairseq.classifier.stacking import Tuning
from efl_fairseq.classifier.storing import Stored
from efl_fairseq.corpus.cells import HINT, looks_foreign
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import labels_with_rows
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.training import budget
from efl_fairseq.training.descriptions import best_descriptions
from efl_fairseq.training.fine_tuning import tuned_embedders
from efl_fairseq.training.options import Options
from efl_fairseq.training.pseudo_labels import unlabelled_pool
from efl_fairseq.training.recipes import RECIPES
from efl_fairseq.zoo.names import embedder_for, entailment_for

logger = logging.getLogger(__name__)

FIRST_EMBEDDER = "embedder0"
# Past this many rows a head gains next to nothing, and its fit needs gigabytes.
MOST_ROWS = 20_000
UNLABELLED_ROWS, OUTSIDERS = 1000, 200
# An embedder is tuned on this many rows, or eight a label. The heads learn from the others too.
TUNED_ROWS = 256
TIMED_STEP = 8


def fit_frozen_recipe(given: Sequence[Example], spec: TaskSpec, options: Options) -> Classifier:
    """Trains with a recipe that leaves the entailment model frozen."""
    began, recipe, pool = time.monotonic(), RECIPES[options.recipe], []
    if options.unlabelled is not None:
        pool = unlabelled_pool(options.unlabelled, UNLABELLED_ROWS, options.seed, labelled=given)
    parts = open_parts(options, given or pool, spec)
    for part in parts.values():
        part.room(spec)  # Refuses a task that the part cannot read.

    given = distinct(given)
    most = options.max_rows or MOST_ROWS
    rows = budget.choose_rows(given, spec, options.seed, most, options.corrections)
    spec, ranking = best_descriptions(lambda: next(iter(parts.values())), rows, spec, options)
    # Where an embedder is tuned, that has half of the time.
    minutes = options.max_minutes and options.max_minutes / (2 if recipe.tuned_embedder else 1)
    if minutes:
        count = _read_until(began + 60 * minutes, parts, [*rows, *pool], spec, options)
        kept = budget.choose_rows(given, spec, options.seed, min(count, most), options.corrections)
        if len(kept) > count:
            logger.warning("One row of each label takes longer than the time allowed.")
        rows, pool = kept, pool[: max(0, count - len(rows))]
    budget.report_draw(rows, len(given), spec)
    warn_sampled(sum(len(row.text) > MOST_CHARACTERS for row in rows))

    tuning = None
    if tuned := _tune_embedder(parts, rows, spec, options, minutes):
        parts[TUNED], tuning = tuned
    outsiders = [replace(row, label=None) for row in options.outsiders[:OUTSIDERS]]
    classifier = fit_frozen(
        parts,
        [*rows, *outsiders],
        spec,
        unlabelled=pool,
        none_of_these=options.none_of_these or bool(outsiders),
        effort=options.effort,
        class_shares=options.class_shares or _shares_lost_in_draw(given, rows, spec),
        tuning=tuning,
        entailment_rows=max(LANDMARKS, len(options.corrections)),
        measured_on=options.measured_on,
        progress=options.progress,
    )
    return classifier.noting(**ranking)


def open_parts(
    options: Options, texts: Iterable[Example], spec: TaskSpec | None = None
) -> dict[str, Part]:
    """Opens the frozen parts: those that were asked for, an earlier model's, or the recipe's.

    The recipe's go by the language of `texts` and by the task, if that is known yet.
    """
    recipe, placement = RECIPES[options.recipe], (options.device, options.precision)
    foreign = looks_foreign(row.text for row in texts)
    stored = Stored.find(options.model)
    earlier = stored if stored and stored.frozen else None
    if options.embedder == "none" and not recipe.entailment:
        raise UserError(
            f"The recipe {options.recipe} has only embedders. Name one, or choose instant."
        )
    if options.model and not (earlier or recipe.entailment) and options.embedder == "auto":
        logger.warning(
            f"The recipe {options.recipe} does not use --model. --embedder names its encoder."
        )

    parts: dict[str, Part] = {}
    # Entailment's work grows with the labels, and an embedder's does not.
    many_labels = bool(spec and spec.outputs > MOST_DESCRIBED)
    if recipe.entailment and many_labels and options.embedder != "none":
        logger.info("With more than %d labels, the embedders work alone.", MOST_DESCRIBED)
    elif recipe.entailment and earlier and ENTAILMENT in earlier.parts:
        parts[ENTAILMENT] = earlier.open_part(ENTAILMENT, *placement)
    elif recipe.entailment:
        named = None if earlier else options.model
        source = named or entailment_for(recipe.entailment, spec, foreign=foreign)
        parts[ENTAILMENT] = open_part(source, "entailment", *placement)

    # A tuned embedder is left behind: it has seen the old rows, and none of the new classes.
    kept = [key for key in earlier.parts if key not in (ENTAILMENT, TUNED)] if earlier else []
    if earlier and kept and options.embedder == "auto":
        parts |= {key: earlier.open_part(key, *placement) for key in kept}
    elif options.embedder != "none":
        names = list(recipe.embedders)
        if options.embedder != "auto":
            names = [options.embedder]
        elif foreign or any(part.multilingual for part in parts.values()):
            names = [embedder_for(multilingual=True)]
            logger.info("The embedder is %s, for many languages.", names[0])
        elif many_labels and recipe.entailment:
            names.append(embedder_for(multilingual=False))  # In the entailment model's place.
        elif recipe.tuned_embedder and spec and not spec.suits_embedder:
            names.append(recipe.tuned_embedder)  # It has no classes to be tuned on.
        for index, name in enumerate(names):
            parts[f"embedder{index}"] = _open_embedder(name, options, optional=ENTAILMENT in parts)

    if foreign and ENTAILMENT in parts and not parts[ENTAILMENT].multilingual:
        logger.warning(HINT)
    elif foreign and not all(part.multilingual for part in parts.values()):
        usual = embedder_for(multilingual=True)
        logger.warning("The texts do not look like English. Use --embedder %s.", usual)
    return parts


def _open_embedder(name: str, options: Options, *, optional: bool) -> Part:
    try:
        return open_part(name, "embedder", options.device, options.precision)
    except UserError as error:
        if not optional:
            raise
        raise UserError(f"{error} To train without it, add --embedder none.") from error


def _read_until(
    end: float, parts: Mapping[str, Part], rows: Sequence[Example], spec: TaskSpec, options: Options
) -> int:
    """Reads rows into the feature cache until the time is up, and returns how many it read."""
    count = 0
    with reading_bar(len(rows), progress=options.progress) as bar:
        while step := rows[count : count + TIMED_STEP]:
            read_features(parts, step, spec, cached=True)
            count += len(step)
            bar.update(len(step))
            if time.monotonic() > end:
                break
    return count


def _shares_lost_in_draw(
    given: Sequence[Example], rows: Sequence[Example], spec: TaskSpec
) -> dict[str, float] | None:
    """Returns the class shares of all rows, if the draw, which favours rare ones, is smaller."""
    if spec.kind != "classification" or len(rows) == len(given):
        return None
    totals: dict[object, float] = defaultdict(float)
    for row in given:
        totals[row.label] += row.weight
    amounts = {label: totals.get(label) or min(totals.values()) for label in spec.labels}
    return {label: amount / sum(amounts.values()) for label, amount in amounts.items()}


def _tune_embedder(
    parts: Mapping[str, Part],
    rows: Sequence[Example],
    spec: TaskSpec,
    options: Options,
    minutes: float | None,
) -> tuple[Part, Tuning] | None:
    """Tunes an embedder on the first rows. None says that there are no classes to tune on, or time.

    The head must know how that embedder does on rows that it has not seen. Unless as many rows are
    left over, two more are tuned for that, each on half of the rows, and then dropped.
    """
    tuned = rows[: max(TUNED_ROWS, 8 * len(spec.labels))]
    start = _start_of_tuning(parts, options) if spec.suits_embedder and rows else None
    if start is None or not _can_tune(tuned, spec):
        return None
    halves = []
    if len(rows) < 2 * len(tuned):
        indices = torch.arange(len(tuned))
        hands = deal(indices, targets_of([row.label for row in tuned], spec), 2)
        halves = [torch.isin(indices, hand) for like in hands for hand in like]
    row_sets = [[row for row, is_in in zip(tuned, half, strict=True) if is_in] for half in halves]
    if not all(_can_tune(half, spec) for half in row_sets):
        return None

    place, name = start
    with tuned_embedders(place, spec, [tuned, *row_sets], options, minutes) as folders:
        if folders is None:
            return None
        placement = options.device, options.precision
        embedders = (
            load_part(folder, "embedder", f"{name}, tuned", *placement, mapped=False)
            for folder in folders
        )
        embedder = next(embedders)
        features = [read_features({TUNED: half}, tuned) for half in embedders]
    return embedder, Tuning(len(tuned), list(zip(halves, features, strict=True)))


def _start_of_tuning(parts: Mapping[str, Part], options: Options) -> tuple[str, str] | None:
    """Returns the place and the name of the embedder to tune: the recipe's, or the chosen one."""
    recipe, first = RECIPES[options.recipe], parts.get(FIRST_EMBEDDER)
    if not (recipe.tuned_embedder and isinstance(first, PackedPart)):
        return None
    if options.embedder != "auto":
        return options.embedder, first.name
    if first.name in recipe.embedders:
        return recipe.tuned_embedder, recipe.tuned_embedder
    stored = Stored.find(options.model)
    if stored and stored.frozen and FIRST_EMBEDDER in stored.parts:
        return str(stored.record.folder / stored.parts[FIRST_EMBEDDER]["folder"]), first.name
    return first.name, first.name


def _can_tune(rows: Sequence[Example], spec: TaskSpec) -> bool:
    """Says whether a contrastive loss has rows to draw together, and rows to push apart."""
    return 1 < len(labels_with_rows(rows, spec)) < len(rows)
