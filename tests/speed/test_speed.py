"""That the timing code runs and compares like with like. No test looks at a time."""

import json
from functools import partial

import pytest

from efl_fairseq.benchmarks.speed import comparisons, timing
from efl_fairseq.training.job import run_fairseq
from tests.benchmarks.published import write_benchmark


@pytest.mark.filterwarnings("ignore")
def test_both_sides_of_each_comparison_run(efl, nli, tmp_path, monkeypatch):
    monkeypatch.setattr(comparisons, "matrix_rate", lambda *_, **__: 1e11)
    as_process = timing.process

    def process(module, function, arguments):
        """Saves two imports of fairseq. Only the stock run must do without the plugin."""
        if "--user-dir" not in arguments:
            return as_process(module, function, arguments)
        return {"seconds": timing.timed(partial(run_fairseq, arguments, tmp_path / "log"))[1]}

    monkeypatch.setattr(timing, "process", process)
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


def test_stock_fairseq_is_not_timed_on_a_family_that_it_lacks(efl, deberta, tmp_path):
    write_benchmark("sst2", tmp_path / "sst2", rows_per_class=8)
    command = ("speed", "--data", tmp_path, "--model", deberta, "--only", "training")
    assert "Stock fairseq cannot train" in efl.refusal(*command)
