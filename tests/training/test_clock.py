import pytest
import torch

from efl_fairseq.training import time_estimate
from efl_fairseq.training.job import Job
from efl_fairseq.training.learner import Learner
from tests.tiny import tagged, ticket_spec


def test_two_folds_add_the_time_of_two_models_on_half_the_rows(nli, tmp_path, monkeypatch):
    monkeypatch.setattr(time_estimate, "matrix_rate", lambda *_: 1e9)
    job = Job(tmp_path, tmp_path / "log", 1, torch.device("cpu"), "fp32", {})
    timer = time_estimate.Clock(
        Learner(str(nli)), ticket_spec(kind="multilabel"), tagged(8), 0, job
    )
    whole, half = (timer.minutes(rows, folds=False) for rows in (32, 16))
    assert 0 < half < whole
    assert timer.minutes(32, folds=True) == pytest.approx(whole + 2 * half)
