"""The command as a process, and its mistakes."""

import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack

import httpx
import pytest

from efl_fairseq.serving.listening import LOOPBACK, listen
from scripts import time_serving
from tests.serving.conftest import STORED


def test_the_service_outlasts_stalled_clients_and_answers_before_it_stops(nli):
    """The model is a checkpoint with no task, and the key comes from the environment."""
    limited = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh"]
    command = [*limited, *time_serving.EFL, "serve", nli, "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"EFL_API_KEY": "sesame"}, **pipes) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith(f"http://{LOOPBACK}:")
            body = json.dumps({"inputs": ["late parcel", "It was great"]}).encode()
            head = (
                f"POST /classify HTTP/1.1\r\nHost: {LOOPBACK}\r\nAuthorization: Bearer sesame\r\n"
                f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n"
                "Expect: 100-continue\r\n\r\n"
            )
            place = (LOOPBACK, int(url.rpartition(":")[2]))
            with ExitStack() as stalled:
                for _ in range(400):
                    stalled.enter_context(socket.create_connection(place, 60))
                assert httpx.get(f"{url}/health", trust_env=False, timeout=20).status_code == 200
            with socket.create_connection(place, 60) as client, client.makefile("rb") as reply:
                client.sendall(head.encode())
                assert b"100 Continue" in reply.readline()
                process.send_signal(signal.SIGTERM)
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.5)
                client.sendall(body)
                content = reply.read()
            assert b"200 OK" in content and b'"entailment"' in content
            assert process.wait(60) == 0
            assert process.stderr.read().endswith("Ctrl-C.\nStopped.\n")
        finally:
            process.kill()


def test_mistakes_are_named_before_the_model_is_loaded(efl, monkeypatch):
    with listen(LOOPBACK, 0) as taken:
        assert "in use" in efl.refusal("serve", "unread", "--port", taken.getsockname()[1])
    assert "not a port" in efl.refusal("serve", "unread", "--port", 70_000)
    monkeypatch.setenv("EFL_API_KEY", "")
    assert "API key is blank" in efl.refusal("serve", "unread", "--port", 0)


def test_the_benchmark_compares_the_service_with_predict(capsys):
    model, texts = STORED / "student", STORED / "texts.txt"
    time_serving.main([str(model), str(texts), "--requests", "200", "--clients", "2"])
    figures = json.loads(capsys.readouterr().out)
    assert figures["same_label"] == 1 and figures["texts_a_batch"] > 1
    assert min(figures["texts_a_second"].values()) > 0 and len(figures["resident_mb"]) == 6
