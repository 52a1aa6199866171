"""Explains a label by the training rows nearest to the text, and by the words that mattered."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import regex
import torch
from torch import Tensor

from efl_fairseq.classifier.classifier import Classifier, cleaned
from efl_fairseq.classifier.decision import Answer
from efl_fairseq.corpus.examples import Example
from efl_fairseq.errors import UserError

SIMILAR_ROWS, SHOWN_WORDS = 3, 5
# Each word costs a prediction, so a longer text is taken out in this many phrases.
MOST_PHRASES = 24
# In scripts that are written without spaces, each character stands for a word.
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|\w+(?:['’-]\w+)*")


class Explainer:
    """Adds explanations to answers, when it is called with them and their rows."""

    def __init__(self, classifier: Classifier, *, similar: bool, words: bool) -> None:
        self.classifier, self.words = classifier, words
        self.rows = classifier.rows if similar else None
        if similar and not self.rows:
            raise UserError(
                "This model's folder lacks the rows that it learnt from, so it has none to show. "
                "Train it again with `efl train`, or use --explain-words alone."
            )
        self.vectors = self._vectors(self.rows, cached=True) if self.rows else None

    def _vectors(self, rows: Sequence[Example], *, cached: bool = False) -> Tensor:
        scorer = self.classifier.scorer
        steps = (
            rows[i : i + scorer.rows_per_step] for i in range(0, len(rows), scorer.rows_per_step)
        )
        return torch.cat([scorer.vectors(step, cached=cached) for step in steps])

    def __call__(self, rows: Sequence[Example], answers: Sequence[Answer]) -> list[Answer]:
        explained = [replace(answer, similar=[], words=[]) for answer in answers]
        filled = {i: cleaned(rows[i]) for i, each in enumerate(answers) if each.status != "empty"}
        nearest = self._similar(list(filled.values()))
        for (index, row), similar in zip(filled.items(), nearest, strict=True):
            words = self._words(row, answers[index].probabilities) if self.words else []
            explained[index] = replace(answers[index], similar=similar, words=words)
        return explained

    def _similar(self, rows: Sequence[Example]) -> list[list[dict[str, Any]]]:
        if self.vectors is None or not self.rows or not rows:
            return [[] for _ in rows]
        best = (self._vectors(rows) @ self.vectors.T).topk(min(SIMILAR_ROWS, len(self.rows)))
        return [
            [_shown(self.rows[index], cosine) for index, cosine in zip(*nearest, strict=True)]
            for nearest in zip(best.indices.tolist(), best.values.tolist(), strict=True)
        ]

    def _words(self, row: Example, probabilities: np.ndarray | None) -> list[dict[str, Any]]:
        """Weighs each word by how far the best label's probability falls when it is taken out."""
        spans = [match.span() for match in _WORD.finditer(row.text)]
        size = -(-len(spans) // MOST_PHRASES) or 1
        spans = [(spans[i][0], spans[i : i + size][-1][1]) for i in range(0, len(spans), size)]
        if probabilities is None or not spans:
            return []
        cut = (f"{row.text[:start].rstrip()} {row.text[end:].lstrip()}" for start, end in spans)
        # A text of one word leaves nothing, which a full stop stands for.
        without = self.classifier.probabilities([replace(row, text=t.strip() or ".") for t in cut])
        falls = probabilities.max() - without[:, probabilities.argmax()]
        sizes = np.abs(falls) if self.classifier.spec.kind == "regression" else falls
        return [
            {"text": row.text[slice(*spans[index])], "weight": round(float(falls[index]), 4)}
            for index in np.argsort(-sizes, kind="stable")[:SHOWN_WORDS]
            if sizes[index] > 0
        ]


def _shown(row: Example, cosine: float) -> dict[str, Any]:
    second = {} if row.second is None else {"second": row.second}
    label = list(row.label) if isinstance(row.label, tuple) else row.label
    return {"text": row.text, **second, "label": label, "similarity": round(cosine, 4)}
