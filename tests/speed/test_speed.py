"""That the timing code runs and compares like with like. No test looks at a time."""

import json

import pytest

from efl_fairseq.benchmarks.speed import comparisons
from tests.benchmarks.published import write_benchmark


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
