import pytest
import torch

from efl_fairseq.classifier.decision import calibrate
from efl_fairseq.zoo.manifest import Calibration


@pytest.fixture
def logits():
    torch.manual_seed(0)
    return 2 * torch.randn(2000, 4)


def test_scores_that_are_too_sure_get_their_temperature(logits):
    true = torch.eye(4, dtype=torch.bool)[torch.multinomial(logits.softmax(1), 1)[:, 0]]
    calibration = calibrate(3 * logits, true, "classification", Calibration())
    assert calibration.temperature == pytest.approx(3, rel=0.1) and calibration.offset == 0


def test_rare_labels_get_an_offset_and_a_lower_threshold(logits):
    true = torch.rand_like(logits) < (logits - 3).sigmoid()
    calibration = calibrate(2 * logits, true, "multilabel", Calibration())
    assert (calibration.temperature, calibration.offset) == pytest.approx((2, -3), rel=0.1)
    assert 0.15 <= calibration.threshold < 0.5


def test_rows_that_are_all_right_leave_the_temperature_above_zero(logits):
    true = logits[:30] == logits[:30].amax(1, keepdim=True)
    assert 0.1 < calibrate(logits[:30], true, "classification", Calibration()).temperature < 1
