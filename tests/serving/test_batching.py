"""The queue, behind a model that can be held still."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from efl_fairseq.serving import batching
from efl_fairseq.serving.batching import Limits


class Held:
    """A classifier that notes its batches, waits at a gate, and fails on one text."""

    def __init__(self, classifier):
        self.inner, self.batches, self.gate = classifier, [], threading.Event()

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def answer(self, rows, threshold=None):
        self.batches.append(texts := [row.text for row in rows])
        assert self.gate.wait(30)
        if "fail" in texts:
            raise RuntimeError("a private detail")
        return self.inner.answer(rows, threshold)


class Rig:
    def __init__(self, client, model, pool):
        self.client, self.model, self.pool = client, model, pool
        self.first = pool.submit(self.post, "first")
        self.until(lambda: model.batches)

    def post(self, inputs, **options):
        return self.client.post("/classify", json={"inputs": inputs}, **options)

    def queue(self, inputs):
        """Returns when its texts wait."""
        before, reply = self.metric("efl_queue_texts"), self.pool.submit(self.post, inputs)
        self.until(lambda: self.metric("efl_queue_texts") > before)
        return reply

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.name == name and s.labels == labels)

    def until(self, holds):
        deadline = time.monotonic() + 30
        while not holds():
            assert time.monotonic() < deadline
            time.sleep(0.005)


@pytest.fixture
def rig(serve, classifier):
    """The model is busy with a first request."""
    model = Held(classifier)
    with ThreadPoolExecutor(8) as pool:
        try:
            yield Rig(serve(model, Limits(request_texts=8, queue_texts=8)), model, pool)
        finally:
            model.gate.set()


def test_waiting_requests_share_a_batch_and_each_gets_its_own_answers(rig, client):
    asked = ["late parcel", ["my refund", "", "reset password"], "invoice"]
    replies = [rig.queue(inputs) for inputs in asked]
    rig.model.gate.set()
    for inputs, reply in zip(asked, replies, strict=True):
        batched, alone = (
            reply.result().json(),
            client.post("/classify", json={"inputs": inputs}).json(),
        )
        pairs = (
            zip(batched, alone, strict=True) if isinstance(batched, list) else [(batched, alone)]
        )
        assert all(a["scores"] == pytest.approx(b["scores"], abs=1e-5) for a, b in pairs)
    assert list(map(len, rig.model.batches)) == [1, 5]
    assert rig.metric("efl_batch_texts_sum") == 6
    assert rig.metric("efl_answers_total", label_status="empty") == 1
    assert rig.metric("efl_requests_total", route="/classify", status="200") == 4


def test_the_next_batch_waits_for_the_clients_of_the_last_and_no_longer(rig, monkeypatch):
    monkeypatch.setattr(batching, "QUIET_SECONDS", 600)
    second = rig.queue("second")
    rig.model.gate.set()
    assert rig.first.result().status_code == 200 and not second.done()
    assert rig.post("first again").status_code == second.result().status_code == 200
    assert rig.model.batches == [["first"], ["second", "first again"]]


def test_a_large_request_does_not_hold_up_a_small_one(rig, monkeypatch):
    monkeypatch.setattr(batching, "BATCH_TEXTS", 2)
    large, small = rig.queue(list("abcde")), rig.queue("small")
    rig.model.gate.set()
    assert len(large.result().json()) == 5 and small.result().status_code == 200
    assert rig.model.batches[1:] == [["a", "small"], ["b", "c"], ["d", "e"]]


def test_a_long_text_goes_alone_and_keeps_its_place(rig, monkeypatch):
    monkeypatch.setattr(batching, "BATCH_CHARACTERS", 4)
    replies = [rig.queue(inputs) for inputs in (list("abcdef"), "a long text", "g")]
    rig.model.gate.set()
    assert all(reply.result().status_code == 200 for reply in replies)
    assert rig.model.batches[1:] == [list("abcg"), ["a long text"], list("def")]


def test_a_full_queue_refuses_the_newcomer_and_answers_the_rest(rig):
    waiting = rig.queue(["late"] * 8)
    refused = rig.post("one more")
    assert (refused.status_code, refused.json()["error_type"]) == (429, "Overloaded")
    assert refused.headers["Retry-After"] and rig.client.get("/health").status_code == 200
    rig.model.gate.set()
    assert len(waiting.result().json()) == 8 and rig.first.result().status_code == 200
    assert rig.post("one more").status_code == 200


def test_a_text_that_breaks_the_model_fails_only_its_own_request(rig, caplog):
    good, bad = rig.queue("late"), rig.queue(["refund", "fail"])
    rig.model.gate.set()
    assert good.result().json()["label_status"] == "ok"
    assert (bad.result().status_code, bad.result().json()["error_type"]) == (424, "Backend")
    assert "a private detail" in caplog.text and "private" not in bad.result().text


def test_the_texts_of_a_client_that_left_are_not_read(rig):
    with pytest.raises(httpx.ReadTimeout):
        rig.post("abandoned", timeout=httpx.Timeout(30, read=0.1))
    rig.until(lambda: rig.metric("efl_requests_total", route="/classify", status="499"))
    rig.model.gate.set()
    assert rig.post("late").status_code == 200
    assert rig.model.batches == [["first"], ["late"]]
