"""Checks what was asked, and hands the rows to a recipe. Every door to training comes here."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from efl_fairseq import __version__
from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.corpus.dataset import Dataset
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.sampling import labels_with_rows
from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.errors import UserError, listed
from efl_fairseq.network.device import pick_device
from efl_fairseq.training import blend, default, fast, instant, paper
from efl_fairseq.training.continue_model import specify
from efl_fairseq.training.options import FINE_TUNED, VERSIONS, Options

logger = logging.getLogger(__name__)

RECIPES = {
    "default": default.fit,
    "instant": instant.fit,
    "fast": fast.fit,
    "blend": blend.fit,
    "paper": paper.fit,
}


def train(data: Dataset, options: Options, template: str | None = None) -> Classifier:
    """As `efl train`."""
    return fit(*prepare(data, options, template))


def prepare(
    data: Dataset, options: Options, template: str | None
) -> tuple[list[Example], TaskSpec, Options]:
    """Describes the labels, and continues `options.model` if it has this task.

    `template` describes the labels that `options.candidates` leave out.
    """
    columns = {"text_columns": data.text_columns or None, "pair_column": data.pair_column}
    options = replace(options, about={**columns, **options.about})
    if options.recipe == "default" and (options.epochs or options.learning_rate):
        logger.info("Epochs and a learning rate tune the entailment model: the recipe is blend.")
        options = replace(options, recipe="blend")
    return specify(data, options, template)


def fit(rows: Sequence[Example], spec: TaskSpec, options: Options) -> Classifier:
    _check(rows, spec, options)
    made = RECIPES[options.recipe](rows, spec, options)
    about = {"recipe": options.recipe, "recipe_version": VERSIONS[options.recipe]}
    about |= {"rows_given": len(rows), "seed": options.seed, **options.about}
    return made.noting(**about, made_with=f"efl-fairseq {__version__}")


def _check(rows: Sequence[Example], spec: TaskSpec, options: Options) -> None:
    pick_device(options.device, options.precision)
    tuned = options.recipe in FINE_TUNED
    if not rows and (tuned or options.unlabelled is None):
        raise UserError(
            f"The recipe {options.recipe} needs labelled rows. Give some"
            + (", or choose the recipe instant." if tuned else ", or unlabelled texts.")
        )
    present = [spec.labels[index] for index in labels_with_rows(rows, spec)] if rows else []
    if spec.kind == "classification" and len(present) == 1:
        raise UserError(
            f"All rows have the label {listed(present)}, which leaves nothing to learn. Add "
            "rows of another, or use `efl predict --describe`, which needs no training."
        )
    if spec.kind == "regression" and options.unlabelled is not None:
        raise UserError("Regression cannot learn from unlabelled text. Leave it out.")
    if options.max_rows is not None and options.max_rows < (len(present) or 2):
        raise UserError(
            f"A budget of {options.max_rows} rows is too small. Allow {len(present) or 2} or more."
        )
    if options.none_of_these or options.outsiders:
        if tuned:
            raise UserError(
                f"The recipe {options.recipe} cannot answer none of these. Choose default, "
                "instant or fast."
            )
        if spec.kind != "classification" or spec.pair:
            raise UserError("None of these is for classes of single texts. Leave it out.")
        if len(rows) <= len(present):
            raise UserError("None of these needs two rows of some class, to know its spread.")
