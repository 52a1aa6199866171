"""What is fetched from the Hub, and what happens when it cannot answer."""

import json
import shutil

import pytest
from huggingface_hub import constants, hf_hub_download

from efl_fairseq import UserError
from efl_fairseq.classifier.parts.opening import open_part
from efl_fairseq.zoo import names
from efl_fairseq.zoo.manifest import Origin
from efl_fairseq.zoo.resolve import resolve, short_name
from tests.mock_hub import Refusal
from tests.zoo.sentence_files import as_sentence_encoder

NAME, POOLING = "owner/encoder", "1_Pooling/config.json"


@pytest.fixture
def source(embedders, tmp_path):
    cls = {"pooling_mode_cls_token": True}
    folder = as_sentence_encoder(embedders / "bert", tmp_path / "source", pooling=cls)
    (folder / "README.md").write_text("---\nlicense: mit\n---\n")
    return folder


def test_a_mistyped_checkpoint_file_is_not_looked_for_on_the_hub(mock_hub):
    with pytest.raises(UserError, match="There is no model at run/checkpoint_bset"):
        resolve("run/checkpoint_bset.pt")


def test_a_folder_under_the_home_sign_is_recorded_without_its_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "client" / "encoder").mkdir(parents=True)
    assert short_name("~/client/encoder") == "encoder"


def pool_by(folder, mode):
    (folder / POOLING).write_text(
        json.dumps({"word_embedding_dimension": 48, "pooling_mode": mode})
    )


def pooling_of(name):
    return resolve(name).manifest.reading.pooling


@pytest.mark.parametrize(
    ("file", "status"), [(POOLING, 503), ("modules.json", 429), ("model.safetensors", 403)]
)
def test_a_failed_request_is_not_taken_for_a_missing_file(mock_hub, source, file, status):
    mock_hub.add(NAME, source)
    mock_hub.fail(file, status)
    with pytest.raises(UserError, match="could not be downloaded"):
        resolve(NAME)
    mock_hub.failures.clear()
    assert pooling_of(NAME) == "cls"


def test_a_mirror_that_gives_a_bare_404_for_a_missing_file_serves(mock_hub, source):
    mock_hub.add(NAME, source)
    mock_hub.fail("efl.json", 404)
    assert resolve(NAME).manifest.origin.name == NAME


def test_a_partial_copy_is_not_converted_offline(mock_hub, source, monkeypatch):
    mock_hub.add(NAME, source)
    for file in ("config.json", "model.safetensors", "tokenizer.json"):
        hf_hub_download(NAME, file)
    with monkeypatch.context() as offline, pytest.raises(UserError, match="Connect once"):
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        resolve(NAME)
    assert pooling_of(NAME) == "cls"


def test_a_name_follows_the_hub_unless_it_is_pinned_or_has_a_revision(
    mock_hub, source, monkeypatch
):
    first = mock_hub.add(NAME, source)
    assert resolve(NAME).manifest.origin == Origin(NAME, first, "mit")
    pool_by(source, "mean")
    second = mock_hub.add(NAME, source)
    assert (pooling_of(NAME), pooling_of(f"{NAME}@{first}")) == ("mean", "cls")
    with pytest.raises(UserError, match="no such revision"):
        resolve(f"{NAME}@nothing")

    monkeypatch.setitem(names.NAMED, "tiny", NAME)
    monkeypatch.setitem(names.PINNED, NAME, first)
    mock_hub.requests.clear()
    assert pooling_of("tiny") == "cls" and not mock_hub.requests
    assert resolve("tiny@main").manifest.origin.revision == second


def test_a_library_part_takes_a_revision_and_records_it(mock_hub, source):
    pool_by(source, "max")
    first = mock_hub.add(NAME, source)
    pool_by(source, "mean")
    mock_hub.add(NAME, source)
    assert open_part(f"{NAME}@{first}", "embedder").origin == Origin(NAME, first, "mit")


def test_a_conversion_serves_offline_after_the_download_is_deleted(mock_hub, source, monkeypatch):
    mock_hub.add(NAME, source)
    kept = resolve(NAME).path
    shutil.rmtree(constants.HF_HUB_CACHE)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert resolve(NAME).path == kept


def test_only_one_copy_of_the_weights_is_fetched_and_no_code(mock_hub, source):
    unwanted = (
        "pytorch_model.bin",
        "modeling.py",
        "onnx/model.onnx",
        "checkpoint-9/model.safetensors",
    )
    for name in unwanted:
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_text(name)
    mock_hub.add(NAME, source)
    resolve(NAME)
    assert not [path for path in mock_hub.requests if path.endswith(unwanted)]


def test_a_gated_model_asks_for_a_login(mock_hub, source, monkeypatch):
    def refuse(*request):
        raise Refusal(403, "GatedRepo")

    monkeypatch.setattr(mock_hub, "answer", refuse)
    with pytest.raises(UserError, match=r"gated model.*hf auth login"):
        resolve("roberta.base")


def test_an_edit_in_a_subfolder_is_converted_again(source):
    assert pooling_of(source) == "cls"
    pool_by(source, "mean")
    assert pooling_of(source) == "mean"
