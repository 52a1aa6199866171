"""The bodies that clients send and get. Fields that are not named here are passed over."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, SkipValidation

from efl_fairseq.corpus.descriptions import TEMPLATE


class Pair(BaseModel):
    text: str
    text_pair: str | None = None


# `inputs.py` checks these, and can say what the model at hand takes.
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


class Error(BaseModel):
    error: str
    error_type: str
