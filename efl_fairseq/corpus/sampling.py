"""Draws rows with a seed: K a class, a balanced budget, handfuls of a class and a plain cap."""

import random
import statistics
from collections.abc import Sequence
from itertools import zip_longest

from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError


def strata(examples: Sequence[Example], spec: TaskSpec) -> dict[str, list[int]]:
    """Returns the indices of each class's rows.

    Regression has two classes, one on each side of the median. A multi-label row is in each of
    its labels' classes, and rows with no label form one more.
    """
    if spec.kind == "regression":
        values = [float(e.label) for e in examples if isinstance(e.label, float | int)]
        median = statistics.median(values)
        # When most rows hold the highest value, nothing lies above the median.
        high = [v > median or v == spec.value_range[1] for v in values] if spec.value_range else []
        return {
            "low": [i for i, is_high in enumerate(high) if not is_high],
            "high": [i for i, is_high in enumerate(high) if is_high],
        }
    groups: dict[str, list[int]] = {label: [] for label in spec.labels}
    for index, example in enumerate(examples):
        names = example.label if isinstance(example.label, tuple) else (str(example.label),)
        for name in names or ("",):
            groups.setdefault(name, []).append(index)
    return groups


def labels_with_rows(examples: Sequence[Example], spec: TaskSpec) -> list[int]:
    """Returns the indices of the labels that have a row."""
    rows = strata(examples, spec)
    return [index for index, label in enumerate(spec.labels) if rows[label]]


def _shuffled_strata(examples: Sequence[Example], spec: TaskSpec, seed: int) -> list[list[int]]:
    groups = sorted(strata(examples, spec).items())
    return [random.Random(f"{seed}/{name}").sample(rows, len(rows)) for name, rows in groups]


def draw_shots(examples: Sequence[Example], spec: TaskSpec, k: int, seed: int) -> list[Example]:
    """Draws K rows of each class, never a blank one. With one seed, a larger K only adds rows."""
    if k < 1:
        raise UserError(f"K is {k}. It must be 1 or more.")
    examples = [example for example in examples if example.text.strip()]
    for name, rows in strata(examples, spec).items():
        if len(rows) < k:
            raise UserError(
                f"The class {name!r} has {len(rows)} rows, fewer than K={k}. Lower K or add rows."
            )
    drawn = {index for rows in _shuffled_strata(examples, spec, seed) for index in rows[:k]}
    return [examples[index] for index in sorted(drawn)]


def draw_balanced(
    examples: Sequence[Example], spec: TaskSpec, budget: int, seed: int
) -> list[Example]:
    """Draws up to `budget` rows, from each class in turn. Any prefix is balanced too."""
    turns = zip_longest(*_shuffled_strata(examples, spec, seed))
    order = dict.fromkeys(index for turn in turns for index in turn if index is not None)
    return [examples[index] for index in list(order)[:budget]]


def in_handfuls(examples: Sequence[Example], spec: TaskSpec, seed: int, size: int = 4) -> list[int]:
    """Shuffles the indices in handfuls of one class, so that any batch has rows that are alike."""
    classes = _shuffled_strata(examples, spec, seed)
    handfuls = [rows[i : i + size] for rows in classes for i in range(0, len(rows), size)]
    random.Random(seed).shuffle(handfuls)
    return list(dict.fromkeys(index for handful in handfuls for index in handful))


def cap(examples: Sequence[Example], most: int | None, seed: int = 0) -> list[Example]:
    """Draws at most `most` rows at random, and leaves them in their order."""
    if most is None or len(examples) <= most:
        return list(examples)
    return [examples[i] for i in sorted(random.Random(seed).sample(range(len(examples)), most))]
