"""That the timing code runs and compares like with like. No test looks at a time."""

import json

import pytest
import torch

from efl_fairseq.benchmarks.speed import comparisons
from efl_fairseq.benchmarks.speed.gpu_check import Size, check
from tests.benchmarks.published import write_benchmark

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.filterwarnings("ignore")
def test_both_sides_of_each_comparison_run(efl, nli, tmp_path, monkeypatch):
    monkeypatch.setattr(comparisons, "matrix_rate", lambda *_, **__: 1e11)
    for name in ("sst2", "agnews"):
        write_benchmark(name, tmp_path / name, rows_per_class=8)
    parts = ("--only", "peers", "--only", "accuracy", "--only", "training")
    report = json.loads(
        efl("speed", "--data", tmp_path, "--model", nli, "--rows=8", "--rounds=1", *parts)
    )
    same = report["peers"]["agnews"]["same_label_as"]
    assert set(same.values()) == {
        report["accuracy"]["agnews"]["separate_passes"]["same_label_as_one_pass"]
    }
    assert list(report["training"]) == ["stock", "paper", "frozen"]


def test_the_gpu_check_passes_on_a_cpu_at_a_small_size():
    size = Size(layers=2, width=64, vocabulary=400, learning_rate=1e-3, epochs=15, timed_rows=8)
    report = check(size, "bf16", "cpu", compile=False)
    assert all(report["checks"].values()), report


@needs_gpu
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_converges_and_agrees_at_full_size(precision):
    report = check(Size(timed_rows=64), precision, "cuda", compile=False)
    assert all(report["checks"].values()), report


def test_a_model_trained_in_half_precision_is_stored_for_any_cpu(tmp_path, nli):
    from efl_fairseq.classifier.loading import load
    from efl_fairseq.training.fairseq_process import run_fairseq
    from tests.plugin.rig import Rig

    rig = Rig(tmp_path, nli)
    line = rig.line("--fp16 --distributed-world-size 1" if torch.cuda.is_available() else "--bf16")
    run_fairseq([word for word in line if word != "--cpu"], tmp_path / "log")
    assert {tensor.dtype for tensor in rig.weights().values()} == {torch.float32}
    assert load(tmp_path / "model", device="cpu").predict("late") in (
        "billing",
        "delivery",
        "login",
    )
