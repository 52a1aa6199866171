"""The ways to read the paper's method: its negatives, and its head."""

import json
from collections import Counter
from dataclasses import replace

import pytest
import torch
import transformers

from efl_fairseq import UserError
from efl_fairseq.classifier.formulation import formulate_for
from efl_fairseq.classifier.loading import load
from efl_fairseq.plugin.binarized import Binarized
from efl_fairseq.plugin.datasets import SampledPairsDataset, UcaDataset, training_dataset
from efl_fairseq.uca.augmenter import UcaConfig
from efl_fairseq.zoo.manifest import Scoring
from efl_fairseq.zoo.resolve import resolve
from tests.plugin.rig import Rig
from tests.plugin.test_task import TASKS
from tests.tiny import WORDS


def paper_dataset(rig, negatives="once"):
    data = Binarized(rig.bin)
    manifest = replace(resolve(rig.start).manifest, scoring=Scoring(separate_passes=True))
    formulation = formulate_for(manifest, data.spec, data.tokenizer)
    return training_dataset(data.split("train"), formulation, 1, negatives)


@pytest.mark.parametrize(("negatives", "others"), [("once", 4), ("fresh", 4), ("all", 8)])
def test_each_description_is_paired_with_its_own_texts_and_others(tmp_path, nli, negatives, others):
    dataset = paper_dataset(Rig(tmp_path, nli), negatives)
    pairs = {
        dataset.formulation.described(*dataset.split.ids(row), column): (label, example.label)
        for row, example in enumerate(dataset.split.examples)
        for column, label in enumerate(WORDS)
    }
    epochs = []
    for epoch in (1, 2, 1):
        dataset.set_epoch(epoch)
        epochs.append({dataset[index] for index in range(len(dataset))})
        counts = Counter()
        for item in epochs[-1]:
            described, label = pairs[item.sequences[0]]
            assert item.entails == (described == label)
            counts[described, item.entails] += 1
        assert counts == {(x, yes): 4 if yes else others for x in WORDS for yes in (True, False)}
    assert epochs[0] == epochs[2] and (epochs[0] != epochs[1]) == (negatives == "fresh")


@pytest.mark.parametrize("once", ["--negatives once", ""])
def test_what_is_fresh_each_epoch_reaches_the_trainer(tmp_path, nli, monkeypatch, once):
    rig, seen = Rig(tmp_path, nli), {}
    plain, get = len(paper_dataset(rig)), UcaDataset.__getitem__

    def spy(dataset, index):
        assert isinstance(dataset.dataset, SampledPairsDataset)
        seen.setdefault(dataset.epoch, {})[index] = item = get(dataset, index)
        return item

    monkeypatch.setattr(UcaDataset, "__getitem__", spy)
    rig.train(f"--uca --separate-passes --uca-positives 3 --batch-size 32 {once}")
    assert len(seen[1]) == len(seen[2]) == plain + 3 * (3 + UcaConfig().uca_negatives)
    same = {index for index in seen[1] if seen[1][index] == seen[2][index]}
    assert (set(range(plain)) <= same) == bool(once) and len(same) < plain + 5


def test_a_run_keeps_its_negatives_unless_its_record_names_none(tmp_path, nli):
    rig = Rig(tmp_path, nli)
    record = rig.train("--separate-passes --negatives once") / "run.json"
    with pytest.raises(UserError, match="a run with other --negatives"):
        rig.train("--separate-passes")
    stored = json.loads(record.read_text())
    del stored["--negatives"], stored["--binary-head"], stored["--regression-scale"]
    record.write_text(json.dumps(stored))
    with pytest.raises(UserError, match="a run with other --binary-head"):
        rig.train("--separate-passes --binary-head new")
    assert load(rig.train("--separate-passes --max-epoch 3")).about["epochs"] == 3


PLAIN = "--dropout 0 --batch-size 12 --max-epoch 5 --lr 1e-4"


def assert_equals_a_plain_loop(trained, start, spec, rows, entails, loss):
    """Takes five steps of Adam in transformers. `entails` and `loss` read its logits."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(start).eval()
    for name, weight in model.named_parameters():
        weight.requires_grad_("token_type" not in name)  # fairseq's RoBERTa has none to train.
    pairs = [(row.text, row.second or spec.descriptions[-1]) for row in rows]
    tokenizer = transformers.AutoTokenizer.from_pretrained(start)
    inputs = tokenizer(pairs, padding=True, return_tensors="pt")
    adam, before = torch.optim.Adam(model.parameters(), 1e-4), entails(model(**inputs).logits)
    for _ in range(5):
        adam.zero_grad()
        loss(model(**inputs).logits).backward()
        adam.step()
    after = entails(model(**inputs).logits).detach()
    assert (after - before).abs().max() > 0.05
    assert load(trained).probabilities(rows)[:, -1] == pytest.approx(after.numpy(), abs=1e-4)


def scaled(rows):
    return torch.tensor([(row.label - 10) / 10 for row in rows])


@pytest.mark.parametrize(
    ("task", "head"),
    [
        *((task, "log-odds") for task in ("binary", "pair", "regression")),
        *(("binary", "drop-neutral"), ("binary", "three-way"), ("pair", "three-way")),
    ],
)
def test_the_papers_recipe_equals_a_plain_loop_in_transformers(tmp_path, nli, task, head):
    spec, make = TASKS[task]
    rows = make(4, 0)
    options = f"{PLAIN} --separate-passes --binary-head {head}"
    trained = Rig(tmp_path, nli, spec, train=rows).train(options)

    def entails(logits):
        return (logits[:, [0, 2]] if head == "drop-neutral" else logits).softmax(1)[:, -1]

    def loss(logits):
        if task == "regression":
            return (entails(logits) - scaled(rows)).square().mean()
        true = torch.tensor([row.label == spec.labels[1] for row in rows])
        no = logits.softmax(1)[:, 0] if head == "three-way" else 1 - entails(logits)
        return -entails(logits).where(true, no).log().mean()

    assert_equals_a_plain_loop(trained, nli, spec, rows, entails, loss)


@pytest.mark.parametrize("passes", ["", "--separate-passes"])
def test_deberta_trains_as_in_a_plain_loop_in_transformers(tmp_path, deberta, passes):
    """With one description, one pass and separate passes must both read the ordinary pair."""
    spec, make = TASKS["regression"]
    rows = make(2, 0)
    trained = Rig(tmp_path, deberta, spec, train=rows).train(f"{PLAIN} {passes}")

    def entails(logits):
        return logits.softmax(1)[:, 0]

    def loss(logits):
        return (entails(logits) - scaled(rows)).square().mean()

    assert_equals_a_plain_loop(trained, deberta, spec, rows, entails, loss)


def test_a_regression_on_the_log_odds_equals_a_plain_loop_in_transformers(tmp_path, nli):
    spec, make = TASKS["regression"]
    rows = [*make(2, 0), replace(make(1, 1)[0], label=spec.value_range[1])]
    rig, options = Rig(tmp_path, nli, spec, train=rows), f"{PLAIN} --separate-passes"
    trained = rig.train(f"{options} --regression-scale log-odds")

    def entails(logits):
        return logits.softmax(1)[:, -1]

    def loss(logits):
        return (entails(logits).logit() - scaled(rows).clamp(0.05, 0.95).logit()).square().mean()

    assert_equals_a_plain_loop(trained, nli, spec, rows, entails, loss)
    with pytest.raises(UserError, match="a run with other --regression-scale"):
        rig.train(options)


def test_a_new_binary_head_starts_undecided_and_is_part_of_the_run(tmp_path, nli):
    spec, make = TASKS["binary"]
    rig, options = Rig(tmp_path, nli, spec, train=make(2, 0)), "--separate-passes --lr 1e-9"
    model = rig.train(f"{options} --binary-head new")
    assert len(rig.weights()["heads.entailment.out.bias"]) == 2
    assert load(model).probabilities(make(2, 0)) == pytest.approx(0.5, abs=0.05)
    with pytest.raises(UserError, match="a run with other --binary-head"):
        rig.train(options)
