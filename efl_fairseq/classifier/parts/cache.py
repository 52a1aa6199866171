"""Features on disk, so that a refit reads no text twice. It can be deleted at any time."""

import logging
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import diskcache
import torch
from safetensors import SafetensorError
from safetensors import numpy as tensors

from efl_fairseq.classifier.parts.part import Features
from efl_fairseq.errors import UserError
from efl_fairseq.zoo.resolve import cache_root

logger = logging.getLogger(__name__)

# In the folder's name. It rises when a part's features change.
VERSION = 1
LIMIT, USUAL_GIGABYTES = "EFL_FEATURE_CACHE_GB", 2


def _limit() -> int:
    try:
        return int(float(os.environ.get(LIMIT) or USUAL_GIGABYTES) * 1e9)
    except (ValueError, OverflowError):
        raise UserError(f"{LIMIT} is not a number. Give gigabytes, or 0 for no cache.") from None


@contextmanager
def _opened() -> Iterator[diskcache.Cache]:
    """Opened for each use, since the folder may have gone. The oldest entries make way."""
    with diskcache.Cache(cache_root() / f"features-v{VERSION}", size_limit=_limit()) as cache:
        yield cache


def fetch(keys: Sequence[str]) -> dict[str, Features]:
    """One row's features for each key that is known."""
    if _limit() <= 0:
        return {}
    try:
        with _opened() as cache:
            stored = {key: tensors.load(found) for key in keys if (found := cache.get(key))}
    except (OSError, sqlite3.Error, diskcache.Timeout, SafetensorError):
        return {}
    return {key: {v: torch.from_numpy(x) for v, x in row.items()} for key, row in stored.items()}


def store(rows: Mapping[str, Features]) -> None:
    if _limit() <= 0:
        return
    try:
        with _opened() as cache, cache.transact():
            for key, row in rows.items():
                cache.set(key, tensors.save({v: x.contiguous().numpy() for v, x in row.items()}))
    except (OSError, sqlite3.Error, diskcache.Timeout) as error:
        logger.debug("The feature cache was not written: %s", error)
