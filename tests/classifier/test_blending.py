import numpy as np
import pytest
import torch

from efl_fairseq.classifier.finetuned import Blender
from efl_fairseq.corpus.metrics import calibration_error
from efl_fairseq.zoo.manifest import Blend
from tests.tiny import ticket_spec

SPEC = ticket_spec(tuple("abcde"))


def test_votes_are_matched_to_labels_by_name():
    blender = Blender(Blend(0.25), SPEC, tuple("edcba"))
    blended = blender.combine(torch.tensor([[4.0, 0, 0, 0, 8]]), torch.tensor([[0.0, 0, 0, 8, 4]]))
    assert blended.tolist() == [[4, 2, 0, 0, 6]]


def test_a_label_without_rows_wins_when_entailment_prefers_it():
    blender, votes = Blender(Blend(0.9), SPEC, tuple("abde")), torch.tensor([[50.0, 0, 0, 0]] * 2)
    entailment = torch.tensor([[0.0, 1, 2, 0, 0], [0, 3, 2, 0, 0]])
    assert blender.combine(entailment, votes).argmax(1).tolist() == [2, 0]


def test_a_label_off_the_shortlist_cannot_win():
    blender, votes = Blender(Blend(0.1, 2), SPEC, tuple("abde")), torch.tensor([[1.0, 2, 3, 0]])
    candidates = blender.candidates(votes)
    assert candidates.tolist() == [[3, 1, 2]]
    entailment = blender.spread(torch.tensor([[-9.0, -7, -20]]), candidates)
    assert entailment.tolist() == [[-9, -7, -20, -9, -9]]
    assert blender.combine(entailment, votes).argsort(descending=True)[0, :2].tolist() == [1, 3]


def test_calibration_error_by_hand():
    probabilities = np.array([[0.95, 0.05], [0.05, 0.95], [0.65, 0.35], [0.0, 1.0]])
    true = np.array([[1, 0], [1, 0], [1, 0], [0, 1]], dtype=bool)
    assert calibration_error(probabilities, true, "classification") == pytest.approx(
        (0.9 + 0.35) / 4
    )
    assert calibration_error(probabilities, true, "multilabel") == pytest.approx(
        2 * (0.9 + 0.35) / 8
    )
