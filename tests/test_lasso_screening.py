"""Wide dense problems, whose outside columns are checked on a 16-bit copy."""

import numpy as np
import pytest
from hypothesis import example, given, settings, strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import fastsolve as fs
from fastsolve.jit.lanes import LANES, padded
from fastsolve.solvers.regression.data import check_arguments
from fastsolve.solvers.regression.engine.problem import INVERSE_NORM, L1
from fastsolve.solvers.regression.engine.quantised_screening import (
    correlate_quantised,
    quantised_size,
)
from fastsolve.solvers.regression.engine.screening import empty_screen, screen_size
from fastsolve.solvers.regression.families.gaussian import GAUSSIAN
from fastsolve.solvers.regression.options import Options
from tests.helpers import kkt_violation, regression


def wide_problem(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(16, 130)
    p = 100_000 // n + rng.integers(1, 300)
    X, y = regression(n, p, rng, rng.choice([1, 0.3, 0.03]), rng.choice([0, 0.9]))
    if rng.random() < 0.3:
        X = X[:, rng.integers(p // 3, size=p)]
    options = {name: rng.random() < 0.5 for name in ("fit_intercept", "standardize", "positive")}
    if rng.random() < 0.3:
        X = X * 10.0 ** rng.integers(-30, 30, p)
        options["standardize"] = True
    elif rng.random() < 0.3 and options["fit_intercept"]:
        X = X + 1e6 * rng.random(p)
    if rng.random() < 0.5:
        options["sample_weight"] = np.append(rng.integers(0, 4, n - 1), rng.choice([1, 1000]))
    options["l1_ratio"] = rng.choice([1, 1, 0.5])
    return np.asarray(X, order=rng.choice(["C", "F"])), y, options


def path_is_optimal(seed):
    X, y, options = wide_problem(seed)
    path = fs.lasso_path(X, y, 30, **options)
    assert path.converged.all()
    for k in range(0, 30, 4):
        assert kkt_violation(X, y, path.alphas[k], path[k], **options) < 2e-6


def products_never_hide_a_violation(seed):
    X, y, given = wide_problem(seed)
    centred = given["fit_intercept"]
    options = given | {"l1_ratio": 1, "standardize": True}
    problem = check_arguments("lasso", GAUSSIAN, X, y, Options, options)[0].prepared()
    (n, p), kept, rng = X.shape, problem.rows.size, np.random.default_rng(seed)
    roots, inverse = problem.root_weights[:kept, None], problem.table[INVERSE_NORM, :p, None]
    A = roots * (X[problem.rows] - centred * (roots**2 * X[problem.rows]).sum(0)) * inverse.T
    duals = rng.standard_normal((kept, LANES)) * 10.0 ** rng.integers(-20, 20, LANES)
    duals[:, 0] = A[:, np.argmax(inverse)]  # the largest product that there can be
    exact, l1 = A.T @ duals, problem.table[L1, :p, None]
    alphas = np.quantile(np.abs(exact) / l1, 0.99, axis=0)
    screen = empty_screen(padded(p), np.empty(screen_size(padded(p)) + quantised_size(problem, 1)))
    spread = np.empty(8 * padded(n))
    screen.slots[:] = -1
    correlate_quantised(problem, screen, duals.ravel(), alphas, spread, False)
    found = screen.products.reshape(-1, LANES)[:p] * inverse
    assert (np.abs(found - exact) <= 1e-4 * np.sqrt(n) * np.linalg.norm(duals, axis=0)).all()
    force, rough = (one if given["positive"] else np.abs(one) for one in (exact, found))
    assert (rough >= force)[force > alphas * l1].all()


test_paths = settings(max_examples=25)(example(20)(given(st.integers(0, 10**6))(path_is_optimal)))
test_products = settings(max_examples=25)(
    given(st.integers(0, 10**6))(products_never_hide_a_violation)
)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("solve", [fs.lasso_cv, fs.logistic_cv])
def test_folds_agree_with_sparse_storage_which_is_never_quantised(solve, order):
    X, y = regression(83, 1501)
    y = y > np.median(y)
    dense, exact = (
        solve(one, y, alphas=30, tol=1e-10)
        for one in (np.asarray(X, order=order), sparse.csc_array(X))
    )
    assert_allclose(dense.scores, exact.scores, rtol=1e-4)
