"""What the recipes on frozen features share: their parts, their rows and the descriptions."""

import logging
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.fitting import fit_frozen, reading_bar
from efl_fairseq.classifier.frozen import warn_sampled
from efl_fairseq.classifier.parts.chunks import MOST_CHARACTERS
from efl_fairseq.classifier.parts.features import read_features
from efl_fairseq.classifier.parts.part import MOST_DESCRIBED, Part
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.training import budget
from efl_fairseq.training.descriptions import best_descriptions
from efl_fairseq.training.options import Options
from efl_fairseq.training.pseudo_labels import unlabelled_pool
from efl_fairseq.training.sources import Source, open_parts

logger = logging.getLogger(__name__)

UNLABELLED_ROWS, OUTSIDERS = 1000, 200
TIMED_STEP = 8


@dataclass(frozen=True)
class Plan:
    """Any prefix of `rows` is balanced. `population` counts the labels of all rows given."""

    sources: Mapping[str, Source]
    parts: Mapping[str, Part]
    spec: TaskSpec
    rows: Sequence[Example]
    unlabelled: Sequence[Example]
    population: Counter[Any]
    about: Mapping[str, Any]
    options: Options

    def fit(self, effort: float = 1.0) -> Classifier:
        options = self.options
        outsiders = [replace(row, label=None) for row in options.outsiders[:OUTSIDERS]]
        made = fit_frozen(
            self.parts,
            [*self.rows, *outsiders],
            self.spec,
            unlabelled=self.unlabelled,
            none_of_these=options.none_of_these or bool(outsiders),
            effort=effort,
            population=self.population,
            progress=options.progress,
        )
        return made.noting(**self.about)


def plan_frozen(
    given: Sequence[Example], spec: TaskSpec, options: Options, *, entailment: bool, usual_rows: int
) -> Plan:
    began, pool = time.monotonic(), []
    if options.unlabelled is not None:
        pool = unlabelled_pool(options.unlabelled, UNLABELLED_ROWS, options.seed, labelled=given)
    # Entailment's work grows with the labels, and an embedder's does not.
    few = spec.outputs <= MOST_DESCRIBED
    if entailment and not few and options.embedder != "none":
        logger.info("With more than %d labels, the embedders work alone.", MOST_DESCRIBED)
    sources, parts = open_parts(
        options, given or pool, entailment=entailment and few, needed=entailment
    )
    for part in parts.values():
        part.room(spec)  # Refuses a task that the part cannot read.

    # A row that is repeated would vouch for itself when it is left out.
    distinct = list({(row.text, row.second, row.label): row for row in reversed(given)}.values())
    most = options.max_rows or (len(distinct) if options.max_minutes else usual_rows)
    least = 0 if options.max_rows else 8 * len(spec.labels)
    rows = budget.choose_rows(distinct, spec, options.seed, most=max(most, least)) if given else []
    spec, about = best_descriptions(lambda: next(iter(parts.values())), rows, spec, options)
    if options.max_minutes:
        fewest = len(spec.labels) or 2
        end = began + 60 * options.max_minutes
        count = _read_until(end, parts, [*rows, *pool], spec, options)
        if count < min(fewest, len(rows)):
            logger.warning("One row of each label takes longer than the time allowed.")
        rows, pool = rows[: max(count, fewest)], pool[: max(0, count - len(rows))]
    budget.report_draw(rows, len(distinct), spec)
    warn_sampled(sum(len(row.text) > MOST_CHARACTERS for row in rows))
    population = Counter(row.label for row in distinct)
    return Plan(sources, parts, spec, rows, pool, population, about, options)


def _read_until(
    end: float, parts: Mapping[str, Part], rows: Sequence[Example], spec: TaskSpec, options: Options
) -> int:
    """How many rows went into the feature cache before the time was up."""
    count = 0
    with reading_bar(len(rows), progress=options.progress) as bar:
        while step := rows[count : count + TIMED_STEP]:
            read_features(parts, step, spec, cached=True)
            count += len(step)
            bar.update(len(step))
            if time.monotonic() > end:
                break
    return count
