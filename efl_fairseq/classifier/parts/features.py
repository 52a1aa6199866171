"""Reads the features of whole texts and pairs from several parts, through the cache if asked."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from efl_fairseq.classifier.parts import cache
from efl_fairseq.classifier.parts.chunks import chunks, sampled
from efl_fairseq.classifier.parts.part import Features, Part
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError
from efl_fairseq.zoo.checksums import checksum


def read_features(
    parts: Mapping[str, Part],
    rows: Sequence[Example],
    spec: TaskSpec | None = None,
    *,
    cached: bool = False,
) -> Features:
    """Returns each part's views of the rows, named `PART.VIEW`.

    An embedder needs `spec` only to know that the rows are pairs.
    """
    read = _read_cached if cached else _read_whole
    features: Features = {}
    for name, part in parts.items():
        if part.role == "entailment":
            views = read(part, rows, spec)
        else:
            views = read(part, [Example(row.text) for row in rows], None)
            if spec and spec.pair:
                views = pair_views(views, read(part, [Example(r.second or "") for r in rows], None))
        features |= {f"{name}.{view}": x for view, x in views.items()}
    return features


def pair_views(first: Features, second: Features) -> Features:
    """Returns an embedder's views of a pair: how its texts compare, and what they are about."""
    a, b = first["vector"], second["vector"]
    about = functional.normalize(a + b, dim=1)
    return {"vector": about, "product": a * b, "difference": (a - b).abs()}


def take(features: Features, rows: Tensor | Sequence[int] | slice) -> Features:
    """Returns the features of some of the rows."""
    return {view: x[rows] for view, x in features.items()}


def joined(batches: Sequence[Features]) -> Features:
    """Returns the features of several batches of rows as one."""
    return {view: torch.cat([batch[view] for batch in batches]) for view in batches[0]}


def _read_whole(part: Part, rows: Sequence[Example], spec: TaskSpec | None) -> Features:
    """Reads rows of any length. A long text's features are the mean of its chunks'."""
    room = part.room(spec)
    limited = [Example(sampled(r.text), second=r.second and sampled(r.second)) for r in rows]
    pieces = [chunks(row, part.tokenize, room) for row in part.tokenize(limited)]
    features = part.read([piece for row in pieces for piece in row], spec)
    if not all(x.isfinite().all() for x in features.values()):
        raise not_finite(part.name, part.precision)
    counts = [len(row) for row in pieces]
    if max(counts) == 1:
        return features
    means = {v: torch.stack([row.mean(0) for row in x.split(counts)]) for v, x in features.items()}
    return _with_unit_vector(means)


def of_chunks(chunked: Features, shares: Tensor) -> Features:
    """Averages chunks in an export. `shares` is [rows, chunks]: each chunk's weight in a row."""
    return _with_unit_vector({view: shares @ x for view, x in chunked.items()})


def _with_unit_vector(features: Features) -> Features:
    if "vector" in features:
        features["vector"] = functional.normalize(features["vector"], dim=1)
    return features


def not_finite(name: str, precision: str) -> UserError:
    """Returns the error for scores that are infinite or not numbers."""
    if precision == "fp16":
        return UserError(f"{name} overflowed in fp16. Use the precision bf16 or fp32.")
    return UserError(f"{name} gives scores that are not numbers, so it is damaged. Copy it again.")


def _read_cached(part: Part, rows: Sequence[Example], spec: TaskSpec | None) -> Features:
    # Scores follow the order of the descriptions, and not the labels' names.
    task = [spec.kind, spec.pair, spec.outputs, spec.descriptions] if spec else []
    prefix = checksum([part.fingerprint, part.precision, task])
    keys = [checksum([prefix, row.text, row.second]) for row in rows]
    known = cache.fetch(keys)
    if new := {key: row for key, row in zip(keys, rows, strict=True) if key not in known}:
        features = _read_whole(part, list(new.values()), spec)
        fresh = {key: take(features, slice(index, index + 1)) for index, key in enumerate(new)}
        cache.store(fresh)
        known |= fresh
    return joined([known[key] for key in keys])
