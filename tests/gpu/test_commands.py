"""Every recipe, prediction, export and the GPU check, on a simulated GPU."""

import json
import os
from unittest import mock

import pytest
import torch

from efl_fairseq.benchmarks.speed import gpu_check
from efl_fairseq.classifier.loading import load
from efl_fairseq.training.options import RECIPES
from tests.tiny import tickets, write_csv


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_trains_predicts_and_exports_in_fp16(gpu, efl, nli, tmp_path, recipe):
    data, model = write_csv(tmp_path / "rows.csv", tickets()), tmp_path / "model"
    flags = ["--epochs=1"] if recipe in ("blend", "paper") else ["--none-of-these"]
    efl("train", data, "-o", model, "--model", nli, "--recipe", recipe, *flags)
    found = efl.lines("predict", model, data, "--explain")
    # A tuned embedder's head is fitted in fp32.
    assert gpu.products.most_common(1)[0][0] == ("cuda:0", torch.float16)
    assert {device for device, _ in gpu.products} == {"cuda:0"}
    expected = load(model, device="cpu").probabilities(tickets())
    for row, own in zip(found, expected, strict=True):
        assert list(row["scores"].values()) == pytest.approx(own, abs=0.03)
    if recipe in ("default", "paper"):
        assert "the same label for 100.0%" in efl(
            "export", model, "--to=onnx", "-o", tmp_path / "x"
        )


def test_the_gpu_check_passes(gpu, efl, monkeypatch):
    small = gpu_check.Size(2, 64, 400, learning_rate=1e-3, epochs=15, timed_rows=8)
    monkeypatch.setattr(gpu_check, "Size", lambda **_: small)
    with mock.patch.dict(os.environ):
        report = json.loads(efl("gpu-check"))
    assert report["hardware"] == "Simulated GPU" and all(report["checks"].values())
    assert list(report["recipes"]) == ["instant", "fast", "default"]
