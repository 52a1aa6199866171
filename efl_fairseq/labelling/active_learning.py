"""Which row a person is asked about next: one that teaches the model most, or a spot check.

Three turns in four are the model's. It picks varied rows first, then rare and doubtful ones in
turn. Each reason makes a shortlist, and from it come the rows whose answers would tell most about
the other rows, which passes over both oddities and more of the same.

The fourth turn is a spot check: a random row, asked with the suggestion hidden. These rows come
from the far end of the project's random order, where the model never picks. If it took the doubtful
rows from there, those that are left would flatter it.

This uses numpy and not torch, because the first text shows before torch has loaded.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from efl_fairseq.labelling.state import State

# The next row is chosen among this many, which are a random sample. Each takes 25 kB.
POOL_ROWS = 1_000
# The suggestions learn from this many rows, the newest answers first. Finishing uses them all.
TRAINING_ROWS = 2_000
# One turn in this many is a spot check, and that share of the rows is kept for them.
SPOT_CHECK_EVERY = 4
# Until this many rows are labelled, the model's doubts say little.
VARIED_ROWS = 12
SHORTLISTS = {"varied": 150, "rare": 10, "doubtful": 30}
# Of each reason. The later ones serve while a refit is still under way.
PICKS = 4
# Only the newest rows discount their neighbours, since the cost grows with the cube.
RECENT_ROWS = 300
# A row with this cosine to a labelled one is a repeat of it.
REPEAT = 0.99
# How noisy an answer is taken to be, beside vectors of unit length.
NOISE = 0.2


class Pick(NamedTuple):
    """`reason` is check, random, varied, rare or doubtful."""

    row: int
    reason: str


class Beliefs(NamedTuple):
    """What the model makes of the pool. `counts` are the labelled rows of each class.

    `threshold` is the probability from which a row has a class, and None if it has exactly one.
    """

    probabilities: np.ndarray  # [rows, classes]
    threshold: float | None
    counts: np.ndarray


@dataclass(frozen=True)
class Turns:
    """`order` is all rows in one random order, and `repeats` are the rows that share a text."""

    order: Sequence[int]
    repeats: Mapping[int, Sequence[int]] = field(default_factory=dict)

    def next(self, state: State, picks: Sequence[Pick], *, only_checks: bool) -> Pick | None:
        if only_checks or len(state.actions) % SPOT_CHECK_EVERY == SPOT_CHECK_EVERY - 1:
            choices: Iterable[Pick] = (Pick(row, "check") for row in reversed(self.order))
        else:
            choices = chain(picks, (Pick(row, "random") for row in self.order))
        return next((pick for pick in choices if pick.row not in state.answers), None)

    def picks_so_far(self, state: State) -> int:
        """Returns how many of the turns so far were the model's."""
        return len(state.actions) - len(state.actions) // SPOT_CHECK_EVERY

    def pool(self, state: State) -> list[int]:
        """Returns the rows that the model picks from. Those kept for spot checks come last."""
        kept = len(self.order) // SPOT_CHECK_EVERY
        for rows in (islice(self.order, len(self.order) - kept), self.order):
            unanswered = (row for row in rows if row not in state.answers)
            if pool := list(islice(self.distinct(unanswered), POOL_ROWS)):
                return pool
        return []

    def training(self, state: State) -> list[int]:
        """Returns the rows to learn from. The sheet's are shuffled, as it may be sorted."""
        labelled, answers = state.taught, state.answers
        given = [row for row in reversed(labelled) if answers[row].source != "sheet"]
        order = self.order if len(given) < len(labelled) else ()
        from_sheet = (row for row in order if row in labelled and answers[row].source == "sheet")
        return list(islice(self.distinct(chain(given, from_sheet)), TRAINING_ROWS))

    def distinct(self, rows: Iterable[int]) -> Iterator[int]:
        """Yields one row of each text. A row that is held out must leave no copy behind."""
        seen = set()
        for row in rows:
            if (first := self.repeats.get(row, (row,))[0]) not in seen:
                seen.add(first)
                yield row


def choose(
    pool: np.ndarray, known: np.ndarray, outside: np.ndarray, beliefs: Beliefs | None, turn: int
) -> list[tuple[int, str]]:
    """Returns places in `pool`, each with its reason, the best first.

    `pool` and `known` are unit vectors, the newest known row first. `outside` marks the known rows
    that are in no class.
    """
    if not len(pool):
        return []
    fresh = np.ones(len(pool), pool.dtype)
    if len(known):
        closeness = pool @ known.T
        # A head does not learn from rows in no class, and would stay in doubt about their like.
        fresh *= (closeness.max(1) < REPEAT) & ~outside[closeness.argmax(1)]
    if beliefs is None or len(known) < VARIED_ROWS:
        worths = {"varied": fresh}
    else:
        doubt = 1 - margins(beliefs.probabilities, beliefs.threshold)
        worths = {"rare": fresh * _rarity(beliefs), "doubtful": fresh * doubt}
    centre = pool.mean(0)
    pool, known = _unit(pool - centre), _unit(known[:RECENT_ROWS] - centre)
    lists = [
        [(index, reason) for index in _most_telling(pool, known, worth, SHORTLISTS[reason])]
        for reason, worth in worths.items()
    ]
    turns = zip_longest(*(lists if turn % 2 else lists[::-1]))
    return [pick for pick in chain.from_iterable(turns) if pick]


def margins(probabilities: np.ndarray, threshold: float | None) -> np.ndarray:
    """Returns how far each row's probabilities are from giving another answer."""
    if threshold is not None:
        return np.abs(probabilities - threshold).min(1)
    best = np.partition(probabilities, -2, axis=1)
    return best[:, -1] - best[:, -2]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def _rarity(beliefs: Beliefs) -> np.ndarray:
    """Returns zero unless the model puts the row in a class that has less than its share.

    So the search for a class ends when nothing that is left looks like it.
    """
    probabilities, threshold, counts = beliefs
    need = (1 - counts / max(counts.mean(), 1e-6)).clip(0).astype(probabilities.dtype)
    least = probabilities.max(1, keepdims=True) if threshold is None else threshold
    return probabilities @ need * ((probabilities >= least) & (need > 0)).any(1)


def _most_telling(pool: np.ndarray, known: np.ndarray, worth: np.ndarray, most: int) -> list[int]:
    """Ranks the rows of most worth by how far an answer would lower a linear model's variance."""
    shortlist = np.argsort(-worth, kind="stable")[: min(most, int((worth > 0).sum()))]
    rows = pool[shortlist]
    kernel = known @ known.T + NOISE * np.eye(len(known), dtype=known.dtype)
    unexplained = rows - np.linalg.solve(kernel, known @ rows.T).T @ known
    variance = (unexplained * rows).sum(1)
    gain = worth[shortlist] * (np.square(unexplained @ pool.T) @ np.square(worth))
    return shortlist[np.argsort(-gain / (variance + NOISE))[:PICKS]].tolist()
