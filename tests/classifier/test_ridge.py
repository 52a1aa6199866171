"""The closed-form head, against plain linear algebra."""

import pytest
import torch
from sklearn.kernel_ridge import KernelRidge

from efl_fairseq.classifier.parts.features import take
from efl_fairseq.classifier.ridge import RIDGE, Ridge
from efl_fairseq.corpus.spec import TaskSpec
from tests.tiny import ticket_spec

SPEC = ticket_spec()


@pytest.fixture
def rows():
    generator = torch.Generator().manual_seed(0)
    targets = torch.eye(3).repeat(20, 1)
    noisy = torch.cat([targets, targets * 0], 1) + 0.5 * torch.randn(60, 6, generator=generator)
    return {"a.vector": noisy, "b.inner": torch.randn(60, 5, generator=generator)}, targets


def test_scores_and_held_out_scores_are_scikit_learns(rows):
    features, targets = rows
    head, held_out, _ = Ridge(features, SPEC, {}).solve(targets)
    units = [scaler(features[view]) for view, scaler in head.scalers.items()]
    kernel = sum(x @ x.T for x in units) / len(units) + 1

    def reference(known):
        model = KernelRidge(alpha=RIDGE, kernel="precomputed")
        return model.fit(kernel[known][:, known], targets[known]).predict(kernel[:, known])

    assert head.scores(features).numpy() == pytest.approx(reference(slice(None)), abs=0.01)
    for row in (0, 31):
        others = torch.arange(60) != row
        assert held_out[row].numpy() == pytest.approx(reference(others)[row], abs=0.01)


def test_rows_past_the_landmarks_count_as_much(rows):
    features, targets = rows
    ridge = Ridge(take(features, slice(30)), SPEC, {}, features)
    ridge.add(take(features, slice(30, None)))
    expected = Ridge(features, SPEC, {}).solve(targets).head.scores(features)
    torch.testing.assert_close(
        ridge.solve(targets).head.scores(features), expected, atol=0.01, rtol=0
    )


def test_a_prior_that_misleads_loses_its_weight(rows):
    features, targets = rows
    features |= {"true.logits": targets, "false.logits": targets.roll(1, 1)}
    anchors = dict.fromkeys(("true.logits", "false.logits"))
    priors = Ridge(features, SPEC, anchors).solve(targets).head.priors
    assert priors["true.logits"].weight > 0.35 and priors["false.logits"].weight < 0.01


def test_a_prior_counts_twice_among_many_classes():
    def weight(classes):
        labels = tuple(map(str, range(classes)))
        targets = torch.eye(classes).repeat(4, 1)
        ridge = Ridge(
            {"a.logits": targets}, TaskSpec("classification", labels, labels), {"a.logits": None}
        )
        return float(ridge.solve(targets).head.priors["a.logits"].weight)

    assert weight(17) == pytest.approx(2 * weight(16), rel=0.01)
