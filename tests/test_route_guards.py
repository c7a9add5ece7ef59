"""Inputs on which a fast route would be wrong, but for one guard of its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import fastsolve as fs
from bench.references.regression import ElasticNet
from fastsolve.solvers.proximal import handover


@pytest.mark.parametrize("seed", range(6))
def test_lasso_screens_columns_whose_means_dwarf_their_spread(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-8, 9, (600, 150)).astype(float)  # so that adding the mean is exact
    y = X[:, :40] @ rng.standard_normal(40) + 20 * rng.standard_normal(600)
    path = fs.lasso_path(X[:400] + 2.0**47, y[:400], 100, tol=1e-12)
    centred = X[:400] - X[:400].mean(axis=0)
    forces = (y[:400] - path.coefs @ centred.T) @ centred / 400
    assert path.converged.all()
    assert (np.abs(forces).max(axis=1) <= path.alphas * (1 + 1e-5)).all()


@pytest.mark.parametrize(("alpha", "rechecked"), [(0.0, True), (0.1, False)])
def test_lasso_goes_back_to_x_if_no_penalty_covers_a_singular_gram(alpha, rechecked):
    """A repeated column cannot be told, in the Gram matrix, from one that differs by 1e-9."""
    a, b, noise = np.random.default_rng(0).standard_normal((3, 20_000))
    fit = fs.lasso(np.column_stack([a, a, b]), a + b + noise, alpha)
    assert fit.converged
    assert ("Gram matrix (rejected)" if rechecked else "Gram matrix") in fit.work.methods


def test_smooth_logistic_does_not_stop_where_a_thin_direction_is_still_unfitted():
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((40_000, 3))
    y = rng.random(40_000) < special.expit(Z.sum(axis=1))
    X = np.column_stack([Z[:, 0], Z[:, 0] + 1e-10 * Z[:, 1], Z[:, 2]])  # the same column space

    def loss(w):
        return np.logaddexp(0, (1 - 2 * y) * (Z @ w[1:] + w[0])).mean()

    best = optimize.minimize(loss, np.zeros(4)).fun
    assert_allclose(fs.logistic(X, y, 0.0).objective, best, rtol=1e-6)


def test_proximal_takes_only_a_true_bound_from_the_engine(monkeypatch):
    def stop_early(regression, alpha, effort):
        fits.append(fit_one(regression, alpha, effort._replace(max_iter=1)))
        return fits[-1]

    fits, fit_one = [], handover.fit_one
    monkeypatch.setattr(handover, "fit_one", stop_early)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 1)) + 1e-3 * rng.standard_normal((60, 200))
    y = rng.standard_normal(60)
    with pytest.warns(fs.ConvergenceWarning):
        fit = fs.fista(X, y, fs.L1(1e-6), max_iter=2100)
    net = ElasticNet(X, y, 1e-6, fit_intercept=False)
    reached = net.objective(fs.lasso(X, y, 1e-6, fit_intercept=False).coef, 0.0)
    assert not fits[0].converged and fit.objective - fit.gap <= reached
