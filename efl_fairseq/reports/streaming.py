"""Scores a stream of rows in steps, on one process or on all of torchrun's, with the order kept."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np
import torch
from torch import distributed

from efl_fairseq.classifier.classifier import Classifier
from efl_fairseq.classifier.decision import EMPTY, Answer, answer
from efl_fairseq.corpus.examples import Example
from efl_fairseq.reports.explanations import Explainer
from efl_fairseq.tables.readers import Record


def rank_and_size() -> tuple[int, int]:
    """Returns this process's number under torchrun, and how many processes there are."""
    if "MASTER_ADDR" not in os.environ:
        return 0, 1
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


@contextmanager
def _process_group(size: int) -> Iterator[None]:
    # Only probabilities travel, so gloo serves GPUs too, and nothing is pickled.
    if size > 1:
        distributed.init_process_group("gloo")
    try:
        yield
    finally:
        if size > 1:
            distributed.destroy_process_group()


def score_stream(
    classifier: Classifier,
    records: Iterable[Record],
    threshold: float | None = None,
    explainer: Explainer | None = None,
) -> Iterator[tuple[Record, Answer]]:
    """Yields each record with its answer.

    Every process reads all rows, and scores whole steps in turn. So the batches, and with them the
    results, are those of a single process.
    """
    (rank, size), step, stream = rank_and_size(), classifier.scorer.rows_per_step, iter(records)
    with _process_group(size):
        while chunk := list(islice(stream, step * size)):
            rows = [Example(record.text, second=record.second) for record in chunk]
            mine = slice(rank * step, (rank + 1) * step)
            answers = classifier.answer(rows[mine], threshold)
            if size > 1:
                answers = _gathered(classifier, answers, mine, len(chunk), threshold)
            if explainer and rank == 0:
                answers = explainer(rows, answers)
            yield from zip(chunk, answers, strict=True)
        if size > 1:
            shortened = torch.tensor(classifier.scorer.shortened)
            distributed.all_reduce(shortened)
            classifier.scorer.shortened = int(shortened)


def _gathered(
    classifier: Classifier,
    answers: Sequence[Answer],
    mine: slice,
    rows: int,
    threshold: float | None,
) -> list[Answer]:
    """Returns the answers of all processes."""
    # The last column says that a row is in no class.
    table = np.zeros((rows, classifier.spec.outputs + 1), dtype=np.float32)
    table[mine, :-1] = classifier.matrix(answers)
    table[mine, -1] = [one.status == "none" for one in answers]
    distributed.all_reduce(torch.from_numpy(table))
    decision = classifier.spec, classifier.calibration, threshold
    return [EMPTY if np.isnan(r[0]) else answer(r[:-1], bool(r[-1]), *decision) for r in table]
