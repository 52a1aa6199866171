"""The way into training, and what the recipes that fine-tune do with the rows that they get."""

import re
import stat
from dataclasses import replace

import pytest
from torch.utils.flop_counter import FlopCounterMode

from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.training import budget, fine_tuning, holdout
from efl_fairseq.training.fine_tuning import Tuner
from efl_fairseq.training.job import Job, run_fairseq, work_folder
from efl_fairseq.training.options import Options
from efl_fairseq.training.train import fit
from efl_fairseq.zoo.resolve import resolve
from tests.plugin.rig import Rig
from tests.tiny import NLI, tagged, ticket_spec, tickets

UNEVEN = tickets(6, ("billing",)) + tickets(2, ("delivery", "login"))


class Asked(Exception):
    """Carries what fairseq would have been given."""


@pytest.fixture
def asked(monkeypatch, embedders):
    """Returns the start, the rows and the options of the entailment model's run, without it."""

    def stop(job, start, spec, splits, options):
        raise Asked(start, splits["train"], " ".join(options))

    monkeypatch.setattr(Job, "run", stop)
    monkeypatch.setattr(budget, "matrix_rate", lambda *_: 1e9)

    def run(rows, spec=None, recipe="blend", **options):
        with pytest.raises(Asked) as stopped:
            fit(rows, spec or ticket_spec(), Options(recipe, embedder="none", **options))
        return stopped.value.args

    return run


def test_blend_tunes_the_upper_half_of_deberta_in_one_pass(asked):
    start, rows, options = asked(tickets())
    assert start == "deberta.base.zeroshot" and set(rows) == set(tickets())
    assert options == (
        "--optimizer adam --lr 5e-05 --batch-size 8 --max-epoch 4 --freeze-layers 1 "
        "--weight-decay 0.01 --clip-norm 1 --temperature 3"
    )


def test_deberta_is_not_chosen_for_what_it_cannot_read(monkeypatch, nli):
    monkeypatch.setattr(fine_tuning, "resolve", lambda _: resolve(nli))
    foreign = [
        replace(row, text=f"他是第{row.row}个被邀请并享受这种体验的人。") for row in tickets()
    ]
    three_way = TaskSpec("classification", NLI, pair=True)
    for rows, spec, options, start in (
        (foreign, ticket_spec(), Options("blend"), "xlmr.large.xnli"),
        (foreign, ticket_spec(), Options("blend", "roberta.large.mnli"), "roberta.large.mnli"),
        (tickets(), three_way, Options("blend"), "roberta.large.mnli"),
        (tickets(), ticket_spec(), Options("paper"), "roberta.large.mnli"),
    ):
        assert Tuner.choose(rows, spec, options).start == start


def test_class_weights_multiply_the_rows_own(asked):
    rows = [replace(UNEVEN[0], weight=0), replace(UNEVEN[1], weight=4), *UNEVEN[2:]]
    _, given, _ = asked(rows, class_weight={"LOGIN": 3})
    assert sorted(row.weight for row in given) == [1] * 6 + [3, 3, 4]
    _, given, _ = asked(rows, class_weight="balanced")
    for label in ticket_spec().labels:
        assert sum(row.weight for row in given if row.label == label) == pytest.approx(4)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (UNEVEN, {"class_weight": {"bills": 2}}, "'bills', which is no label"),
        (UNEVEN, {"class_weight": {"login": -1}}, "0 or more"),
        (UNEVEN, {"class_weight": "even"}, "a number for each class"),
        (UNEVEN, {"class_weight": {"login": 0, "delivery": 0}}, "nothing to learn"),
        (tagged(2), {"class_weight": "balanced"}, "each row has one class"),
        ([replace(row, weight=float("nan")) for row in UNEVEN], {}, "0 or more"),
        ([replace(row, weight=0) for row in UNEVEN], {}, "weight of zero"),
        (UNEVEN, {"class_shares": {"login": 1}}, "no share for 'billing', 'delivery'"),
        (UNEVEN, {"class_shares": dict.fromkeys(ticket_spec().labels, 1)}, "Leave them out"),
    ],
)
def test_wrong_weights_are_refused_before_a_model_is_opened(rows, options, cause):
    kind = "multilabel" if isinstance(rows[0].label, tuple) else "classification"
    with pytest.raises(UserError, match=cause):
        fit(rows, ticket_spec(kind=kind), Options("blend", "./nowhere", **options))


def test_only_a_budget_or_a_tenth_to_judge_by_is_left_out(asked, nli):
    rows = [Example(f"{row.text} {row.row}", row.label) for row in tickets(1000)]
    assert len(asked(rows[:299])[1]) == 299
    assert len(asked(rows[:900])[1]) == 810
    assert len(asked(rows)[1]) == 2800
    assert len(asked(rows, max_rows=3000)[1]) == 3000
    assert len(asked(rows, recipe="paper", model=str(nli))[1]) == 3000


def test_time_buys_rows_and_corrections_need_none(asked, caplog):
    rows = [Example(f"{row.text} {row.row}", row.label) for row in tickets(60)]
    short, long = (len(asked(rows, max_minutes=minutes)[1]) for minutes in (0.01, 0.02))
    assert 3 < short < 90 and long == pytest.approx(2 * short, abs=3)
    corrections = frozenset(row.digest() for row in rows[:60])
    assert set(asked(rows, max_minutes=1e-9, corrections=corrections)[1]) == set(rows[:60])
    assert "longer than the time allowed" in caplog.text


def test_the_time_estimate_counts_the_operations_that_training_does(nli, caplog, monkeypatch):
    monkeypatch.setattr(budget, "matrix_rate", lambda *_: 1 / 60 / budget.EFFICIENCY["cpu"])
    monkeypatch.setitem(budget.SECONDS_PER_PARAMETER, "cpu", 0)
    with caplog.at_level("INFO", "efl_fairseq"), FlopCounterMode(display=False) as counter:
        fit(tickets(2), ticket_spec(), Options("paper", str(nli), epochs=2, owns_process=True))
    expected = int(re.search(r"should take about (\d+) min", caplog.text)[1])
    # The last layer skips most tokens, which saves more of three layers than of 24.
    assert 0.6 < counter.get_total_flops() / expected < 1.2


def test_the_stated_range_is_the_saved_models_own(embedders, monkeypatch):
    monkeypatch.setattr(holdout, "HELD_OUT_ONE_IN", 2)
    rows = [Example(f"{row.text} {row.row}", row.label) for row in tickets(20)]
    options = Options("blend", epochs=1, class_weight={"login": 2}, owns_process=True)
    model = fit(rows, ticket_spec(), options)
    held_out = [row for row in rows if row.digest() not in model.trained_on]
    right = [model.predict(row.text) == row.label for row in held_out]
    assert model.about["estimate"]["rows"] == len(held_out) == 30
    assert model.about["estimate"]["accuracy"] == pytest.approx(sum(right) / 30)
    assert model.rows == tuple(rows) and "learning_curve" not in model.about
    fair = replace(options, measured_on=frozenset(row.digest() for row in held_out[:5]))
    assert set(holdout.unseen_rows(model, rows, fair)) == set(held_out[:5])
    assert "estimate" not in fit(rows[:9], ticket_spec(), options).about


def test_several_embedders_are_tuned_in_one_child_if_there_is_time(embedders, monkeypatch):
    children = []
    monkeypatch.setattr(fine_tuning, "call_apart", lambda call, **_: children.append(1) or call())
    arguments = "mpnet.base", ticket_spec(), [tickets(3), tickets(2, seed=1)], Options()
    with fine_tuning.tuned_embedders(*arguments, 1e-9) as folders:
        assert folders is None
    with fine_tuning.tuned_embedders(*arguments, None) as folders:
        assert [resolve(x).manifest.about["training_rows"] for x in folders] == [9, 6]
    assert len(children) == 1 and not folders[0].exists()


def test_a_work_folder_is_private_and_stays_only_to_be_picked_up(tmp_path):
    def attempt(error):
        with pytest.raises(type(error)), work_folder(tmp_path / "model", overwrite=False) as work:
            assert stat.S_IMODE(work.stat().st_mode) == 0o700
            (work / "train.log").touch()
            with pytest.raises(UserError, match="Another run"):
                work_folder(tmp_path / "model", overwrite=False).__enter__()
            raise error
        return work.exists()

    assert not attempt(UserError("diverged"))
    assert attempt(KeyboardInterrupt()) and attempt(UserError("a typo in the next command"))
    with work_folder(tmp_path / "model", overwrite=False):
        pass
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("limit", ["", "--max-update 1", "--max-update 1000"])
def test_the_bar_is_full_at_whichever_limit_ends_the_run(tmp_path, nli, capsys, limit):
    run_fairseq(Rig(tmp_path, nli).line(limit), tmp_path / "log", progress=True)
    assert re.findall(r"Training +(\d+)%", capsys.readouterr().err)[-1] == "100"
