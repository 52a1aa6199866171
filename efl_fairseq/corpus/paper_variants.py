"""Where the paper's method can be read in several ways. The first of each is the default."""

from efl_fairseq.corpus.spec import TaskSpec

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


def draws_negatives(spec: TaskSpec) -> bool:
    return spec.kind == "classification" and len(spec.descriptions) > 2


def asks_yes_or_no(spec: TaskSpec) -> bool:
    """Three-class inference keeps the head as it is."""
    return spec.kind == "classification" and not (spec.is_inference and spec.outputs == 3)
