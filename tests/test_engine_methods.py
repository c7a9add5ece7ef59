"""Each of the engine's methods, forced on or off, against scikit-learn; and the work it reports."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import enet_path

from fastsolve.parallel import NEVER_STOP
from fastsolve.solvers.regression.data import design_of
from fastsolve.solvers.regression.engine.path import solve_path
from fastsolve.solvers.regression.engine.problem import (
    ALWAYS_QUANTISE,
    BY_COST,
    NEVER_QUANTISE,
    ONLY_ACTIVE_SET,
    ONLY_DESCENT,
    Model,
    prepare,
)
from fastsolve.solvers.regression.engine.solutions import (
    ACTIVE_SET,
    CONJUGATE_GRADIENTS,
    CONVERGED,
    DESCENT,
    FACTOR_UPDATES,
    GAP,
    METHODS,
    N_ITER,
    OBJECTIVE,
    PASSES,
    QUANTISED_SCREENING,
    SWEEPS,
    expand,
)
from tests.helpers import STORAGES, regression


def checked_report(X, y, forced, storage="C", l1_ratio=1.0, positive=False, count=12):
    """Solve a path with the `forced` methods, compare it with the oracle's, and give its report."""
    centred, target = X - X.mean(0), y - y.mean()
    slopes = centred.T @ target / y.size
    highest = (slopes if positive else np.abs(slopes)).max() / l1_ratio
    alphas = highest * np.geomspace(0.8, 0.03, count)

    model = Model(np.array([l1_ratio]), np.array([1 - l1_ratio]), True, False, positive)
    problem, valid = prepare(design_of(STORAGES[storage](X)), y, np.empty(0), model)
    assert valid and problem.forced == BY_COST
    found = solve_path(
        problem._replace(forced=forced), alphas, np.empty(0), 1e-10, 10**5, NEVER_STOP
    )
    coefs = np.zeros((count, X.shape[1]))
    for row in range(count):
        expand(found, row, coefs[row])

    def objectives(w):
        penalty = l1_ratio * np.abs(w).sum(1) + 0.5 * (1 - l1_ratio) * (w**2).sum(1)
        return 0.5 * ((target - w @ centred.T) ** 2).mean(1) + alphas * penalty

    options = {"l1_ratio": l1_ratio, "positive": positive, "tol": 1e-12, "max_iter": 10**6}
    oracle = enet_path(centred, target, alphas=alphas, **options)[1].T
    report = found.report
    assert report[:, CONVERGED].all()
    assert_allclose(coefs, oracle, atol=1e-6)
    assert_allclose(report[:, OBJECTIVE], objectives(coefs), rtol=1e-12)
    assert (report[:, OBJECTIVE] - report[:, GAP] <= objectives(oracle) * (1 + 1e-12)).all()
    return report


def used(report, method):
    return report[:, METHODS].astype(int) & method > 0


variants = pytest.mark.parametrize(
    "options", [{}, {"l1_ratio": 0.5}, {"positive": True}], ids=["lasso", "net", "positive"]
)


@variants
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", [(40, 200), (120, 30)])
def test_descent_alone(shape, storage, options):
    report = checked_report(*regression(*shape, density=0.5), ONLY_DESCENT, storage, **options)
    assert used(report, DESCENT).all() and not used(report, ACTIVE_SET).any()
    assert (report[:, SWEEPS] >= 1).all() and (report[:, SWEEPS] <= report[:, N_ITER]).all()
    assert not report[:, FACTOR_UPDATES].any()


@variants
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", [(40, 200), (120, 30)])
def test_active_set_alone(shape, storage, options):
    report = checked_report(*regression(*shape, density=0.5), ONLY_ACTIVE_SET, storage, **options)
    assert (report[:, METHODS] == ACTIVE_SET).all()
    assert report[:, FACTOR_UPDATES].sum() > 0 and not report[:, SWEEPS].any()


def test_the_active_set_method_can_be_forced_where_descent_is_cheaper():
    X, y = regression(600, 1500, density=0.01, noise=1.0)
    assert used(checked_report(X, y, BY_COST, "csc"), DESCENT).any()
    assert (checked_report(X, y, ONLY_ACTIVE_SET, "csc")[:, METHODS] == ACTIVE_SET).all()


def test_slow_descent_calls_on_conjugate_gradients():
    report = checked_report(*regression(60, 100, common=0.95), ONLY_DESCENT)
    assert used(report, CONJUGATE_GRADIENTS).any()


@variants
@pytest.mark.parametrize("storage", "CF")
@pytest.mark.parametrize("method", [ONLY_DESCENT, ONLY_ACTIVE_SET])
def test_quantised_screening_on_a_design_too_small_for_it(method, storage, options):
    X, y = regression(41, 603)
    assert not used(checked_report(X, y, method, storage, **options), QUANTISED_SCREENING).any()
    report = checked_report(X, y, method | ALWAYS_QUANTISE, storage, **options)
    assert used(report, QUANTISED_SCREENING).any()


def test_no_quantised_screening_on_a_design_that_suits_it():
    X, y = regression(50, 3000)
    assert used(checked_report(X, y, BY_COST, count=40), QUANTISED_SCREENING).any()
    assert not used(checked_report(X, y, NEVER_QUANTISE, count=40), QUANTISED_SCREENING).any()


def test_a_sparse_design_is_never_quantised():
    report = checked_report(*regression(40, 200, density=0.5), ALWAYS_QUANTISE, "csc")
    assert not used(report, QUANTISED_SCREENING).any()


def test_a_pass_that_checks_eight_penalties_is_counted_once():
    report = checked_report(*regression(120, 10), BY_COST, count=64)
    assert report[:, PASSES].sum() == 8
