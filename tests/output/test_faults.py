"""A damaged model, a full disk or input past a limit gets a line or two and status 2."""

import json
import resource
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from efl_fairseq.corpus.examples import Example
from tests.tiny import tickets, write_csv

FIRST_VERSION = Path(__file__).parents[1] / "promises" / "v1" / "model"


def refused(efl, *words):
    with pytest.raises(SystemExit) as stop:
        efl(*words)
    lines = efl.capsys.readouterr().err.splitlines()
    assert stop.value.code == 2 and len(lines[-1]) < 400
    return lines[-1]


@pytest.mark.parametrize("byte", [b"\0", b"\xff"])
def test_any_file_of_a_model_with_half_of_it_lost(efl, model, heldout, tmp_path, byte):
    copy = shutil.copytree(model, tmp_path / "model")
    files = [path for path in copy.rglob("*.*") if path.name != "README.md"]
    assert len(files) > 6
    for path in files:
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2].ljust(len(whole), byte))
        assert "damaged" in refused(efl, "predict", copy, heldout), path
        path.write_bytes(whole)


def test_one_parts_tokenizer_over_anothers(efl, model, heldout, tmp_path):
    parts = shutil.copytree(model, tmp_path / "model") / "parts"
    shutil.copy(parts / "entailment" / "tokenizer.json", parts / "embedder0")
    assert "tokenizer.json is damaged" in refused(efl, "predict", parts.parent, heldout)


@pytest.mark.parametrize(
    ("is_old", "group", "key", "value"),
    [
        (False, "calibration", "temperature", 0),
        (False, "spec", "labels", ["a", "b", "c"]),
        (False, "frozen", "effort", "1"),
        (True, "calibration", "temperature", 0),
        (True, "blend", "weight", "0.5"),
        (True, "encoder", "attention_heads", 5),
        (True, "encoder", "layers", 1),
        (True, "encoder", "family", "other"),
        (True, "encoder", "dropout", 7),
        (True, "spec", "kind", "other"),
    ],
)
def test_an_edited_record(efl, model, heldout, tmp_path, is_old, group, key, value):
    record = shutil.copytree(FIRST_VERSION if is_old else model, tmp_path / "model") / "efl.json"
    body = json.loads(record.read_text())
    assert body[group][key] != value
    body[group][key] = value
    record.write_text(json.dumps(body))
    assert "damaged" in refused(efl, "predict", record.parent, heldout)
    record.write_text("[" * 100_000)
    assert "damaged" in refused(efl, "predict", record.parent, heldout)


@contextmanager
def file_size_limit(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_names_the_output_and_leaves_nothing(efl, model, heldout, tmp_path):
    out = tmp_path / "out"
    for name, words in {
        "a.xlsx": ("predict", model, heldout, "-o"),
        "a.png": ("evaluate", model, heldout, "--plot"),
        "hf": ("export", FIRST_VERSION.with_name("student"), "--to", "hf", "-o"),
    }.items():
        with file_size_limit(1024):
            line = refused(efl, *words, out / name)
        assert line == f"error: {out / name}: File too large." and not out.exists()


def test_long_texts_cost_what_is_read_of_them(efl, tmp_path):
    (tmp_path / "in.txt").write_text(("my parcel is late " * 54_000 + "\n") * 10)
    start = time.process_time()
    assert len(efl.lines("predict", FIRST_VERSION, tmp_path / "in.txt")) == 10
    assert time.process_time() - start < 10


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--epochs", "1" * 23, "--max-minutes", 0.1), "the limit is"),
        (("--describe", "x" * 500_000 + "=It is so."), "500,000 characters"),
        (("--learning-rate", 3e5, "--embedder", "none"), "Training diverged"),
    ],
    ids=["epochs", "label", "divergence"],
)
def test_training_that_cannot_work(efl, nli, heldout, tmp_path, options, cause):
    assert cause in refused(efl, "train", heldout, "-o", tmp_path / "m", "--model", nli, *options)
    assert not (tmp_path / "m").exists()


def test_thousands_of_labels_in_too_little_time_get_a_warning(efl, nli, tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("efl_fairseq.training.learner.Learner.train", stop)
    monkeypatch.setattr("efl_fairseq.training.time_estimate.matrix_rate", lambda *_: 5e10)
    rows = [Example(f"{row.text} {n}", f"c{n // 2}") for n, row in enumerate(tickets(3266))]
    data = write_csv(tmp_path / "a.csv", rows)
    options = ("--model", nli, "--recipe", "blend", "--max-minutes", 0.2)
    with pytest.raises(SystemExit):
        efl("train", data, "-o", tmp_path / "m", *options)
    assert "longer than the time allowed" in efl.capsys.readouterr().err
