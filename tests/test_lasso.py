"""The LASSO against SciPy, closed forms and its optimality conditions."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

import fastsolve as fs
from bench import problems
from bench.references import regression as references
from bench.references.regression import ElasticNet
from tests.helpers import STORAGES, kkt_violation, regression

OPTIONS = {
    "plain": lambda n, p: {},
    "net": lambda n, p: {"l1_ratio": 0.4},
    "ridge": lambda n, p: {"l1_ratio": 0.0},
    "no intercept": lambda n, p: {"fit_intercept": False, "standardize": True},
    "standardised": lambda n, p: {"standardize": True, "l1_ratio": 0.9},
    "positive": lambda n, p: {"positive": True},
    "weights": lambda n, p: {"sample_weight": np.arange(n) % 4, "standardize": True},
    "penalties": lambda n, p: {
        "penalty_weight": np.resize([1, 2, 0.5, np.inf, 1, 1, 1, 1, 1, 1, 0], p)
    },
}


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("shape", [(60, 13), (37, 90), (2500, 21)])
def test_agrees_with_scipy(shape, option, storage):
    X, y = regression(*shape, density=0.6)
    options = OPTIONS[option](*shape)
    reference = ElasticNet(X, y, 0.05, **options)
    coef, intercept = reference.solve()
    fit = fs.lasso(STORAGES[storage](X), y, 0.05, tol=1e-9, **options)
    assert fit.converged and 0 <= fit.gap <= 1e-9 * fit.objective
    assert fit.objective == pytest.approx(reference.objective(fit.coef, fit.intercept), rel=1e-10)
    assert fit.objective == pytest.approx(reference.objective(coef, intercept), rel=1e-9)
    assert_allclose(fit.predict(X), X @ coef + intercept, atol=1e-4)


@st.composite
def awkward_problems(draw):
    n, p = draw(st.integers(1, 70)), draw(st.integers(1, 90))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    X, y = regression(
        n,
        p,
        rng,
        draw(st.sampled_from([1, 0.3, 0.05])),
        draw(st.sampled_from([0, 0.9, 0.9999])),
        draw(st.sampled_from([0, 0.3])),
    )
    if draw(st.booleans()):
        X, y = np.sign(X.round()), y.round()
    if draw(st.booleans()):
        X = X[:, rng.integers(p, size=p)]
    if draw(st.booleans()):
        X = X * 10.0 ** rng.integers(-3, 4, p)
    options = {name: draw(st.booleans()) for name in ("fit_intercept", "standardize", "positive")}
    options["l1_ratio"] = draw(st.sampled_from([1, 1, 1, 0.999, 0.5, 0]))
    if draw(st.booleans()):
        options["sample_weight"] = np.append(rng.integers(0, 4, n - 1), 1)
    if draw(st.booleans()):
        options["penalty_weight"] = rng.choice([0, 0.1, 1, 1, 1, 3, np.inf], p)
    return draw(st.sampled_from(list(STORAGES.values())))(X), y, options


@settings(max_examples=400)
@given(awkward_problems(), st.sampled_from([0, 1e-7, 1e-4, 1e-2, 0.3, 10]))
def test_any_small_problem_is_solved(problem, alpha):
    X, y, options = problem
    fit = fs.lasso(X, y, alpha, **options)
    assert fit.converged and kkt_violation(X, y, alpha, fit, **options) < 2e-6
    assert not (options["positive"] and (fit.coef < 0).any())


@settings(max_examples=100)
@given(awkward_problems())
def test_any_small_path_is_solved(problem):
    X, y, options = problem
    path = fs.lasso_path(X, y, 30, **options)
    for alpha, fit in zip(path.alphas, path, strict=True):
        assert fit.converged and kkt_violation(X, y, alpha, fit, **options) < 2e-6


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.filterwarnings("ignore::fastsolve.ConvergenceWarning")
def test_gap_bounds_the_error_however_early_it_stops(option, storage):
    X, y = regression(120, 300, density=0.5, common=0.8)
    options = OPTIONS[option](*X.shape)
    reference = ElasticNet(X, y, 0.01, **options)
    best = fs.lasso(X, y, 0.01, tol=1e-12, **options)
    assert kkt_violation(X, y, 0.01, best, **options) < 1e-10
    for effort in [{"max_iter": 1}, {"max_iter": 2}, {"max_iter": 5}, {"tol": 0.5}, {"tol": 0.01}]:
        fit = fs.lasso(STORAGES[storage](X), y, 0.01, **effort, **options)
        assert fit.objective == pytest.approx(reference.objective(fit.coef, fit.intercept))
        assert fit.objective - best.objective <= fit.gap + 1e-13
        assert fit.converged == (fit.gap <= effort.get("tol", 1e-6) * fit.objective)
        assert fit.n_iter <= effort.get("max_iter", 100_000)


@pytest.mark.parametrize(
    ("data", "last"),
    [
        (lambda: problems.gaussian(150, 3000, 20, seed=1, common=0.6), 1e-3),
        (lambda: problems.gaussian(200, 500, 20, seed=1, chain=0.97), 1e-4),
        (lambda: problems.gaussian(1200, 1000, 300, seed=1, chain=0.8), 1e-4),
        (lambda: problems.gaussian(6000, 150, 30, seed=1, chain=0.9), 1e-4),
        (lambda: problems.text(3000, 8000, 100_000, seed=1), 3e-3),
    ],
)
def test_larger_paths_meet_an_independent_dual_bound(data, last):
    X, y = data()
    path = fs.lasso_path(X, y, eps=last)
    objectives = references.lasso_objectives(X, y, path.alphas, path.coefs)
    bounds = references.lasso_lower_bounds(X, y, path.alphas, path.coefs)
    assert path.converged.all()
    assert_allclose(path.objectives, objectives, rtol=1e-10)
    assert_allclose(path.gaps, objectives - bounds, atol=1e-9 * objectives.max())
    assert fs.lasso(X, y, path.alphas[-1]).objective == pytest.approx(objectives[-1], rel=1e-6)


def test_ridge_too_wide_to_factor_matches_its_closed_form():
    X, y = regression(60, 6000, common=0.7)
    centred = X - X.mean(0)
    expected = centred.T @ np.linalg.solve(centred @ centred.T + 60e-3 * np.eye(60), y - y.mean())
    assert_allclose(
        fs.lasso(X, y, 1e-3, l1_ratio=0).coef, expected, atol=1e-6 * abs(expected).max()
    )


def test_large_sparse_least_squares_matches_lsqr():
    rng = np.random.default_rng(0)
    X, y = sparse.random_array((20_000, 5000), density=1e-3, random_state=rng), rng.random(20_000)
    expected = sparse.linalg.lsqr(X, y, atol=1e-13, btol=1e-13)[0]
    assert_allclose(fs.lasso(X, y, 0, fit_intercept=False).coef, expected, atol=1e-7)


def test_positive_least_squares_matches_nnls():
    X, y = regression(80, 30)
    fit = fs.lasso(X, y, 0, positive=True, fit_intercept=False)
    assert_allclose(fit.coef, optimize.nnls(X, y)[0], atol=1e-9)


def test_crime_table(real):
    crime = real("crime")
    fit = fs.lasso(crime["X"], crime["y"], 0)
    expected = [489.6486, 10.9807, -6.0885, 5.4803, 0.3770, 5.5005]
    assert_allclose([fit.intercept, *fit.coef], expected, atol=5e-5)


@pytest.mark.parametrize("shape", [(40, 70), (4000, 20)])
@pytest.mark.parametrize("option", sorted(set(OPTIONS) - {"ridge"}))
def test_grid_starts_where_the_first_column_enters(option, shape):
    X, y = regression(*shape)
    options = OPTIONS[option](*shape)
    penalised = options.get("penalty_weight", np.ones(shape[1])) > 0
    path = fs.lasso_path(X, y, 7, **options)
    assert_allclose(path.alphas, np.geomspace(path.alphas[0], path.alphas[0] / 1000, 7))
    assert not path.coefs[0, penalised].any()
    assert fs.lasso(X, y, 0.999 * path.alphas[0], **options).coef[penalised].any()


def test_ridge_grid_starts_with_tiny_coefficients():
    X, y = regression(40, 10)
    sizes = np.abs(fs.lasso_path(X, y, 5, l1_ratio=0).coefs).max(axis=1)
    assert 0 < sizes[0] < 0.01 and (np.diff(sizes) > 0).all()


def test_path_answers_in_the_order_given():
    X, y = regression(30, 50)
    alphas = [0.1, 1.0, 0.01, 0.1, 50.0, 0.3]
    path = fs.lasso_path(X, y, alphas)
    assert_array_equal(path.alphas, alphas)
    for alpha, fit in zip(alphas, path, strict=True):
        single = fs.lasso(X, y, alpha)
        assert_allclose([fit.intercept, *fit.coef], [single.intercept, *single.coef], atol=1e-8)


@pytest.mark.parametrize("standardize", [False, True])
def test_init_saves_work_and_never_changes_the_answer(standardize):
    X, y = regression(80, 200)
    cold = fs.lasso(X, y, 0.01, standardize=standardize)
    assert fs.lasso(X, y, 0.01, standardize=standardize, init=cold.coef).n_iter <= 1 < cold.n_iter
    for init in (np.full(200, 1e200), cold.coef + 1e-3, -cold.coef, np.zeros(200)):
        assert_allclose(
            fs.lasso(X, y, 0.01, standardize=standardize, init=init).coef, cold.coef, atol=1e-6
        )


def test_an_unfinished_call_warns_once_and_is_not_cut_short():
    X, y = regression(100, 400, common=0.9)
    with pytest.warns(fs.ConvergenceWarning) as caught:
        path = fs.lasso_path(X, y, 10, max_iter=1)
    assert len(caught) == 1 and caught[0].filename == __file__
    assert len(path) == 10 and not path.converged.all() and np.isfinite(path.gaps).all()
