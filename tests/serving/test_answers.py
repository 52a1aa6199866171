"""The routes give `efl predict`'s answers, in the shapes that existing clients expect."""

import re
from dataclasses import replace

import numpy as np
import pytest
from huggingface_hub import InferenceClient

from efl_fairseq.classifier.fit_rows import fit_frozen
from efl_fairseq.classifier.loading import load
from efl_fairseq.classifier.parts.opening import open_part
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from tests.serving.conftest import STORED
from tests.tiny import ticket_spec, tickets

TEXTS = [row.text for row in tickets(3, seed=9)]


@pytest.fixture(scope="module")
def parts(nli):
    starts = {"entailment": nli, "embedder": "mpnet.base"}
    return {r: open_part(str(s), r, "cpu", "fp32") for r, s in starts.items()}


def scores(entries):
    return {entry["label"]: entry["score"] for entry in entries}


@pytest.mark.parametrize("name", ["model", "student", "multilabel"])
def test_classify_gives_the_rows_of_predict(efl, serve, name):
    expected = efl.lines("predict", STORED / name, STORED / "texts.txt", "--threshold", 0.4)
    client = serve(STORED / name, threshold=0.4)
    answers = client.post("/classify", json={"inputs": [row["text"] for row in expected]}).json()
    for row, reference in zip(answers, expected, strict=True):
        assert row.keys() == reference.keys() - {"text"}
        assert (row["label"], row["label_status"]) == (
            reference["label"],
            reference["label_status"],
        )
        assert row["scores"] == pytest.approx(reference["scores"], abs=1e-5)


def test_a_cascade_keeps_its_none_of_these_and_its_long_texts(serve, parts):
    model = fit_frozen(parts, tickets(6), ticket_spec(), none_of_these=True, effort=0.5)
    texts = [*TEXTS, "It was great", "", "late parcel " * 400]
    expected, client = model.answer([Example(text) for text in texts]), serve(model)
    assert {answer.status for answer in expected} == {"ok", "none", "empty"}
    for text, reference in zip(texts, expected, strict=True):
        row = client.post("/classify", json={"inputs": text}).json()
        assert (row["label"], row["label_status"]) == (reference.label, reference.status)
        (entries,) = client.post("/predict", json={"inputs": [[text]]}).json()
        assert scores(entries) == row["scores"]
        assert all(entry.get("label_status", "ok") == reference.status for entry in entries)
        if text:
            assert [*row["scores"].values()] == pytest.approx(reference.probabilities, abs=1e-4)


def test_the_hugging_face_client_classifies(client, classifier):
    remote, (expected,) = InferenceClient(str(client.base_url)), classifier.predict_proba(TEXTS[:1])
    answers = remote.text_classification(TEXTS[0], top_k=2)
    assert [one.label for one in answers] == [
        classifier.labels[i] for i in (-expected).argsort()[:2]
    ]
    assert answers[0].score == pytest.approx(expected.max(), abs=1e-5)
    logits = remote.text_classification(TEXTS[0], function_to_apply="none")
    powers = np.exp([one.score for one in logits])
    assert powers / powers.sum() == pytest.approx(np.sort(expected)[::-1], abs=1e-5)
    assert client.get("/health").status_code == 200


@pytest.mark.parametrize("kind", ["classification", "multilabel"])
def test_the_hugging_face_client_brings_its_own_labels(serve, parts, nli, kind):
    remote = InferenceClient(str(serve(fit_frozen(parts, tickets(), ticket_spec())).base_url))
    options = {"hypothesis_template": "It was {}", "multi_label": kind == "multilabel"}
    answers = remote.zero_shot_classification(TEXTS[0], ["great", "late"], **options)
    alone = load(nli, descriptions={x: f"It was {x}" for x in ("great", "late")}, kind=kind)
    expected = dict(zip(alone.labels, alone.predict_proba(TEXTS[:1])[0], strict=True))
    assert scores(answers) == pytest.approx(expected, abs=1e-5)


def test_a_model_without_entailment_refuses_other_labels(serve):
    body = {"inputs": "late", "parameters": {"candidate_labels": "great, late"}}
    reply = serve(STORED / "student").post("/", json=body)
    assert reply.status_code == 422 and "descriptions" in reply.json()["error"]


def test_the_schemas_nest_their_replies_as_their_clients_expect(client, classifier):
    def post(route, inputs):
        return client.post(route, json={"inputs": inputs}).json()

    one = post("/predict", TEXTS[0])
    assert [entry.keys() for entry in one] == [{"label", "score"}] * len(classifier.labels)
    assert post("/", TEXTS[0]) == post("/predict", [TEXTS[:1]]) == [one]
    assert post("/", TEXTS[:2]) == post("/predict", [[text] for text in TEXTS[:2]])
    assert post("/predict", f" {TEXTS[0]}\r\n") == post("/invocations", TEXTS[0]) == one
    assert client.get("/ping").status_code == 200
    raw = {"inputs": TEXTS[0], "raw_scores": True}
    assert client.post("/", json=raw).json() == [client.post("/predict", json=raw).json()] != [one]


def test_candidates_are_read_as_other_clients_send_them(serve, nli):
    client = serve(nli)

    def post(inputs, labels, template):
        parameters = {"candidate_labels": labels, "hypothesis_template": template}
        return client.post("/", json={"inputs": inputs, "parameters": parameters}).json()

    plain = post(TEXTS[0], ["great", "late"], "It was {}")
    assert scores(plain).keys() == {"great", "late"}
    assert post(TEXTS[:1], ["great", "late", "great"], "It was {0}") == plain
    assert len(post(TEXTS[:2], ["great", "late"], "It was {}")[1]) == 2


def test_half_an_emoji_from_a_text_that_was_cut_short_is_answered(client):
    headers = {"Content-Type": "application/json"}
    reply = client.post("/classify", content=rb'{"inputs": "late \ud83d"}', headers=headers)
    assert reply.json()["label_status"] == "ok"


def test_a_flat_list_of_two_is_a_pair_to_a_model_of_pairs(serve, nli):
    client, pair = serve(nli), TEXTS[:2]
    expected = dict(zip(load(nli).labels, load(nli).predict_proba([pair])[0], strict=True))
    answers = client.post("/predict", json={"inputs": pair}).json()
    assert scores(answers) == pytest.approx(expected, abs=1e-5)
    named = {"text": pair[0], "text_pair": pair[1]}
    assert client.post("/", json={"inputs": named}).json() == [answers]
    assert "reads pairs" in client.post("/predict", json={"inputs": "late"}).json()["error"]


def test_regression_gives_its_value(serve, parts):
    spec = TaskSpec("regression", (), ("It was great",), value_range=(1, 12))
    model = fit_frozen(parts, [replace(row, label=float(row.row)) for row in tickets()], spec)
    client, value = serve(model), pytest.approx(model.predict(TEXTS[0]), abs=1e-4)
    assert client.post("/classify", json={"inputs": TEXTS[0]}).json()["label"] == value
    assert scores(client.post("/predict", json={"inputs": TEXTS[0]}).json()) == {"value": value}


def test_info_and_the_page_describe_the_service_from_its_own_files(client, classifier):
    about = client.get("/info").json()
    assert [*about["model_type"]["classifier"]["label2id"]] == about["labels"]
    for name in ("max_input_length", "max_batch_tokens", "tokenization_workers"):
        assert isinstance(about[name], int)
    assert about["served_model_name"] == "tickets"
    assert tuple(about["labels"]) == classifier.labels
    assert {"/", "/predict", "/classify"} <= client.get("/openapi.json").json()["paths"].keys()
    links = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert links and all(re.match(r"/\w", link) for link in links)
    assert all(client.get(link).status_code == 200 for link in links)
