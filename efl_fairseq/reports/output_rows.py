"""Turns a model's answer into the columns that are added to a row of the user's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from efl_fairseq.classifier.decision import EMPTY, Answer
from efl_fairseq.corpus.examples import Label
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.tables.output_columns import LABEL, MODEL_LABEL, STATUS

NO_CLASS = "(none of these)"
_SHOWN_CHARACTERS = 200


@dataclass(frozen=True)
class OutputRows:
    """Fills the added columns of one output. `similar` and `words` ask for those explanations.

    A `table` has a column for each label's probability, where JSON has one object for all, and its
    explanations are written for a person to read.
    """

    spec: TaskSpec
    table: bool
    top_k: int | None = None
    similar: bool = False
    words: bool = False

    @property
    def columns(self) -> list[str]:
        return list(self.row(EMPTY))

    @property
    def numbers(self) -> list[str]:
        """Lists the columns that hold a number, if anything."""
        scores = [name for name in self.columns if name.partition("_")[0] == "score"]
        return [LABEL, MODEL_LABEL, *scores] if self.spec.kind == "regression" else scores

    @property
    def choices(self) -> tuple[str, ...]:
        """Lists what a drop-down list offers to a person who reviews the labels."""
        return self.spec.labels

    def row(self, answer: Answer) -> dict[str, object]:
        """Returns the added values for a row that the model has answered."""
        label = self._cell(answer.label)
        values = {LABEL: label, **self._scores(answer.probabilities), STATUS: answer.status}
        if self.similar:
            similar = [row | {"label": self._cell(row["label"])} for row in answer.similar or []]
            values["similar"] = " | ".join(map(_example, similar)) if self.table else similar
        if self.words:
            # The phrases of a long text are long too.
            words = [word | {"text": _cut(word["text"])} for word in answer.words or []]
            shown = (f"{word['text']} ({word['weight']:.2g})" for word in words)
            values["words"] = "; ".join(shown) if self.table else words
        return values | {MODEL_LABEL: label}

    def given(self, label: Label | None) -> dict[str, object]:
        """Returns the added values for a row that a person has labelled, or put in no class."""
        return self.row(Answer(label, "none" if label is None else "ok")) | {MODEL_LABEL: None}

    def _cell(self, label: Any) -> object:
        """Puts a set of labels in the model's order, so that equal sets are equal cells."""
        if not isinstance(label, tuple | list):
            return label
        known = [name for name in self.spec.labels if name in label]
        return known + sorted(set(label) - set(known))

    def _scores(self, probabilities: np.ndarray | None) -> dict[str, object]:
        labels = self.spec.labels
        numbers = [] if probabilities is None else probabilities.tolist()
        exact = dict(zip(labels, numbers, strict=False))
        scores = {name: round(probability, 6) for name, probability in exact.items()}
        values: dict[str, object] = {}
        if self.spec.kind == "classification":
            values["score"] = max(scores.values(), default=None)
        if self.top_k:
            values["top"] = top = sorted(exact, key=lambda name: -exact[name])[: self.top_k]
            scores = {name: scores[name] for name in top}
        if not self.table:
            return values | {"scores": scores}
        return values | {f"score_{name}": scores.get(name) for name in labels}


def label_text(label: object) -> str:
    """Spells a label of any kind for a person to read."""
    if isinstance(label, list | tuple):
        return "+".join(label) or "nothing"
    return NO_CLASS if label is None else f"{label:.2f}" if isinstance(label, float) else str(label)


def _example(row: Mapping[str, Any]) -> str:
    text = " ".join(" / ".join(filter(None, (row["text"], row.get("second")))).split())
    return f"{label_text(row['label'])}: {_cut(text)}"


def _cut(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[: _SHOWN_CHARACTERS - 1]}…"
