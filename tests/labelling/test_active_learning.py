import numpy as np

from efl_fairseq.labelling.active_learning import Beliefs, Pick, Turns, choose
from efl_fairseq.labelling.sheet import Layout
from efl_fairseq.labelling.state import Answer, Class, State


def around(*axes):
    """For each axis, a unit vector near it."""
    noise = np.random.default_rng(sum(axes)).normal(size=(len(axes), 64))
    vectors = np.eye(64)[list(axes)] + 0.05 * noise
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def picks(pool, known, shares=None, counts=(10, 2), outside=(), turn=0):
    marks = np.isin(np.arange(len(known)), outside)
    beliefs = shares and Beliefs(np.array([[1 - x, x] for x in shares]), None, np.array(counts))
    return choose(pool, known, marks, beliefs, turn)


def test_the_first_rows_cover_groups_and_not_oddities():
    axes = [0] * 10 + [1] * 10 + [2] * 10 + [3]
    pool, chosen = around(*axes), []
    for _ in range(3):
        chosen.append(picks(pool, pool[chosen])[0][0])
    assert sorted(axes[index] for index in chosen) == [0, 1, 2]


def test_doubtful_rows_and_rare_classes_take_turns():
    pool, known, shares = around(1, 2, 3, 4), around(*[0] * 12), [0.01, 0.45, 0.95, 0.02]
    assert picks(pool, known, shares, turn=0)[0] == (1, "doubtful")
    assert picks(pool, known, shares, turn=1)[0] == (2, "rare")


def test_a_class_that_nothing_looks_like_is_not_hunted():
    picked = picks(around(1, 2, 3), around(*[0] * 12), [0.1, 0.4, 0.2], counts=(12, 0), turn=1)
    assert {reason for _, reason in picked} == {"doubtful"}


def test_repeats_and_rows_like_those_in_no_class_are_passed_over():
    known = around(5, 1, *[0] * 10)
    pool = np.concatenate([around(5), known[1:2], around(1, 0)])
    picked = picks(pool, known, [0.51, 0.51, 0.2, 0.1], outside=[0])
    assert {index for index, _ in picked} == {2, 3}


def test_the_model_never_picks_from_the_rows_that_are_kept_for_spot_checks():
    turns, checks = Turns(range(40)), []
    state = State(Layout("sheet.csv", "classification", False), {1: Class(1, "a")})
    for number in range(40):
        greedy = [Pick(turns.pool(state)[-1], "doubtful")]
        row, reason = turns.next(state, greedy, only_checks=False)
        state = state.with_answers([Answer(number, row, (1,), "suggested", number)])
        checks += [row] if reason == "check" else []
    assert checks == list(range(39, 29, -1))
    assert turns.next(state, [], only_checks=False) is None
