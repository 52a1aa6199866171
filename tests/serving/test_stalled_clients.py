"""Clients that connect, and then send nothing or too little."""

import socket
from contextlib import ExitStack

import pytest

from efl_fairseq.serving import listening

HEAD = b"POST / HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: 99\r\n"
WITHOUT_BODY = HEAD + b"Expect: 100-continue\r\n\r\n"


@pytest.fixture
def stall():
    """Sends the start of a request to the test's own server, and returns the stream of replies."""
    with ExitStack() as stack:

        def connect(client, start):
            place = (listening.LOOPBACK, client.base_url.port)
            connection = stack.enter_context(socket.create_connection(place, 20))
            connection.sendall(start)
            replies = stack.enter_context(connection.makefile("rb"))
            if start == WITHOUT_BODY:
                assert b" 100 " in replies.readline() + replies.readline()
            return replies

        yield connect


def test_a_request_that_never_ends_times_out(serve, classifier, stall, monkeypatch, caplog):
    monkeypatch.setattr(listening, "SECONDS_TO_SEND", 0.5)
    client = serve(classifier)
    for replies in [stall(client, start) for start in (WITHOUT_BODY, b"", HEAD)]:
        assert replies.read().startswith(b"HTTP/1.1 408")
    assert 'status="499"' in client.get("/metrics").text and not caplog.text


def test_the_longest_stalled_makes_way_for_a_newcomer(serve, classifier, stall, monkeypatch):
    monkeypatch.setattr(listening, "MOST_CONNECTIONS", 3)
    client = serve(classifier)
    first, *_ = (stall(client, WITHOUT_BODY) for _ in range(3))
    assert client.post("/classify", json={"inputs": "late"}).status_code == 200
    assert first.read().startswith(b"HTTP/1.1 503")


def test_a_stalled_body_gets_503_when_the_service_stops(serve, classifier, stall, monkeypatch):
    monkeypatch.setattr(listening, "SECONDS_TO_SEND_AT_STOP", 0.1)
    client = serve(classifier)
    replies = stall(client, WITHOUT_BODY)
    client.server.should_exit = True
    assert replies.read().startswith(b"HTTP/1.1 503")
