"""Bad input stops before training, with its cause."""

import pytest

from efl_fairseq import UserError
from efl_fairseq.corpus.sampling import draw_shots
from efl_fairseq.training.job import run_fairseq
from tests.plugin.rig import Rig
from tests.plugin.test_task import TASKS
from tests.tiny import ticket_spec, tickets, write_checkpoint


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--pretrained ./nowhere", "no model at ./nowhere"),
        ("--pretrained=", "--pretrained"),
        ("--restore-file nowhere.pt", "does not exist"),
        ("--criterion cross_entropy", "Use entailment_fewshot"),
        ("--fp16", "need a CUDA GPU"),
        ("--max-epoch 0", "never end"),
        ("--freeze-layers 3", "has 3 layers"),
        ("--head prompt", "needs data with a prompt"),
        ("--valid-subset dev", "no rows in a split 'dev'"),
        ("--negatives once", "is for --separate-passes"),
        ("--separate-passes --binary-head two", "Choose log-odds, drop-neutral"),
        ("--separate-passes --regression-scale log-odds", "on a regression"),
        ("--valid-subset train --best-checkpoint-metric f1", "choose loss, accuracy, macro_f1"),
        ("--uca --uca-positives -1", "uca-positives"),
    ],
)
def test_bad_options(tmp_path, nli, options, message):
    with pytest.raises(UserError, match=message):
        Rig(tmp_path, nli).train(options)
    assert not list(tmp_path.glob("model/*.pt"))


def test_a_missing_data_folder(tmp_path, nli):
    with pytest.raises(UserError, match="nowhere does not exist"):
        run_fairseq([str(tmp_path / "nowhere"), *Rig(tmp_path, nli).line()[1:]], tmp_path / "log")


def test_a_head_that_cannot_be_reused(tmp_path, plain):
    with pytest.raises(UserError, match=r"no entailment head.*--new-head"):
        Rig(tmp_path, plain).train()
    write_checkpoint(tmp_path / "two", classes=("entailment", "not_entailment"))
    spec, make = TASKS["nli"]
    with pytest.raises(UserError, match="has two"):
        Rig(tmp_path, tmp_path / "two", spec, train=make(2, 0)).train()


def test_data_in_another_vocabulary(tmp_path, nli):
    write_checkpoint(tmp_path / "xlmr", family="xlm-roberta")
    with pytest.raises(UserError, match="another vocabulary"):
        Rig(tmp_path, nli).train(f"--pretrained {tmp_path / 'xlmr'}")


def test_fewer_than_k_rows():
    with pytest.raises(UserError, match="'billing' has 4 rows, fewer than K=8"):
        draw_shots(tickets(4), ticket_spec(), 8, seed=1)


def test_a_save_folder_with_another_run_or_other_files(tmp_path, nli):
    before = (Rig(tmp_path, nli).train() / "model.safetensors").read_bytes()
    with pytest.raises(UserError, match="a run with other data or descriptions"):
        Rig(tmp_path, nli, train=tickets(seed=1)).train()
    assert (tmp_path / "model" / "model.safetensors").read_bytes() == before
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "README.md").write_text("mine")
    with pytest.raises(UserError, match="holds other files"):
        Rig(tmp_path, nli).train(name="mine")


@pytest.mark.parametrize("options", ["--lr 3e5", "--lr 3e5 --bf16", "--lr 1e39 --max-update 1"])
def test_training_that_diverges_says_so_and_saves_nothing(tmp_path, nli, options):
    with pytest.raises(UserError, match=r"Training diverged.*Lower the learning rate"):
        Rig(tmp_path, nli).train(options)
    assert [file.name for file in (tmp_path / "model").iterdir()] == ["run.json"]
