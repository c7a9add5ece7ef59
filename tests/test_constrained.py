import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.linalg import norm
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import fastsolve as fs
from bench.references import regression as references
from fastsolve.parallel import NEVER_STOP
from fastsolve.solvers.fits import Work
from fastsolve.solvers.pursuit.simplex import solve_simplex
from fastsolve.solvers.regression.data import design_of
from tests.helpers import STORAGES, regression

FORMS = STORAGES | {"operator": aslinearoperator}


def measurements(n, p, nonzeros, seed=0, kind="gaussian"):
    rng = np.random.default_rng(seed)
    A, truth = rng.standard_normal((n, p)), rng.standard_normal(p) * (rng.permutation(p) < nonzeros)
    if kind != "gaussian":
        A, truth = {"signs": np.sign(A), "bits": 1.0 * (A > 0.5)}[kind], np.sign(truth)
    return A, A @ truth, truth


def random_system_matches_linprog(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(1, 50), rng.integers(1, 100)
    A, y, _ = measurements(
        n, p, rng.integers(1, n + 1), seed, rng.choice(["gaussian", "signs", "bits"])
    )
    form, best = STORAGES[rng.choice(list(STORAGES))], norm(references.basis_pursuit(A, y), 1)
    fit = fs.basis_pursuit(form(A), y)
    assert fit.converged and norm(A @ fit.coef - y) <= 1e-9 * norm(y)
    assert norm(fit.coef, 1) == pytest.approx(best, rel=1e-7) == fit.objective
    sigma = 10 ** rng.uniform(-11, 0) * norm(y)
    noisy = fs.basis_pursuit(form(A), y, sigma)
    assert noisy.converged and norm(A @ noisy.coef - y) <= sigma
    ball = fs.constrained_lasso(form(A), y, noisy.objective)
    assert ball.converged and norm(ball.coef, 1) <= noisy.objective * (1 + 1e-12)
    assert np.sqrt(ball.objective) == pytest.approx(sigma, rel=1e-5, abs=1e-8 * norm(y))


test_random_systems = settings(max_examples=60)(
    given(st.integers(0, 10**6))(random_system_matches_linprog)
)


def crowded_system_matches_linprog(seed):
    """Too few rows for recovery, or barely enough: the simplex method's ground."""
    rng = np.random.default_rng(seed)
    n, kind = rng.integers(20, 90), rng.choice(["gaussian", "signs", "bits"])
    A, y, _ = measurements(n, n + rng.integers(1, 4 * n), rng.integers(n // 4, n), seed, kind)
    if rng.random() < 0.3:
        A = np.hstack([A, A[:, :n], 0 * A[:, :2]])
    if rng.random() < 0.2:
        A, y = np.vstack([A, A[0] - A[1]]), np.append(y, y[0] - y[1])
    A = A * 10.0 ** (rng.choice([0, 2]) * rng.uniform(-1, 1, A.shape[1]))
    best, unit = norm(references.basis_pursuit(A, y), 1), 10.0 ** rng.integers(-30, 30)
    fit = fs.basis_pursuit(STORAGES[rng.choice(list(STORAGES))](unit * A), y)
    assert fit.converged and norm(unit * A @ fit.coef - y) <= 1e-9 * norm(y)
    assert unit * norm(fit.coef, 1) == pytest.approx(best, rel=1e-6)


test_crowded_systems = settings(max_examples=30)(
    given(st.integers(0, 10**6))(crowded_system_matches_linprog)
)


@pytest.mark.parametrize("storage", STORAGES)
def test_the_simplex_method_alone_finds_the_vertex(storage):
    A, y, _ = measurements(61, 203, 50)
    priority = np.r_[np.ones(203), np.zeros(5)]
    x, dual, *_ = solve_simplex(design_of(STORAGES[storage](A)), y, priority, 10_000, NEVER_STOP)
    assert_allclose(x, references.basis_pursuit(A, y), atol=1e-7)
    assert norm(A.T @ dual, np.inf) <= 1 + 1e-10 and dual @ y == pytest.approx(norm(x, 1))


@pytest.mark.parametrize(
    ("nonzeros", "methods"), [(5, ("LASSO path",)), (50, ("LASSO path", "simplex"))]
)
def test_a_crowded_support_goes_to_the_simplex_method(nonzeros, methods):
    A, y, _ = measurements(60, 200, nonzeros)
    fit = fs.basis_pursuit(A, y)
    assert fit.work.methods == methods and fit.work.passes > 0
    assert "simplex" not in methods or fit.work.factor_updates > 0
    assert fit.objective == pytest.approx(norm(references.basis_pursuit(A, y), 1), rel=1e-6)
    assert fs.basis_pursuit(A, y).work == fit.work
    assert fs.constrained_lasso(A, y, fit.objective / 2).work.methods == ("LASSO path",)


def test_work_counts_the_products_with_an_operator():
    def counted(product):
        return lambda vector: calls.append(None) or product(vector)

    calls, (A, y, _) = [], measurements(30, 70, 4)
    operator = LinearOperator(A.shape, counted(A.dot), counted(A.T.dot), dtype=float)
    assert fs.basis_pursuit(operator, y, 2 * norm(y)).work == Work()
    for_checks = len(calls)
    work = fs.basis_pursuit(operator, y, 0.1).work
    assert work == Work(("primal-dual splitting",), passes=len(calls) - 2 * for_checks)


def test_no_method_runs_where_zero_is_the_answer():
    A, y, _ = measurements(30, 70, 4)
    assert fs.basis_pursuit(A, 0 * y).work == fs.constrained_lasso(A, y, 0).work == Work()


@pytest.mark.parametrize("storage", STORAGES)
def test_recovery_is_exact_with_exact_zeros(storage):
    A, y, truth = measurements(120, 300, 20)
    fit = fs.basis_pursuit(STORAGES[storage](A), y)
    assert_allclose(fit.coef, truth, rtol=1e-9, atol=0)


@pytest.mark.parametrize("kind", ["gaussian", "signs"])
@pytest.mark.parametrize("nonzeros", [4, 25])
def test_operators_match_linprog_on_both_sides_of_the_transition(kind, nonzeros):
    A, y, _ = measurements(30, 70, nonzeros, kind=kind)
    fit, best = (
        fs.basis_pursuit(aslinearoperator(A), y, max_iter=10**5),
        norm(references.basis_pursuit(A, y), 1),
    )
    assert norm(A @ fit.coef - y) <= 1e-6 * norm(y) and fit.objective - fit.gap <= best * (1 + 1e-9)
    assert fit.objective == pytest.approx(best, rel=5e-6)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(40, 90), (90, 20)])
def test_the_three_forms_agree(form, shape):
    A, y = regression(*shape)
    coef = fs.lasso(A, y, 0.05, fit_intercept=False, tol=1e-12).coef
    precision = 2e-3 if form == "operator" else 1e-8
    assert_allclose(
        fs.basis_pursuit(FORMS[form](A), y, norm(y - A @ coef)).coef, coef, atol=precision
    )
    ball = fs.constrained_lasso(FORMS[form](A), y, norm(coef, 1))
    assert_allclose(ball.coef, coef, atol=precision)
    assert ball.objective == pytest.approx(norm(y - A @ coef) ** 2, rel=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_no_false_success(form):
    A, y, _ = measurements(40, 100, 5)
    for share in (1e-3, 1e-7, 1e-11):
        assert norm(
            A @ fs.basis_pursuit(FORMS[form](A), y, share * norm(y)).coef - y
        ) <= share * norm(y)
    A, y = regression(50, 10)
    smallest = np.sqrt(np.linalg.lstsq(A, y)[1][0])
    for sigma in (0, 0.999 * smallest):
        with pytest.raises(ValueError, match=f"smallest feasible residual is {smallest:.7g}"):
            fs.basis_pursuit(FORMS[form](A), y, sigma)
    with pytest.raises(ValueError, match="smallest feasible residual"):
        fs.basis_pursuit(FORMS[form](0 * A), y)


@pytest.mark.parametrize("form", FORMS)
def test_edges(form):
    A, y = regression(50, 10)
    for fit in (
        fs.basis_pursuit(FORMS[form](A), y, norm(y)),
        fs.basis_pursuit(FORMS[form](A), 0 * y),
        fs.constrained_lasso(FORMS[form](A), y, 0),
    ):
        assert fit.converged and not fit.coef.any()
    assert_allclose(
        fs.constrained_lasso(FORMS[form](A), y, 1e9).coef, np.linalg.lstsq(A, y)[0], atol=1e-6
    )
    rounded = (A @ np.arange(10)).astype(np.float32)
    assert_allclose(fs.basis_pursuit(FORMS[form](A), rounded).coef, np.arange(10), atol=1e-3)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_units_change_nothing(form, unit):
    A, y, truth = measurements(40, 100, 5)
    plain = fs.basis_pursuit(FORMS[form](A), y)
    for a, b in ((unit, 1), (1, unit)):
        fit = fs.basis_pursuit(FORMS[form](a * A), b * y)
        assert_allclose(fit.coef * a / b, truth, atol=1e-5)
        assert fit.n_iter <= 1.5 * plain.n_iter


def test_complex_recovery():
    rng = np.random.default_rng(0)
    A, truth = (
        rng.standard_normal((40, 200)).view(complex),
        rng.standard_normal(200).view(complex) * (np.arange(100) < 8),
    )
    assert_allclose(fs.basis_pursuit(A, A @ truth).coef, truth, atol=1e-4)
    assert_allclose(fs.constrained_lasso(A, A @ truth, norm(truth, 1)).coef, truth, atol=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_an_unfinished_solve_says_so(form):
    A, y, _ = measurements(100, 300, 60)
    with pytest.warns(fs.ConvergenceWarning):
        fit = fs.basis_pursuit(FORMS[form](A), y, max_iter=3)
    assert not fit.converged and np.isfinite(fit.coef).all()
    assert fit.objective - fit.gap <= fs.basis_pursuit(A, y).objective


@pytest.mark.parametrize("solver", [fs.basis_pursuit, fs.constrained_lasso])
def test_bad_input(solver):
    for arguments, message in [
        ((np.eye(2), [1, 2], -1), "sigma|radius"),
        ((np.eye(2), [1], 1), "y must have"),
        (([[1, np.nan]], [1], 0.1), "A must be finite"),
        ((np.eye(2), [1, np.nan], 1), "y must be finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            solver(*arguments)
