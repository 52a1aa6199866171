"""A list on disk, for what has to be seen whole before it is written."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


class Spool:
    """Filled first, and then read any number of times."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._count = file, 0

    def append(self, item: object) -> None:
        pickle.dump(item, self._file)
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        # The file has no name, so nothing but `append` has written to it.
        return (pickle.load(self._file) for _ in range(self._count))


@contextmanager
def open_spool(beside: Path | None) -> Iterator[Spool]:
    """Uses the output's disk if there is one, since the temporary folder may be held in memory."""
    folder = None if beside is None or beside.exists() else beside.parent
    with tempfile.TemporaryFile(dir=folder) as file:
        yield Spool(file)
