"""Each stage of a graphical solve does the work that it is there for."""

import numpy as np
import pytest

import fastsolve as fs
from fastsolve.solvers.graphical import driver as graphical_driver
from tests.audit.graphical import check_graph, penalties_of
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


def test_the_refit_finishes_what_the_sweeps_cannot(monkeypatch):
    S = covariance(4, 30, seed=3) * np.outer(*[np.logspace(-2, 4, 30)] * 2)
    alpha = 1e-10 * S.max()
    check_graph(S, penalties_of(alpha, 30), fs.graphical_lasso(S, alpha))
    monkeypatch.setattr(graphical_driver, "refitted_precision", lambda graph: None)
    with pytest.warns(fs.ConvergenceWarning):
        fs.graphical_lasso(S, alpha)
