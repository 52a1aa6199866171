"""Distillation: a small student learns a model's probabilities on unlabelled text."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.metrics import measure
from efl_fairseq.errors import UserError, listed
from efl_fairseq.network.device import training_precision
from efl_fairseq.training import hyperparameters
from efl_fairseq.training.job import Job
from efl_fairseq.training.pseudo_labels import taught_rows
from efl_fairseq.zoo.manifest import Calibration
from efl_fairseq.zoo.names import student_for
from efl_fairseq.zoo.resolve import resolve

logger = logging.getLogger(__name__)

# A tenth of the texts check the student: at least two, and no more than tell its agreement well.
FEWEST_TEXTS, MOST_CHECKED = 20, 200
# What a student keeps of its teacher's card: how to read a file, and how to answer Python.
INHERITED = ("text_columns", "pair_column", "python_labels")


def distill(
    job: Job,
    teacher: Classifier,
    texts: Sequence[Example],
    student: str | None = None,
    epochs: int | None = None,
) -> Classifier:
    """Trains a student on the teacher's probabilities for `texts`, which come shuffled.

    A tenth of them are kept back, to compare the two models.
    """
    if len(texts) < FEWEST_TEXTS:
        raise UserError(
            f"There are {len(texts)} different texts, too few to teach a student. Give "
            f"{FEWEST_TEXTS} at the least, and a thousand or more if you can."
        )
    spec = teacher.spec
    student = student or student_for(multilingual=teacher.scorer.multilingual)
    # A wrong name stops the run before the slow part.
    width = resolve(student).manifest.encoder.width
    job = replace(job, precision=training_precision(job.device, width, job.precision))
    rows = taught_rows(teacher, texts, job)
    kept = min(len(rows) // 10, MOST_CHECKED)
    checked, rows = rows[:kept], rows[kept:]
    if spec.kind == "classification" and len(given := {row.label for row in rows}) < 2:
        raise UserError(f"The model labels every text {listed(given)}. Give texts of each class.")

    about = {name: teacher.about[name] for name in INHERITED if name in teacher.about}
    job = replace(job, about={**job.about, **about, "model_labelled_rows": len(rows)})
    logger.info("Training the student on %d texts.", len(rows))
    job.run(student, spec, {"train": rows}, hyperparameters.student(len(rows), epochs).options())

    calibration = Calibration(threshold=teacher.calibration.threshold)
    trained = replace(job.load(job.model), calibration=calibration, trained_on=teacher.trained_on)
    labels = trained.decide(trained.probabilities(checked))
    figures = measure([row.label for row in checked], labels, spec.kind, spec.labels)
    return trained.noting(agreement={"rows": kept, **figures})
