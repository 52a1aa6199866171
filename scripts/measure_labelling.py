"""Measures `efl label` on task folders: how long a person waits, and how many labels it saves.

    python -m scripts.measure_labelling waits FOLDER
    python -m scripts.measure_labelling labels FOLDER...

The person is simulated, and answers with the task's own training labels.
"""

import argparse
import csv
import http.client
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from itertools import cycle
from pathlib import Path
from typing import Any

from efl_fairseq.benchmarks import folders
from efl_fairseq.classifier.parts.cache import LIMIT
from efl_fairseq.errors import UserError, plain_exit
from efl_fairseq.network.device import describe_hardware
from efl_fairseq.serving.listening import LOOPBACK
from scripts.simulated_labelling import labels_saved
from scripts.time_serving import EFL, SECONDS_TO_REPLY


def _ask(port: int, path: str, body: object = None) -> Any:
    with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=SECONDS_TO_REPLY)) as link:
        sent = None if body is None else json.dumps(body)
        headers = {"Content-Type": "application/json"}
        link.request("POST" if sent else "GET", f"/api/{path}", sent, headers)
        return json.load(link.getresponse())


def waits(folder: Path, rows: int, answers: int, pause: float) -> dict[str, Any]:
    """Makes the requests that the page makes, with no feature cache, while the sheet is read."""
    spec, train, _ = folders.load(folder)
    # The header is row 1. A row's number keeps its text unlike its copies.
    sheet = dict(zip(range(2, rows + 2), cycle(train)))
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "sheet.csv")
        with data.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([["text"], *([f"{e.text} ({n})"] for n, e in sheet.items())])
        described = zip(spec.labels, spec.descriptions, strict=True)
        command = [*EFL, "label", str(data), "-o", f"{data}.efl", "--no-browser", "--port=0"]
        command += [f"--describe={label}={text}" for label, text in described]
        began, environment = time.perf_counter(), os.environ | {LIMIT: "0"}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as run:
            try:
                if not (line := run.stdout and run.stdout.readline()):
                    raise UserError("efl label did not start.")
                port = int(line.split()[2].strip("/").rpartition(":")[2])
                card = _ask(port, "next")
                ids = {item["name"]: item["id"] for item in _ask(port, "progress")["classes"]}
                first_text = time.perf_counter() - began
                while not _ask(port, f"rows/{card['row']}")["suggestion"]:
                    if (model := _ask(port, "progress")["model"])["status"] == "failed":
                        raise UserError(model["message"])
                    time.sleep(0.25)
                first_suggestion, taken = time.perf_counter() - began, []
                for _ in range(min(answers, rows - 1)):
                    time.sleep(pause)
                    began, label = time.perf_counter(), sheet[card["row"]].label
                    names = label if isinstance(label, tuple) else (label,)
                    _ask(port, "answers", {"row": card["row"], "classes": [*map(ids.get, names)]})
                    card, progress = _ask(port, "next"), _ask(port, "progress")
                    taken.append(1000 * (time.perf_counter() - began))
            finally:
                run.kill()
    return {
        "rows": rows,
        "answers": progress["labelled"],
        "seconds_to_first_text": round(first_text, 1),
        "seconds_to_first_suggestion": round(first_suggestion, 1),
        "milliseconds_to_next_text": {
            "p50": round(statistics.median(taken)),
            "p95": round(sorted(taken)[len(taken) * 95 // 100]),
        },
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("part", choices=("waits", "labels"))
    add("folders", nargs="+", type=Path, metavar="FOLDER")
    add("--rows", type=int, metavar="N", help="in the sheet (default: 50,000 and 500)")
    add("--answers", type=int, default=100, metavar="N")
    add("--pause", type=float, default=1.0, metavar="SECONDS", help="before each answer")
    add("--seeds", type=int, default=5, metavar="N")
    add("--max-eval", type=int, default=300, metavar="N")
    args = parser.parse_args(argv)
    with plain_exit():
        found = {
            folder.name: waits(folder, args.rows or 50_000, args.answers, args.pause)
            if args.part == "waits"
            else labels_saved(folder, args.rows or 500, args.answers, args.seeds, args.max_eval)
            for folder in folders.find(args.folders).values()
        }
    print(json.dumps({"hardware": describe_hardware(), **found}, indent=2))


if __name__ == "__main__":
    main()
