"""TEMPORARY, until loading.py calls `open_library`."""

from typing import Any

from efl_fairseq.classifier.parts.opening import open_library


class LibraryEntailment:
    @staticmethod
    def open(source: str, name: str, *, mapped: bool = False) -> Any:
        return open_library(source, "entailment", name, mapped=mapped)
