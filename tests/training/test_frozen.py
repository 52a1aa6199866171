"""The recipes instant, fast and default, through `efl train`."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from efl_fairseq.classifier.loading import load
from efl_fairseq.classifier.parts.opening import open_part
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.network import device
from efl_fairseq.training import frozen_recipes
from efl_fairseq.training.frozen_recipes import TUNED_ROWS
from efl_fairseq.training.options import Options
from tests.tiny import NLI, WORDS, many_labels, tagged, ticket_spec, tickets

UNSEEN = tickets(20, seed=7)
DESCRIBED = [f"--describe={name}={words}" for name, words in WORDS.items()]


def accuracy(model, rows=UNSEEN):
    return np.mean([a.label == row.label for a, row in zip(model.answer(rows), rows, strict=True)])


@pytest.mark.parametrize(
    ("recipe", "parts"),
    [
        ("fast", {"embedder0"}),
        ("instant", {"entailment", "embedder0"}),
        ("default", {"entailment", "embedder0", "tuned"}),
    ],
)
def test_it_learns_and_its_folder_stands_alone(train, efl, tmp_path, monkeypatch, recipe, parts):
    model = train(tickets(8), "--json", recipe=recipe)
    stated = json.loads(efl.out)["estimate"]
    assert set(model.scorer.parts) == parts and accuracy(model) > 0.8
    assert stated["low"] <= stated["accuracy"] <= stated["high"] and stated["low"] < accuracy(model)
    together = model.probabilities(UNSEEN[:9])
    monkeypatch.setenv("EFL_CACHE", str(tmp_path / "empty"))
    moved = load(shutil.move(tmp_path / "model", tmp_path / "moved"))
    alone = np.concatenate([moved.probabilities([row]) for row in UNSEEN[:9]])
    assert alone == pytest.approx(together, abs=1e-4)


@pytest.mark.parametrize("recipe", ["instant", "fast"])
def test_tags_scores_and_pairs(train, recipe):
    assert accuracy(train(tagged(12), name="tags", recipe=recipe), tagged(8, seed=7)) > 0.7

    def scored(rows):
        return [replace(row, label=1.5 + 2 * list(WORDS).index(row.label)) for row in rows]

    said = train(scored(tickets(12)), "--kind=regression", name="scores", recipe=recipe)
    values = [answer.label for answer in said.answer(UNSEEN)]
    assert np.corrcoef(values, [row.label for row in scored(UNSEEN)])[0, 1] > 0.7
    assert 1.5 <= min(values) < max(values) <= 5.5 and said.about["estimate"]["low"] > 0

    def paired(rows):
        rng = np.random.default_rng(0)
        both = zip(rows, rng.permutation(len(rows)), strict=True)
        return [
            Example(a.text, "duplicate", a.text + " today")
            if index % 2
            else Example(a.text, "distinct", rows[index].text)
            for a, index in both
        ]

    assert accuracy(train(paired(tickets(12)), name="pairs", recipe=recipe), paired(UNSEEN)) > 0.8


def test_a_mislabelled_row_is_named(train, efl):
    rows = tickets(12)
    train([replace(rows[0], label="login"), *rows[1:]], *DESCRIBED)
    assert "Accuracy on new texts is likely" in efl.out and "billing and login" in efl.out
    assert f"row 2 is login, and looks like billing: {rows[0].text}" in efl.out


def test_a_refit_reads_no_text_twice(train, reads):
    rows = tickets(4, seed=11)
    train(rows[:9])
    reads.clear()
    train(rows, name="again")
    assert {text for _, text in reads} == {row.text for row in rows[9:]}


def test_the_effort_is_the_share_that_entailment_reads(train, reads):
    model, counts = train(tickets(20)), []
    for effort in (0, 0.5, 1):
        reads.clear()
        model.with_effort(effort).answer(UNSEEN)
        counts.append(sum(role == "entailment" for role, _ in reads))
    assert counts[0] == 0 and 15 < counts[1] < 45 and counts[2] == 60


def test_a_text_outside_every_class_gets_no_label(train):
    known = ("billing", "login")
    model = train(tickets(20, known), "--none-of-these", recipe="fast")
    assert accuracy(model, tickets(20, known, seed=7)) > 0.75
    statuses = [answer.status for answer in model.answer(tickets(20, ("delivery",)))]
    assert statuses.count("none") > 14


def test_a_long_text_is_read_to_its_end_and_once(train, reads):
    model, text = train(tickets(8)), "invoice refund " * 100 + "late parcel courier " * 600
    reads.clear()
    assert model.with_effort(1).predict(text) == "delivery"
    assert " ".join(chunk for role, chunk in reads if role == "entailment").split() == text.split()


def test_with_many_labels_the_embedders_work_alone(train):
    model = train(many_labels(20, 5))
    assert "entailment" not in model.scorer.parts
    assert accuracy(model, many_labels(20, 2, seed=7)) > 0.8


def test_a_large_sheet_is_learnt_whole_and_a_budget_keeps_its_class_shares(train):
    rows = [*tickets(540, ("billing",)), *tickets(30, ("delivery", "login"))]
    different = len({row.text for row in rows})
    model = train(rows, recipe="default")
    assert model.about["training_rows"] == different and accuracy(model) > 0.9
    # The rows that the embedder was not tuned on are enough to measure on.
    assert model.about["estimate"]["rows"] == different - TUNED_ROWS
    drawn = train(rows, "--max-rows=12", name="drawn")
    assert len(drawn.rows) == 600 and drawn.about["training_rows"] == 12
    assert drawn.predict("please help with this") == "billing"


def test_english_gets_deberta_and_three_way_inference_gets_roberta(embedders, monkeypatch):
    opened = []

    def open_tiny(name, *arguments):
        opened.append(name)
        return open_part("deberta.base.zeroshot" if "roberta" in name else name, *arguments)

    monkeypatch.setattr(frozen_recipes, "open_part", open_tiny)
    for spec in (ticket_spec(), TaskSpec("classification", NLI, pair=True)):
        frozen_recipes.open_parts(Options(), tickets(), spec)
    assert opened[:2] == ["deberta.large.zeroshot", "e5.base"]
    assert opened[2:] == ["roberta.large.mnli", "e5.base", "mpnet.base"]


@pytest.mark.parametrize(
    "spec",
    [TaskSpec("regression", pair=True, value_range=(0, 5)), replace(ticket_spec(), pair=True)],
)
def test_an_embedder_with_no_classes_to_be_tuned_on_stays_frozen(embedders, spec):
    def names(recipe):
        parts = frozen_recipes.open_parts(Options(recipe), tickets(), spec)
        return [part.name for part in parts.values() if part.role == "embedder"]

    assert (names("default"), names("instant")) == (["e5.base", "mpnet.base"], ["e5.base"])


@pytest.mark.parametrize(("each", "recipe"), [(0, "fast"), (3, "instant")])
def test_unlabelled_text_teaches_with_few_labels_or_none(train, tmp_path, each, recipe):
    """The tiny entailment model is random, which only some labelled rows can show."""
    texts = tmp_path / "texts.txt"
    texts.write_text("".join(f"{row.text}\n" for row in tickets(40, seed=5)))
    model = train(tickets(each), "--unlabelled", texts, *DESCRIBED, recipe=recipe)
    assert accuracy(model) > 0.9 and 60 < model.about["model_labelled_rows"] < 100
    assert len(model.rows) == 3 * each and accuracy(model.with_effort(0.3)) > 0.9


def test_foreign_text_gets_the_multilingual_embedder(train, efl):
    rows = [replace(row, text=f"他是第{row.row}个被邀请并享受这种体验的人。") for row in tickets()]
    parts = train(rows, recipe="fast").scorer.parts
    assert [part.name for part in parts.values()] == ["minilm.multilingual"]
    assert "for many languages" in efl.err


def test_auto_is_int8_where_the_cpu_has_instructions_for_it(train, tmp_path, monkeypatch):
    exact = train(tickets(8)).probabilities(UNSEEN)
    monkeypatch.setattr(device.torch.cpu, "_is_vnni_supported", lambda: True)
    monkeypatch.setattr(device, "LEAST_WIDTH", 0)
    model = load(tmp_path / "model")
    assert model.scorer.precision == "int8"
    assert 0 < np.abs(model.probabilities(UNSEEN) - exact).mean() < 0.02


def test_a_whole_model_is_not_taken_for_an_embedder(train, efl, tmp_path):
    train(tickets(2))
    again = "train", tmp_path / "model.csv", "-o", tmp_path / "again"
    assert "Give it as --model" in efl.refusal(*again, "--embedder", tmp_path / "model")
