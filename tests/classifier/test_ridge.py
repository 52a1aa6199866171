"""Kernel ridge regression, against scikit-learn's."""

import pytest
import torch
from sklearn.kernel_ridge import KernelRidge

from efl_fairseq.classifier import ridge as module
from efl_fairseq.classifier.ridge import RIDGE, Ridge, deal


@pytest.fixture
def rows():
    generator = torch.Generator().manual_seed(0)
    targets = torch.eye(3).repeat(21, 1)[:61]
    noisy = torch.cat([targets, targets * 0], 1) + 0.5 * torch.randn(61, 6, generator=generator)
    return {"a.vector": noisy, "a.inner": torch.randn(61, 5, generator=generator)}, targets


def scores(ridge, solution, features):
    matrices, bias = ridge.linear_form(solution)
    return bias + sum(ridge.scalers[v](features[v]) @ matrix for v, matrix in matrices.items())


def test_weighted_scores_and_held_out_scores_are_scikit_learns(rows):
    features, targets = rows
    weights = torch.linspace(0.2, 3, 61).index_fill(0, torch.tensor([7]), 0)
    ridge = Ridge(features, features)
    solution = ridge.solve(targets, weights, fold_size=3)
    units = [scaler(features[view]) for view, scaler in ridge.scalers.items()]
    kernel = sum(x @ x.T for x in units) / len(units) + 1

    def reference(known):
        model = KernelRidge(alpha=RIDGE, kernel="precomputed")
        model.fit(kernel[known][:, known], targets[known], weights[known].numpy())
        return model.predict(kernel[:, known])

    counted = weights > 0
    assert scores(ridge, solution, features).numpy() == pytest.approx(reference(counted), abs=0.01)
    assert solution.held_out[7].numpy() == pytest.approx(reference(counted)[7], abs=0.01)
    for fold in deal(counted.nonzero()[:, 0], targets, 20)[0]:
        expected = reference(counted.index_fill(0, fold, False))[fold]
        assert solution.held_out[fold].numpy() == pytest.approx(expected, abs=0.01)


def test_each_fold_has_a_row_of_each_class():
    targets = torch.eye(3).repeat_interleave(4, 0)
    (folds,) = deal(torch.arange(12), targets, 4)
    assert targets[folds].sum(1).tolist() == [[1, 1, 1]] * 4


def test_rows_past_the_landmarks_count_as_much(rows, monkeypatch):
    features, targets = rows

    def fitted():
        ridge = Ridge(features, features)
        return scores(ridge, ridge.solve(targets, torch.ones(61), 3), features)

    exact = fitted()
    monkeypatch.setattr(module, "LANDMARKS", 30)
    torch.testing.assert_close(fitted(), exact, atol=0.01, rtol=0)
