"""What was stored in each released format still opens, with the same answers.

The files in `v1/`, `v2/`, `v3/` and `pickles/` hold random weights and made-up rows. Never write
them anew: a new format version gets a folder of its own. `answers.json` has what the release that
wrote each model answered in fp32.
"""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from efl_fairseq import EntailmentClassifier
from efl_fairseq.benchmarks.results import find_result, read_all
from efl_fairseq.classifier.loading import load
from efl_fairseq.classifier.storing import save
from efl_fairseq.errors import UserError
from efl_fairseq.export import report
from efl_fairseq.plugin.binarized import Binarized
from efl_fairseq.training.hyperparameters import Hyperparameters, command_line
from efl_fairseq.training.job import run_fairseq
from efl_fairseq.zoo.folder import ModelFolder

V1 = Path(__file__).with_name("v1")
V2, V3 = V1.with_name("v2"), V1.with_name("v3")
TEXTS = (V1 / "texts.txt").read_text().splitlines()
PAIRS = list(zip(TEXTS, TEXTS[1:] + TEXTS[:1], strict=True))
V2_ANSWERS = json.loads((V2 / "answers.json").read_text())
V3_ANSWERS = json.loads((V3 / "answers.json").read_text())


def stored(name, folder=V1):
    return [json.loads(line) for line in (folder / name).read_text().splitlines()]


@pytest.mark.parametrize("name", ["model", "student", "multilabel"])
def test_a_model_gives_the_same_answers(efl, name):
    expected = stored(f"{name}.jsonl")
    answers = efl.lines("predict", V1 / name, V1 / "texts.txt")
    for row, old in zip(answers, expected, strict=True):
        assert row["label"] == old["label"] and row.keys() >= old.keys()
        assert row["scores"] == pytest.approx(old["scores"], abs=1e-4)
    assert list(EntailmentClassifier.load(V1 / name).predict(TEXTS)) == [
        r["label"] for r in expected
    ]


@pytest.mark.parametrize("name", ["default", "multilabel", "blend"])
def test_a_version_2_model_gives_the_same_answers_and_keeps_its_rows(efl, name):
    answers = efl.lines("predict", V2 / name, V1 / "texts.txt", "--explain")
    for row, old in zip(answers, stored(f"{name}.jsonl", V2), strict=True):
        assert (row["label"], row["label_status"]) == (old["label"], old["label_status"])
        assert row["scores"] == pytest.approx(old["scores"], abs=1e-3)
        assert row["similar"][0]["text"] == old["similar"][0]["text"]


def assert_same_answers(model, expected, texts=TEXTS):
    for label, old in zip(model.predict(texts), expected["labels"], strict=True):
        assert label == pytest.approx(old, abs=1e-4)
    if "probabilities" in expected:
        np.testing.assert_allclose(model.predict_proba(texts), expected["probabilities"], atol=1e-4)


@pytest.mark.parametrize("name", ["regression", "pairs", "none", "deberta", "paper"])
def test_each_kind_of_version_2_model_opens_whole_and_can_be_saved_again(name, tmp_path):
    model, expected = load(V2 / name, device="cpu", precision="fp32"), V2_ANSWERS[name]
    save(model, tmp_path / "again")
    again = load(tmp_path / "again", device="cpu", precision="fp32")
    for opened in (model, again):
        assert_same_answers(opened, expected, PAIRS if name == "pairs" else TEXTS)
        assert (len(opened.rows) if opened.rows else None) == expected["rows"]
        assert opened.trained_on == model.trained_on != frozenset()


def test_a_whole_version_3_model_opens_with_its_answers_and_its_rows_weights():
    model = load(V3 / "default", device="cpu", precision="fp32")
    assert_same_answers(model, V3_ANSWERS["default"])
    assert [row.weight for row in model.rows] == [2] + [1] * 17


@pytest.mark.parametrize("name", ["slim", "multilabel", "blend"])
def test_a_slim_model_still_finds_its_weights_in_the_published_checkpoints(mock_hub, name):
    """A change to how checkpoints are converted would break this, and every slim model with it."""
    published = {
        "example/tiny-deberta": V2 / "deberta" / "parts" / "entailment",
        "example/tiny-bert": V3 / "tiny-bert",
    }
    for repository, commit in V3_ANSWERS["commits"].items():
        mock_hub.add(repository, published[repository])
        mock_hub.repositories[repository].commits[commit] = mock_hub.repositories[repository].files
    model = load(V3 / name, device="cpu", precision="fp32")
    assert_same_answers(model, V3_ANSWERS[name])
    assert len(model.rows) == V3_ANSWERS[name]["rows"]


@pytest.mark.parametrize("name", ["v2-classifier.pickle", "v2-regressor.pickle"])
def test_a_version_2_pickle_gives_the_same_answers_and_pickles_again(name):
    model = pickle.loads((V1.with_name("pickles") / name).read_bytes())
    assert_same_answers(model, V2_ANSWERS[name])
    assert_same_answers(pickle.loads(pickle.dumps(model)), V2_ANSWERS[name])
    assert model.get_params()["embedder"] == "tiny-embedder" and model.estimate_["rows"] == 18


def test_a_stored_fairseq_run_trains_further(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(V2 / "default" / "parts" / "entailment", "tiny-nli")
    shutil.copytree(V2 / "paper", "paper")
    options = (
        "--user-dir efl_fairseq --task entailment_fewshot --criterion entailment_fewshot --cpu "
        "--arch efl_roberta --optimizer adam --lr 1e-2 --batch-size 4 --max-epoch 5 "
        "--pretrained tiny-nli --save-dir paper"
    )
    run_fairseq([str(V1 / "bin"), *options.split()], tmp_path / "log")
    before, after = load(V2 / "paper"), load(tmp_path / "paper")
    assert (before.about["epochs"], after.about["epochs"]) == (4, 5)
    assert after.predict(TEXTS)[4] == before.predict(TEXTS)[4]


def test_a_stored_export_is_read_and_recognised(efl, tmp_path):
    record = report.FORMAT.read(V2 / "exported" / "export.json")
    assert record["labels"] == ["billing", "delivery"] and record["agreement"]["same_label"] == 1
    place = shutil.copytree(V2 / "exported", tmp_path / "exported")
    assert "already an export" in efl.refusal("export", V2 / "paper", "--to", "hf", "-o", place)
    efl("export", V2 / "paper", "--to", "hf", "-o", place, "--overwrite")
    assert report.FORMAT.read(place / "export.json")["to"] == "hf"


def test_a_pickled_estimator_gives_the_same_answers():
    model = pickle.loads((V1.with_name("pickles") / "v1.pickle").read_bytes())
    assert list(model.predict(TEXTS)) == [row["label"] for row in stored("student.jsonl")]
    assert model.get_params()["none_of_these"] is False


@pytest.mark.parametrize("folder", [V2, V3], ids=["2", "3"])
def test_a_later_result_keeps_its_figures_and_is_found_again(folder):
    (result,), (file,) = read_all(folder / "results"), (folder / "results").iterdir()
    assert result.metrics["accuracy"] == json.loads(file.read_text())["accuracy"]
    assert (
        find_result(file.parent, result.settings) == result and result.settings.recipe_version == 2
    )


def test_binarized_data_holds_the_same_rows_and_trains(tmp_path):
    data = Binarized(V1 / "bin")
    split = data.split("train")
    assert data.rows == {"train": 12, "valid": 3}
    assert data.spec.labels == ("billing", "delivery", "login")
    for index, row in enumerate(stored("bin/train.jsonl")):
        assert (split.examples[index].text, split.examples[index].label) == (
            row["text"],
            row["label"],
        )
        assert split.ids(index)[0] == data.tokenizer.encode([row["text"]])[0]
    places = V1 / "bin", tmp_path / "model", str(V1 / "model")
    run_fairseq(
        command_line(*places, Hyperparameters(epochs=1).options(), seed=1, gpu=False),
        tmp_path / "log",
    )
    assert ModelFolder.open(tmp_path / "model").manifest.spec == data.spec


def test_a_result_keeps_its_figures_and_is_found_again(efl, tmp_path):
    (result,), (file,) = read_all(V1 / "results"), (V1 / "results").iterdir()
    assert result.metrics["accuracy"] == 0.7725 and result.rows == {"train": 32, "evaluation": 400}
    assert find_result(file.parent, result.settings) == result, "A sweep would run it again."
    efl("report", shutil.copytree(V1 / "results", tmp_path / "results"))
    assert "77.2 [1 × 400]" in (tmp_path / "results" / "README.md").read_text()


@pytest.mark.parametrize(
    ("folder", "pattern", "reader"),
    [
        ("model", "efl.json", ModelFolder.open),
        ("model", "embedder/efl.json", lambda path: ModelFolder.open(path).embedder()),
        ("bin", "data.json", Binarized),
        ("results", "*.json", read_all),
    ],
)
def test_a_newer_version_is_refused(tmp_path, folder, pattern, reader):
    (file,) = shutil.copytree(V1 / folder, tmp_path / folder).glob(pattern)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 99}))
    with pytest.raises(UserError, match=r"format version 99.*Upgrade efl-fairseq"):
        reader(tmp_path / folder)
