"""Moved to `budget`."""

from collections.abc import Sequence

from efl_fairseq.corpus.spec import TaskSpec
from efl_fairseq.network.families import EncoderConfig
from efl_fairseq.training.budget import Pace, duration
from efl_fairseq.training.job import Job

__all__ = ["duration", "embedder_minutes"]


def embedder_minutes(
    encoder: EncoderConfig, spec: TaskSpec, lengths: Sequence[int], job: Job
) -> float:
    return Pace(job.device, job.precision).embedder(encoder, spec, lengths)
