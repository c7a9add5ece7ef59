import os
import shutil

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numpy.testing import assert_allclose, assert_array_equal

import fastsolve as fs
from bench.references.completion import shrink
from fastsolve import compiled
from fastsolve.solvers.regression.engine.path import solve_path
from tests.audit import gram
from tests.audit.penalties import Ball, Bounds, Net
from tests.helpers import ROOT, regression, run_python
from tests.test_completion import gappy

X, Y = regression(30, 40)


def assert_same(found, fit):
    assert_allclose(found.coef, fit.coef, atol=1e-12)
    assert (found.n_iter, found.converged) == (fit.n_iter, True)
    assert_allclose([found.intercept, found.objective], [fit.intercept, fit.objective], atol=1e-12)


def test_lasso_takes_any_array_and_compiles_the_engine_once():
    call, frozen = numba.njit(lambda X, y: compiled.lasso(X, y, 1, l1_ratio=0.8)), X.copy()
    frozen.setflags(write=False)
    for given in (X, np.asfortranarray(X), X[:, ::2], frozen, X.astype("f4"), X.astype(int)):
        assert_same(call(given, Y), fs.lasso(given, Y, 1, l1_ratio=0.8))
    assert len(solve_path.signatures) == 1


@pytest.mark.parametrize("columns", [10, 40])
def test_lasso_on_a_gram_matrix(columns):
    A = X[:, :columns]
    found = numba.njit(lambda G, c: compiled.lasso_gram(G, c, 0.1))(A.T @ A / 30, A.T @ Y / 30)
    fit = fs.lasso(A, Y, 0.1, fit_intercept=False)
    assert_allclose(found.coef, fit.coef, atol=1e-7)
    assert found.converged and found.objective + Y @ Y / 60 == pytest.approx(fit.objective)


@pytest.mark.parametrize("alpha", [0.0, 1e-10, 0.01])
@pytest.mark.parametrize("distance", [1e-2, 1e-6, 3e-8])
def test_lasso_certifies_the_gram_matrix_and_not_its_root(distance, alpha):
    a, b, noise = np.random.default_rng(0).standard_normal((3, 200))
    A = np.column_stack([a, a + distance * b])
    G, c = A.T @ A / 200, A.T @ (a + b + 0.1 * noise) / 200
    found = compiled.lasso_gram(G, c, alpha, 1.0)
    gram.verify(found, G, c, alpha, 1.0, [gram.stationary_point(G, c)])
    assert found.converged == (distance == 1e-2 or alpha == 0.01)


def test_the_other_solvers_match_python():
    @numba.njit
    def solve(X, y, M):
        grouped = compiled.fista(X, y, compiled.group_l1(0.2, np.arange(40) // 4))
        return (
            compiled.basis_pursuit(X, y, 0.5),
            compiled.fista(X, y, compiled.l1(0.2)),
            grouped,
            compiled.graphical_lasso(X @ X.T, 20.0),
            compiled.svt(M, 20.0),
        )

    M = gappy(15, 12, 2, 0.7)[0]
    pursuit, plain, grouped, graph, completed = solve(X, Y, M)
    assert_same(pursuit, fs.basis_pursuit(X, Y, 0.5))
    assert_same(plain, fs.fista(X, Y, fs.L1(0.2)))
    assert_same(grouped, fs.fista(X, Y, fs.GroupL1(0.2, 4)))
    expected = fs.graphical_lasso(X @ X.T, 20.0)
    assert_allclose(graph.precision, expected.precision, atol=1e-12)
    assert graph.converged and graph.objective == pytest.approx(expected.objective)
    assert completed.converged and completed.objective == pytest.approx(
        fs.svt(M, tau=20).objective, rel=1e-5
    )


def test_proximal_operators():
    @numba.njit
    def apply(x):
        penalties = (
            compiled.l1(1),
            compiled.elastic_net(1, 0.3),
            compiled.l1_ball(2),
            compiled.box(0, np.inf),
        )
        return [compiled.prox(one, x, 0.5) for one in penalties], compiled.shrink_singular_values(
            x, 5
        )

    moved, shrunk = apply(X - 1)
    for found, penalty in zip(
        moved, (Net(1), Net(1, 0.3), Ball(2), Bounds(0, np.inf)), strict=True
    ):
        assert_allclose(found, penalty.prox(X - 1, 0.5))
    assert_allclose(shrunk, shrink(X - 1, 5), atol=1e-12)


def test_lda_trials_are_the_simulators():
    draw = numba.njit(
        lambda rng: [compiled.lda_trial(rng, 5, 8, 9, 2, pooled=True) for _ in range(20)]
    )
    stream = np.random.default_rng(np.random.SeedSequence(3, spawn_key=(0,)))
    assert_array_equal(
        draw(stream), fs.lda_error(5, 8, 9, 2, covariance="pooled", trials=20, seed=3).samples
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: compiled.lasso(X, y[1:], 0.1), "one value for each"),
        (lambda X, y: compiled.lasso(X, y * np.nan, 0.1), "NaN"),
        (lambda X, y: compiled.lasso(X, y, -0.1), "at least 0"),
        (lambda X, y: compiled.lasso(y, y, 0.1), "unpack|length"),
        (lambda X, y: compiled.lasso(X, y * 1j, 0.1), "real numbers"),
        (lambda X, y: compiled.lasso_gram(X, y, 0.1), "square"),
        (lambda X, y: compiled.lasso_gram(np.ones((30, 30)), y, 0.1), "range"),
        (lambda X, y: compiled.lasso_gram(X @ X.T - 20 * np.eye(30), y, 0.1), "semidefinite"),
        (lambda X, y: compiled.fista(X, y, compiled.group_l1(0.2, np.arange(5))), "groups"),
        (lambda X, y: compiled.graphical_lasso(X @ X.T + y**2, 20.0), "symmetric"),
    ],
)
def test_a_wrong_call_raises(call, message):
    with pytest.raises((ValueError, TypingError), match=message):
        numba.njit(call)(X, Y)


def test_a_downstream_package_runs_in_parallel_and_from_its_cache(tmp_path):
    shutil.copytree(ROOT / "examples/sparse_coding", tmp_path / "sparse_coding")
    code = """
import numpy as np, fastsolve as fs
from sparse_coding import encode
rng = np.random.default_rng(0)
dictionary, signals = rng.standard_normal((20, 50)), rng.standard_normal((64, 20))
codes, certified = encode(dictionary, signals, 0.1)
assert certified.all()
assert np.allclose(codes, fs.lasso_batch(dictionary, signals.T, 0.1, fit_intercept=False).coefs)
try:
    encode(dictionary, signals[:, 1:].copy(), 0.1)
except Exception:
    print("raised", sum(encode.stats.cache_hits.values()))"""
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT)}}
    assert [run_python(code, **options) for _ in range(2)] == ["raised 0", "raised 1"]
