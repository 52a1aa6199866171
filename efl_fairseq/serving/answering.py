"""Asks the classifier, and puts its answers in the schemas' terms."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.decision import EMPTY, Answer
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec

# A client tends to send the same candidates again. Each set kept is only its token ids.
TASKS_KEPT = 32
FUNCTIONS = {"none": lambda x: x, "softmax": lambda x: x.softmax(1), "sigmoid": torch.sigmoid}


class Question(NamedTuple):
    """`task` replaces the model's own, and `function` of the logits its probabilities."""

    task: TaskSpec | None = None
    function: str | None = None


class Answerer:
    def __init__(self, classifier: Classifier, threshold: float | None) -> None:
        self.classifier, self.threshold = classifier, threshold
        self._for_task = lru_cache(TASKS_KEPT)(classifier.zero_shot)

    def question(self, task: TaskSpec | None, function: str | None) -> Question:
        """The function that the model applies anyway is left out, so that those share a batch."""
        kind = (task or self.classifier.spec).kind
        own = "softmax" if kind == "classification" else "sigmoid"
        return Question(task, None if function == own or kind == "regression" else function)

    def __call__(self, question: Question, rows: list[Example]) -> list[Answer]:
        classifier = self._for_task(question.task) if question.task else self.classifier
        if question.function is None:
            return classifier.answer(rows, self.threshold)
        return _of_logits(classifier, rows, question.function)


def _of_logits(classifier: Classifier, rows: list[Example], function: str) -> list[Answer]:
    """These carry other scores in place of probabilities, and no label."""
    filled = [index for index, row in enumerate(rows) if row.text and row.second != ""]
    logits, outside = classifier.scores([rows[index] for index in filled])
    calibration, answers = classifier.calibration, [EMPTY] * len(rows)
    scores = FUNCTIONS[function](logits / calibration.temperature + calibration.offset).numpy()
    for place, index in enumerate(filled):
        novel = outside is not None and bool(outside[place])
        answers[index] = Answer(None, "none" if novel else "ok", scores[place])
    return answers


def ranked(answer: Answer, spec: TaskSpec, top_k: int | None = None) -> list[dict[str, Any]]:
    """The best label first. A blank text has none."""
    if (found := answer.probabilities) is None:
        return []
    if spec.kind == "regression":
        return [{"label": "value", "score": answer.label}]
    status = {} if answer.status == "ok" else {"label_status": answer.status}
    return [
        {"label": spec.labels[index], "score": round(float(found[index]), 6), **status}
        for index in np.argsort(-found, kind="stable")[:top_k]
    ]
