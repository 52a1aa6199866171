"""A damaged model, a full disk or input past a limit gets a line or two and status 2."""

import json
import resource
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from efl_fairseq.classifier.classifier import Classifier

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
    ("command", "flag", "name"), [("predict", "-o", "a.csv"), ("evaluate", "--plot", "a.svg")]
)
def test_an_output_is_private_replaces_no_newcomer_and_clears_a_killed_runs_copy(
    efl, model, heldout, tmp_path, monkeypatch, command, flag, name
):
    out, scores = tmp_path / "out" / name, Classifier.scores
    (out.parent / f".{name}.0123abcd.partial").mkdir(parents=True)
    (out.parent / f".{name}.0123abcd.partial" / "new").write_text("rows")
    heldout.chmod(0o600)

    def scores_while_a_file_appears(*args, **options):
        out.write_text("mine")
        return scores(*args, **options)

    monkeypatch.setattr(Classifier, "scores", scores_while_a_file_appears)
    ours = out.with_stem("a-2")
    assert str(ours) in refused(efl, command, model, heldout, flag, out)
    assert set(out.parent.iterdir()) == {out, ours} and out.read_text() == "mine"
    assert "billing" in ours.read_text() and ours.stat().st_mode & 0o777 == 0o600


def test_an_output_that_excel_has_open_is_refused_first(
    efl, model, heldout, tmp_path, no_scoring, monkeypatch
):
    out, usual_open = tmp_path / "a.xlsx", Path.open
    out.write_text("mine")

    def open_as_on_windows(path, *args, **options):
        if path == out:
            raise PermissionError
        return usual_open(path, *args, **options)

    monkeypatch.setattr("efl_fairseq.files.WINDOWS", True)
    monkeypatch.setattr(Path, "open", open_as_on_windows)
    assert "open in another" in refused(efl, "predict", model, heldout, "-o", out, "--overwrite")
