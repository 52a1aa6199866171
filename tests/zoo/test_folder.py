import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from efl_fairseq import UserError
from efl_fairseq.classifier.loading import load
from efl_fairseq.zoo.checksums import file_checksum, weights_checksum
from efl_fairseq.zoo.folder import ModelFolder, read_weights, write_weights
from efl_fairseq.zoo.resolve import resolve

PAIR = [("my parcel is late", "This example is delivery.")]


def test_a_converted_folder_stands_alone(efl, nli, tmp_path):
    source = shutil.copytree(nli, tmp_path / "source")
    efl("convert", source, "-o", tmp_path / "model")
    shutil.rmtree(source)
    moved = (tmp_path / "model").rename(tmp_path / "moved")
    probabilities, expected = load(moved).predict_proba(PAIR), load(nli).predict_proba(PAIR)
    # On some CPUs the last bit depends on how the weights are aligned in memory.
    assert np.allclose(probabilities, expected, rtol=0, atol=1e-6)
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


def test_weights_have_the_checksum_of_their_fp32_file(nli, tmp_path):
    weights = resolve(nli).weights() | {"scalar": torch.tensor(2.0), "large": torch.rand(300, 300)}
    write_weights(tmp_path / "weights", weights)
    assert weights_checksum(weights) == file_checksum(tmp_path / "weights")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_the_compact_form_halves_what_16_bits_hold_and_changes_no_number(nli, tmp_path, dtype):
    start, tuned = resolve(nli).load(), "heads.entailment.out.weight"
    weights = {name: x.to(dtype).float() for name, x in start.weights.items()}
    weights[tuned] = start.weights[tuned]
    opened, sizes = [], []
    for form in ("fp32", "compact"):
        replace(start, weights=weights).save(tmp_path / form, form)
        opened.append(ModelFolder.open(tmp_path / form))
        sizes.append((tmp_path / form / "model.safetensors").stat().st_size)
        torch.testing.assert_close(opened[-1].weights(), weights, atol=0, rtol=0)
    assert sizes[1] < 0.53 * sizes[0]
    assert read_weights(tmp_path / "compact" / "model.safetensors")[tuned].dtype == torch.float32
    assert opened[0].load().fingerprint == opened[1].load().fingerprint != start.fingerprint


def test_a_trainers_file_of_the_last_release_finds_its_tokenizer(efl, nli, tmp_path):
    start, file = resolve(nli).load(), tmp_path / "checkpoint_best.pt"
    manifest = {name: x for name, x in start.manifest.to_dict().items() if name != "origin"}
    task = {"manifest": manifest, "vocabulary": start.tokenizer.fingerprint()}
    config = {"task": {"data": str(tmp_path / "bin")}}
    torch.save({"model": start.weights, "task_state": task, "cfg": config}, file)
    assert "lacks its tokenizer" in efl.refusal("convert", file, "-o", tmp_path / "model")
    start.tokenizer.save(tmp_path / "bin")
    efl("convert", file, "-o", tmp_path / "model")
    assert resolve(tmp_path / "model").load().fingerprint == start.fingerprint

    for content in (file.read_bytes()[:-500], b"", b"some notes"):
        file.write_bytes(content)
        assert "is damaged, or no checkpoint" in efl.refusal("convert", file, "-o", tmp_path / "x")
