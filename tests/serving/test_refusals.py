"""What a client gets for a request that cannot be answered."""

import json

import pytest
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError

from efl_fairseq.serving.batching import Limits

JSON = {"Content-Type": "application/json"}


def zero_shot(labels, **more):
    return {"inputs": "late", "parameters": {"candidate_labels": labels, **more}}


@pytest.mark.parametrize(
    ("route", "body", "status", "words"),
    [
        ("/", b'{"inputs": "late', 400, "not JSON"),
        ("/", b'{"inputs": "caf\xe9"}', 400, "UTF-8"),
        ("/", b"[" * 5000, 400, "not JSON"),
        ("/", b"", 422, "JSON object"),
        ("/", ["late"], 422, "JSON object"),
        ("/", {"text": "late"}, 422, "inputs: Field required"),
        ("/", {"inputs": []}, 422, "empty list"),
        ("/", {"inputs": ["late", 3]}, 422, "inputs[1] is not a text"),
        ("/", {"inputs": {"text": "a", "text_pair": "b"}}, 422, "single texts"),
        ("/", {"inputs": "late", "parameters": {"top_k": 0}}, 422, "parameters.top_k"),
        ("/", {"inputs": ["late"] * 257}, 413, "--max-request-texts"),
        ("/", zero_shot([]), 422, "1 to 128"),
        ("/", zero_shot(list(map(str, range(129)))), 422, "1 to 128"),
        ("/", zero_shot(["a" * 2000], hypothesis_template="{}" * 2000), 422, "too long"),
        ("/", zero_shot(["a", " "]), 422, "blank"),
        ("/", zero_shot(["a", "late " * 200]), 422, "Shorten it"),
        ("/", zero_shot(["a", "b"], hypothesis_template="It is."), 422, "needs one {}"),
        ("/predict", {"inputs": ["late", "refund"]}, 422, "Send a batch as"),
        ("/predict", {"inputs": "late", "raw_scores": "perhaps"}, 422, "raw_scores"),
        ("/classify", {"inputs": None}, 422, "not a text"),
        ("/embed", {"inputs": "late"}, 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_is_told_why_and_the_next_is_answered(client, route, body, status, words):
    content = body if isinstance(body, bytes) else json.dumps(body)
    reply = client.post(route, content=content, headers=JSON)
    assert reply.status_code == status
    assert words in reply.json()["error"] and reply.json()["error_type"] == "Validation"
    assert client.post("/classify", json={"inputs": "late"}).json()["label_status"] == "ok"


@pytest.mark.parametrize("inputs", ["", " ", []])
def test_nothing_to_predict_is_refused_as_tei_refuses_it(client, inputs):
    reply = client.post("/predict", json={"inputs": inputs})
    assert (reply.status_code, reply.json()["error_type"]) == (400, "Empty")


def test_a_form_is_told_which_header_to_send(client):
    reply = client.post("/predict", data={"inputs": "late"})
    assert reply.status_code == 415 and "application/json" in reply.json()["error"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_the_limit_is_refused_whether_or_not_it_gives_its_length(client, chunked):
    def post(size):
        body = json.dumps({"inputs": "late"}).encode().ljust(size)
        chunks = (body[start : start + 50_000] for start in range(0, size, 50_000))
        return client.post("/predict", content=chunks if chunked else body, headers=JSON)

    for size in (Limits.request_bytes + 1, 4 * Limits.request_bytes):
        reply = post(size)
        assert ("content-length" in reply.request.headers) != chunked
        assert reply.status_code == 413 and "--max-request-bytes" in reply.json()["error"]
    assert post(Limits.request_bytes).status_code == 200


def test_the_key_guards_the_model_but_not_the_probes(serve, classifier):
    client = serve(classifier, api_key="sesame")
    for route in ("/", "/predict", "/classify"):
        for headers in ({}, {"Authorization": "Bearer other"}, {"Authorization": "sesame"}):
            assert client.post(route, json={"inputs": "late"}, headers=headers).status_code == 401
    assert client.get("/info").status_code == 401
    assert {client.get(path).status_code for path in ("/health", "/metrics", "/docs")} == {200}
    assert client.get("/openapi.json").json()["paths"]["/predict"]["post"]["security"]

    url = str(client.base_url)
    assert InferenceClient(url, token="sesame").text_classification("late")
    info = client.get("/info", headers={"Authorization": "Bearer sesame"})
    assert info.json()["model_id"] == "tickets"
    with pytest.raises(HfHubHTTPError, match="API key"):
        InferenceClient(url, token="other").text_classification("late")
