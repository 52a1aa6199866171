"""Which of the user's rows to train on."""

import logging
import statistics
from collections.abc import Sequence

from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import draw_balanced, strata
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.training import hyperparameters

logger = logging.getLogger(__name__)


def choose_rows(examples: Sequence[Example], spec: TaskSpec, seed: int, most: int) -> list[Example]:
    """In the order of the draw, which does not depend on how the file was sorted."""
    ordered = sorted(examples, key=lambda e: (e.text, e.second or "", str(e.label)))
    return draw_balanced(ordered, spec, most, seed)


def fine_tuning_budget(examples: Sequence[Example], spec: TaskSpec, *, timed: bool) -> int:
    """No class grows far beyond the typical one, and there are 256 rows or eight a label.

    A `timed` budget lifts that last limit, and is applied by the caller.
    """
    sizes = [len(rows) for rows in strata(examples, spec).values() if rows]
    most_of_one = max(16, 2 * statistics.median_low(sizes))
    most = sum(min(size, most_of_one) for size in sizes)
    return most if timed else min(most, max(hyperparameters.USUAL_ROWS, 8 * len(sizes)))


def report_draw(rows: Sequence[Example], given: int, spec: TaskSpec) -> None:
    if len(rows) < given:
        sizes = [len(found) for found in strata(rows, spec).values() if found]
        logger.info(
            "Training on a balanced draw of %d of the %d rows, %d to %d a class. "
            "--max-rows or --max-minutes changes that.",
            *(len(rows), given, min(sizes), max(sizes)),
        )
