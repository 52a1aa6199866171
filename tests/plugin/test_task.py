"""Every kind of task learns, and fairseq's metrics are those of the whole set."""

import random
from dataclasses import replace

import pytest
import torch
from scipy import stats
from sklearn import metrics

from efl_fairseq.classifier.loading import load
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import Prompt, TaskSpec
from efl_fairseq.zoo.resolve import resolve
from tests.plugin.rig import Rig, validate
from tests.tiny import NLI, WORDS, tagged, ticket_spec, tickets

TWO = ("billing", "login")
LEARN = "--lr 2e-3 --max-epoch 25 --batch-size 12 --dropout 0"


def pairs(labels, each, seed):
    rows = tickets(each, tuple(WORDS)[: len(labels)], seed)
    rename = dict(zip(WORDS, labels, strict=False))
    return [Example("my problem", rename[row.label], row.text) for row in rows]


def scored(rows):
    values = {"billing": 10.0, "delivery": 15.001, "login": 20.0}
    return [replace(row, label=values[row.label]) for row in rows]


TASKS = {
    "binary": (ticket_spec(TWO), lambda each, seed: tickets(each, TWO, seed)),
    "multiclass": (ticket_spec(), lambda each, seed: tickets(each, seed=seed)),
    "multilabel": (ticket_spec(kind="multilabel"), tagged),
    "pair": (
        TaskSpec("classification", ("no", "yes"), pair=True),
        lambda each, seed: pairs(("no", "yes"), each, seed),
    ),
    "nli": (TaskSpec("classification", NLI, pair=True), lambda each, seed: pairs(NLI, each, seed)),
    "regression": (
        TaskSpec("regression", (), ("It was great",), value_range=(10, 20)),
        lambda each, seed: scored(tickets(each, seed=seed)),
    ),
}


def predictions(model, rows):
    classifier = load(model)
    return classifier.decide(classifier.probabilities(rows))


def assert_learnt(model, rows):
    truth = [row.label for row in rows]
    expected = pytest.approx(truth, abs=2) if isinstance(truth[0], float) else truth
    assert predictions(model, rows) == expected


@pytest.mark.parametrize(
    ("task", "options"),
    [
        *((task, "") for task in TASKS if task not in ("multilabel", "regression")),
        ("regression", "--lr 1e-3 --max-epoch 80"),
        ("multilabel", "--max-epoch 100 --batch-size 16"),
        ("binary", "--separate-passes"),
        ("multiclass", "--freeze-layers 1"),
        ("multiclass", "--bf16"),
        ("multiclass", "--max-tokens 150"),
    ],
)
def test_each_kind_overfits_and_reloads(tmp_path, nli, task, options):
    spec, make = TASKS[task]
    rows = make(4, 0)
    assert_learnt(Rig(tmp_path, nli, spec, train=rows).train(f"{LEARN} {options}"), rows)


def test_deberta_learns_in_one_pass_by_its_architectures_name(tmp_path, deberta):
    options = f"{LEARN} --arch efl_deberta_base_zeroshot --freeze-layers 1 --bf16"
    rig = Rig(tmp_path, deberta)
    checkpoint = rig.train(options) / "checkpoint_last.pt"
    assert_learnt(checkpoint, tickets())
    assert validate(rig.bin, checkpoint, split="train")["accuracy"] == 1


def test_the_papers_sampled_pairs_teach_most_rows(tmp_path, nli):
    """Not all: a text may never be drawn as a negative for one of the other labels."""
    model = Rig(tmp_path, nli).train(
        f"{LEARN} --separate-passes --lr 1e-3 --max-epoch 100 --batch-size 24"
    )
    assert (
        metrics.accuracy_score([row.label for row in tickets()], predictions(model, tickets()))
        > 0.8
    )


def test_a_label_without_rows_is_left_out_of_the_loss(tmp_path, nli):
    """With separate passes, the model is then exactly one that never knew of the label."""
    rows, options = tickets(4, TWO), "--dropout 0 --tokens-per-pass 1"
    spec = ticket_spec((*TWO, "delivery"), "multilabel")
    rows = [replace(row, label=(row.label,)) for row in rows]
    for name, known in (("with", spec), ("without", ticket_spec(TWO, "multilabel"))):
        Rig(tmp_path, nli, known, train=rows).train(f"{options} --separate-passes", name)
    with_it, without = (load(tmp_path / n).probabilities(rows) for n in ("with", "without"))
    assert with_it[:, :2] == pytest.approx(without, abs=1e-4)


@pytest.mark.parametrize("options", ["--head classifier", "--head prompt", "--new-head"])
@pytest.mark.parametrize("task", ["nli", "regression"])
def test_each_baseline_head_overfits_from_a_plain_model(tmp_path, plain, task, options):
    spec, make = TASKS[task]
    template = "{text} ? {mask} , {second}" if spec.pair else "{text}{sep}It was {mask}."
    words = ("late", "price", "great") if spec.pair else ("late", "great")
    rows = make(4, 0)
    rig = Rig(tmp_path, plain, replace(spec, prompt=Prompt(template, words)), train=rows)
    assert_learnt(rig.train(f"{LEARN} --max-epoch 40 {options}"), rows)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("batch", [1, 7])
def test_metrics_equal_scikit_learn_and_scipy_at_any_batch_size(tmp_path, nli, task, batch):
    spec, make = TASKS[task]
    valid = random.Random(0).sample(make(15, 1), 25)
    rig = Rig(tmp_path, nli, spec, train=make(4, 0), valid=valid)
    truth = [row.label for row in valid]
    predicted = predictions(rig.train(f"--max-epoch 4 --batch-size-valid {batch}"), valid)
    assert len(set(predicted)) > 1
    if task == "regression":
        expected = {
            "pearson": stats.pearsonr(truth, predicted).statistic,
            "spearman": stats.spearmanr(truth, predicted).statistic,
        }
    else:
        expected = {
            "accuracy": metrics.accuracy_score(truth, predicted),
            "macro_f1": metrics.f1_score(truth, predicted, average="macro"),
            "matthews": metrics.matthews_corrcoef(truth, predicted),
        }
    if task == "binary":
        expected["f1"] = metrics.f1_score(truth, predicted, pos_label=TWO[-1])
    logged = rig.validation()
    assert {name: logged[name] for name in expected} == pytest.approx(expected, abs=2e-5)


def test_the_entailment_head_is_reused(tmp_path, nli):
    rig = Rig(tmp_path, nli)
    rig.train("--lr 1e-9")
    torch.testing.assert_close(rig.weights(), resolve(nli).weights(), atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    "options", ["--tokens-per-pass 30", "--use-old-adam", "--batch-size 4 --update-freq 3"]
)
def test_parts_and_fused_adam_give_the_plain_update(tmp_path, nli, options):
    rig, common = Rig(tmp_path, nli), "--dropout 0 --batch-size 12 --adam-eps 1e-12"
    rig.train(common, "fast")
    rig.train(f"{common} {options}", "other")
    fast, other = (load(tmp_path / n).probabilities(tickets()) for n in ("fast", "other"))
    assert fast == pytest.approx(other, abs=1e-3)


@pytest.mark.parametrize("task", ["multiclass", "multilabel", "regression"])
def test_a_row_of_weight_three_counts_as_three_rows(tmp_path, nli, task):
    spec, make = TASKS[task]
    first, *others = make(2, 0)
    draws = {"weighted": [replace(first, weight=3)], "repeated": [first] * 3, "plain": [first]}
    weights = {}
    for name, rows in draws.items():
        rig = Rig(tmp_path, nli, spec, train=rows + others)
        rig.train("--adam-eps 1 --lr 0.1 --dropout 0 --batch-size 32 --max-epoch 1", name)
        weights[name] = rig.weights(name)["heads.entailment.dense.weight"]
    torch.testing.assert_close(weights["weighted"], weights["repeated"], atol=1e-6, rtol=0)
    assert (weights["weighted"] - weights["plain"]).abs().max() > 1e-4


def test_one_seed_gives_one_result(tmp_path, nli):
    rig = Rig(tmp_path, nli)
    for name, seed in (("a", 3), ("b", 3), ("c", 4)):
        rig.train(f"--uca --separate-passes --max-update 3 --seed {seed}", name)
    a, b, c = (rig.weights(name)["heads.entailment.out.weight"] for name in "abc")
    assert torch.equal(a, b) and not torch.equal(a, c)
