"""The benchmarks that take task folders, on a tiny one. No test looks at a time."""

import importlib
import json
import os
import runpy
import sys
from pathlib import Path
from unittest import mock

import pytest

from efl_fairseq.benchmarks.results import read_all
from efl_fairseq.benchmarks.settings import Settings
from efl_fairseq.benchmarks.splits import draw, locate_one
from scripts import measure_labelling, scenarios, time_export, time_recipes
from tests.tiny import WORDS, many_labels, tickets, write_csv

PEERS = Path(__file__).parents[2] / "examples" / "peers"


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


def test_a_suite_gets_a_column_a_recipe(efl, task, tmp_path):
    flags = "--method=fast", "--method=no-labels", "--seeds=2"
    table = efl("benchmark", task, "-o", tmp_path / "results", *flags).splitlines()
    assert table[2].startswith("| tickets | 15 |") and " [2] | " in table[2]
    assert " of 2, " in table[4]
    assert table[-1].startswith("| No labels, deberta.base.zeroshot | 1, 2 |")


def test_adding_a_class_is_compared_with_training_anew(measure):
    figures = measure(time_recipes, "refit")["fast"]["accuracy"]
    assert figures["a class added"] == figures["all rows anew"] > 70


def test_the_simulated_person_labels_by_the_pages_choice(measure):
    figures = measure(measure_labelling, "labels", "--answers=20", "--seeds=1")["macro_f1"]
    assert list(figures) == ["14 chosen", "14 at random", "20 at random"]
    assert min(figures.values()) > 70


def test_the_waits_are_those_of_a_real_process(measure):
    figures = measure(measure_labelling, "waits", "--rows=200", "--answers=5", "--pause=0")
    assert figures["answers"] == 5 and figures["milliseconds_to_next_text"]["p50"] > 0


def test_outsiders_are_a_third_of_the_rows(measure, task):
    (task / "about.json").unlink()
    write_csv(task / "train.csv", many_labels(16, 12))
    write_csv(task / "test.csv", many_labels(16, 3, seed=7))
    figures = measure(scenarios, "none-of-these", "--recipe=fast", "--seeds=1")
    assert figures["test_rows"] == 36 and figures["outside"] > 50
    assert figures["inside"] > 50


def test_unlabelled_texts_are_scored_beside_the_checkpoint(measure):
    figures = measure(scenarios, "no-labels", "--recipe=fast")
    # The descriptions are the classes' own words, which an embedder matches and a random head not.
    assert (figures["unlabelled_rows"], figures["test_rows"]) == (36, 15)
    assert figures["fast"] > 70 > figures["zero_shot"]


def test_the_timings_of_compare_are_what_the_report_draws(efl, measure, embedders, monkeypatch):
    monkeypatch.setattr(time_recipes, "process", lambda *call: {"said": efl(*call[-1])})
    flags = "--recipe=fast", "--rows=6", "--rounds=1", f"--peer={embedders / 'mpnet'}"
    figures = measure(time_recipes, "compare", *flags)
    assert (figures["training_rows"], figures["texts"]) == (24, 6)
    assert list(figures["texts_a_second"]) == ["fast", "setfit"]


def test_one_model_is_scored_and_timed_at_each_effort(efl, measure, embedders, monkeypatch):
    monkeypatch.setattr(time_recipes, "process", lambda *call: {"said": efl(*call[-1])})
    figures = measure(time_recipes, "effort", "--rounds=1", f"--peer={embedders / 'mpnet'}")
    assert figures["texts"] == 15 and figures["chosen"]["accuracy"] > 70
    assert [figures[name]["effort"] for name in ("0", "0.1", "0.3")] == [0, 0.1, 0.3]


def test_setfit_gets_our_rows_and_its_result_stands_beside_ours(efl, task, tmp_path, monkeypatch):
    """SetFit is no dependency, so a stand-in answers by the words of each class."""
    setfit, labels = mock.MagicMock(), sorted(WORDS)
    model = setfit.SetFitModel.from_pretrained.return_value
    model.model_body.get_sentence_embedding_dimension.return_value = 64
    model.predict_proba = lambda texts, **_: [
        [float(not set(text.split()).isdisjoint(WORDS[label].split())) for label in labels]
        for text in texts
    ]
    monkeypatch.setitem(sys.modules, "setfit", setfit)
    monkeypatch.setitem(sys.modules, "datasets", setfit)
    monkeypatch.syspath_prepend(PEERS)
    monkeypatch.setattr(sys, "argv", ["", str(task), "--seeds=1", "-o", str(tmp_path / "results")])
    for _ in range(2):
        runpy.run_path(str(PEERS / "setfit_benchmark.py"), run_name="__main__")
    name, places = locate_one(str(task), None)
    ours = draw(Settings(name, "default"), places).train
    shots = {"text": [r.text for r in ours], "label": [labels.index(r.label) for r in ours]}
    setfit.Dataset.from_dict.assert_called_once_with(shots)
    assert "| tickets | 15 | 100.0 / 100.0 [1] |" in efl("report", tmp_path / "results")


def test_transformers_learns_from_all_rows_beside_us(efl, task, deberta, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(PEERS)
    script = importlib.import_module("transformers_benchmark")
    # Random weights need far more training than a real checkpoint.
    monkeypatch.setattr(script, "EPOCHS", 30)
    monkeypatch.setattr(script, "LEARNING_RATE", 2e-3)
    flags = [str(task), "--k=full", "--seeds=1", f"--model={deberta}", f"-o={tmp_path / 'results'}"]
    script.main("transformers", script.train, "", flags)
    (result,) = read_all(tmp_path / "results")
    assert result.rows == {"train": 36, "evaluation": 15} and result.metrics["accuracy"] > 0.8
    assert "| Fine-tuning in transformers, full data" in efl("report", tmp_path / "results")


def test_an_export_is_timed_beside_its_model(efl, task, tmp_path, capsys):
    efl("train", task / "train.csv", "--recipe=fast", "-o", tmp_path / "model")
    time_export.main([str(tmp_path / "model"), str(task / "test.csv"), "--rows=6", "--rounds=1"])
    figures = json.loads(capsys.readouterr().out)
    assert figures["texts"] == 6 and list(figures["texts_a_second"]) == ["package", "onnx"]
