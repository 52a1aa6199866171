"""Rows that a model labels: its surest for self-training, and all of them for a student."""

import logging
import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.fitting import TRUSTED
from efl_fairseq.corpus.examples import Example
from efl_fairseq.corpus.metrics import indicators
from efl_fairseq.corpus.sampling import strata
from efl_fairseq.errors import UserError
from efl_fairseq.files import atomic_file
from efl_fairseq.training.job import Job

logger = logging.getLogger(__name__)


def unlabelled_pool(
    texts: Sequence[Example], most: int, seed: int, labelled: Sequence[Example] = ()
) -> list[Example]:
    """A seeded draw of the different texts, in random order, without those that have a label."""
    known = {row.digest() for row in labelled}
    distinct = {digest: text for text in texts if (digest := text.digest()) not in known}
    if not distinct:
        raise UserError("The unlabelled rows hold no new text. Give texts that have no label yet.")
    if len(distinct) > most:
        logger.info("Using a draw of %d of the %d unlabelled texts.", most, len(distinct))
    drawn = random.Random(seed).sample(sorted(distinct), min(most, len(distinct)))
    return [distinct[digest] for digest in drawn]


def taught_rows(teacher: Classifier, texts: Sequence[Example], job: Job) -> list[Example]:
    """Each text with the teacher's label and probabilities. A stopped job does not ask twice."""
    stored = job.folder / "taught.npy"
    if not stored.exists():
        logger.info("Labelling %d unlabelled texts.", len(texts))
        found = teacher.probabilities(texts, progress=job.progress)
        with atomic_file(stored) as scratch, scratch.open("wb") as file:
            np.save(file, found)
    found = np.load(stored)
    answers = zip(texts, teacher.decide(found), found.tolist(), strict=True)
    return [replace(text, label=label, scores=tuple(scores)) for text, label, scores in answers]


def confident_rows(teacher: Classifier, texts: Sequence[Example], job: Job) -> list[Example]:
    """The surest of each class, so that an easy class cannot crowd out a hard one."""
    spec, rows = teacher.spec, taught_rows(teacher, texts, job)
    found = np.array([row.scores for row in rows])
    sureness = found.max(1) if spec.kind == "classification" else np.abs(found - 0.5).min(1)
    chosen: set[int] = set()
    for members in strata(rows, spec).values():
        members.sort(key=lambda index: -sureness[index])
        chosen.update(members[: round(TRUSTED * len(members))])
    rows = [rows[index] for index in sorted(chosen)]
    # A model learns nothing from its own probabilities, so they become certainties.
    marks = indicators([row.label for row in rows], spec.labels).astype(float).tolist()
    return [replace(row, scores=tuple(mark)) for row, mark in zip(rows, marks, strict=True)]
