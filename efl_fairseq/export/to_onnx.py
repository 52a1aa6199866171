"""Exports the whole model as an ONNX graph, with its tokenizers and labels beside it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import tokenizers
import torch
from torch import Tensor, nn

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.decision import Answer
from efl_fairseq.classifier.networks import SAMPLE
from efl_fairseq.classifier.storing import card_parts, without_estimate
from efl_fairseq.corpus.examples import Example, Label
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.export import onnx_file, report
from efl_fairseq.export.graph import STATUSES, graph_of
from efl_fairseq.export.layout import graph_tokenizer
from efl_fairseq.network.int8 import rounding_plan

logger = logging.getLogger(__name__)

FILES = (onnx_file.GRAPH, onnx_file.WEIGHTS, "tokenizer.json", "*_tokenizer.json")
ROWS_AT_ONCE = 32
# These short samples must come out exact, whatever the user's own texts do.
PROBES = 8

USAGE = """\
import json
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession
from tokenizers import Tokenizer

folder = Path("exported")
about = json.loads((folder / "export.json").read_bytes())
session = InferenceSession(folder / "model.onnx")
readers = {name: Tokenizer.from_file(str(folder / f)) for name, f in about["tokenizers"].items()}


def run(texts):
    ids = {name: [row.ids for row in r.encode_batch(texts)] for name, r in readers.items()}
    return session.run(None, {name: np.array(rows, np.int64) for name, rows in ids.items()})


def probabilities(texts):
    return run(texts)[0]
"""
LABELLING = """

def labels(texts):
    return [[about["labels"][index] for index in np.flatnonzero(row)] for row in run(texts)[2]]
"""


class Runner:
    """Runs an export as its card does, on batches of texts of like length."""

    def __init__(self, folder: Path, files: Mapping[str, str]) -> None:
        self.readers = {
            n: tokenizers.Tokenizer.from_file(str(folder / f)) for n, f in files.items()
        }
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        self.session = onnxruntime.InferenceSession(folder / onnx_file.GRAPH, options)

    def __call__(self, rows: Sequence[Example]) -> list[np.ndarray]:
        order = np.argsort([len(row.text) + len(row.second or "") for row in rows])
        batches = np.array_split(order, -(-len(rows) // ROWS_AT_ONCE))
        feeds = (_feed(self.readers, [rows[index] for index in batch]) for batch in batches)
        outputs = zip(*(self.session.run(None, feed) for feed in feeds), strict=True)
        return [np.concatenate(output)[order.argsort()] for output in outputs]


def _feed(
    readers: Mapping[str, tokenizers.Tokenizer], rows: Sequence[Example]
) -> dict[str, np.ndarray]:
    texts = [row.text if row.second is None else (row.text, row.second) for row in rows]
    encoded = {name: reader.encode_batch(texts) for name, reader in readers.items()}
    return {name: np.array([row.ids for row in ids], np.int64) for name, ids in encoded.items()}


def _compare(
    spec: TaskSpec, expected: Sequence[Answer], outputs: Sequence[np.ndarray]
) -> report.Agreement:
    (values, statuses, *rest), (low, high) = outputs, spec.value_range or (0, 1)
    labels: list[Label | None] = [None] * len(values)
    for row in np.flatnonzero(statuses == 0) if rest else ():
        names = tuple(spec.labels[index] for index in np.flatnonzero(rest[0][row]))
        labels[row] = names if spec.kind == "multilabel" else names[0]
    return report.compare(spec, expected, (values - low) / (high - low), labels)


@dataclass(frozen=True)
class Check:
    """Runs a written export against the model's answers, once the model has left memory."""

    folder: Path
    record: report.ExportRecord
    spec: TaskSpec
    probes: Mapping[Example, Answer]
    samples: Sequence[Example]
    expected: Sequence[Answer]

    def __call__(self) -> report.Agreement:
        logger.info("Checking it on %d texts.", len(self.samples))
        run = Runner(self.folder, self.record.fields["tokenizers"])
        if self.probes:
            exact = _compare(self.spec, [*self.probes.values()], run([*self.probes]))
            report.require_close(exact.typical_gap)
        agreement = _compare(self.spec, self.expected, run(self.samples))
        self.record.write(self.folder, agreement)
        return agreement


def export(
    classifier: Classifier, folder: Path, samples: Sequence[Example], *, int8: bool
) -> Check:
    """Writes the graph and its tokenizers. The folder is whole once the check has been called."""
    graph, spec, readers = graph_of(classifier), classifier.spec, {}
    files: dict[str, str] = {}
    plan: dict[nn.Linear, tuple[Tensor | None, Tensor | None]] = {}
    for name, encoder in graph.encoders.items():
        prefix = f"{name}_" if files else ""
        reader = graph_tokenizer(encoder.formulation, encoder.most_tokens, pair=spec.pair)
        readers[f"{prefix}tokens"], files[f"{prefix}tokens"] = reader, f"{prefix}tokenizer.json"
        (folder / f"{prefix}tokenizer.json").write_text(reader.to_str(), encoding="utf-8")
        if int8:
            sample = encoder.formulation.pair(*encoder.formulation.encode(Example(SAMPLE)))
            plan |= rounding_plan(encoder.network, sample)

    logger.info("Writing the graph.")
    probes = report.sample_rows(spec)[:PROBES]
    traced = {name: torch.from_numpy(ids) for name, ids in _feed(readers, probes[:2]).items()}
    onnx_file.write(graph, traced, graph.outputs, folder, plan)

    fields = {"to": "onnx", "precision": "int8" if int8 else "fp32", "tokenizers": files}
    record = report.ExportRecord(
        without_estimate(classifier) if int8 else classifier,
        card_parts(classifier.scorer),
        fields | {"statuses": STATUSES},
        USAGE + LABELLING if spec.labels else USAGE,
    )
    exact = {} if int8 else dict(zip(probes, classifier.answer(probes), strict=True))
    return Check(folder, record, spec, exact, samples, classifier.answer(samples, progress=True))
