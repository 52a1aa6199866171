import json

import pytest

from efl_fairseq.plugin.binarized import Binarized
from efl_fairseq.zoo import resolve as resolving
from tests.tiny import WORDS, tickets, write_csv


def test_overwriting_spares_a_file_of_the_users(efl, nli, tmp_path):
    data = write_csv(tmp_path / "data.csv", tickets())
    splits = ("--valid", data, "--test", data)
    command = ("binarize", data, *splits, "--model", nli, "-o", tmp_path / "bin")
    efl(*command)
    assert "--overwrite" in efl.refusal(*command)
    efl(*command, "--overwrite")
    (tmp_path / "bin" / "notes.txt").write_text("mine")
    assert "would be lost" in efl.refusal(*command, "--overwrite")
    assert (tmp_path / "bin" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("flags", [(), ("--overwrite",)])
@pytest.mark.parametrize("command", ["binarize", "convert"])
def test_a_folder_that_appears_during_the_download_is_kept(
    efl, nli, tmp_path, monkeypatch, command, flags
):
    data, notes = write_csv(tmp_path / "data.csv", tickets()), tmp_path / "out" / "notes.txt"
    checkpoint = resolving.resolve(nli)

    def download_slowly(name):
        notes.parent.mkdir()
        notes.write_text("mine")
        return checkpoint

    monkeypatch.setattr(resolving, "resolve", download_slowly)
    source = (data, "--model", nli) if command == "binarize" else (nli,)
    assert "Choose another place" in efl.refusal(command, *source, "-o", notes.parent, *flags)
    assert notes.read_text() == "mine"


def test_a_task_folders_about_file_gives_the_descriptions(efl, nli, tmp_path):
    data, about = write_csv(tmp_path / "train.csv", tickets()), tmp_path / "about.json"
    described = {label: f"It is about {label}." for label in WORDS}
    about.write_text(json.dumps({"descriptions": described, "multi_label": False}))
    efl("binarize", data, "--descriptions", about, "--model", nli, "-o", tmp_path / "bin")
    spec = Binarized(tmp_path / "bin").spec
    assert dict(zip(spec.labels, spec.descriptions, strict=True)) == described
