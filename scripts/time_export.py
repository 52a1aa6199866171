"""Exports a model to ONNX, and times the copy beside the package. Run it on a quiet machine.

python -m scripts.time_export MODEL FILE
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from efl_fairseq.benchmarks.speed.timing import in_turn, process
from efl_fairseq.classifier.loading import load
from efl_fairseq.corpus.examples import Example
from efl_fairseq.errors import UserError, plain_exit
from efl_fairseq.export.to_onnx import Runner
from efl_fairseq.network.device import describe_hardware
from efl_fairseq.tables.readers import ReadOptions, open_rows


def measure(model: str, file: Path, rows: int, rounds: int, *, int8: bool) -> dict[str, Any]:
    classifier = load(model, device="cpu", precision="int8" if int8 else "fp32")
    with open_rows(file, ReadOptions(), pair=classifier.spec.pair) as records:
        texts = list(islice((Example(x.text, None, x.second) for x in records if x.has_text), rows))
    if not texts:
        raise UserError(f"{file} holds no text. Give another file.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "exported"
        line = ["export", model, "--to", "onnx", "-o", folder, *["--int8"] * int8]
        export = process("efl_fairseq.cli.main", "main", line)
        copy = Runner(folder, json.loads((folder / "export.json").read_bytes())["tokenizers"])
        sides: dict[str, Any] = {"package": classifier.probabilities, "onnx": copy}
        _, seconds = in_turn({name: partial(side, texts) for name, side in sides.items()}, rounds)
    return {
        "hardware": describe_hardware(classifier.scorer.precision),
        "export": export,
        "texts": len(texts),
        "texts_a_second": {name: round(len(texts) / taken, 1) for name, taken in seconds.items()},
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("file", type=Path, metavar="FILE", help="texts")
    parser.add_argument("--rows", type=int, default=100, metavar="N")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="turns that each takes")
    parser.add_argument("--int8", action="store_true")
    with plain_exit():
        print(json.dumps(measure(**vars(parser.parse_args(argv))), indent=2))


if __name__ == "__main__":
    main()
