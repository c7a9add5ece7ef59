"""Tall sparse problems, which are compressed through their scatter matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastsolve as fs
from bench.references.regression import ElasticNet
from fastsolve.parallel import NEVER_STOP
from fastsolve.solvers.regression.data import check_arguments
from fastsolve.solvers.regression.families.gaussian import GAUSSIAN
from fastsolve.solvers.regression.options import Options
from fastsolve.solvers.regression.tall import scatter
from tests.helpers import kkt_violation, regression
from tests.test_lasso import OPTIONS


def awkward_columns():
    X, y = regression(5003, 30, density=0.1)
    rng = np.random.default_rng(1)
    X[:, 10], X[:, 11], X[:, 12] = 0.0, 0.1, 1e4 + rng.standard_normal(5003)
    X[:, 13], X[:, 14] = np.arange(5003) != 7, np.arange(5003) == 5002
    return X, y + X[:, 12] - 1e4


def checked(X, y, weights=None):
    given = {"sample_weight": weights}
    return check_arguments("lasso", GAUSSIAN, sparse.csc_array(X), y, Options, given)[0]


@pytest.mark.parametrize("weighted", [False, True])
def test_the_scatter_of_some_rows_is_their_covariance(weighted):
    (X, y), rng = awkward_columns(), np.random.default_rng(2)
    rows, weights = np.r_[7, 8 + rng.permutation(4995)[:3000]], rng.random(5003) ** (8 * weighted)
    found = scatter(checked(X, y, weights if weighted else None), rows, NEVER_STOP)
    Z = np.column_stack([X, y])[rows]
    expected = np.cov((Z - Z[0] * (Z != 0).all(0)).T, aweights=weights[rows], ddof=0)
    scales = np.sqrt(np.outer(*[expected.diagonal()] * 2))
    assert (np.abs(found.covariance - expected) <= 1e-13 * scales).all()
    assert_allclose(found.origin + found.shift, np.average(Z, 0, weights[rows]), rtol=1e-12)


@pytest.mark.parametrize("option", OPTIONS)
def test_paths_are_optimal(option):
    X, y = awkward_columns()
    options = OPTIONS[option](*X.shape)
    path = fs.lasso_path(sparse.csr_array(X), y, **options)
    assert path.converged.all()
    assert any(method.startswith("Gram matrix") for method in path[0].work.methods)
    for alpha, fit in ((path.alphas[k], path[k]) for k in (0, 40, 99)):
        assert kkt_violation(X, y, alpha, fit, **options) < 2e-6
        objective = ElasticNet(X, y, alpha, **options).objective(fit.coef, fit.intercept)
        assert fit.objective == pytest.approx(objective, rel=1e-6)


def test_cross_validation_agrees_with_dense_storage():
    X, y = awkward_columns()
    dense, found = (fs.lasso_cv(one, y, tol=1e-10) for one in (X, sparse.csc_array(X)))
    assert_allclose(found.scores, dense.scores, rtol=1e-6)


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "is nan"), (1e200, "rescale")])
def test_values_out_of_range_are_named(value, cause):
    X, y = awkward_columns()
    X[100, 3] = value
    with pytest.raises(ValueError, match=cause):
        fs.lasso_path(sparse.csc_array(X), y)
