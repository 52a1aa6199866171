"""The row that `efl predict` writes for each row that it reads."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from efl_fairseq.classifier.decision import EMPTY, Answer
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.tables.writers.naming import Names

# These came after the first release, so a user's column of such a name keeps it.
LATER = ("label_status", "similar", "words")
NO_CLASS = "(none of these)"
_SHOWN_CHARACTERS = 200


@dataclass(frozen=True)
class Answers:
    """A `table` has a column for each label's probability, where JSON has one object for all.

    In a table, an explanation is written for a person to read.
    """

    spec: TaskSpec
    table: bool
    top_k: int | None = None
    similar: bool = False
    words: bool = False

    def columns(self, given: Iterable[str] = ()) -> list[str]:
        return list(self.row(dict.fromkeys(given), EMPTY))

    @property
    def numbers(self) -> list[str]:
        """The columns that hold a number, if anything."""
        scores = [name for name in self.columns() if name.partition("_")[0] == "score"]
        return ["label", *scores] if self.spec.kind == "regression" else scores

    def row(self, fields: Mapping[str, object], answer: Answer) -> dict[str, object]:
        """The user's `fields`, and then ours."""
        own = self._scores(answer) | {"label_status": answer.status}
        if self.similar:
            similar = answer.similar or []
            own["similar"] = " | ".join(map(_example, similar)) if self.table else similar
        if self.words:
            # The phrases of a long text are long too.
            words = [word | {"text": _cut(word["text"])} for word in answer.words or []]
            shown = (f"{word['text']} ({word['weight']:.2g})" for word in words)
            own["words"] = "; ".join(shown) if self.table else words
        return Names.of(fields, own, LATER).row(fields, own) if fields else own

    def _scores(self, answer: Answer) -> dict[str, object]:
        spec, label, found = self.spec, answer.label, answer.probabilities
        scores: dict[str, float] = {}
        if found is not None:
            scores = {name: round(float(p), 6) for name, p in zip(spec.labels, found, strict=False)}
        own: dict[str, object] = {"label": list(label) if isinstance(label, tuple) else label}
        if spec.kind == "classification":
            own["score"] = max(scores.values(), default=None)
        if self.top_k:
            order = (
                [] if found is None else np.argsort(-found, kind="stable")[: self.top_k].tolist()
            )
            own["top"] = top = [spec.labels[index] for index in order]
            scores = {name: scores[name] for name in top}
        if not self.table:
            return own | {"scores": scores}
        return own | {f"score_{name}": scores.get(name) for name in spec.labels}


def label_text(label: object) -> str:
    """For a person to read."""
    if isinstance(label, list | tuple):
        return "+".join(label) or "nothing"
    return NO_CLASS if label is None else f"{label:.2f}" if isinstance(label, float) else str(label)


def _example(row: Mapping[str, Any]) -> str:
    text = " ".join(" / ".join(filter(None, (row["text"], row.get("second")))).split())
    return f"{label_text(row['label'])}: {_cut(text)}"


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[: _SHOWN_CHARACTERS - 1]}…"
