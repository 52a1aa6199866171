"""The script that scores a run's epochs on spare rows."""

import json

import numpy as np
import pytest

from efl_fairseq.benchmarks.results import read_all
from scripts import learning_curve
from tests.benchmarks.published import write_benchmark


def test_offsets_undo_a_lean_to_one_class_and_no_more():
    truth = np.array([0, 0, 1, 1, 2, 2])
    assert learning_curve.best_offsets_accuracy(np.eye(3)[truth] + [5, 0, -5], truth) == 1
    in_reverse = np.array([[0, 3], [0, 2], [0, 1], [0, 0]])
    assert learning_curve.best_offsets_accuracy(in_reverse, truth[:4]) == 0.5


@pytest.mark.parametrize(("name", "metric"), [("trec", "accuracy"), ("stsb", "pearson")])
def test_each_epoch_is_that_of_a_benchmark_run(efl, nli, tmp_path, capsys, name, metric):
    write_benchmark(name, tmp_path / name)
    flags = [name, "--data", str(tmp_path), "--model", str(nli), "--k=2"]
    learning_curve.main([*flags, "--epochs=3", "--after", "2", "3", "-o", str(tmp_path / "ours")])
    epochs = json.loads(capsys.readouterr().out)["epochs"]
    assert list(epochs) == ["2", "3"]

    efl("benchmark", *flags, "--seeds=1", "--epochs=2", "--spare", "-o", tmp_path / "shorter")
    (shorter,) = read_all(tmp_path / "shorter")
    assert epochs["2"][metric] == round(100 * shorter.metrics[metric], 1)
    efl("benchmark", *flags, "--seeds=1", "--epochs=3", "-o", tmp_path / "whole")
    (whole,), (ours,) = read_all(tmp_path / "whole"), read_all(tmp_path / "ours")
    assert (ours.settings, ours.metrics) == (whole.settings, whole.metrics)
