"""Kinds of input on which other solvers are known to fail."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import fastsolve as fs
from tests.helpers import STORAGES, kkt_violation, regression

SHAPES = [(50, 80), (3000, 20)]
every_storage = pytest.mark.parametrize("store", STORAGES.values(), ids=STORAGES)


@every_storage
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("x_unit", "y_unit"), [(1e8, 1), (1e-8, 1), (1, 1e8), (1, 1e-8), (1e-90, 1e90), (1e-90, 1e-90)]
)
def test_units(x_unit, y_unit, shape, store):
    X, y = regression(*shape)
    plain = fs.lasso(store(X), y, 0.02)
    scaled = fs.lasso(store(X * x_unit), y * y_unit, 0.02 * x_unit * y_unit)
    assert_allclose(scaled.coef * x_unit / y_unit, plain.coef, atol=1e-7)
    assert abs(scaled.n_iter - plain.n_iter) <= 2


@every_storage
@pytest.mark.parametrize("shape", SHAPES)
def test_means_that_dwarf_spreads(shape, store):
    X, y = regression(*shape)
    X, y = (X + 1e9) - 1e9, (y + 1e9) - 1e9
    plain, shifted = fs.lasso_path(X, y, 10), fs.lasso_path(store(X + 1e9), y + 1e9, 10)
    assert_allclose(shifted.alphas, plain.alphas, rtol=1e-9)
    assert_allclose(shifted.coefs, plain.coefs, atol=1e-6)


@pytest.mark.parametrize("share", [1e-5, 1e-10])
def test_tiny_penalty_approaches_basis_pursuit(share):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 200))
    y = X[:, :10] @ rng.standard_normal(10)
    parts = optimize.linprog(np.ones(400), A_eq=np.hstack([X, -X]), b_eq=y).x
    fit = fs.lasso(X, y, share * np.abs(X.T @ y).max() / 100, fit_intercept=False)
    assert_allclose(fit.coef, parts[:200] - parts[200:], atol=10 * share)


@pytest.mark.parametrize("shape", [(60, 40), (200, 600), (3000, 30)])
def test_correlated_columns_do_not_stop_it_early(shape):
    X, y = regression(*shape, common=0.99)
    path = fs.lasso_path(X, y, 20, eps=1e-4)
    for index in (5, 12, 19):
        backwards = fs.lasso(X[:, ::-1], y, path.alphas[index])
        assert_allclose(backwards.coef[::-1], path[index].coef, atol=1e-5)


def test_closed_form():
    fit = fs.lasso([[-1], [0], [1]], [-1, 0, 1], 0.5, l1_ratio=0.3)
    assert fit.coef[0] == pytest.approx(31 / 61, abs=1e-14)


@every_storage
@pytest.mark.parametrize("n", [60, 6000])
def test_edge_penalties(n, store):
    X, y = regression(n, 12)
    centred = X - X.mean(0)
    least_squares = np.linalg.lstsq(centred, y - y.mean())[0]
    ridge = np.linalg.solve(centred.T @ centred / n + 0.7 * np.eye(12), centred.T @ y / n)
    free = np.append(np.linalg.lstsq(centred[:, :3], y - y.mean())[0], np.zeros(9))
    assert_allclose(fs.lasso(store(X), y, 0).coef, least_squares, atol=1e-9)
    assert_allclose(fs.lasso(store(X), y, 0.7, l1_ratio=0).coef, ridge, atol=1e-9)
    for alpha, others in [(0, np.inf), (1, np.inf), (1e6, 1)]:
        fit = fs.lasso(store(X), y, alpha, penalty_weight=[0] * 3 + [others] * 9)
        assert_allclose(fit.coef, free, atol=1e-9)


@pytest.mark.parametrize("n", [200, 20_000])
@pytest.mark.parametrize("degree", [6, 9, 11])
def test_ill_conditioned_least_squares(degree, n):
    t = np.linspace(0, 1, n)
    X, y = np.vander(t, degree + 1), np.sin(25 * t)
    optimum = np.mean((y - X @ np.linalg.lstsq(X, y, rcond=1e-15)[0]) ** 2) / 2
    assert fs.lasso(X, y, 0).objective == pytest.approx(optimum, rel=1e-6)


@every_storage
@pytest.mark.parametrize("n", [40, 9000])
@pytest.mark.parametrize("standardize", [False, True])
def test_degenerate_data(standardize, n, store):
    X, y = regression(n, 6)
    clean = fs.lasso(X, y, 0.01, standardize=standardize)
    padded = store(np.column_stack([X, np.full(n, 0.1), np.zeros(n), X[:, 0]]))
    fit = fs.lasso(padded, y, 0.01, standardize=standardize)
    assert fit.objective == pytest.approx(clean.objective) and not fit.coef[6:8].any()
    assert fs.lasso(padded, y, 0).objective == pytest.approx(fs.lasso(X, y, 0).objective)

    constant = fs.lasso_path(padded, np.full(n, 0.1), 5, standardize=standardize)
    assert not constant.coefs.any() and (constant.intercepts == 0.1).all() and constant.alphas.all()
    one_row = fs.lasso(padded[:1], y[:1], 0, standardize=standardize)
    assert not one_row.coef.any() and one_row.intercept == y[0] and one_row.n_iter == 0


def test_noiseless_tall_data_is_certified_without_the_scatter_matrix():
    X, y = regression(5000, 20, noise=0)
    path = fs.lasso_path(X, y, [1, 1e-3, 1e-9, 0])
    assert path.converged.all() and path.objectives[-1] < 1e-25
    assert kkt_violation(X, y, 1e-9, path[2]) < 1e-13


@every_storage
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("standardize", [False, True])
def test_integer_weights_repeat_rows(standardize, shape, store):
    X, y = regression(*shape, density=0.7)
    counts = np.arange(len(y)) % 5
    weighted = fs.lasso_path(store(X), y, 15, sample_weight=counts, standardize=standardize)
    repeated = fs.lasso_path(X.repeat(counts, 0), y.repeat(counts), 15, standardize=standardize)
    for field in ("alphas", "coefs", "intercepts", "objectives"):
        assert_allclose(getattr(weighted, field), getattr(repeated, field), atol=1e-7)


def test_storage():
    X, y = regression(40, 60, density=0.3)
    halves = sparse.coo_array(X / 2)
    doubled = sparse.coo_array((np.tile(halves.data, 2), np.tile(halves.coords, 2)), shape=X.shape)
    dense = fs.lasso_path(X, y, 20)
    for stored in (sparse.csr_matrix(X), sparse.csc_matrix(X), doubled):
        path = fs.lasso_path(stored, y, 20)
        for field in ("alphas", "coefs", "intercepts"):
            assert_allclose(getattr(path, field), getattr(dense, field), atol=1e-8, strict=True)
        assert_allclose(path[-1].predict(stored), dense[-1].predict(X), atol=1e-8, strict=True)
