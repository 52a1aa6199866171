"""Defines the bodies that clients send and get, and turns them into rows and from answers.

Fields that are not named here are passed over. Texts are cleaned as the cells of a file are.
"""

import re
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, SkipValidation

from efl_fairseq.classifier.decision import Answer
from efl_fairseq.corpus.cells import MAX_TEXT_CHARACTERS, cell_text
from efl_fairseq.corpus.descriptions import TEMPLATE
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError

# A zero-shot text costs time for each candidate, and the queue counts only texts.
MAX_CANDIDATES = 128
# What `str.format` would replace in a template. It would also pad a label to any length.
_TEMPLATE_FIELD = re.compile(r"\{\{|\}\}|\{0?\}")


class Pair(BaseModel):
    text: str
    text_pair: str | None = None


# `read_inputs` checks these, and can say what the model at hand takes.
Inputs = Annotated[
    SkipValidation[str | Pair | list[str | Pair | list[str]]],
    Field(
        description='A text, a pair as {"text", "text_pair"}, or a list of either.',
        examples=["I was charged twice."],
    ),
]


class PredictRequest(BaseModel):
    inputs: SkipValidation[str | list[str] | list[list[str]]] = Field(
        description="A text, a pair as a list of two texts, or a batch as a list of such lists.",
        examples=["I was charged twice."],
    )
    raw_scores: bool = Field(False, description="Logits in place of probabilities.")
    truncate: bool | None = Field(
        None, description="Has no effect: a long text is read as `efl predict` reads it."
    )
    truncation_direction: str | None = Field(None, description="Has no effect either.")


class Parameters(BaseModel):
    top_k: int | None = Field(None, ge=1, description="Only this many labels.")
    function_to_apply: Literal["softmax", "sigmoid", "none"] | None = Field(
        None, description="What to make of the logits. By default, the model's probabilities."
    )
    candidate_labels: list[str] | str | None = Field(
        None, description="Other labels than the model's, as a list or with commas between them."
    )
    hypothesis_template: str | None = Field(
        None, description=f"Makes a sentence of a candidate. By default `{TEMPLATE}`"
    )
    multi_label: bool | None = Field(None, description="Score each candidate by itself.")


class InferenceRequest(BaseModel):
    inputs: Inputs
    parameters: Parameters | None = Field(None, examples=[{"top_k": 3}])
    raw_scores: bool = Field(False, description="The same as function_to_apply none.")


class ClassifyRequest(BaseModel):
    inputs: Inputs


class Score(BaseModel):
    label: str
    score: float
    label_status: Literal["review", "none"] | None = Field(
        None, description="There only if the text needs review, or belongs to none of the classes."
    )


class Row(BaseModel):
    label: str | list[str] | float | None
    score: float | None = Field(None, description="Of the likeliest class, where a text has one.")
    scores: dict[str, float]
    label_status: Literal["ok", "review", "none", "empty"]
    model_label: str | list[str] | float | None = Field(description="A copy of label.")


class Error(BaseModel):
    error: str
    error_type: str


class Texts(NamedTuple):
    rows: list[Example]
    is_batch: bool


def read_inputs(inputs: object, *, pair: bool, flat_batch: bool) -> Texts:
    """Returns the rows of a request.

    A flat list of texts is one pair, unless `flat_batch` and the model reads single texts.
    """
    if inputs == []:
        raise UserError("inputs is an empty list. Send at least one text.")
    if isinstance(inputs, list):
        flat = all(isinstance(item, str) for item in inputs)
        if not flat or (flat_batch and not pair):
            return Texts([_row(item, f"inputs[{i}]", pair) for i, item in enumerate(inputs)], True)
    return Texts([_row(inputs, "inputs", pair)], False)


def _row(item: object, place: str, pair: bool) -> Example:
    parts = item if isinstance(item, list) else [item]
    if isinstance(item, dict):
        second = item.get("text_pair")
        parts = [item.get("text"), *([] if second is None else [second])]
    if not parts or not all(isinstance(part, str) for part in parts):
        raise UserError(f"{place} is not a text or a pair of texts. Send each as a JSON string.")
    if pair and len(parts) != 2:
        raise UserError(
            f'This model reads pairs, and {place} is not one. Send ["first", "second"], or a '
            "list of those."
        )
    if not pair and len(parts) != 1:
        raise UserError(
            f"This model reads single texts, and {place} has {len(parts)}. Send a batch as "
            '[["one text"], ["another"]].'
        )
    texts = list(map(cell_text, parts))
    if max(map(len, texts)) > MAX_TEXT_CHARACTERS:
        raise UserError(f"{place} is past the limit of {MAX_TEXT_CHARACTERS:,} characters.")
    return Example(texts[0], second=texts[1] if pair else None)


def read_task(parameters: Parameters) -> TaskSpec | None:
    """Returns the task that `candidate_labels` sets, as transformers' pipeline reads them."""
    labels, template = parameters.candidate_labels, parameters.hypothesis_template or TEMPLATE
    if labels is None:
        return None
    if isinstance(labels, str):
        labels = [label.strip() for label in labels.split(",") if label.strip()]
    if not 0 < len(labels) <= MAX_CANDIDATES:
        raise UserError(f"There are {len(labels)} candidate_labels. Give 1 to {MAX_CANDIDATES}.")
    if not all(map(cell_text, labels)):
        raise UserError("One of the candidate_labels is blank. Leave it out.")
    if set(_TEMPLATE_FIELD.findall(template)).isdisjoint({"{}", "{0}"}):
        raise UserError(f"hypothesis_template needs one {{}} for the label, like {TEMPLATE!r}.")
    names = tuple(dict.fromkeys(labels))
    alone = parameters.multi_label or len(names) == 1
    descriptions = tuple(_hypothesis(template, name) for name in names)
    return TaskSpec("multilabel" if alone else "classification", names, descriptions)


def _hypothesis(template: str, label: str) -> str:
    fields = _TEMPLATE_FIELD.findall(template)
    if len(template) + len(fields) * len(label) > MAX_TEXT_CHARACTERS:
        raise UserError("hypothesis_template makes too long a sentence of a label. Shorten it.")
    return cell_text(_TEMPLATE_FIELD.sub(lambda field: field[0].format(label), template))


def ranked(answer: Answer, spec: TaskSpec, top_k: int | None = None) -> list[dict[str, Any]]:
    """Returns an answer's labels with their scores, the best first. A blank text has none."""
    if (scores := answer.probabilities) is None:
        return []
    if spec.kind == "regression":
        return [{"label": "value", "score": answer.label}]
    status = {} if answer.status == "ok" else {"label_status": answer.status}
    return [
        {"label": spec.labels[index], "score": round(float(scores[index]), 6), **status}
        for index in np.argsort(-scores, kind="stable")[:top_k]
    ]
