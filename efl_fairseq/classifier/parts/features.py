"""The features of rows: whole texts and pairs, from several parts, through the cache if asked."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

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
    parts: Mapping[str, Part], rows: Sequence[Example], spec: TaskSpec, *, cached: bool = False
) -> Features:
    """Each view is named `PART.VIEW`. An embedder's depend on the task only through `spec.pair`."""
    read = _read_cached if cached else _read_whole
    found: Features = {}
    for name, part in parts.items():
        if part.role == "entailment":
            own = read(part, rows, spec)
        else:
            own = read(part, [Example(row.text) for row in rows], spec)
            if spec.pair:
                own = pair_views(own, read(part, [Example(r.second or "") for r in rows], spec))
        found |= {f"{name}.{view}": x for view, x in own.items()}
    return found


def pair_views(first: Features, second: Features) -> Features:
    """An embedder's views of a pair: how the two texts compare, and what they are about."""
    a, b = first["vector"], second["vector"]
    about = functional.normalize(a + b, dim=1)
    return {"vector": about, "product": a * b, "difference": (a - b).abs()}


def take(features: Features, rows: Tensor | Sequence[int] | slice) -> Features:
    return {view: x[rows] for view, x in features.items()}


def joined(batches: Sequence[Features]) -> Features:
    return {view: torch.cat([batch[view] for batch in batches]) for view in batches[0]}


def _read_whole(part: Part, rows: Sequence[Example], spec: TaskSpec) -> Features:
    """A long text is the mean of its chunks. A pair's second text goes with each of the first's."""
    room, owners, pieces = part.room(spec), [], []
    for index, row in enumerate(rows):
        second = row.second and sampled(row.second)
        left = room - min(part.count_tokens(second), room // 2) if second else room
        own = chunks(sampled(row.text), part.count_tokens, left)
        pieces += [replace(row, text=text, second=second) for text in own]
        owners += [index] * len(own)
    found = part.read(pieces, spec)
    if not all(x.isfinite().all() for x in found.values()):
        raise not_finite(part.name, part.precision)
    if len(pieces) == len(rows):
        return found
    owned = torch.arange(len(rows))[:, None] == torch.tensor(owners)
    return of_chunks(found, owned / owned.sum(1, keepdim=True))


def of_chunks(chunked: Features, shares: Tensor) -> Features:
    """`shares` is [rows, chunks]: each chunk's weight in a row."""
    found = {view: shares @ x for view, x in chunked.items()}
    if "vector" in found:
        found["vector"] = functional.normalize(found["vector"], dim=1)
    return found


def not_finite(name: str, precision: str) -> UserError:
    if precision == "fp16":
        return UserError(f"{name} overflowed in fp16. Use the precision bf16 or fp32.")
    return UserError(f"{name} gives scores that are not numbers, so it is damaged. Copy it again.")


def _read_cached(part: Part, rows: Sequence[Example], spec: TaskSpec) -> Features:
    # Scores follow the order of the descriptions, and not the labels' names.
    task = [spec.kind, spec.pair, spec.outputs, spec.descriptions] * (part.role == "entailment")
    prefix = checksum([part.fingerprint, part.precision, task])
    keys = [checksum([prefix, row.text, row.second]) for row in rows]
    known = cache.fetch(keys)
    if new := {key: row for key, row in zip(keys, rows, strict=True) if key not in known}:
        found = _read_whole(part, list(new.values()), spec)
        fresh = {key: take(found, slice(index, index + 1)) for index, key in enumerate(new)}
        cache.store(fresh)
        known |= fresh
    return joined([known[key] for key in keys])
