import pytest
import torch

from efl_fairseq.network import device
from efl_fairseq.network.device import training_precision
from efl_fairseq.training.fine_tuning import tuning_precision
from efl_fairseq.training.recipes import RECIPES

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("native", "width", "asked", "chosen"),
    [
        (True, 1024, "auto", "bf16"),
        (True, 1024, "int8", "bf16"),
        (True, 1024, "fp32", "fp32"),
        (True, 32, "auto", "fp32"),
        (False, 1024, "auto", "fp32"),
        (False, 1024, "bf16", "bf16"),
    ],
)
def test_a_cpu_trains_in_bf16_where_that_is_faster(monkeypatch, native, width, asked, chosen):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    assert training_precision(CPU, width, asked) == chosen


def test_the_paper_recipe_keeps_to_fp32(monkeypatch, nli):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    monkeypatch.setattr(device, "LEAST_WIDTH", 0)
    assert tuning_precision(RECIPES["blend"], str(nli), CPU) == "bf16"
    assert tuning_precision(RECIPES["paper"], str(nli), CPU) == "fp32"
    assert tuning_precision(RECIPES["paper"], str(nli), torch.device("cuda")) == "fp16"
