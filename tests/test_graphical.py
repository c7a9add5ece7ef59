"""The graphical lasso against SciPy, closed forms and an independently computed gap."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse

import fastsolve as fs
from bench import problems
from bench.references import graphical as references


def covariance(n, p, seed=0):
    return np.cov(problems.graph_samples(n, p, seed=seed)[0], rowvar=False, bias=True).reshape(p, p)


def penalty_matrix(alpha, p, diagonal=False):
    return np.where(np.eye(p, dtype=bool) & (not diagonal), 0.0, alpha)


def assert_certified(S, alpha, graph, diagonal=False, tol=1e-6):
    """Work the gap out again, on the scale of correlations, where NumPy is accurate."""
    p, deviations = len(S), np.sqrt(graph.covariance.diagonal())
    units = np.outer(deviations, deviations)
    scaled, penalties = S / units, penalty_matrix(alpha, p, diagonal) / units
    objective = references.graphical_objective(scaled, graph.precision * units, penalties)
    gap = objective - references.graphical_lower_bound(scaled, graph.covariance / units, penalties)
    rounding = 1e-11 + 1e-14 * np.abs(graph.precision * units).sum()
    assert_array_equal(graph.precision, graph.precision.T)
    assert_array_equal(graph.covariance, graph.covariance.T)
    assert graph.objective == pytest.approx(objective + 2 * np.log(deviations).sum(), abs=rounding)
    assert np.isfinite(gap) and graph.gap == pytest.approx(gap, abs=rounding)
    assert gap <= tol * p + rounding or not graph.converged


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("p", [1, 2, 7, 8, 9, 25])
@pytest.mark.parametrize("kind", ["weak", "strong", "matrix"])
def test_agrees_with_scipy(kind, p, diagonal):
    S, pattern = covariance(80, p), np.random.default_rng(0).choice([0, 0.05, 0.2, np.inf], (p, p))
    alpha = {
        "weak": 0.01,
        "strong": 0.2,
        "matrix": np.triu(pattern, 1) + np.triu(pattern, 1).T + 0.1 * np.eye(p),
    }[kind]
    graph = fs.graphical_lasso(S, alpha, penalize_diagonal=diagonal, tol=1e-12)
    expected = references.graphical_lasso(S, penalty_matrix(alpha, p, diagonal))
    assert_certified(S, alpha, graph, diagonal, 1e-12)
    assert_allclose(graph.precision, expected, atol=1e-4)
    assert_array_equal(graph.precision != 0, np.abs(expected) > 1e-4)


@settings(max_examples=400)
@given(
    st.integers(2, 40),
    st.integers(1, 50),
    st.integers(0, 2**32),
    st.sampled_from([0, 1, 6]),
    st.sampled_from([0, 3, 100]),
    st.sampled_from([0.5, 0.1, 1e-2, 1e-3, 1e-5]),
    st.booleans(),
    st.booleans(),
)
def test_singular_and_badly_scaled_covariances(
    n, p, seed, decades, common, share, repeats, diagonal
):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + common * rng.standard_normal((n, 1))
    X = (X[:, rng.integers(p, size=p)] if repeats else X) * 10 ** rng.uniform(-decades, decades, p)
    S = np.cov(X, rowvar=False).reshape(p, p)
    alpha = share * np.abs(S - np.diag(S.diagonal()) * (p > 1)).max()
    graph = fs.graphical_lasso(S, alpha, penalize_diagonal=diagonal)
    assert_certified(S, alpha, graph, diagonal)


@pytest.mark.parametrize("seed", range(8))
def test_one_penalty_across_wildly_different_units(seed):
    units = 10 ** np.random.default_rng(seed).uniform(-3, 3, 40)
    S = covariance(15, 40, seed) * np.outer(units, units)
    assert_certified(S, 0.1, fs.graphical_lasso(S, 0.1))


@pytest.mark.parametrize("seed", range(8))
def test_a_penalty_ten_orders_below_the_largest_variance_of_a_singular_matrix(seed):
    S = covariance(4, 30, seed) * np.outer(*[np.logspace(-2, 4, 30)] * 2)
    assert_certified(S, 1e-10 * S.max(), fs.graphical_lasso(S, 1e-10 * S.max()))


def test_repeated_variables_under_a_weak_penalty():
    columns = np.random.default_rng(0).integers(26, size=26)
    S, forced = covariance(15, 26)[np.ix_(columns, columns)], np.add.outer(range(26), range(26)) % 2
    alpha = np.where(forced, np.inf, 1e-5)
    assert_certified(S, alpha, fs.graphical_lasso(S, alpha))


@pytest.mark.parametrize("unit", [1e-16, 1e16, 1e-200])
def test_units(unit):
    S = covariance(30, 40)
    plain, scaled = fs.graphical_lasso(S, 0.1), fs.graphical_lasso(S * unit, 0.1 * unit)
    assert_allclose(scaled.precision * unit, plain.precision, atol=1e-9)
    assert scaled.n_iter == plain.n_iter


def test_small_covariance():
    graph = fs.graphical_lasso([[5, 2], [2, 1]], 0.1)
    assert_allclose(graph.covariance, [[5, 1.9], [1.9, 1]], rtol=1e-14)
    assert_allclose(graph.precision @ graph.covariance, np.eye(2), atol=1e-12)


@pytest.mark.parametrize(("n", "p", "share"), [(5, 30, 0.01), (60, 300, 0.002), (400, 300, 0.001)])
def test_weak_penalties(n, p, share):
    S = covariance(n, p)
    assert_certified(S, share * S.max(), fs.graphical_lasso(S, share * S.max()))


def test_maximum_likelihood():
    S = covariance(50, 12)
    graph = fs.graphical_lasso(S, 0)
    assert_allclose(graph.precision, np.linalg.inv(S), atol=1e-10)
    assert_certified(S, 0, graph)
    for n in (5, 12):
        with pytest.raises(ValueError, match="singular"):
            fs.graphical_lasso(covariance(n, 12), 0)


def test_dow_jones(real):
    S = np.cov(real("dow_jones")["X_lecture"], rowvar=False, bias=True)
    expected = [60.8207, 4.8527, -6.2175, -21.3490, -0.0737, -4.8162]
    assert_allclose(fs.graphical_lasso(S, 0).precision[0], expected, atol=5e-5)


def test_a_known_graph_needs_fewer_samples_than_variables():
    S, distance = covariance(5, 20), np.abs(np.subtract.outer(range(20), range(20)))
    graph = fs.graphical_lasso(S, np.where(distance <= 1, 0, np.inf), tol=1e-12)
    expected = -np.diag(np.r_[0, 1 / S.diagonal()[1:-1], 0])  # a chain is decomposable
    for j in range(19):
        expected[j : j + 2, j : j + 2] += np.linalg.inv(S[j : j + 2, j : j + 2])
    assert_allclose(graph.precision, expected, rtol=1e-4)
    with pytest.raises(ValueError, match="no solution"):
        fs.graphical_lasso(S, np.where(distance <= 6, 0, np.inf))


def test_an_indefinite_matrix_is_solved_exactly_when_it_can_be():
    S = np.where(np.eye(3), 1, -0.8)  # definite once the correlations are above −0.5
    for alpha in (0.301, 0.35, 0.6):
        assert_allclose(fs.graphical_lasso(S, alpha).covariance[0, 1], alpha - 0.8)
    for alpha in (0, 0.1, 0.299):
        with pytest.raises(ValueError, match="indefinite"):
            fs.graphical_lasso(S, alpha)


@pytest.mark.parametrize("seed", range(10))
def test_noisy_correlations_with_a_solution(seed):
    rng = np.random.default_rng(seed)
    truth, noise = (
        np.corrcoef(rng.standard_normal((25, 4))),
        np.triu(rng.choice([-0.1, 0.1], (25, 25)), 1),
    )
    S = 0.99 * truth + 0.01 * np.eye(25) + noise + noise.T
    assert np.linalg.eigvalsh(S)[0] < 0
    assert_certified(S, 0.1, fs.graphical_lasso(S, 0.1))


def test_components_are_solved_apart_and_alike_for_any_workers():
    blocks = [covariance(100, p, p) for p in (90, 1, 70, 3, 60, 1, 2)]
    order = np.random.default_rng(0).permutation(227)
    S = linalg.block_diag(*blocks)[np.ix_(order, order)]
    one, three = (fs.graphical_lasso(S, 0.1, workers=workers) for workers in (1, 3))
    assert_array_equal(one.precision, three.precision)
    assert_certified(S, 0.1, one)
    apart = linalg.block_diag(*(fs.graphical_lasso(block, 0.1).precision for block in blocks))
    assert_allclose(one.precision, apart[np.ix_(order, order)], atol=5e-3)


@pytest.mark.parametrize("diagonal", [False, True])
def test_path(diagonal):
    S = covariance(20, 45)
    graphs = fs.graphical_lasso_path(S, 12, eps=1e-3, penalize_diagonal=diagonal)
    assert not graphs[0].edges and fs.graphical_lasso(S, 0.999 * graphs[0].alpha).edges
    for graph in graphs:
        assert_certified(S, graph.alpha, graph, diagonal)
    assert [one.alpha for one in fs.graphical_lasso_path(covariance(20, 5), [0.1, 0, 9])] == [
        0.1,
        0,
        9,
    ]


def test_any_init_is_safe_and_a_good_one_saves_sweeps():
    S = covariance(20, 45)
    cold, other = (
        fs.graphical_lasso(S, 0.02, tol=1e-10),
        fs.graphical_lasso(covariance(9, 45, 1) * 1e6, 1e3),
    )
    assert fs.graphical_lasso(S, 0.02, init=cold).n_iter < cold.n_iter / 2
    for init in (other, other.precision, cold.precision, 1e30 * np.eye(45), 1e-30 * cold.precision):
        assert_certified(S, 0.02, fs.graphical_lasso(S, 0.02, init=init))


@pytest.mark.parametrize("sweeps", [1, 2])
def test_an_unfinished_solve_warns_and_is_still_definite_with_a_true_gap(sweeps):
    S = covariance(8, 60)
    with pytest.warns(fs.ConvergenceWarning) as caught:
        graph = fs.graphical_lasso(S, 0.005, max_iter=sweeps)
    assert len(caught) == 1 and not graph.converged and graph.n_iter == sweeps
    assert_certified(S, 0.005, graph)


def test_edges_keep_names():
    precision = np.array([[1, -0.2, 0], [-0.2, 4, 1], [0, 1, 1]])
    S = pd.DataFrame(np.linalg.inv(precision), columns=list("abc"), index=list("abc"))
    graph = fs.graphical_lasso(S, np.where(precision, 0, np.inf), tol=1e-12)
    assert graph.edges == (("b", "c", pytest.approx(-0.5)), ("a", "b", pytest.approx(0.1)))
    assert_allclose(graph.partial_correlations[1], [0.1, 1, -0.5])


def test_input_kinds_agree_and_are_left_alone():
    S = covariance(40, 11)
    before, expected = S.copy(), fs.graphical_lasso(S, 0.1).precision
    rounded = S * (1 + 1e-7 * np.tri(11))
    for given_S in (
        S.tolist(),
        S.T,
        S.astype("f4"),
        S.repeat(2, 1)[:, ::2],
        pd.DataFrame(S),
        rounded,
    ):
        assert_allclose(fs.graphical_lasso(given_S, 0.1).precision, expected, atol=1e-5)
    assert_array_equal(S, before)
    assert S.flags.writeable


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"S": np.ones((9, 3))}, "observations"),
        ({"S": np.arange(1.0, 10).reshape(3, 3)}, "symmetric.*observations"),
        ({"S": pd.DataFrame(np.diag([1, 0, 1]), columns=list("abc"))}, "'b'.*zero variance"),
        ({"S": np.zeros((3, 3))}, "zero variance"),
        ({"S": np.diag([1, -1, 1])}, "negative variance"),
        ({"S": np.diag([1, np.nan, 1])}, r"S\[1, 1\] is nan"),
        ({"S": np.where(np.eye(3), 1, np.inf)}, "finite"),
        ({"S": np.where(np.eye(3), 1, 50)}, "indefinite"),
        ({"S": sparse.eye_array(3)}, "dense"),
        ({"S": np.broadcast_to(1.0, (10**6, 10**6))}, "memory"),
        *(
            ({"alpha": a}, "alpha")
            for a in (-1, np.nan, "1", np.ones(3), np.tri(3), -np.ones((3, 3)))
        ),
        ({"alpha": np.inf, "penalize_diagonal": True}, "alpha"),
        *(
            ({"init": init}, "init")
            for init in (np.eye(2), -np.eye(3), np.tri(3), np.eye(3) * np.nan)
        ),
        ({"tol": -1}, "tol"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fs.graphical_lasso(**{"S": np.eye(3), "alpha": 0.1, **change})
