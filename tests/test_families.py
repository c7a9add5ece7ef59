"""A family that is written outside the package gets every driver, and a true certificate."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import fastsolve as fs
from examples.pseudo_huber import pseudo_huber
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import where_positive
from fastsolve.solvers.regression import drivers
from fastsolve.solvers.regression.families.smooth import SmoothFamily
from fastsolve.solvers.regression.newton.row_loss import gap_term, loss_terms, nearest_dual
from tests.helpers import ROOT, STORAGES, regression

DELTA = 0.7
FAMILY = pseudo_huber(DELTA)


def with_outliers(n, p):
    X, y = regression(n, p, density=0.6)
    y[::9] += 50
    return X, y


def least_objective(X, y, l1, l2, weights=None):
    """By L-BFGS-B, on the positive and negative parts of w."""
    p, shares = X.shape[1], np.ones(len(y)) if weights is None else weights
    shares = shares / shares.sum()

    def objective(point):
        w = point[:p] - point[p:-1]
        residual = y - X @ w - point[-1]
        slope = shares * residual / np.hypot(1, residual / DELTA)
        value = shares @ special.pseudo_huber(DELTA, residual) + l1 * point[:-1].sum()
        smooth = l2 * w - slope @ X
        return value + l2 * w @ w / 2, np.r_[l1 + smooth, l1 - smooth, -slope.sum()]

    bounds = [(0, None)] * (2 * p) + [(None, None)]
    options = {"ftol": 0, "gtol": 1e-11, "maxiter": 10_000}
    start = np.zeros(2 * p + 1)
    return optimize.minimize(objective, start, jac=True, bounds=bounds, options=options).fun


def test_the_example_is_one_short_file():
    assert len((ROOT / "examples/pseudo_huber.py").read_text().splitlines()) < 80


@pytest.mark.parametrize("storage", STORAGES)
def test_a_path_matches_scipy_and_starts_where_the_first_column_enters(storage):
    X, y = with_outliers(60, 90)
    weights = np.arange(60.0) % 3
    path = drivers.fit_path(FAMILY, STORAGES[storage](X), y, 20, eps=0.02, sample_weight=weights)
    assert path.converged.all() and np.abs(path.coefs[0]).max() < 1e-9 < np.abs(path.coefs[1]).max()
    for k in (5, 19):
        assert_allclose(path.objectives[k], least_objective(X, y, path.alphas[k], 0, weights), 1e-6)


@pytest.mark.parametrize(("n", "method"), [(200, "proximal Newton"), (20_000, "L-BFGS")])
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_ridge_and_unpenalised_fits_match_scipy(n, method, alpha):
    X, y = with_outliers(n, 6)
    fit = drivers.fit(FAMILY, X, y, alpha, l1_ratio=0)
    assert fit.converged and method in fit.work.methods
    assert_allclose(fit.objective, least_objective(X, y, 0, alpha), 1e-7)


@pytest.mark.parametrize("max_iter", [1, 2, 4])
def test_the_gap_of_a_fit_that_is_cut_short_is_a_bound(max_iter):
    X, y = with_outliers(60, 90)
    with pytest.warns(fs.ConvergenceWarning):
        fit = drivers.fit(FAMILY, X, y, 0.02, max_iter=max_iter)
    assert fit.objective - fit.gap <= least_objective(X, y, 0.02, 0) < fit.objective


def test_cross_validation_scores_by_the_familys_loss():
    X, y = with_outliers(60, 10)
    folds = np.arange(60) % 2
    chosen = drivers.fit_cv(FAMILY, X, y, [0.05], cv=folds)
    losses = [
        special.pseudo_huber(DELTA, y[test] - fit.predict(X[test])).mean()
        for test in (folds == 0, folds == 1)
        for fit in [drivers.fit(FAMILY, X[~test], y[~test], 0.05)]
    ]
    assert_allclose(chosen.scores, np.mean(losses), 1e-6)


def test_a_perfect_fit_converges_and_a_huge_offset_is_charged():
    X, y = regression(40, 100)
    assert drivers.fit(FAMILY, X, y, 0).converged
    assert drivers.fit(FAMILY, X, np.full(40, 3.3), 0.1).converged
    X, y = with_outliers(200, 6)
    fit = drivers.fit(FAMILY, X, y + 1e12, 0)
    assert fit.objective - fit.gap <= least_objective(X, y + 1e12 - 1e12, 0, 0)


class PoissonLoss(NamedTuple):
    shift: float


@loss_terms.register(PoissonLoss)
@jit("inline")
def _poisson_terms(loss, y, score):
    mean = math.exp(score)
    least = where_positive(y, y - y * math.log(y), 0)
    return max(mean - y * score - least, 0) + loss.shift, y - mean, mean


@nearest_dual.register(PoissonLoss)
@jit("inline")
def _poisson_dual(loss, y, dual):
    return min(dual, y)


@gap_term.register(PoissonLoss)
@jit("inline")
def _poisson_gap(loss, y, score, terms, dual):
    """The χ² divergence of the implied mean from the fitted one bounds their deviance."""
    return (-dual + terms[1]) * (-dual + terms[1]) / terms[2]


def test_a_poisson_family_can_be_written_and_its_mistakes_are_named():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((80, 3))
    y = rng.poisson(np.exp(1 + X @ [0.5, 0, -0.3]))
    family = SmoothFamily(PoissonLoss(0.0))
    fit = drivers.fit(family, X, y, 0)
    assert_allclose(np.c_[X, np.ones(80)].T @ (y - np.exp(fit.predict(X))), 0, atol=1e-4)
    with pytest.raises(ValueError, match="without end"):
        drivers.fit(family, X, 0 * y, 0.1)
    with pytest.raises(ValueError, match="is negative"):
        drivers.fit(SmoothFamily(PoissonLoss(-9.0)), X, y, 0.1)
    with pytest.raises(TypeError, match="loss_terms"):
        SmoothFamily(())
