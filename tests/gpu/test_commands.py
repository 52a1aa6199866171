"""Every recipe, prediction, export and the GPU check, on a simulated GPU."""

import json
import os
from unittest import mock

import pytest
import torch

from efl_fairseq.benchmarks.speed import gpu_check
from efl_fairseq.classifier.loading import load
from efl_fairseq.training.recipes import RECIPES
from tests.tiny import tickets, write_csv


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_trains_predicts_and_exports_in_fp16(gpu, efl, nli, tmp_path, recipe):
    data, model = write_csv(tmp_path / "rows.csv", tickets()), tmp_path / "model"
    flags = ["--epochs=1"] if recipe in ("blend", "paper") else ["--none-of-these"]
    efl("train", data, "-o", model, "--model", nli, "--recipe", recipe, *flags)
    answers = efl.lines("predict", model, data, "--explain")
    # A tuned embedder's head is fitted in fp32.
    assert gpu.products.most_common(1)[0][0] == ("cuda:0", torch.float16)
    assert {device for device, _ in gpu.products} == {"cuda:0"}
    expected = load(model, device="cpu").probabilities(tickets())
    for row, reference in zip(answers, expected, strict=True):
        assert list(row["scores"].values()) == pytest.approx(reference, abs=0.03)
    if recipe in ("default", "paper"):
        assert "the same label for 100.0%" in efl(
            "export", model, "--to=onnx", "-o", tmp_path / "x"
        )


def test_the_gpu_check_passes_on_roberta_and_deberta(gpu, efl, monkeypatch):
    small = gpu_check.Size(
        1, 64, 400, 1.5e-3, epochs=20, timed_epochs=1, timed_rows=4, most_words=24
    )
    monkeypatch.setattr(gpu_check, "Size", lambda: small)
    with mock.patch.dict(os.environ):
        report = json.loads(efl("gpu-check"))
    assert report["hardware"] == "Simulated GPU" and len(report["checks"]) == 14
    for figures in (report, report["deberta"]):
        assert list(figures["recipes"]) == ["instant", "fast", "default"]
        assert list(figures["times_faster_than_transformers"]) == ["train", "predict"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("family", ["roberta", "deberta"])
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_converges_and_agrees_on_a_real_gpu(monkeypatch, family, precision):
    monkeypatch.setenv("USE_HUB_KERNELS", "0")
    size = gpu_check.Size(timed_rows=64)
    for findings in gpu_check.check(family, size, precision, "cuda", compile=False):
        assert all(findings.get("checks", {}).values()), findings


def test_a_gpu_check_that_is_cut_short_has_told_what_it_found(gpu, efl, monkeypatch, capsys):
    def check(*args, **kwargs):
        yield {"checks": {"fp16_converges": False}, "training": {"fp16": {"last_loss": 1.5}}}
        raise KeyboardInterrupt

    monkeypatch.setattr(gpu_check, "check", check)
    with mock.patch.dict(os.environ), pytest.raises(SystemExit, match="130"):
        efl("gpu-check", "--family", "deberta")
    assert 'deberta: fp16_converges FAILED {"training": {"fp16"' in capsys.readouterr().err
