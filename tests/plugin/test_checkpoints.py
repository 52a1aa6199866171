"""fairseq's habits with checkpoints: the best one, training further, and starting from one."""

import json
import shutil

import pytest
import torch

from efl_fairseq import EflRobertaModel, UserError
from efl_fairseq.classifier.loading import load
from efl_fairseq.zoo.resolve import resolve
from tests.plugin.rig import Rig, validate
from tests.tiny import tickets, write_csv

CONTRASTIVE = "--criterion contrastive_fewshot --head embedding"
WARM_UP = "--lr-scheduler polynomial_decay --total-num-update 20 --warmup-updates 8"


@pytest.fixture
def rig(tmp_path, nli):
    return Rig(tmp_path, nli, train=tickets(4), valid=tickets(7, seed=1))


def test_the_best_checkpoint_serves_alone_wherever_a_model_does(efl, tmp_path, nli):
    names = ("train", "valid", "test")
    train, valid, test = (
        write_csv(tmp_path / f"{name}.csv", tickets(4, seed=seed))
        for seed, name in enumerate(names)
    )
    rig = Rig(tmp_path, nli)
    efl(
        "binarize",
        train,
        "--valid",
        valid,
        "--test",
        test,
        "--model",
        nli,
        "-o",
        rig.bin,
        "--overwrite",
    )
    folder = rig.train("--best-checkpoint-metric accuracy --lr 1e-2 --max-epoch 6")
    log = (tmp_path / "model.log").read_text().splitlines()
    scores = [json.loads(x[x.index("{") :])["valid_accuracy"] for x in log if "valid_loss" in x]
    best_score = max(map(float, scores))
    assert best_score > float(scores[-1])

    (tmp_path / "alone").mkdir()
    best = shutil.move(folder / "checkpoint_best.pt", tmp_path / "alone")
    shutil.rmtree(folder)
    evaluated = json.loads(efl("evaluate", best, valid, "--json"))
    assert evaluated["accuracy"] == pytest.approx(best_score, abs=1e-4)
    on_test = validate(rig.bin, best, split="test")["accuracy"]
    efl("convert", best, "-o", tmp_path / "converted")
    evaluated = json.loads(efl("evaluate", tmp_path / "converted", test, "--json"))
    assert evaluated["accuracy"] == pytest.approx(on_test, abs=1e-4)

    # These lines are those of fairseq's own example for GLUE.
    roberta = EflRobertaModel.from_pretrained(
        tmp_path / "alone", checkpoint_file="checkpoint_best.pt", data_name_or_path="bin"
    ).eval()
    labels, rows, right = roberta.task.label_dictionary, tickets(4, seed=2), 0
    for row in rows:
        index = roberta.predict("sentence_classification_head", roberta.encode(row.text)).argmax()
        right += labels.string([index.item() + labels.nspecial]) == row.label
    assert right / len(rows) == pytest.approx(on_test, abs=1e-4)
    with pytest.raises(UserError, match=r"checkpoint9\.pt does not exist"):
        EflRobertaModel.from_pretrained(tmp_path / "alone", "checkpoint9.pt")


def test_a_numbered_checkpoint_is_the_model_of_a_run_that_stops_there(tmp_path, nli, embedders):
    """That includes an embedder's fitted head, and the embedder of a blend."""
    embedder = tmp_path / "embedder" / "short"
    for rig, options in (
        (Rig(embedder.parent, embedders / "mpnet"), CONTRASTIVE),
        (Rig(tmp_path / "blend", nli), f"--embedder {embedder}"),
    ):
        first = load(rig.train(f"{options} --keep-last-epochs 2") / "checkpoint1.pt")
        short = load(rig.train(f"{options} --max-epoch 1", "short"))
        assert first.probabilities(tickets()) == pytest.approx(short.probabilities(tickets()))
        assert (first.about, first.trained_on) == (short.about, short.trained_on)


@pytest.mark.parametrize(
    "start",
    ["--finetune-from-model {}", "--restore-file {} --reset-optimizer --reset-dataloader"],
)
def test_fairseqs_ways_to_start_from_a_checkpoint_keep_its_head(tmp_path, plain, start):
    rig = Rig(tmp_path, plain)
    earlier = rig.train("--head classifier --max-epoch 1", "earlier") / "checkpoint_last.pt"
    model = rig.train(f"--head classifier --lr 1e-9 {start.format(earlier)}")
    torch.testing.assert_close(rig.weights(), rig.weights("earlier"), atol=1e-6, rtol=0)
    assert resolve(model).manifest.about["updates"] == 6


def test_raising_max_epoch_equals_an_unbroken_run(rig):
    rig.train(f"{WARM_UP} --max-epoch 1", "further")
    rig.train(WARM_UP, "further")
    rig.train(WARM_UP)
    torch.testing.assert_close(rig.weights("further"), rig.weights(), atol=0, rtol=0)


def test_without_the_optimizers_state_the_count_and_the_warm_up_go_on(rig):
    rig.train(f"{WARM_UP} --max-epoch 1 --no-save-optimizer-state")
    assert resolve(rig.train(WARM_UP)).manifest.about["updates"] == 6
    log = (rig.folder / "model.log").read_text()
    assert "goes on from update 3" in log and '"num_updates": "4", "lr": "0.0005"' in log


@pytest.mark.parametrize(
    ("options", "numbered"),
    [
        ("--save-interval-updates 2", []),
        ("--save-interval-updates 2 --keep-interval-updates 1", ["checkpoint_2_4.pt"]),
        ("--keep-last-epochs 1", ["checkpoint2.pt"]),
    ],
)
def test_numbered_checkpoints_are_written_only_to_be_kept(rig, options, numbered):
    names = {file.name for file in rig.train(options).glob("*.pt")}
    assert names == {"checkpoint_best.pt", "checkpoint_last.pt", *numbered}
