"""fairseq's own mixed-precision trainer, on a simulated GPU."""

import shutil

import pytest
import torch

from efl_fairseq import EflRobertaModel, UserError
from efl_fairseq.network.network import Network
from efl_fairseq.training.hyperparameters import Hyperparameters, command_line
from efl_fairseq.training.job import run_fairseq
from efl_fairseq.zoo.folder import ModelFolder
from efl_fairseq.zoo.resolve import resolve
from tests.plugin.rig import Rig, validate
from tests.plugin.test_task import TASKS

CONTRASTIVE = "--criterion contrastive_fewshot --head embedding --batch-size 12"
SHORT = "--dropout 0 --batch-size 6 --max-epoch 2"


@pytest.fixture
def rig(tmp_path, nli):
    return Rig(tmp_path, nli, gpu=True)


def about(model):
    return ModelFolder.open(model).manifest.about


def change(rig, name="model"):
    """Every weight's distance from its start, as one vector."""
    start = resolve(rig.start).weights()
    moved = [(w - start[n]).flatten() for n, w in sorted(rig.weights(name).items()) if n in start]
    return torch.cat(moved)


def agreement(a, b):
    return float(torch.cosine_similarity(a, b, dim=0))


@pytest.mark.parametrize(
    ("family", "method"), [("nli", ""), ("deberta", ""), ("deberta", "--separate-passes --uca")]
)
def test_mixed_precision_saves_the_updates_that_fp32_makes(
    nli, deberta, gpu, tmp_path, family, method
):
    """At this rate, most of them are smaller than a step between two half-precision numbers."""
    rig = Rig(tmp_path, nli if family == "nli" else deberta, gpu=True)
    options = f"{SHORT} --lr 1e-5 --freeze-layers 1 --max-update 4 {method}"
    rig.train(options, "fp32")
    expected = change(rig, "fp32")
    for name, dtype in (("fp16", torch.half), ("bf16", torch.bfloat16), ("amp", torch.half)):
        gpu.products.clear()
        model = rig.train(f"{options} --{name}", name)
        assert set(gpu.products) == {("cuda:0", dtype)} and about(model)["precision"] == name
        assert agreement(change(rig, name), expected) > 0.95
        frozen = "encoder.layers.0.query.weight"
        assert torch.equal(rig.weights(name)[frozen], resolve(rig.start).weights()[frozen])
        assert {tensor.dtype for tensor in rig.weights(name).values()} == {torch.float32}


def test_the_hub_interface_labels_where_it_is_moved(gpu, nli):
    described = {"a": "It is late", "b": "It is great"}
    hub = EflRobertaModel.from_pretrained(nli, descriptions=described, device="cpu")
    expected = hub.predict_proba(["my parcel"])
    gpu.products.clear()
    assert hub.cuda().half().predict_proba(["my parcel"]) == pytest.approx(expected, abs=0.02)
    assert hub.predict("mnli", hub.encode("my parcel", "It is late")).is_cuda
    assert set(gpu.products) == {("cuda:0", torch.float16)}


def test_amp_unscales_the_gradient_once(gpu, rig):
    """Adam would hide a wrong scale."""
    for name, option in (("fp32", ""), ("amp", "--amp")):
        rig.train(f"{SHORT} --optimizer sgd --max-update 1 {option}", name)
    assert float(change(rig, "amp").norm() / change(rig, "fp32").norm()) == pytest.approx(
        1, abs=0.05
    )


@pytest.mark.parametrize("task", ["multilabel", "pair", "regression"])
def test_each_kind_trains_and_validates_in_fp16(gpu, tmp_path, nli, task):
    spec, make = TASKS[task]
    rig = Rig(tmp_path, nli, spec, gpu=True, train=make(2, 0), valid=make(2, 1))
    model = rig.train("--fp16 --max-epoch 1 --batch-size 32 --separate-passes --uca")
    assert change(rig).any()
    metrics = validate(rig.bin, model, "--fp16")
    assert metrics["loss"] == pytest.approx(rig.validation()["loss"], abs=0.01)
    assert set(gpu.products) == {("cuda:0", torch.float16)}


def test_a_batch_that_overflows_is_repeated_at_a_lower_scale(gpu, rig):
    model = rig.train(f"{SHORT} --fp16 --fp16-init-scale {2**20}")
    assert "overflow detected" in (rig.folder / "model.log").read_text()
    assert about(model)["updates"] == 4


@pytest.mark.parametrize("options", ["--fp16-init-scale 1", "--threshold-loss-scale 1"])
def test_a_model_that_always_overflows_is_not_saved(gpu, rig, monkeypatch, options):
    finish = Network.finish
    monkeypatch.setattr(Network, "finish", lambda *a, **k: finish(*a, **k) * torch.inf)
    with pytest.raises(UserError, match=r"overflows fp16.*bf16 or fp32"):
        rig.train(f"--fp16 --batch-size 1 --freeze-layers 2 {options}")
    assert [file.name for file in (rig.folder / "model").iterdir()] == ["run.json"]


@pytest.mark.parametrize(
    ("first", "then", "least"),
    [("--fp16", "--fp16", 1), ("--fp16", "--cpu", 0.99), ("--cpu", "--fp16", 0.99)],
)
def test_a_stopped_run_resumes_on_any_device(gpu, rig, first, then, least):
    options = f"{SHORT} --lr 1e-5 --keep-last-epochs 2"
    whole, stopped = rig.train(f"{options} {first}"), rig.folder / "stopped"
    stopped.mkdir()
    shutil.copy(whole / "run.json", stopped)
    shutil.copy(whole / "checkpoint1.pt", stopped / "checkpoint_last.pt")
    rig.train(f"{options} {then}", "stopped")
    assert "(epoch 2 @ 2 updates)" in (rig.folder / "stopped.log").read_text()
    ours, expected = change(rig, "stopped"), change(rig)
    assert torch.equal(ours, expected) if least == 1 else agreement(ours, expected) > least


def test_the_cpu_can_be_chosen_beside_two_gpus(gpu, rig, monkeypatch):
    from fairseq.dataclass.configs import DistributedTrainingConfig

    # fairseq counts the GPUs when it is imported.
    default = DistributedTrainingConfig.__dataclass_fields__["distributed_world_size"]
    monkeypatch.setattr(default, "default", 2)
    options, model = Hyperparameters(epochs=1).options(), rig.folder / "model"
    line = command_line(rig.bin, model, str(rig.start), options, seed=1, gpu=False)
    run_fairseq(line, rig.folder / "log")
    assert set(gpu.products) == {("cpu", torch.float32)} and about(model)["updates"] == 3


def test_the_shortlist_is_made_on_the_runs_device_and_in_its_precision(gpu, rig, embedders):
    embedder = Rig(rig.folder / "e", embedders / "mpnet", gpu=True).train(f"{CONTRASTIVE} --fp16")
    assert set(gpu.kernels) == {"efficient"}
    gpu.products.clear()
    with torch.cuda.device(1):
        rig.train(f"--embedder {embedder} --shortlist 2 --max-update 1")
    assert set(gpu.products) == {("cuda:1", torch.float32)}


def test_running_out_of_memory_makes_the_passes_smaller(gpu, rig):
    rig.train(SHORT, "roomy")
    gpu.most_rows = 100
    assert about(rig.train(SHORT))["updates"] == 4
    assert "Going on with passes of" in (rig.folder / "model.log").read_text()
    assert agreement(change(rig), change(rig, "roomy")) > 0.99


@pytest.mark.parametrize("operation", ["to", "linear", "_fused_adamw_"])
def test_running_out_of_memory_for_good_is_one_plain_line(gpu, rig, operation):
    gpu.no_room_for = {operation}
    with pytest.raises(UserError, match="The GPU ran out of memory") as refusal:
        rig.train("--fp16")
    assert "--" not in str(refusal.value) and not list(rig.folder.glob("model/*.pt"))
