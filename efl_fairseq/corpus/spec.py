"""Defines a task: its kind, its labels and the sentences that describe them."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from efl_fairseq.errors import UserError, listed

Kind = Literal["classification", "multilabel", "regression"]

# Limits well above real use. What is past them is refused before work starts.
MAX_LABELS = 5_000
MAX_DESCRIPTION_TOKENS = 128

# Where the paper's method can be read in several ways. The first of each is the default.
NEGATIVES = ("fresh", "once", "all")
NEGATIVES_HELP = (
    "the paper's method on more than two classes: a description's negatives are as many texts as "
    "its own, drawn fresh each epoch or once, or all texts of the other classes"
)
BINARY_HEADS = ("log-odds", "drop-neutral", "three-way", "new")
BINARY_HEADS_HELP = (
    "how the paper's method gets yes or no from three NLI classes: log-odds (entailment against "
    "both others), drop-neutral (against contradiction), three-way (a negative is trained as "
    "contradiction) or new (a random head of two classes)"
)
REGRESSION_SCALES = ("probability", "log-odds")
REGRESSION_SCALES_HELP = (
    "where a regression's squared error is taken: on the probability, or on the log-odds, whose "
    "gradient does not vanish where the model is sure and wrong"
)
PAIR_FORMS = ("appendix", "section-5.1")
PAIR_FORMS_HELP = "'appendix' edits one side of a pair; 'section-5.1' pairs a side with its edit"


@dataclass(frozen=True)
class Prompt:
    """A cloze question for prompt fine-tuning.

    `template` holds `{text}`, `{mask}` and, as needed, `{second}` and `{sep}`. `words` has a word
    for each label or, in regression, for the low and the high end.
    """

    template: str
    words: tuple[str, ...]


@dataclass(frozen=True)
class TaskSpec:
    """Says what a model is asked to predict.

    Scores, targets and descriptions all follow the order of `labels`. Of two labels, the last is
    the positive one. A pair task without descriptions asks whether the text entails its second
    text: its labels run (not entailment, entailment) or (contradiction, neutral, entailment).
    Regression has no labels, and for single texts one description, of the high end of
    `value_range`.
    """

    kind: Kind
    labels: tuple[str, ...] = ()
    descriptions: tuple[str, ...] = ()
    pair: bool = False
    value_range: tuple[float, float] | None = None
    prompt: Prompt | None = None

    def __post_init__(self) -> None:
        if self.kind == "regression":
            if self.value_range is None or not self.value_range[0] < self.value_range[1]:
                raise UserError("Regression needs at least two different target values.")
        else:
            self._check_labels()
        self._check_descriptions()

    def _check_labels(self) -> None:
        if len(self.labels) < (2 if self.kind == "classification" else 1):
            raise UserError(
                f"A classifier needs two labels or more, and there is only "
                f"{listed(self.labels) or 'none'}. Add rows or a description for another label."
            )
        if len(self.labels) > MAX_LABELS:
            raise UserError(
                f"There are {len(self.labels):,} labels, and the limit is {MAX_LABELS:,}. "
                "Check that the label column is the right one."
            )
        if len(set(self.labels)) < len(self.labels):
            raise UserError(f"The labels {listed(self.labels)} repeat. Name each once.")

    def _check_descriptions(self) -> None:
        if self.is_inference:
            if self.kind == "multilabel" or len(self.labels) > 3:
                raise UserError("Pairs with more than three labels need a description of each.")
            return
        if len(self.descriptions) != self.outputs or not all(map(str.strip, self.descriptions)):
            raise UserError("Each label needs a description that is not blank.")
        owners: dict[str, str] = {}
        for label, description in zip(self.labels, self.descriptions, strict=False):
            if owners.setdefault(description, label) != label:
                raise UserError(
                    f"The labels {owners[description]!r} and {label!r} have the same description, "
                    "so nothing tells them apart. Describe each in its own words."
                )

    @property
    def is_inference(self) -> bool:
        """Whether each row's second text is the hypothesis, in place of a description."""
        return self.pair and not self.descriptions

    @property
    def suits_embedder(self) -> bool:
        """Whether the task has classes of single texts, which an embedder can draw together."""
        return self.kind != "regression" and not self.pair

    @property
    def outputs(self) -> int:
        """The number of scores for each row."""
        return len(self.labels) or 1

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, body: dict[str, Any]) -> "TaskSpec":
        if body["kind"] not in get_args(Kind):
            raise ValueError("The kind of task is not known.")
        prompt, value_range = body["prompt"], body["value_range"]
        return cls(
            kind=body["kind"],
            labels=tuple(body["labels"]),
            descriptions=tuple(body["descriptions"]),
            pair=body["pair"],
            value_range=(value_range[0], value_range[1]) if value_range else None,
            prompt=Prompt(prompt["template"], tuple(prompt["words"])) if prompt else None,
        )


def draws_negatives(spec: TaskSpec) -> bool:
    """Returns whether the paper's method samples negatives, as it does among three classes up."""
    return spec.kind == "classification" and len(spec.descriptions) > 2


def asks_yes_or_no(spec: TaskSpec) -> bool:
    """Returns whether the three NLI classes are reduced to two. Three-way inference keeps them."""
    return spec.kind == "classification" and not (spec.is_inference and spec.outputs == 3)
