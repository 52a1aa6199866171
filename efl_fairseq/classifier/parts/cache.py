"""Keeps features on disk, so that a refit reads no text twice. It can be deleted at any time.

The cache is one SQLite table of safetensors bytes, each with a checksum. It never makes a run fail
or wait long: whatever cannot be read is computed again. When it is full, entries make way at
random. Dropping the oldest would leave nothing for a second pass over a job that is a little too
large.
"""

import logging
import os
import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import torch
import xxhash
from safetensors import numpy as tensors

from efl_fairseq.classifier.parts.part import Features
from efl_fairseq.errors import UserError
from efl_fairseq.zoo.resolve import cache_root

logger = logging.getLogger(__name__)

# In the file's name. It rises when a part's features change.
VERSION = 2
LIMIT, USUAL_GIGABYTES = "EFL_FEATURE_CACHE_GB", 2
# Another process shuts readers out only while it commits, which takes less than this.
WAIT_SECONDS = 1
# The default journal is kept, since a write-ahead log is unsafe on a network drive. Without
# spilling, a writer takes the whole lock only to commit.
_SETUP = """
    PRAGMA auto_vacuum = FULL;
    PRAGMA cache_spill = OFF;
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, checksum BLOB, value BLOB);
"""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def cache_file() -> Path:
    return cache_root() / f"features-v{VERSION}.sqlite"


def fetch(keys: Sequence[str]) -> dict[str, Features]:
    """Returns one row's features for each key whose entry is there and whole."""
    known: dict[str, Features] = {}
    if _limit() <= 0 or not cache_file().exists():
        return known
    query = "SELECT checksum, CAST(value AS BLOB) FROM features WHERE key = ?"
    with _forgiving(*_DAMAGE), closing(sqlite3.connect(cache_file(), WAIT_SECONDS)) as database:
        for key in keys:
            checksum, value = database.execute(query, (key,)).fetchone() or (None, None)
            if value and checksum == _checksum(key, value):
                known[key] = {view: torch.from_numpy(x) for view, x in tensors.load(value).items()}
    return known


def store(rows: Mapping[str, Features]) -> None:
    """Keeps each key's features, as far as the limit allows."""
    if (limit := _limit()) <= 0:
        return
    entries, size = [], 0
    for key, row in rows.items():
        value = tensors.save({view: x.contiguous().numpy() for view, x in row.items()})
        if size + len(value) <= limit:
            entries.append((key, _checksum(key, value), value))
            size += len(value)
    # A plain error is damage too here, since the table is made first. A reader can come before it.
    with _forgiving(*_DAMAGE, sqlite3.SQLITE_ERROR):
        cache_root().mkdir(parents=True, exist_ok=True)
        # Much of a text can be told from its vectors, so they are for their owner alone.
        with suppress(FileExistsError):
            cache_file().touch(0o600, exist_ok=False)
        with closing(sqlite3.connect(cache_file(), WAIT_SECONDS)) as database, database:
            database.executescript(_SETUP)
            _shrink(database, limit - size)
            database.executemany(
                "INSERT OR REPLACE INTO features (key, checksum, value) VALUES (?, ?, ?)", entries
            )


def _shrink(database: sqlite3.Connection, most: int) -> None:
    """Deletes entries until the rest take at most `most` bytes."""
    used = (
        "SELECT (page_count - freelist_count) * page_size "
        "FROM pragma_page_count(), pragma_freelist_count(), pragma_page_size()"
    )
    # Keys are hashes, so their order from any point on is a random one.
    delete = "DELETE FROM features WHERE key = (SELECT min(key) FROM features WHERE key >= ?)"
    while database.execute(used).fetchone()[0] > most:
        starts = (secrets.token_hex(16), "")
        if not any(database.execute(delete, (start,)).rowcount for start in starts):
            break


@contextmanager
def _forgiving(*damage: int) -> Iterator[None]:
    """Passes over a busy, full or read-only cache, and removes one whose error is `damage`."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        # The low byte is the primary code.
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in damage:
            logger.warning("The feature cache was damaged, and starts again: %s", cache_file())
            with suppress(OSError):
                cache_file().unlink()
        else:
            logger.debug("The feature cache was passed over: %s", error)


def _checksum(key: str, value: bytes) -> bytes:
    return xxhash.xxh3_128_digest(key.encode() + value)


def _limit() -> int:
    try:
        return int(float(os.environ.get(LIMIT) or USUAL_GIGABYTES) * 1e9)
    except (ValueError, OverflowError):
        raise UserError(f"{LIMIT} is not a number. Give gigabytes, or 0 for no cache.") from None
