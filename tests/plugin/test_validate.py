"""fairseq-validate, on each kind of model that fairseq trained."""

import json
import shutil

import pytest
from fairseq.logging import progress_bar

from tests.benchmarks.published import write_benchmark
from tests.plugin.rig import Rig, validate
from tests.plugin.test_task import TASKS
from tests.tiny import tickets

METRICS = ("loss", "accuracy", "macro_f1", "matthews")


def test_a_moved_model_whose_starting_point_is_gone(tmp_path, nli, monkeypatch):
    start = shutil.copytree(nli, tmp_path / "start")
    rig = Rig(tmp_path, start, train=tickets(4), valid=tickets(7, seed=1))
    moved = rig.train("--no-save-optimizer-state").rename(tmp_path / "moved")
    shutil.rmtree(start)
    monkeypatch.setenv("EFL_CACHE", str(tmp_path / "empty"))
    assert (moved / "checkpoint_last.pt").stat().st_size < 30_000
    expected = pytest.approx([rig.validation()[name] for name in METRICS], abs=1e-4)
    for path in (moved / "checkpoint_last.pt", moved):
        metrics = validate(rig.bin, path)
        assert [metrics[name] for name in METRICS] == expected


def test_a_shell_recipes_model(efl, tmp_path, nli):
    write_benchmark("trec", tmp_path / "trec", rows_per_class=2)
    out = tmp_path / "out"
    stored = efl("recipe", "trec", tmp_path / "trec", out, "--k", 1, "--epochs", 1, "--model", nli)
    metrics = validate(out / "bin", out / "model" / "checkpoint_last.pt")
    assert metrics["accuracy"] == pytest.approx(json.loads(stored)["accuracy"], abs=1e-4)


def test_each_batch_shows_only_its_running_loss(tmp_path, nli, monkeypatch):
    spec, make = TASKS["regression"]
    rig, shown = Rig(tmp_path, nli, spec, train=make(2, 0), valid=make(4, 1)), []
    model = rig.train("--max-epoch 1")
    monkeypatch.setattr(progress_bar.JsonProgressBar, "log", lambda _, log, step: shown.append(log))
    metrics = validate(rig.bin, model)
    assert metrics["spearman"] == pytest.approx(rig.validation()["spearman"], abs=1e-4)
    assert [{key: type(value) for key, value in log.items()} for log in shown] == [
        {"loss": float}
    ] * 3


def test_a_folder_without_an_encoder_is_refused(tmp_path, nli, capsys):
    with pytest.raises(SystemExit):
        validate(Rig(tmp_path, nli).bin, tmp_path)
    assert "holds no encoder that fairseq trained" in capsys.readouterr().err
