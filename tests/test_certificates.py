"""Inputs on which a fast route could certify a wrong answer, each with its right result."""

import warnings

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.sparse.linalg import aslinearoperator
from sklearn.datasets import load_breast_cancer

import fastsolve as fs
from bench.references import regression as references
from fastsolve import compiled
from fastsolve.estimators import LassoCV, SoftImputer
from fastsolve.solvers.regression import methods
from tests.audit.frame import Report
from tests.audit.linear_model import LinearModel
from tests.audit.penalties import Net
from tests.audit.proximal import descend_from
from tests.helpers import STORAGES, run_python

FORMS = STORAGES | {"operator": aslinearoperator}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def verify(fit, X, y, alpha, logistic=False, **options):
    assert fit.converged
    LinearModel(X, y, logistic, **options).verify(fit, alpha, 1e-6, Report("", 0))


def quietly(solver, *arguments, **options):
    with warnings.catch_warnings(action="ignore", category=fs.ConvergenceWarning):
        return solver(*arguments, **options)


@pytest.fixture
def stays_compressed(monkeypatch):
    """Fail if a tall problem has to go back to X itself."""
    monkeypatch.setattr(methods, "joined", lambda _: pytest.fail("the Gram matrix was refused"))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("storage", STORAGES)
def test_lasso_with_weights_over_sixteen_decades(rng, storage, order, stays_compressed):
    spread = np.logspace(8, 0, 20_000)[::order]
    X = rng.standard_normal((20_000, 6))
    X[:, 0] = spread * (1 + 0.1 * X[:, 0])
    y = X.sum(axis=1) + 0.1 * spread * rng.standard_normal(20_000)
    path = fs.lasso_path(
        STORAGES[storage](X), y, np.geomspace(1, 1e-3, 60), sample_weight=spread**-2
    )
    verify(path[-1], X, y, 1e-3, sample_weight=spread**-2)


def test_lasso_whose_weight_is_all_on_rows_that_a_sample_misses(rng, stays_compressed):
    X, weights = rng.standard_normal((20_000, 4)) + 1e7, np.full(20_000, 1e-20)
    X[1:200] -= 1e7
    weights[1:200] = 1
    y = X.sum(axis=1) + rng.standard_normal(20_000)
    verify(fs.lasso(X, y, 0.01, sample_weight=weights), X, y, 0.01, sample_weight=weights)


def test_lasso_pools_blocks_of_trending_rows_with_huge_means(rng):
    X = rng.standard_normal((30_000, 5)) + np.linspace(0, 9, 30_000)[:, None] + 1e12
    y = (X - 1e12) @ np.arange(5.0) + 0.01 * rng.standard_normal(30_000)
    chosen = fs.lasso_cv(X, y, [1e-4], cv=np.arange(30_000) // 6000)
    verify(chosen.best, X, y, 1e-4)


def test_lasso_scores_a_near_perfect_tall_fit_on_the_rows_themselves(rng):
    X = rng.standard_normal((20_000, 5))
    y = X.sum(axis=1) + 1e-9 * rng.standard_normal(20_000)
    assert fs.lasso_cv(X, y, [0.0]).scores[0] == pytest.approx(1e-18, rel=0.05, abs=0)


def test_lasso_does_not_trust_a_gram_matrix_that_lost_a_direction(rng):
    a, b, noise = rng.standard_normal((3, 30_000))
    X, y = np.column_stack([a, a + 1e-8 * b]), a + b + noise
    verify(fs.lasso(X, y, 0), X, y, 0)


def test_lasso_on_a_sparse_column_that_is_all_but_full(rng):
    X = rng.standard_normal((300, 200)) * (rng.random((300, 200)) < 0.1)
    signal, weights = rng.standard_normal(300), np.ones(300)
    X[:, 0] = 1.7e9 + signal
    X[5, 0], weights[5] = 0, 1e-20
    y = signal + X[:, 1] + 0.1 * rng.standard_normal(300)
    fit = fs.lasso(sparse.csc_array(X), y, 0.01, sample_weight=weights)
    verify(fit, X, y, 0.01, sample_weight=weights)


@pytest.mark.parametrize("storage", STORAGES)
def test_lasso_screens_columns_with_huge_means(rng, storage):
    X = rng.standard_normal((40, 900)) + 3e13
    y = (X[:, :9] - 3e13).sum(axis=1) + rng.standard_normal(40)
    model, path = LinearModel(X, y), fs.lasso_path(STORAGES[storage](X), y, 40, eps=0.01)
    for fit, alpha in zip(path, path.alphas, strict=True):
        # With the best intercept, which is beyond float64 here, every column has to be optimal.
        point = np.append(fit.coef * model.norms, model.weights @ model.y)
        best = model.objective(model.improved(point, alpha), alpha)
        assert fit.converged and fit.objective - fit.gap <= best * (1 + 1e-12)


def test_lasso_sees_a_violation_that_is_smaller_than_the_16_bit_rounding(rng):
    X = rng.standard_normal((64, 3000))
    y = X[:, :3].sum(axis=1) + rng.standard_normal(64)
    X[:, 1500:] = X[:, [0]] + 1e-5 * X[:, 1500:]  # near ties, which only X itself can decide
    path = fs.lasso_path(X, y, 60, eps=0.05, tol=1e-10)
    bounds = references.lasso_lower_bounds(X, y, path.alphas, path.coefs)
    assert (path.objectives - bounds <= 1e-9 * path.objectives).all()


@pytest.mark.parametrize("n", [300, 30_000])
@pytest.mark.parametrize("storage", STORAGES)
def test_lasso_takes_a_column_that_varies_by_rounding_as_constant(rng, storage, n):
    X = np.column_stack([rng.standard_normal((n, 3)), rng.dirichlet(np.ones(7), n).sum(axis=1)])
    y, given = X[:, 0] + rng.standard_normal(n), STORAGES[storage](X)
    assert 0 < np.ptp(X[:, 3]) < 1e-15
    for alpha, standardize in ((1e-4, True), (0, False)):
        options = {"standardize": standardize}
        coefs = [
            fs.lasso(given, y, alpha, **options).coef,
            fs.lasso_batch(given, np.tile(y, (8, 1)).T, alpha, **options).coefs[0],
        ]
        for coef in coefs:
            assert_allclose(coef, [*fs.lasso(X[:, :3], y, alpha, **options).coef, 0], rtol=1e-6)
        assert fs.logistic(given, y > 0, alpha, **options).coef[3] == 0
    assert fs.fista(given, y, fit_intercept=True).coef[3] == 0


@pytest.mark.parametrize("solver", [fs.lasso, fs.logistic])
def test_a_wide_ridge_with_free_columns_takes_few_more_iterations(rng, solver):
    X, weights = rng.standard_normal((100, 5000)), np.r_[0, 0, np.ones(4998)]
    y = X[:, :5].sum(axis=1) + rng.standard_normal(100) > 0
    fit = solver(X, y, 1e-4, l1_ratio=0, penalty_weight=weights)
    assert fit.converged and fit.n_iter < 4 * solver(X, y, 1e-4, l1_ratio=0).n_iter
    scores = X @ fit.coef + fit.intercept
    residual = y - (scores if solver is fs.lasso else 1 / (1 + np.exp(-scores)))
    assert norm(X.T @ residual / 100 - 1e-4 * weights * fit.coef) < 2e-3 * norm(1e-4 * fit.coef)


def test_ctrl_c_reaches_a_solve_that_only_looked_brief():
    code = """
import os, signal, threading, numpy as np, fastsolve as fs
from fastsolve import parallel
X = np.random.default_rng(0).random((100, 2400))
solve = lambda count: fs.lasso_path(X, X[:, 0] ** 2, count, eps=1e-12, l1_ratio=0.01, tol=0)
solve(2)
restart = parallel._map_in_threads
def interrupted(*arguments):
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    return restart(*arguments)
parallel._map_in_threads = interrupted
try:
    solve(400)
except KeyboardInterrupt:
    print("stopped")"""
    assert run_python(code) == "stopped"


@pytest.mark.parametrize("size", [1e6, 1e10, 1e15, 1e30])
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("alpha", [0, 0.01])
def test_logistic_is_not_moved_by_an_outlier_on_its_own_side(rng, storage, size, alpha):
    X = rng.standard_normal((500, 3))
    y = X.sum(axis=1) + rng.logistic(size=500) > 0
    X[0, 0], y[0] = size, True
    fit = fs.logistic(STORAGES[storage](X), y, alpha)
    coef, intercept = references.LogisticNet(X[1:], y[1:], alpha * 500 / 499).solve()
    assert fit.converged
    assert_allclose([*fit.coef, fit.intercept], [*coef, intercept], atol=1e-4)


@pytest.mark.parametrize("size", [1e6, 1e10])
def test_logistic_is_held_by_an_outlier_on_the_wrong_side(rng, size):
    X = rng.standard_normal((500, 3))
    y = 1.0 * (X.sum(axis=1) + rng.logistic(size=500) > 0)
    X[0, 0], y[0] = size, 0
    verify(fs.logistic(X, y, 0), X, y, 0, logistic=True)
    with pytest.raises(ValueError, match="separable"):
        fs.logistic(X, X[:, 0] > 0, 0)


def test_the_default_grid_grows_until_the_score_turns():
    X, y = load_breast_cancer(return_X_y=True)
    chosen = fs.logistic_cv(X, y)
    assert chosen.scores.min() < 0.115 and chosen.alpha > chosen.alphas[-1]
    assert_allclose(np.diff(np.log(chosen.alphas)), np.log(1e-3) / 99)
    assert_allclose(fs.logistic_cv(X, y, chosen.alphas).scores, chosen.scores, rtol=1e-4)
    assert fs.logistic_cv(X, y, eps=1e-3).alphas.size == LassoCV().fit(X, y).alphas_.size == 100


def test_the_default_grid_reaches_columns_in_small_units_and_ends_when_there_is_no_more(rng):
    X = rng.standard_normal((200, 6))
    y = X[:, :2].sum(axis=1) + 0.3 * rng.standard_normal(200)
    assert fs.lasso_cv(X, y).alphas.size == 100
    assert fs.lasso_cv(X * [1e8, 1, 1, 1, 1, 1], y).scores.min() < 0.11
    assert fs.lasso_cv(X, y, l1_ratio=0).scores.min() < 0.11
    assert fs.lasso_cv(X, X[:, 0]).alphas.size < 400
    assert fs.logistic_cv(X, X[:, 0] > 0).best.converged


def spikes(rng, A, count=10):
    truth = rng.permutation(np.r_[rng.standard_normal(count), np.zeros(A.shape[1] - count)])
    return truth, A @ truth


@pytest.mark.parametrize("factor", [1e-9, 1e5, 1e8, 1e30])
@pytest.mark.parametrize("form", FORMS)
def test_pursuit_ignores_the_units_of_an_equation(rng, form, factor):
    for _ in range(3):
        A = rng.standard_normal((100, 300))
        A[0] *= factor
        truth, y = spikes(rng, A)
        assert_allclose(fs.basis_pursuit(FORMS[form](A), y).coef, truth, atol=1e-4)
    assert_allclose(compiled.basis_pursuit(A, y).coef, truth, atol=1e-9)


def test_pursuit_with_one_huge_entry_and_with_a_row_of_rounding_errors(rng):
    for _ in range(10):
        A = rng.standard_normal((100, 300))
        A[0, rng.integers(300)] = 1e6
        truth, y = spikes(rng, A)
        A[1], y[1] = np.sin(np.pi * np.arange(300)), 0
        assert_allclose(fs.basis_pursuit(A, y).coef, truth, atol=1e-7)


@pytest.mark.parametrize("factor", [1e13, 1e60])
@pytest.mark.parametrize("form", FORMS)
def test_pursuit_keeps_equations_that_are_far_shorter_than_the_rest(rng, form, factor):
    units = np.array([factor, factor, 1])
    assert_allclose(fs.basis_pursuit(FORMS[form](np.diag(units)), units).coef, 1, rtol=1e-5)
    A, y = rng.standard_normal((40, 100)), np.r_[rng.standard_normal(39), 0]
    least = norm(references.basis_pursuit(A, y), 1)
    for short in (1 / factor, 1e-200):
        units = np.where(np.arange(40) < 21, 1, short)
        fit = fs.basis_pursuit(FORMS[form](A * units[:, None]), y * units, max_iter=50_000)
        assert fit.objective == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize("form", [aslinearoperator, lambda A: A + 0j])
def test_pursuit_by_products_meets_a_long_equation_in_its_own_units(rng, form):
    for _ in range(8):
        A = rng.standard_normal((100, 300))
        A[0] *= 1e8
        truth, y = spikes(rng, A)
        fit = fs.basis_pursuit(form(A), y)
        assert norm(y - A @ fit.coef) <= 1e-6 * norm(y)
        assert_allclose(fit.coef, truth, atol=1e-4)


def test_pursuit_by_products_certifies_a_point_that_it_finds_at_once():
    for last in np.linspace(1.1, 1.6, 11):
        fit = fs.basis_pursuit(aslinearoperator(np.diag([1, 1, last])), [1, 1, last], max_iter=200)
        assert_allclose(fit.coef, 1, rtol=1e-5)


def test_pursuit_by_products_does_not_call_a_tiny_system_infeasible(rng):
    A = 1e-20 * rng.standard_normal((30, 60))
    truth, y = spikes(rng, A, 3)
    assert_allclose(fs.basis_pursuit(aslinearoperator(A), y).coef, truth, atol=1e-4)


def test_an_operators_rounding_error_is_no_row_and_no_column(rng):
    A, turn = rng.standard_normal((30, 60)), np.linalg.qr(rng.standard_normal((60, 60)))[0]
    A[0], A[:, 0] = 0, 0
    truth, y = spikes(rng, A, 3)
    left = np.linalg.qr(turn[:30, :30])[0]
    noisy = aslinearoperator(left) @ aslinearoperator(left.T @ A @ turn) @ aslinearoperator(turn.T)
    assert 0 < abs((noisy @ truth)[0]) < 1e-14
    assert_allclose(fs.basis_pursuit(noisy, y).coef, truth, atol=1e-4)
    y += rng.standard_normal(30)
    fit = fs.fista(noisy, y)
    assert fit.objective == pytest.approx(y[0] ** 2 / 60, rel=1e-5) and abs(fit.coef[0]) < 1e-9


def blurred_spikes(seed):
    (rows, columns), rng, truth = np.ogrid[:100, :200], np.random.default_rng(seed), np.zeros(200)
    A = np.exp(-((2 * rows - columns) ** 2) / 8)
    truth[rng.choice(200, 10, replace=False)] = rng.standard_normal(10)
    return A, truth


SMOOTH_SEEDS = [2, 14, 21, 29, 30, 32, 34, 39]


def test_pursuit_on_smooth_columns_ends_in_the_method_of_multipliers():
    fits = [fs.basis_pursuit(A, A @ truth) for A, truth in map(blurred_spikes, SMOOTH_SEEDS)]
    assert sum(fit.work.methods[-1] == "method of multipliers" for fit in fits) >= len(fits) / 2


@pytest.mark.parametrize("seed", SMOOTH_SEEDS)
def test_pursuit_on_smooth_columns(seed):
    A, truth = blurred_spikes(seed)
    fit = fs.basis_pursuit(A, A @ truth)
    assert norm(A @ (fit.coef - truth)) <= 1e-8 * norm(A @ truth)
    assert fit.objective == pytest.approx(norm(references.basis_pursuit(A, A @ truth), 1), rel=1e-6)


@pytest.mark.parametrize("factor", [1e4, 1e8, 1e13])
@pytest.mark.parametrize("form", ["C", "operator"])
def test_pursuit_bounds_are_true_when_one_row_dominates(rng, form, factor):
    for _ in range(10 if form == "C" else 1):
        A = rng.standard_normal((100, 300))
        A[0] *= factor
        truth, y = spikes(rng, A)
        y[1:] += 0.1 * rng.standard_normal(99)
        misfit, given = norm(y - A @ truth), FORMS[form](A)
        ball = quietly(fs.constrained_lasso, given, y, norm(truth, 1), max_iter=2000)
        assert ball.objective - ball.gap <= misfit**2
        pursuit = quietly(fs.basis_pursuit, given, y, 1.5 * misfit, max_iter=2000)
        assert pursuit.objective - pursuit.gap <= norm(truth, 1)
        assert (ball.converged and pursuit.converged) or factor > 1e4 or form == "operator"


@pytest.mark.parametrize("factor", [1e13, 1e14])
@pytest.mark.parametrize("shape", [(12, 5), (30, 10), (10, 20)])
def test_pursuit_does_not_take_one_fitted_row_for_a_least_squares_fit(rng, shape, factor):
    """Once the long row is met, the residual has a tiny cosine with every column."""
    for _ in range(10):
        A, truth = rng.standard_normal(shape), rng.standard_normal(shape[1])
        A[0] *= factor
        y = A @ truth
        y[1:] += 0.1 * rng.standard_normal(len(y) - 1)
        attained = norm(y - A @ truth) + 1e-15 * np.abs(A[0]) @ np.abs(truth)
        ball = quietly(fs.constrained_lasso, A, y, 2 * norm(truth, 1), max_iter=500)
        assert ball.objective - ball.gap <= attained**2
        pursuit = quietly(fs.basis_pursuit, A, y, 1.5 * attained, max_iter=500)  # not refused
        assert pursuit.objective - pursuit.gap <= norm(truth, 1)


@pytest.mark.parametrize("form", FORMS)
def test_pursuit_has_no_gap_at_a_point_that_breaks_its_constraint(rng, form):
    A = rng.standard_normal((100, 300))
    _, y = spikes(rng, A, 60)
    fit = quietly(fs.basis_pursuit, FORMS[form](A), y, max_iter=2)
    assert fit.gap == np.inf and fit.residual == pytest.approx(norm(y - A @ fit.coef) / norm(y))


@pytest.mark.parametrize("penalty", [None, fs.L1(0), fs.Box(), fs.GroupL1(1, 2, [0])], ids=repr)
@pytest.mark.parametrize("storage", STORAGES)
def test_proximal_finds_the_fit_between_nearly_equal_columns(rng, storage, penalty):
    a, b, noise = rng.standard_normal((3, 200))
    A, y = np.column_stack([a, a + 1e-7 * b]), a + b + 0.1 * noise
    least = np.linalg.lstsq(A, y)[1][0] / 400
    for fit in (fs.fista(STORAGES[storage](A), y, penalty), compiled.fista(A, y, compiled.l1(0.0))):
        assert fit.converged and fit.objective == pytest.approx(least, rel=1e-6)
    cut = quietly(fs.fista, A, y > 0, penalty, loss="squared_hinge", max_iter=300)
    assert not cut.converged and cut.gap == cut.objective


@pytest.mark.parametrize("solver", [fs.ista, fs.fista])
@pytest.mark.parametrize("unit", [1e-9, 1e7])
@pytest.mark.parametrize("form", FORMS)
def test_proximal_ignores_the_units_of_a_column(rng, form, unit, solver):
    A, units = rng.standard_normal((200, 3)), np.array([unit, 1, 1])
    y, seen = A @ [1, -1, 1] + 0.1 * rng.standard_normal(200), []
    given = FORMS[form](A * units)
    fit = solver(given, y, init=1 / units, callback=lambda coef, _: seen.append(coef))
    assert_allclose([fit.coef * units, seen[-1] * units], [np.linalg.lstsq(A, y)[0]] * 2, atol=1e-5)
    assert (fit.gap == np.inf) == (form == "operator") and fit.residual <= 1e-6
    bounded = solver(given, y, fs.Box(0, 0.5 / units))
    assert_allclose(bounded.coef * units, optimize.lsq_linear(A, y, (0, 0.5)).x, atol=1e-5)
    weighted = solver(given, y, fs.L1(0.1, units))
    assert weighted.objective == pytest.approx(solver(A, y, fs.L1(0.1)).objective, rel=2e-6)


@pytest.mark.parametrize("units", [[1e13, 1e13, 1], [1e-13, 1, 1], [1e-170, 1, 1]], ids=str)
def test_proximal_sees_an_operators_shortest_column(rng, units):
    A = rng.standard_normal((500, 3))
    y, given = A.sum(axis=1) + 0.1 * rng.standard_normal(500), aslinearoperator(A * units)
    least = np.linalg.lstsq(A, y)[1][0]
    fits = [fs.fista(given, y), fs.fista(A * units + 0j, y)]
    if min(units) == 1:
        fits.append(fs.fista(given, y, fs.Box(-5, 5)))
        assert fs.constrained_lasso(given, y, 5).objective == pytest.approx(least, rel=1e-6)
        model = LinearModel(A * units, y, fit_intercept=False)
        model.verify(fs.fista(given, y, fs.L1(0.01)), 0.01, 1e-6, Report("", 0))
    assert_allclose([fit.objective for fit in fits], least / 1000, rtol=1e-6)


def least_loss(loss, X, y, alpha):
    start = np.zeros((X.shape[1], 3) if loss == "multinomial" else X.shape[1])
    return descend_from(X, y, loss, Net(alpha), start, start[0], True, 3000)


@pytest.mark.parametrize("alpha", [0, 0.01])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge", "multinomial"])
def test_proximal_is_not_moved_by_an_outlier_on_its_own_side(rng, loss, form, alpha):
    X, cuts = rng.standard_normal((500, 3)), [-1, 1] if loss == "multinomial" else [0]
    y = np.digitize(X.sum(axis=1) + rng.logistic(size=500), cuts)
    least = least_loss(loss, X[1:], y[1:], alpha * 500 / 499) * 499 / 500
    for size in (1e8, 1e13, 1e15, 1e30):
        X[0, 0], y[0] = size, len(cuts)
        problem, options = (FORMS[form](X), y, fs.L1(alpha)), {"loss": loss, "fit_intercept": True}
        assert fs.fista(*problem, **options).objective == pytest.approx(least, rel=1e-6)
        for max_iter in (10, 60, 100):
            cut = quietly(fs.fista, *problem, **options, max_iter=max_iter)
            assert cut.objective - cut.gap <= least * (1 + 1e-12)


@pytest.mark.parametrize("size", [1e6, 1e15])
def test_proximal_is_held_by_an_outlier_on_the_wrong_side(rng, size):
    X = rng.standard_normal((500, 3))
    y = 1.0 * (X.sum(axis=1) + rng.logistic(size=500) > 0)
    X[0, 0], y[0] = size, 0
    verify(fs.fista(X, y, loss="logistic", fit_intercept=True), X, y, 0, logistic=True)


@pytest.mark.parametrize("form", FORMS)
def test_proximal_bounds_the_infimum_when_free_entries_separate_rows(rng, form):
    X = rng.standard_normal((500, 3))
    y = 1 * (X.sum(axis=1) + rng.logistic(size=500) > 0)
    apart = (y == 1) & (X[:, 0] > 1)
    infimum = least_loss("logistic", X[~apart], y[~apart], 0) * np.mean(~apart)
    fit = fs.fista(FORMS[form](np.c_[X, apart]), y, loss="logistic", fit_intercept=True)
    assert fit.objective == pytest.approx(infimum, rel=1e-6)
    assert fit.objective - fit.gap <= infimum * (1 + 1e-12)
    fit = fs.fista(FORMS[form](X), X[:, 0] > 0, fs.L1(0.01, [0, 1, 1]), loss="logistic")
    assert fit.objective <= min(fit.gap, 1e-20)


def test_proximal_has_no_gap_for_a_penalty_of_ones_own(rng):
    class Ridge:
        def value(self, x):
            return x @ x / 2

        def prox(self, x, step):
            return x / (1 + step)

    A, y = rng.standard_normal((30, 5)), rng.standard_normal(30)
    fit, cut = fs.fista(A, y, Ridge()), quietly(fs.fista, A, y, Ridge(), max_iter=2)
    assert fit.gap == cut.gap == np.inf and fit.residual <= 1e-6 < cut.residual
    assert_allclose(fit.coef, np.linalg.solve(A.T @ A / 30 + np.eye(5), A.T @ y / 30), atol=1e-5)


def test_the_audit_rejects_a_false_certificate(rng):
    X, y = rng.standard_normal((30, 50)), rng.standard_normal(30)
    model, report = LinearModel(X, y), Report("", 0)
    loose = fs.lasso(X, y, 0.0503)
    value = float(model.objective(model.point(loose.coef, loose.intercept), 0.05))
    with pytest.raises(AssertionError, match="is attained"):
        model.verify(fs.Fit(loose.coef, loose.intercept, value, 0.0, 1, True), 0.05, 1e-6, report)
    with pytest.raises(AssertionError, match="is really at"):
        model.verify(loose, 0.05, 1e-6, report)


def test_other_solvers_take_a_column_that_varies_by_rounding_as_constant(rng):
    X = np.column_stack([rng.standard_normal((60, 3)), rng.dirichlet(np.ones(7), 60).sum(axis=1)])
    with pytest.raises(ValueError, match="column 3 of X has zero variance"):
        fs.graphical_lasso_cv(X)
    assert SoftImputer(1.0).fit(X).scale_[3] == 1


@pytest.mark.filterwarnings("ignore::fastsolve.ConvergenceWarning")
@pytest.mark.parametrize("factor", [1e12, 1e13, 1e14])
def test_pursuit_is_not_fooled_by_a_long_row_that_is_repeated(factor):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        A, truth = rng.standard_normal((3, 2)), rng.standard_normal(2)
        y = A @ truth + rng.standard_normal(3)
        A[:2] = factor * A[0]
        y[:2] = A[0] @ truth + np.array([1, -1])
        misfit = float(norm(y - A.astype(np.longdouble) @ truth))
        fit = fs.constrained_lasso(A, y, 10 * norm(truth, 1), max_iter=500)
        assert fit.objective - fit.gap <= 1.5 * misfit**2
        fit = fs.basis_pursuit(A, y, 1.5 * misfit, max_iter=500)
        assert fit.objective - fit.gap <= 1.01 * norm(truth, 1)
