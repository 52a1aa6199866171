"""Gives unlabelled texts a model's labels: its surest for self-training, and all for a student."""

import logging
import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.decision import margins
from efl_fairseq.classifier.fitting import surest
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.metrics import indicators
from efl_fairseq.errors import UserError
from efl_fairseq.files import atomic_file
from efl_fairseq.training.job import Job

logger = logging.getLogger(__name__)


def unlabelled_pool(
    texts: Sequence[Example], most: int, seed: int, labelled: Sequence[Example] = ()
) -> list[Example]:
    """Draws up to `most` different texts in random order, leaving out those that have a label."""
    known = {row.digest() for row in labelled}
    distinct = {digest: text for text in texts if (digest := text.digest()) not in known}
    if not distinct:
        raise UserError("The unlabelled rows hold no new text. Give texts that have no label yet.")
    if len(distinct) > most:
        logger.info("Using a draw of %d of the %d unlabelled texts.", most, len(distinct))
    drawn = random.Random(seed).sample(sorted(distinct), min(most, len(distinct)))
    return [distinct[digest] for digest in drawn]


def taught_rows(teacher: Classifier, texts: Sequence[Example], job: Job) -> list[Example]:
    """Returns each text with the teacher's label and probabilities. A job asks only once."""
    stored = job.folder / "taught.npy"
    if not stored.exists():
        logger.info("Labelling %d unlabelled texts.", len(texts))
        chances = teacher.probabilities(texts, progress=job.progress)
        with atomic_file(stored) as scratch, scratch.open("wb") as file:
            np.save(file, chances)
    chances = np.load(stored)
    answers = zip(texts, teacher.decide(chances), chances.tolist(), strict=True)
    return [replace(text, label=label, scores=tuple(scores)) for text, label, scores in answers]


def confident_rows(teacher: Classifier, texts: Sequence[Example], job: Job) -> list[Example]:
    """Returns the texts of each class that the teacher is surest of, with its labels."""
    spec, rows = teacher.spec, taught_rows(teacher, texts, job)
    chances = torch.tensor([row.scores for row in rows])
    logits = chances.log() if spec.kind == "classification" else chances.logit()
    trusted = surest([row.label for row in rows], margins(logits, spec.kind).tolist())
    # A model learns nothing from its own probabilities, so they become certainties.
    marks = indicators([row.label for row in rows], spec.labels).astype(float).tolist()
    return [replace(rows[index], scores=tuple(marks[index])) for index in trusted]
