"""Which rows are most worth a person's time: varied ones first, then rare and doubtful in turn.

Each reason makes a shortlist. From it come the rows whose answers would tell most about the other
rows, which passes over both oddities and more of the same.
"""

from itertools import chain, zip_longest
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from efl_fairseq.classifier.frozen import sureness
from efl_fairseq.classifier.ridge import RIDGE
from efl_fairseq.corpus.spec import Kind

# Until this many rows are labelled, the model's doubts say little.
VARIED_ROWS = 12
SHORTLISTS = {"varied": 150, "rare": 10, "doubtful": 30}
# Of each reason. The later ones serve while a refit is still under way.
PICKS = 4
# Only the newest rows discount their neighbours, since the cost grows with the cube.
RECENT_ROWS = 300
# A row with this cosine to a labelled one is a repeat of it.
REPEAT = 0.99


class Beliefs(NamedTuple):
    """What the model makes of the pool. `counts` are the labelled rows of each class."""

    kind: Kind
    probabilities: Tensor  # [rows, classes]
    threshold: float
    counts: Tensor


def choose(
    pool: Tensor, known: Tensor, outside: Tensor, beliefs: Beliefs | None, turn: int
) -> list[tuple[int, str]]:
    """Places in `pool`, each with its reason, the best first.

    `pool` and `known` are unit vectors, the newest known row first. `outside` marks the known rows
    that are in no class.
    """
    if not len(pool):
        return []
    fresh = torch.ones(len(pool))
    if len(known):
        closeness, nearest = (pool @ known.T).max(1)
        # A head does not learn from rows in no class, and would stay in doubt about their like.
        fresh = ((closeness < REPEAT) & ~outside[nearest]).float()
    if beliefs is None or len(known) < VARIED_ROWS:
        worths = {"varied": fresh}
    else:
        worths = {"rare": fresh * _rarity(beliefs), "doubtful": fresh * _doubt(beliefs)}
    centre = pool.mean(0)
    pool, known = (functional.normalize(x - centre, dim=1) for x in (pool, known[:RECENT_ROWS]))
    lists = [
        [(index, reason) for index in _most_telling(pool, known, worth, SHORTLISTS[reason])]
        for reason, worth in worths.items()
    ]
    turns = zip_longest(*(lists if turn % 2 else lists[::-1]))
    return [pick for pick in chain.from_iterable(turns) if pick]


def _doubt(beliefs: Beliefs) -> Tensor:
    return 1 - sureness(beliefs.probabilities + 0.5 - beliefs.threshold, beliefs.kind)


def _rarity(beliefs: Beliefs) -> Tensor:
    """Zero unless the model puts the row in a class that has less than its share.

    So the search for a class ends when nothing that is left looks like it.
    """
    found, counts = beliefs.probabilities, beliefs.counts.float()
    need = (1 - counts / counts.mean().clamp(min=1e-6)).clamp(min=0)
    least = found.amax(1, keepdim=True) if beliefs.kind == "classification" else beliefs.threshold
    return found @ need * ((found >= least) & (need > 0)).any(1)


def _most_telling(pool: Tensor, known: Tensor, worth: Tensor, length: int) -> list[int]:
    """By how far an answer would lower a ridge model's variance over the rows of most worth."""
    shortlist = worth.argsort(descending=True, stable=True)[: min(length, int((worth > 0).sum()))]
    rows = pool[shortlist]
    kernel = known @ known.T + RIDGE * torch.eye(len(known))
    unexplained = rows - torch.linalg.solve(kernel, known @ rows.T).T @ known
    variance = (unexplained * rows).sum(1)
    gain = worth[shortlist] * ((unexplained @ pool.T).square() @ worth.square())
    return shortlist[(gain / (variance + RIDGE)).argsort(descending=True)[:PICKS]].tolist()
