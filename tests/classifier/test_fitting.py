"""The fit on features, on made-up features whose true accuracy can be measured."""

import statistics
from itertools import pairwise

import pytest
import torch

from efl_fairseq.classifier.decision import labels_of
from efl_fairseq.classifier.fitting import Sample, fit_features
from efl_fairseq.classifier.frozen import Frozen
from efl_fairseq.classifier.parts.features import take
from efl_fairseq.classifier.stacking import Tuning
from efl_fairseq.corpus.metrics import calibration_error
from tests.tiny import ticket_spec

SPEC = ticket_spec()
ANCHORS = {"entailment.logits": None}
CENTRES = torch.randn(3, 64, generator=torch.Generator().manual_seed(0))


class AnyPart:
    def room(self, spec):
        return 100


def draw(counts, seed, *, described=1.5, noise=6.0):
    """`described` is how well the zero-shot logits tell the classes. Below 0, they mislead."""
    generator = torch.Generator().manual_seed(seed)
    classes = torch.arange(3).repeat_interleave(torch.tensor(counts))
    classes = classes[torch.randperm(len(classes), generator=generator)]
    vectors = CENTRES[classes] + noise * torch.randn(len(classes), 64, generator=generator)
    logits = described * torch.eye(3)[classes] + torch.randn(len(classes), 3, generator=generator)
    features = {
        "embedder0.vector": torch.nn.functional.normalize(vectors, dim=1),
        "entailment.logits": logits + torch.tensor([3.0, 0, 0]),
    }
    return features, [SPEC.labels[index] for index in classes]


def fitted(rows, effort=1.0, sample=None, **options):
    scorer = Frozen(SPEC, {"entailment": AnyPart()}, effort=effort)
    return fit_features(scorer, Sample(*rows, ANCHORS, **sample or {}), **options)


def answers(fit, features):
    return labels_of(fit.scorer.score_features(features), SPEC, fit.calibration)


def accuracy(fit, rows):
    return statistics.fmean(a == b for a, b in zip(answers(fit, rows[0]), rows[1], strict=True))


EVEN = draw([300] * 3, 99)


def test_more_labels_never_make_it_worse_and_the_stated_gain_is_near_the_real_one():
    nothing = take(EVEN[0], slice(0)), []
    accuracies = [accuracy(fitted(nothing, sample={"unlabelled": draw([30] * 3, 98)[0]}), EVEN)]
    stated = {}
    for k in (8, 16, 64, 128):
        fits = [fitted(draw([k] * 3, seed)) for seed in range(6)]
        accuracies.append(statistics.fmean(accuracy(fit, EVEN) for fit in fits))
        stated[k] = statistics.fmean(fit.learning_curve()["gain"] for fit in fits)
    assert accuracies[0] > 0.72 and accuracies[-1] > 0.83
    assert all(more > fewer - 0.02 for fewer, more in pairwise(accuracies))
    assert stated[8] == pytest.approx(accuracies[2] - accuracies[1], abs=0.03)
    assert stated[64] == pytest.approx(accuracies[4] - accuracies[3], abs=0.03)


@pytest.mark.parametrize("options", [{}, {"effort": 0.3}, {"none_of_these": True}])
def test_the_range_is_that_of_the_scorer_with_its_cascade_and_its_abstaining(options):
    fits = [fitted(draw([20] * 3, seed), **options) for seed in range(20)]
    pairs = [(fit.estimate(), accuracy(fit, EVEN)) for fit in fits]
    assert sum(stated["low"] <= real <= stated["high"] for stated, real in pairs) >= 17
    assert abs(statistics.fmean(stated["accuracy"] - real for stated, real in pairs)) < 0.04


def test_the_probabilities_are_calibrated():
    chances = fitted(draw([40] * 3, 1)).scorer.score_features(EVEN[0]).logits.softmax(1).numpy()
    true = torch.eye(3, dtype=torch.bool)[[SPEC.labels.index(label) for label in EVEN[1]]]
    assert calibration_error(chances, true.numpy(), "classification") < 0.06


def test_descriptions_that_mislead_do_little_harm():
    rows, test = (draw([n] * 3, n, described=0, noise=3) for n in (16, 300))
    alone = Sample({"embedder0.vector": rows[0]["embedder0.vector"]}, rows[1], {})
    without = accuracy(fit_features(Frozen(SPEC, {}), alone), test)
    assert accuracy(fitted(rows), test) > without - 0.03 > 0.7


def test_class_shares_come_from_the_rows_or_from_the_user():
    skewed, even_rows = draw([810, 45, 45], 99), draw([10] * 3, 1)
    unaware = accuracy(fitted(even_rows), skewed)
    shares = dict(zip(SPEC.labels, (0.9, 0.05, 0.05), strict=True))
    assert accuracy(fitted(even_rows, class_shares=shares), skewed) > max(unaware + 0.05, 0.9)
    assert accuracy(fitted(draw([90, 5, 5], 1)), skewed) > 0.9


def test_rows_of_more_weight_win_their_class_more_answers():
    rows, rare = draw([90, 5, 5], 1), SPEC.labels[2]
    weights = torch.tensor([18.0 if label == rare else 1.0 for label in rows[1]])
    plain, weighted = fitted(rows), fitted(rows, sample={"weights": weights})
    assert answers(weighted, EVEN[0]).count(rare) > 1.5 * answers(plain, EVEN[0]).count(rare)


def test_a_tuned_embedder_that_only_memorized_its_rows_earns_no_trust():
    (features, labels), generator = draw([20] * 3, 1), torch.Generator().manual_seed(2)
    marks = torch.eye(3)[[SPEC.labels.index(label) for label in labels]]

    def tuned_on(seen):
        return {"tuned.vector": marks.where(seen[:, None], torch.rand(60, 3, generator=generator))}

    first = torch.arange(60) < 30
    tuning = Tuning(60, [(first, tuned_on(first)), (~first, tuned_on(~first))])
    fit = fitted((features | {"tuned.vector": marks}, labels), sample={"tuning": tuning})
    real = accuracy(
        fit, (EVEN[0] | {"tuned.vector": torch.rand(900, 3, generator=generator)}, EVEN[1])
    )
    assert fit.estimate()["low"] < real < fit.estimate()["high"] < 0.95 and real > 0.72


def test_the_embedders_learn_from_rows_that_entailment_did_not_read():
    features, labels = draw([200] * 3, 1)
    few = fitted((take(features, slice(24)), labels[:24]))
    fit = fitted((features | {"entailment.logits": features["entailment.logits"][:24]}, labels))
    assert accuracy(fit, EVEN) > accuracy(few, EVEN) + 0.02 and fit.estimate()["rows"] == 24


def test_a_hard_task_gets_more_effort_than_an_easy_one():
    easy, hard = (fitted(draw([16] * 3, 1, noise=n), choose_effort=True) for n in (1.0, 8.0))
    assert easy.scorer.effort < 0.2 and hard.scorer.effort > 0.8
