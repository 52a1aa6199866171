"""A model can be handed on, slim or through the Hub, and takes along only what it should."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import ModelCard, constants

from efl_fairseq import EntailmentClassifier, UserError
from efl_fairseq.classifier.loading import load
from efl_fairseq.classifier.storing import push_to_hub
from efl_fairseq.zoo.checksums import ModelRecord, write_record
from efl_fairseq.zoo.folder import ModelFolder, read_weights
from efl_fairseq.zoo.names import NAMED
from efl_fairseq.zoo.resolve import resolve
from tests.tiny import tickets, write_csv, write_deberta

NLI, EMBEDDER, PUSHED = "acme/nli", "acme/embedder", "me/tickets"
ROWS, TEXTS = tickets(), [row.text for row in tickets(2, seed=9)]
WEIGHTS = "model.safetensors"


@pytest.fixture(scope="module")
def checkpoints(embedders, tmp_path_factory):
    """Like the real ones, the entailment models have 16-bit weights. DistilBERT is not packed."""
    root = tmp_path_factory.mktemp("published")
    write_deberta(root / "nli").half().save_pretrained(root / "nli")
    (root / "nli" / "README.md").write_text("---\nlicense: mit\n---\n")
    shutil.copytree(embedders / "bert", root / "embedder")
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        root / "embedder", model_input_names=["input_ids", "attention_mask"]
    )
    config = transformers.DistilBertConfig(
        vocab_size=len(tokenizer), dim=32, n_layers=2, n_heads=2, hidden_dim=32
    )
    config.id2label = {0: "entailment", 1: "not_entailment"}
    config.label2id = {"entailment": 0, "not_entailment": 1}
    transformers.DistilBertForSequenceClassification(config).half().save_pretrained(root / "distil")
    tokenizer.save_pretrained(root / "distil")
    return root


@pytest.fixture
def hub(mock_hub, checkpoints):
    for folder in checkpoints.iterdir():
        mock_hub.add(f"acme/{folder.name}", folder)
    return mock_hub


@pytest.fixture
def train(efl, hub, tmp_path):
    def run(*options, recipe="instant", start=NLI, embedder=EMBEDDER):
        data = write_csv(tmp_path / "rows.csv", ROWS)
        parts = ("--model", start, "--embedder", embedder, "--recipe", recipe)
        efl("train", data, "-o", tmp_path / "model", *parts, *options)
        return tmp_path / "model"

    return run


def as_on_another_machine():
    for cache in (os.environ["EFL_CACHE"], constants.HF_HUB_CACHE):
        shutil.rmtree(cache, ignore_errors=True)


def answers(model):
    return load(model, device="cpu", precision="fp32").predict_proba(TEXTS)


def assert_same(model, expected):
    # On some CPUs the last bit depends on how the weights are aligned in memory.
    np.testing.assert_allclose(answers(model), expected, atol=1e-5)


def contents(folder):
    files = [file for file in folder.rglob("*") if file.is_file()]
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def size(folder):
    return sum(map(len, contents(folder).values()))


def assert_no_paths(folder):
    places = [str(folder.parent.parent), str(Path.cwd()), "site-packages"]
    for name, content in contents(folder).items():
        assert not [place for place in places if place.encode() in content], name


@pytest.mark.parametrize(("start", "embedder"), [(NLI, EMBEDDER), ("acme/distil", "acme/distil")])
def test_both_forms_give_the_same_answers(efl, hub, train, checkpoints, tmp_path, start, embedder):
    model, slim, whole = (
        train(start=start, embedder=embedder),
        tmp_path / "slim",
        tmp_path / "whole",
    )
    assert_no_paths(model)
    expected, published = answers(model), checkpoints / start.partition("/")[2] / WEIGHTS
    assert (model / "parts/entailment" / WEIGHTS).stat().st_size < 1.1 * published.stat().st_size
    efl("convert", model, "-o", slim, "--slim")
    assert not any(read_weights(file) for file in slim.glob(f"parts/*/{WEIGHTS}"))
    assert not list(slim.rglob("tokenizer*")) and size(slim) < size(model) / 4

    hub.add(start, checkpoints / "embedder")  # Its makers publish something else under that name.
    as_on_another_machine()
    assert_same(slim, expected)
    assert load(slim).rows == load(model).rows
    efl("convert", slim, "-o", whole)

    as_on_another_machine()
    hub.fail("")
    assert_same(whole, expected)
    with pytest.raises(UserError, match=start):
        load(slim)


@pytest.mark.parametrize("start", [NLI, "acme/distil"])
def test_a_slim_model_refuses_other_weights_than_it_was_made_with(hub, train, start):
    model, files = train("--slim", start=start), hub.repositories[start].files
    files[WEIGHTS] = files[WEIGHTS][:-200] + bytes(200)
    as_on_another_machine()
    with pytest.raises(UserError, match=f"{start}@[0-9a-f]{{40}} differs"):
        load(model)


def test_a_model_of_the_last_release_can_be_made_slim_by_its_zoo_names(embedders, tmp_path):
    start = resolve("e5.base").load()
    about = {"converted_from": NAMED["e5.base"]}
    replace(start, manifest=replace(start.manifest, about=about)).save(tmp_path / "old")
    record = ModelRecord.read(tmp_path / "old")
    old = {name: x for name, x in record.body.items() if name not in ("origin", "borrowed")}
    write_record(tmp_path / "old", old, record.files)

    ModelFolder.open(tmp_path / "old").load().save(tmp_path / "slim", "slim")
    assert not read_weights(tmp_path / "slim" / WEIGHTS)
    assert ModelFolder.open(tmp_path / "slim").load().fingerprint == start.fingerprint


def test_a_part_from_a_local_folder_stays_in_a_slim_model(efl, hub, train, checkpoints):
    model = train("--slim", start=checkpoints / "nli")
    assert "nli is stored whole" in efl.err
    assert read_weights(model / "parts/entailment" / WEIGHTS)
    assert not read_weights(model / "parts/embedder0" / WEIGHTS)


def test_a_tuned_model_keeps_only_what_changed_and_no_trace_of_its_maker(efl, hub, train, tmp_path):
    model = train("--epochs", "1", "--learning-rate", "1e-3", recipe="blend")
    assert "done training" in (model / "train.log").read_text()
    assert_no_paths(model)

    efl("convert", model, "-o", tmp_path / "slim", "--slim", "--no-keep-rows")
    stored = read_weights(tmp_path / "slim" / WEIGHTS)
    assert "heads.entailment.out.weight" in stored
    assert "encoder.embeddings.tokens.weight" not in stored
    weights = [ModelFolder.open(folder).weights() for folder in (model, tmp_path / "slim")]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert_same(tmp_path / "slim", answers(model))
    assert ROWS[0].digest().encode() in contents(model)["embedder/efl.json"]
    assert_no_rows(contents(tmp_path / "slim"))


def assert_no_rows(files):
    traces = [trace.encode() for row in ROWS for trace in (row.text, row.digest())]
    for name, content in files.items():
        assert not [trace for trace in traces if trace in content], name


def test_a_pushed_model_is_private_has_no_rows_and_loads_by_name(efl, hub, train, tmp_path):
    model = train()
    assert f"{hub.url}/{PUSHED}" in efl("push", model, PUSHED)
    repository = hub.repositories[PUSHED]
    assert repository.private and sum(map(len, repository.files.values())) < size(model) / 4
    assert_no_rows(repository.files)
    first = repository.head

    as_on_another_machine()
    expected, data = answers(model), tmp_path / "rows.csv"
    assert efl("predict", PUSHED, data) == efl("predict", model, data)
    assert json.loads(efl("evaluate", PUSHED, data, "--json"))["rows"] == len(ROWS)
    assert "the same label" in efl("export", PUSHED, "--to", "hf", "-o", tmp_path / "exported")
    estimator = EntailmentClassifier.load(PUSHED, precision="fp32")
    np.testing.assert_allclose(estimator.predict_proba(TEXTS), expected, atol=1e-5)

    other = EntailmentClassifier(recipe="fast", embedder=EMBEDDER).fit(TEXTS, [0, 1] * 3)
    other.push_to_hub(PUSHED)
    assert load(PUSHED).labels == ("0", "1")
    assert not [name for name in repository.files if "entailment" in name]
    assert_same(f"{PUSHED}@{first}", expected)
    hub.fail("")
    assert load(PUSHED).labels == ("0", "1"), "What was downloaded works offline."


def test_no_digest_of_a_corrected_row_is_pushed(hub, train):
    model = load(train())
    noted = {name: [ROWS[0].digest()] for name in ("corrections", "unmeasured")}
    model.scorer.parts["embedder0"].checkpoint.manifest.about.update(noted)
    push_to_hub(model.noting(**noted), PUSHED)
    assert_no_rows(hub.repositories[PUSHED].files)


def test_a_model_that_was_pushed_with_its_rows_can_be_continued(efl, hub, train, tmp_path):
    model, more = train(), write_csv(tmp_path / "more.csv", tickets(2, ("login",), seed=5))
    efl("push", model, PUSHED, "--keep-rows", "--public")
    assert not hub.repositories[PUSHED].private
    as_on_another_machine()
    efl("train", more, "-o", tmp_path / "more", "--model", PUSHED)
    continued = load(tmp_path / "more")
    assert len(continued.rows) == len(ROWS) + 2 and continued.labels == load(model).labels
    assert len(load(PUSHED, descriptions={"login": "It was great"}).rows) == len(ROWS)

    assert "is public" in efl.refusal("push", model, PUSHED)
    efl("push", model, PUSHED, "--public")
    assert "stay in the history" in efl.err and "rows.jsonl" not in hub.repositories[PUSHED].files
    assert "lacks the rows" in efl.refusal("train", more, "-o", tmp_path / "x", "--model", PUSHED)


def test_a_push_that_cannot_work_says_why_and_changes_nothing(efl, hub, train, monkeypatch):
    model, before = train("--no-keep-rows"), hub.repositories[NLI].head
    assert "no model of ours" in efl.refusal("push", model, NLI, "--public")
    assert "USER/NAME" in efl.refusal("push", model, "my model/of/tickets")
    assert "lacks its training rows" in efl.refusal("push", model, PUSHED, "--keep-rows")
    assert "no trained model" in efl.refusal("push", NLI, PUSHED)
    monkeypatch.delenv("HF_TOKEN")
    assert "hf auth login" in efl.refusal("push", model, PUSHED)
    assert hub.repositories[NLI].head == before and PUSHED not in hub.repositories


def test_a_hub_that_cannot_be_asked_is_not_taken_to_lack_the_model(efl, hub, train, tmp_path):
    efl("push", train(), PUSHED, "--keep-rows")
    hub.fail("efl.json")
    refusal = efl.refusal("train", tmp_path / "rows.csv", "-o", tmp_path / "x", "--model", PUSHED)
    assert PUSHED in refusal and not (tmp_path / "x").exists()


def test_the_card_is_for_people(efl, hub, train):
    efl("push", model := train("--describe", "login=It was great"), PUSHED)
    card = ModelCard(hub.repositories[PUSHED].files["README.md"].decode())
    assert card.data.base_model == [EMBEDDER, NLI]
    estimate, commit = load(model).about["estimate"], hub.repositories[NLI].head
    for words in (
        "This model gives each text one of the labels below. It learnt from 12 rows.",
        f"efl predict {PUSHED} texts.csv",
        "| login | It was great |",
        f"Accuracy on new texts is likely {int(100 * estimate['low'])}% to",
        f"| {NLI} at {commit[:7]} | mit |",
    ):
        assert words in card.text
    assert "{" not in card.text and "labels: " not in card.text
    exec(card.text.split("```python")[1].split("```")[0], program := {})
    assert list(program["model"].classes_) == ["billing", "delivery", "login"]
