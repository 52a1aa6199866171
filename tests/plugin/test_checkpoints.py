"""fairseq's habits with checkpoints: the best one, training further, and starting from one."""

import pytest
import torch

from efl_fairseq.zoo.resolve import resolve
from tests.plugin.rig import Rig
from tests.tiny import tickets

WARM_UP = "--lr-scheduler polynomial_decay --total-num-update 20 --warmup-updates 8"


@pytest.fixture
def rig(tmp_path, nli):
    return Rig(tmp_path, nli, train=tickets(4), valid=tickets(7, seed=1))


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
