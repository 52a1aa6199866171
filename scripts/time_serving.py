"""Measures `efl serve` against `efl predict`, and its memory as requests go by.

    python -m scripts.time_serving MODEL FILE

It starts a service of its own on the loopback address. Each client sends one text a request, and
the next when it has the reply. Neither side's time includes loading the model.
"""

import argparse
import http.client
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from efl_fairseq.errors import UserError, plain_exit
from efl_fairseq.serving.listening import LOOPBACK
from efl_fairseq.tables.readers import ReadOptions, Record, open_rows

# Memory is read after each of this many equal shares of the requests.
SHARES = 5
SECONDS_TO_REPLY = 120
EFL = (sys.executable, "-c", "from efl_fairseq.cli.main import main; main()")


@contextmanager
def _service(model: str, precision: str) -> Iterator[int]:
    """Starts `efl serve`, and yields its port."""
    command = [*EFL, "serve", model, "--port", "0", "--precision", precision, "--api-key", "speed"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (url := process.stdout and process.stdout.readline()):
                raise UserError("The service did not start.")
            yield int(url.rpartition(":")[2])
        finally:
            process.terminate()


def _connect(port: int) -> "closing[http.client.HTTPConnection]":
    # The clients share the service's cores, so they are the lightest that there is.
    return closing(http.client.HTTPConnection(LOOPBACK, port, timeout=SECONDS_TO_REPLY))


def _client(port: int, records: Iterator[Record]) -> list[tuple[int, Any, float]]:
    """Sends the texts in turn, and returns each row's number, label and seconds."""
    headers, done = {"Content-Type": "application/json", "Authorization": "Bearer speed"}, []
    with _connect(port) as connection:
        for record in records:
            inputs = record.text if record.second is None else [record.text, record.second]
            began = time.perf_counter()
            connection.request(
                "POST", "/classify", json.dumps({"inputs": inputs}).encode(), headers
            )
            reply = json.load(connection.getresponse())
            if "error" in reply:
                raise UserError(f"Row {record.row} was refused: {reply['error']}")
            done.append((record.row, reply["label"], time.perf_counter() - began))
    return done


def _load(port: int, records: Sequence[Record], clients: int) -> list[tuple[int, Any, float]]:
    shared = iter(records)
    with ThreadPoolExecutor(clients) as pool:
        return list(chain.from_iterable(pool.map(_client, [port] * clients, [shared] * clients)))


def _metrics(port: int) -> dict[str, float]:
    with _connect(port) as connection:
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
    return {sample.name: sample.value for family in families for sample in family.samples}


def measure(model: str, file: Path, requests: int, clients: int, precision: str) -> dict[str, Any]:
    from efl_fairseq.benchmarks.speed.timing import timed
    from efl_fairseq.classifier.loading import load
    from efl_fairseq.network.device import describe_hardware
    from efl_fairseq.reports.streaming import score_stream

    classifier = load(model, precision=precision)
    with open_rows(file, ReadOptions(), pair=classifier.spec.pair) as rows:
        records = list(islice(cycle(row for row in rows if row.has_text), requests))
    if not records:
        raise UserError(f"{file} holds no text. Give another file.")
    list(score_stream(classifier, records[:clients]))
    predicted, predict_seconds = timed(lambda: list(score_stream(classifier, records)))
    labels = {record.row: json.dumps(answer.label) for record, answer in predicted}

    with _service(model, precision) as port:
        _load(port, records[:clients], clients)
        readings, replies, seconds = [_metrics(port)], [], 0.0
        # A share ends with a few clients idle, so a short run is not cut up.
        shares = SHARES if requests >= SHARES * 20 * clients else 1
        for share in range(shares):
            began = time.perf_counter()
            replies += _load(port, records[share::shares], clients)
            seconds += time.perf_counter() - began
            readings.append(_metrics(port))
    waits = sorted(wait for *_, wait in replies)
    batches, model_seconds = (
        readings[-1][name] - readings[0][name]
        for name in ("efl_batch_texts_count", "efl_batch_seconds_sum")
    )
    memory = [reading.get("process_resident_memory_bytes") for reading in readings]
    same = statistics.mean(json.dumps(label) == labels[row] for row, label, _ in replies)
    return {
        "model": model,
        "hardware": describe_hardware(),
        "requests": requests,
        "clients": clients,
        "texts_a_second": {
            "predict": round(requests / predict_seconds, 1),
            "serve": round(requests / seconds, 1),
        },
        "serve_over_predict": round(predict_seconds / seconds, 2),
        "same_label": None if classifier.spec.kind == "regression" else same,
        "texts_a_batch": round(requests / batches, 1),
        "share_of_time_in_model": round(model_seconds / seconds, 2),
        "seconds_to_reply": {f"p{p}": round(waits[len(waits) * p // 100], 3) for p in (50, 95)},
        "resident_mb": [round(size / 1e6, 1) for size in memory if size],
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("file", type=Path, metavar="FILE", help="texts, used again if too few")
    parser.add_argument("--requests", type=int, default=256, metavar="N")
    parser.add_argument("--clients", type=int, default=16, metavar="N")
    parser.add_argument("--precision", default="auto")
    with plain_exit():
        print(json.dumps(measure(**vars(parser.parse_args(argv))), indent=2))


if __name__ == "__main__":
    main()
