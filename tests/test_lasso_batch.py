import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastsolve as fs
from tests.helpers import STORAGES, regression

OPTIONS = [
    {},
    {"standardize": True, "l1_ratio": 0.5},
    {"fit_intercept": False, "standardize": True, "positive": True},
]


def assert_same(fit, single):
    assert fit.converged and fit.objective == pytest.approx(single.objective, rel=1e-9)
    assert_allclose([fit.intercept, *fit.coef], [single.intercept, *single.coef], atol=1e-6)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", [(30, 45), (200, 9)])
@pytest.mark.parametrize("options", OPTIONS)
def test_shared_design_matches_single_fits(options, shape, storage):
    X, y = regression(*shape, density=0.7)
    X[:, 4] = 0.1
    Y, alphas = (
        y[:, None] + np.random.default_rng(1).random((len(y), 20)),
        np.geomspace(1, 0.01, 20),
    )
    options = {**options, "sample_weight": np.arange(len(y)) % 4}
    batch = fs.lasso_batch(STORAGES[storage](X), Y, alphas, **options)
    for b, fit in enumerate(batch):
        assert_same(fit, fs.lasso(X, Y[:, b], alphas[b], **options))


@pytest.mark.parametrize("options", OPTIONS)
def test_stack_matches_single_fits_for_any_workers(options):
    X, Y = map(np.array, zip(*(regression(11, 14, seed) for seed in range(1100)), strict=True))
    weights = np.random.default_rng(0).random(Y.shape)
    batch = fs.lasso_batch(X, Y, 0.05, sample_weight=weights, workers=3, **options)
    for b in (0, 511, 512, 1099):
        assert_same(batch[b], fs.lasso(X[b], Y[b], 0.05, sample_weight=weights[b], **options))
    again = fs.lasso_batch(
        np.asfortranarray(X), Y, 0.05, sample_weight=weights, workers=1, **options
    )
    assert_array_equal(again.coefs, batch.coefs)
    warm = fs.lasso_batch(X, Y, 0.05, sample_weight=weights, init=batch.coefs, **options)
    assert warm.n_iters.sum() < batch.n_iters.sum() / 2


@pytest.mark.parametrize(
    ("x_shape", "y_shape", "alpha", "name"),
    [
        ((5, 3), (4, 5), 1, "Y"),
        ((5, 3), (5,), 1, "Y"),
        ((4, 5, 3), (5, 4), 1, "Y"),
        ((5, 3), (5, 0), 1, "Y"),
        ((5, 3), (5, 2), [1, 2, 3], "alpha"),
        ((2, 2, 2, 2), (2, 2), 1, "X"),
    ],
)
def test_wrong_shapes_are_named(x_shape, y_shape, alpha, name):
    with pytest.raises(ValueError, match=f"^{name} must"):
        fs.lasso_batch(np.ones(x_shape), np.ones(y_shape), alpha)


def test_a_bad_value_is_located():
    X, Y = np.ones((700, 40, 3)), np.ones((700, 40))
    Y[650, 2] = np.inf
    with pytest.raises(ValueError, match=r"Y\[2, 650\] is inf"):
        fs.lasso_batch(X[0], Y.T, 1)
    X[600, 1, 2] = np.nan
    with pytest.raises(ValueError, match=r"X\[600, 1, 2\] is nan"):
        fs.lasso_batch(X, Y, 1)
