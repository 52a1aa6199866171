"""The benchmarks that take task folders, on a tiny one. No test looks at a time."""

import json
import os
from unittest import mock

import pytest

from scripts import measure_labelling, scenarios, time_export, time_recipes
from tests.tiny import WORDS, many_labels, tickets, write_csv


@pytest.fixture
def task(tmp_path, embedders):
    (folder := tmp_path / "tickets").mkdir()
    write_csv(folder / "train.csv", tickets(12))
    write_csv(folder / "test.csv", tickets(5, seed=7))
    (folder / "about.json").write_text(json.dumps({"descriptions": WORDS}))
    return folder


@pytest.fixture
def measure(task, capsys):
    def run(module, part, *flags):
        with mock.patch.dict(os.environ):
            module.main([part, str(task), *flags])
        return json.loads(capsys.readouterr().out)["tickets"]

    return run


def test_a_suite_gets_a_column_a_recipe(efl, task, nli, tmp_path):
    flags = "--method=instant", "--method=fast", "--seeds=2", "--model", nli
    table = efl("benchmark", task, "-o", tmp_path / "results", *flags).splitlines()
    assert table[2].startswith("| tickets | 15 |") and table[2].count("[2]") == 2
    assert table[4].count(" of 2, ") == 2 and table[-1].startswith("| Fast recipe | 1, 2 |")


def test_adding_a_class_is_compared_with_training_anew(measure):
    found = measure(time_recipes, "refit")["fast"]["accuracy"]
    assert found["a class added"] == found["all rows anew"] > 70


def test_the_simulated_person_labels_by_the_pages_choice(measure):
    found = measure(measure_labelling, "labels", "--answers=20", "--seeds=1")["macro_f1"]
    assert list(found) == ["14 chosen", "14 at random", "20 at random"]
    assert min(found.values()) > 70


def test_the_waits_are_those_of_a_real_process(measure):
    found = measure(measure_labelling, "waits", "--rows=200", "--answers=5", "--pause=0")
    assert found["answers"] == 5 and found["milliseconds_to_next_text"]["p50"] > 0


def test_outsiders_are_a_third_of_the_rows(measure, task):
    (task / "about.json").unlink()
    write_csv(task / "train.csv", many_labels(16, 12))
    write_csv(task / "test.csv", many_labels(16, 3, seed=7))
    found = measure(scenarios, "none-of-these", "--recipe=fast", "--seeds=1")
    assert found["test_rows"] == 36 and found["outside"] > 50
    assert found["all"] == pytest.approx((2 * found["inside"] + found["outside"]) / 3, abs=0.1)


def test_an_export_is_timed_beside_its_model(efl, task, tmp_path, capsys):
    efl("train", task / "train.csv", "--recipe=fast", "-o", tmp_path / "model")
    time_export.main([str(tmp_path / "model"), str(task / "test.csv"), "--rows=6", "--rounds=1"])
    found = json.loads(capsys.readouterr().out)
    assert found["texts"] == 6 and list(found["texts_a_second"]) == ["package", "onnx"]
