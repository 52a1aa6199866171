"""The table of recipes: which checkpoints each starts from, and which of them it tunes.

Other modules read a recipe's fields and never compare its name. This one loads no model, so the
command's parser can import it.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """One way to turn labelled rows into a classifier.

    The checkpoints are the zoo's names, for English texts. Other languages, three-way inference
    and `Options.model` or `Options.embedder` put others in their places.

    Attributes:
        version: Rises when the recipe's answers change. It is part of a benchmark result's name.
        entailment: The model that reads the labels' descriptions, if there is one.
        embedders: The sentence encoders that stay frozen.
        tuned_embedder: The sentence encoder that is tuned on the rows, if there is one.
        tunes_entailment: Whether fairseq fine-tunes the entailment model. If not, a linear head is
            fitted on frozen features.
        follows_paper: Whether it keeps to the paper: a pass for each label, one description for
            two classes, every layer tuned, fp32 on a CPU and no calibration.
    """

    version: int
    entailment: str | None
    embedders: tuple[str, ...] = ()
    tuned_embedder: str | None = None
    tunes_entailment: bool = False
    follows_paper: bool = False


RECIPES = {
    "default": Recipe(3, "deberta.large.zeroshot", ("e5.base",), "mpnet.base"),
    "instant": Recipe(2, "deberta.base.zeroshot", ("e5.base",)),
    "fast": Recipe(2, None, ("e5.base",)),
    "blend": Recipe(2, "deberta.base.zeroshot", (), "mpnet.base", tunes_entailment=True),
    "paper": Recipe(1, "roberta.large.mnli", tunes_entailment=True, follows_paper=True),
}
