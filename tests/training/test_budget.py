"""Which rows a budget keeps, and how long they are said to take."""

from collections import Counter

import pytest
import torch

from efl_fairseq.corpus.examples import Example
from efl_fairseq.network.packing import within_budget
from efl_fairseq.training import hyperparameters
from efl_fairseq.training.budget import Pace, choose_rows
from efl_fairseq.zoo.resolve import resolve
from tests.tiny import tagged, ticket_spec

SIZES = {"billing": 5400, "delivery": 300, "login": 300}
ROWS = [Example(f"{label} {n}", label) for label, size in SIZES.items() for n in range(size)]


def counts(rows):
    return dict(Counter(row.label for row in rows))


def test_a_draw_keeps_the_class_shares_whatever_the_files_order():
    drawn = choose_rows(ROWS, ticket_spec(), 1, 1000)
    assert counts(drawn) == {"billing": 900, "delivery": 50, "login": 50}
    assert counts(drawn[:200]) == {"billing": 180, "delivery": 10, "login": 10}
    assert counts(drawn[:9]) == dict.fromkeys(SIZES, 3)
    assert choose_rows(ROWS[::-1], ticket_spec(), 1, 200) == drawn[:200]
    assert choose_rows(ROWS, ticket_spec(), 2, 200) != drawn[:200]


def test_no_budget_leaves_out_a_correction_or_a_class():
    corrections = frozenset(row.digest() for row in ROWS[:60])
    drawn = choose_rows(ROWS, ticket_spec(), 1, 10, corrections)
    assert set(drawn[:60]) == set(ROWS[:60])
    assert counts(drawn) == {"billing": 60, "delivery": 1, "login": 1}


def test_a_whole_draw_has_each_multilabel_row_once():
    rows = [*tagged(6), Example("no tag", ())]
    drawn = choose_rows(rows, ticket_spec(kind="multilabel"), 1, len(rows))
    assert Counter(drawn) == Counter(rows)


@pytest.mark.parametrize("rows", [40, 256, 1000])
@pytest.mark.parametrize("lengths", [[10], [900], [10] * 60 + [900] * 60, [5, 130, 250]])
def test_an_embedder_learns_from_every_row_however_long(rows, lengths):
    sizes = hyperparameters.embedded_sizes((lengths * rows)[:rows])
    settings = hyperparameters.contrastive(sizes=sizes, labels=3)
    limits = hyperparameters.CONTRASTIVE_TOKENS, settings.batch_size
    assert len(list(within_budget(range(rows), sizes, *limits))) <= settings.most_updates


def test_an_embedders_time_stops_growing_once_its_batches_are_full():
    encoder, pace = resolve("mpnet.base").manifest.encoder, Pace(torch.device("cpu"), "fp32")
    short, full, overfull = (
        pace.embedder(encoder, ticket_spec(), [n] * 40) for n in (20, 100, 256)
    )
    assert 3 * short < full and overfull < 1.15 * full
