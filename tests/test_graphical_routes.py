"""Each stage of a graphical solve does the work that it is there for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

import fastsolve as fs
from fastsolve.solvers.graphical import driver as graphical_driver, methods
from tests.audit.graphical import check_graph, penalties_of, solve_by
from tests.test_graphical import covariance


@pytest.fixture
def unwatched(monkeypatch):
    """For each call of the kernels, whether it ran where Ctrl-C cannot reach it."""
    calls, parallel_map = [], graphical_driver.parallel_map

    def spy(task, items, workers, brief):
        calls.append(brief)
        return parallel_map(task, items, workers, brief)

    monkeypatch.setattr(graphical_driver, "parallel_map", spy)
    return calls


def test_an_ordinary_problem_needs_only_the_first_attempt(unwatched):
    S = covariance(80, 30)
    check_graph(S, penalties_of(0.1, 30), fs.graphical_lasso(S, 0.1))
    assert unwatched == [True]


@pytest.mark.parametrize("max_iter", [30, 10_000])
def test_the_search_for_a_definite_start_can_be_interrupted(unwatched, max_iter):
    with pytest.raises(ValueError, match="no solution"):
        fs.graphical_lasso(np.where(np.eye(3), 1, -0.8), 0.299, max_iter=max_iter)
    assert unwatched == [True, False]


@pytest.mark.parametrize("method", [methods.FIRST_ATTEMPT, methods.SECOND_ATTEMPT, methods.REFIT])
@pytest.mark.parametrize("p", [1, 2, 8, 9, 30])
def test_each_method_can_be_forced_and_finds_the_same_graph(method, p):
    S = covariance(80, p)
    solution = solve_by(method, S, 0.05, tol=1e-12)
    assert solution.method == method and solution.graph.converged
    check_graph(S, penalties_of(0.05, p), solution.graph, tol=1e-12)
    expected = fs.graphical_lasso(S, 0.05, tol=1e-12)
    assert_allclose(solution.graph.precision, expected.precision, atol=1e-5)


def nearly_singular():
    """A covariance and a penalty on which the sweeps stall."""
    S = covariance(4, 30, seed=3) * np.outer(*[np.logspace(-2, 4, 30)] * 2)
    return S, 1e-10 * S.max()


def test_the_refit_finishes_what_the_sweeps_cannot():
    S, alpha = nearly_singular()
    solution = solve_by(methods.AUTOMATIC, S, alpha)
    assert solution.method == methods.REFIT and solution.graph.converged
    check_graph(S, penalties_of(alpha, 30), solution.graph)
    assert fs.compiled.graphical_lasso(S, alpha, 1e-6).converged
    for method in (methods.FIRST_ATTEMPT, methods.SECOND_ATTEMPT):
        assert not solve_by(method, S, alpha).graph.converged


def test_a_component_is_refitted_however_large_the_whole_problem():
    S, alpha = nearly_singular()
    whole = fs.graphical_lasso(linalg.block_diag(S, np.eye(600)), alpha)
    assert whole.converged
    assert_array_equal(whole.precision[:30, :30] != 0, fs.graphical_lasso(S, alpha).precision != 0)
