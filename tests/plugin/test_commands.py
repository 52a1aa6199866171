"""fairseq's own commands, as processes, from a folder that is not the checkout."""

import json
import subprocess
import time
from pathlib import Path

import pytest
import torch
from omegaconf import OmegaConf
from safetensors.torch import load_file

from efl_fairseq.classifier.loading import load
from tests.plugin.rig import Rig, last_validation, validation_line
from tests.plugin.test_task import TASKS
from tests.tiny import tickets

HYDRA = Path(__file__).parents[2] / "examples" / "hydra"
TORCHRUN = ("torchrun", "--nproc-per-node", 2, "--standalone", "--local-addr", "127.0.0.1")
GLOO = ("--cpu", "--distributed-backend", "gloo")


@pytest.fixture
def rig(tmp_path, nli):
    return Rig(tmp_path, nli, train=tickets(4), valid=tickets(7, seed=1))


def test_hydra_takes_any_option_and_gives_the_same_model(rig, shell):
    shell(
        *("fairseq-hydra-train", "--config-dir", HYDRA, "--config-name", "uca"),
        *("task.data=bin", "checkpoint.save_dir=hydra", "common.cpu=true"),
        *(f"model.pretrained={rig.start}", "optimization.max_epoch=2", "model.freeze_layers=1"),
        *("+task.max_text_tokens=4", "optimizer.weight_decay=0.5"),
    )
    options = "--freeze-layers 1 --max-text-tokens 4 --weight-decay 0.5"
    rig.train(f"--separate-passes --uca --lr 1e-5 --batch-size 8 {options}")
    torch.testing.assert_close(rig.weights("hydra"), rig.weights(), atol=0, rtol=0)


def hydra_train(name, overrides):
    """Does what fairseq-hydra-train does, in this process."""
    from fairseq.dataclass.initialize import hydra_init
    from fairseq_cli import train
    from hydra.experimental import compose, initialize_config_dir

    hydra_init(name)
    with initialize_config_dir(str(HYDRA)):
        cfg = compose(name, overrides)
    train.main(OmegaConf.create(OmegaConf.to_container(cfg, resolve=True, enum_to_str=True)))


@pytest.mark.parametrize("override", ["model.freze_layers=1", "task.uca_negatives=many"])
def test_a_mistaken_override_is_named(capsys, override):
    with pytest.raises(SystemExit, match="2"):
        hydra_train("few_shot", ["task.data=bin", "checkpoint.save_dir=model", override])
    assert f"error: {override.partition('=')[0]}: " in capsys.readouterr().err


@pytest.mark.parametrize("name", ["regression", "full_data", "xlmr"])
def test_the_other_hydra_configs_train(tmp_path, nli, name):
    spec, make = TASKS["regression" if name == "regression" else "binary"]
    rig = Rig(tmp_path, nli, spec, train=make(1, 0), valid=make(1, 1))
    overrides = [f"task.data={rig.bin}", f"checkpoint.save_dir={tmp_path / 'model'}"]
    overrides += [f"model.pretrained={nli}", "common.cpu=true", "optimization.max_update=2"]
    if name == "full_data":
        overrides += ["lr_scheduler.total_num_update=4", "lr_scheduler.warmup_updates=1"]
    hydra_train(name, overrides)
    assert load(tmp_path / "model").about["updates"] == 2


def test_a_mistake_is_one_line_and_status_2(rig, shell):
    done = shell("fairseq-train", *rig.line("--fp16"), status=2)
    assert done.stderr.startswith("error: --fp16") and done.stderr.count("\n") == 1


def test_a_killed_run_resumes_to_the_same_weights(rig, tmp_path):
    options = "--max-epoch 3 --uca --save-interval-updates 4 --disable-validation"
    command = ["fairseq-train", *rig.line(options, "killed")]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=tmp_path) as process:
        while process.poll() is None and not (tmp_path / "killed" / "checkpoint_last.pt").exists():
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "killed" / "efl.json").exists()
    rig.train(options, "killed")
    assert "Loaded checkpoint" in (tmp_path / "killed.log").read_text()
    rig.train(options)
    torch.testing.assert_close(rig.weights("killed"), rig.weights(), atol=0, rtol=0)


def test_two_processes_equal_one_and_resume_and_validate(rig, shell, tmp_path):
    options, two = "--dropout 0 --log-format json --keep-last-epochs 2", tmp_path / "two"
    # The five batches leave one process a batch short, and no log fits fairseq's own gathering.
    validation = [*validation_line(rig.bin, two), "--all-gather-list-size", "8"]
    lines = json.dumps([str(two), rig.line(options, "two"), [*validation, *GLOO]])
    log = shell(*TORCHRUN, Path(__file__).with_name("two_processes.py"), lines).stdout
    rig.train(f"{options} --update-freq 2")
    for metrics in map(
        last_validation, (log.partition("Validating.")[0], log.rpartition("Validating.")[2])
    ):
        for name in ("loss", "accuracy", "macro_f1", "matthews"):
            assert metrics[name] == pytest.approx(rig.validation()[name], abs=1e-4)
    expected = load(tmp_path / "model").probabilities(tickets())
    assert load(two).probabilities(tickets()) == pytest.approx(expected, abs=1e-4)
    unbroken = load_file(tmp_path / "unbroken.safetensors")
    torch.testing.assert_close(rig.weights("two"), unbroken, atol=0, rtol=0)


def test_the_config_is_the_one_that_hydra_composes(rig):
    from fairseq import options
    from fairseq.dataclass import utils

    import efl_fairseq.plugin  # noqa: F401

    line = rig.line("--fp16 --uca --lr-scheduler polynomial_decay --total-num-update 5", "it's é")
    args = options.parse_args_and_arch(options.get_training_parser(), line)
    convert = utils.convert_namespace_to_omegaconf
    assert convert(args) == convert.__wrapped__(args)


def test_a_named_architecture_sets_the_checkpoint():
    from fairseq import options

    line = ["bin", "--task", "entailment_fewshot", "--arch", "efl_xlmr_base", "--bf16"]
    args = options.parse_args_and_arch(options.get_training_parser(), line)
    assert (args.pretrained, args.tpu) == ("xlmr.base", False)


def test_tensorboard_gets_the_curves_of_each_run(rig, tmp_path):
    for name in ("first", "second"):
        rig.train(f"--max-epoch 1 --tensorboard-logdir {tmp_path / 'logs' / name}", name)
        (events,) = (tmp_path / "logs" / name / "valid").glob("events.*")
        assert events.parent.with_name("train").is_dir()
    assert b"macro_f1" in next((tmp_path / "logs/first/valid").iterdir()).read_bytes()


def test_our_options_can_be_listed(efl):
    listing = efl("options")
    assert all(flag in listing for flag in ("--pretrained", "--separate-passes", "--uca-synonyms"))
