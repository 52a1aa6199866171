import json
import shutil

import numpy as np
import pytest

from efl_fairseq import UserError
from efl_fairseq.classifier.loading import load

PAIR = [("my parcel is late", "This example is delivery.")]


def test_a_converted_folder_stands_alone(efl, nli, tmp_path):
    source = shutil.copytree(nli, tmp_path / "source")
    efl("convert", source, "-o", tmp_path / "model")
    shutil.rmtree(source)
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    found, expected = load(moved).predict_proba(PAIR), load(nli).predict_proba(PAIR)
    # On some CPUs the last bit depends on how the weights are aligned in memory.
    assert np.allclose(found, expected, rtol=0, atol=1e-6)
    assert {file.suffix for file in moved.iterdir()} == {".json", ".md", ".safetensors"}


def test_only_a_model_is_replaced_and_only_when_asked(efl, nli, tmp_path):
    model = tmp_path / "model"
    efl("convert", nli, "-o", model)
    assert "--overwrite" in efl.refusal("convert", nli, "-o", model)
    efl("convert", nli, "-o", model, "--overwrite")
    (model / "notes.txt").write_text("mine")
    assert "would be lost" in efl.refusal("convert", nli, "-o", model, "--overwrite")
    assert "not a model folder" in efl.refusal("convert", nli, "-o", tmp_path, "--overwrite")
    assert (model / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        (
            "efl.json",
            lambda data: json.dumps(json.loads(data) | {"version": 99}).encode(),
            "Upgrade",
        ),
        ("efl.json", lambda data: data[:50], "damaged"),
        ("model.safetensors", lambda data: data[:-100], "model.safetensors is damaged"),
        ("tokenizer.json", lambda data: data[:100], "tokenizer.* is damaged"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(efl, nli, tmp_path, file, change, message):
    efl("convert", nli, "-o", tmp_path / "model")
    path = tmp_path / "model" / file
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(UserError, match=message):
        load(tmp_path / "model")
