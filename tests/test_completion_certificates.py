"""The inputs on which completion's bounds and routes are most easily wrong."""

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from scipy.sparse.linalg import aslinearoperator

import fastsolve as fs
from bench.references import completion as references
from fastsolve.parallel import one_blas_thread
from fastsolve.solvers.completion import exact, spectrum, svt, thresholding
from fastsolve.solvers.completion.limits import Limits
from fastsolve.solvers.completion.observed import check_observed
from fastsolve.solvers.completion.power_steps import power_step
from fastsolve.solvers.completion.sampling import Sampling
from tests.audit.completion import check_exact, check_soft_impute, default_tau, matrix_of, shrink
from tests.test_completion import gappy


@one_blas_thread()  # as the solvers call it
def bounds_by_step(M):
    """The bounds on ‖M‖₂ that a search offers on its way, and its last."""
    sampling, offered = Sampling(check_observed(M)), []
    nothing = spectrum.Factors.zero(sampling)
    found = spectrum.search_outside(
        sampling, sampling.values, nothing, lambda low, high, steps: offered.append(high)
    )
    return sampling.scale * np.array([*offered, found.bound])


@one_blas_thread()
def with_spectrum(values, top_direction, rng):
    others = rng.standard_normal((values.size, values.size - 1))
    return np.linalg.qr(np.column_stack([top_direction, others]))[0] * values


SPECTRA = {
    "even": np.linspace(1, 0, 200),
    "clustered": np.r_[1, 1 - 1e-4 * np.linspace(1, 1.01, 40), np.linspace(0.5, 0, 159)],
    "nearly tied": np.r_[1, np.full(20, 1 - 1e-7), np.linspace(0.1, 0, 179)],
    "low rank": np.r_[1, 0.999, np.zeros(198)],
    "flat": np.ones(200),
}


@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize("overlap", [None, 0.02])
def test_the_lanczos_bound_holds_at_every_step_and_ends_tight(name, overlap):
    """A random start holds under 0.02 of a direction's length about once in ten million tries."""
    rng = np.random.default_rng(1)
    direction = rng.standard_normal(200)
    if overlap:
        start = np.random.default_rng([spectrum._SEED, 0]).standard_normal((200, 8))
        basis = np.linalg.qr(np.column_stack([start, direction]))[0]
        direction = overlap * basis[:, 0] + np.sqrt(1 - overlap**2) * basis[:, 8]
    bounds = bounds_by_step(with_spectrum(SPECTRA[name], direction, rng))
    assert bounds.min() >= 1 - 1e-13 and bounds[-1] <= 1 + 1e-12


def test_the_lanczos_bound_falls_short_no_more_often_than_it_says(monkeypatch):
    monkeypatch.setattr(spectrum, "_CHANCE", 0.2)
    rng = np.random.default_rng(0)
    values = np.r_[1, np.full(30, 0.999), np.linspace(0.3, 0, 79)]
    matrices = (with_spectrum(values, rng.standard_normal(110), rng) for _ in range(200))
    assert sum(bounds_by_step(M).min() < 1 - 1e-13 for M in matrices) <= 40


@pytest.mark.parametrize("size", [5, 60, 150])
def test_the_bound_on_structured_matrices(size):
    """Their Krylov spaces close early, or are spanned by coordinate vectors."""
    blocks = np.kron(np.diag([1, 2, 3, 4, 5]), np.ones((size // 5, size // 5)))
    for M in (np.eye(size), np.ones((size, size)), np.diag(np.arange(size) % 3), blocks):
        assert bounds_by_step(M)[-1] == pytest.approx(norm(M, 2), rel=1e-12)


@pytest.mark.parametrize("solve", [fs.svt, fs.compiled.svt], ids=["svt", "compiled"])
def test_an_infeasible_point_has_no_gap(solve):
    M = gappy(15, 12, 2, 0.6)[0]
    if solve is fs.svt:
        with pytest.warns(fs.ConvergenceWarning):
            fit = solve(M, tau=20, max_iter=1)
        X = fit.to_dense()
    else:
        fit = solve(M, 20.0, 1e-6, 1)
        X = fit.matrix
    assert fit.gap == np.inf and not fit.converged
    if solve is fs.svt:
        assert fit.residual == pytest.approx(norm(np.nan_to_num(X - M)) / norm(np.nan_to_num(M)))


def svt_optimum(M, tau):
    X = np.where(np.isnan(M), references.svt(M, tau), M)
    return tau * norm(X, "nuc") + norm(X) ** 2 / 2


def test_svt_does_not_take_a_feasible_point_of_capped_rank_for_the_optimum():
    M = np.where(np.random.default_rng(0).random((14, 12)) < 0.7, 1.0, np.nan)
    tau = 6
    with pytest.warns(fs.ConvergenceWarning):
        fit = fs.svt(M, tau=tau, max_rank=1, max_iter=150)
    assert fit.residual < 1e-6
    assert fit.objective - fit.gap <= svt_optimum(M, tau) < fit.objective * (1 - 1e-4)


@pytest.mark.parametrize("tau", [5, 12, 14])
def test_svts_dual_bound_holds_for_a_subspace_that_has_not_settled(tau):
    rng = np.random.default_rng(0)
    M, Y = rng.standard_normal((2, 60, 70))
    sampling = Sampling(check_observed(M))
    Y = Y + np.outer(*(rng.standard_normal(side) for side in Y.shape))
    entries = Y.ravel()
    found = power_step(sampling.pattern, entries, rng.standard_normal(70 * 16), 2.0 * tau, 60)
    X = svt._kept(sampling, found, 2.0 * tau)
    progress = thresholding.new_ascent(0).progress[0]
    progress["reward"] = entries @ sampling.values
    progress["square"] = X.s @ X.s
    progress["leak"] = thresholding.leak(sampling.pattern, entries, found)
    rest = svt._bound_remainder(sampling, entries, X, 2.0 * tau, passing=-1.0).bound
    dual = progress["reward"] - norm(shrink(Y, 2.0 * tau)) ** 2 / 2
    assert thresholding.dual_bound(progress, 2.0 * tau, 60 - found.rank, rest) <= dual


@pytest.mark.parametrize(("shape", "filled"), [((15, 12), 0.7), ((50, 70), 0.3), ((90, 45), 0.6)])
def test_compiled_svt_takes_the_same_steps_as_python(shape, filled):
    M = gappy(*shape, 2, filled)[0]
    M[3] = M[:, 5] = np.nan
    tau = default_tau(M)
    with pytest.warns(fs.ConvergenceWarning):
        expected = fs.svt(M, tau=tau, max_iter=8)
    assert_allclose(fs.compiled.svt(M, tau, 1e-6, 8).matrix, expected.to_dense(), atol=1e-8)
    fit = fs.compiled.svt(M, tau, 1e-6)
    assert fit.converged and fit.objective == pytest.approx(fs.svt(M, tau=tau).objective, rel=1e-5)


def test_a_step_that_only_oscillates_is_refused_early():
    """The misfit stays bounded for tens of thousands of iterations."""
    M = gappy(60, 60, 3, 0.1, uneven=True)[0]
    with pytest.raises(ValueError, match="step"):
        fs.svt(M, step=1.2 / (M == M).mean(), max_iter=10_000)


def test_compiled_svt_does_not_stop_at_a_point_that_is_only_feasible():
    M = gappy(6, 6, 2, 0.5)[0]
    for tau in (10.0, 100.0, 1000.0):
        best = svt_optimum(M, tau)
        for tol in (0.3, 0.1, 0.03, 0.01):
            fit = fs.compiled.svt(M, tau, tol)
            assert fit.converged and fit.objective - fit.gap <= best


def test_svts_default_tau_does_not_depend_on_the_order():
    M = gappy(120, 130, 3, 0.5)[0]
    expected = fs.svt(M, tau=default_tau(M), tol=1e-9).objective
    assert fs.svt(M[::-1, ::-1], tol=1e-9).objective == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(("seed", "mean", "noise"), [(2, 1e6, 0), (1, 1e6, 0.3), (0, 1e3, 0)])
def test_svt_with_a_large_mean_and_few_entries(seed, mean, noise):
    rng = np.random.default_rng(seed)
    M = rng.standard_normal((400, 3)) @ rng.standard_normal((3, 110)) + mean
    M += noise * rng.standard_normal(M.shape)
    M[rng.random(M.shape) > 0.1] = np.nan
    fit = fs.svt(M, max_iter=8000)
    assert fit.converged and norm(np.nan_to_num(fit.to_dense() - M)) <= 1e-6 * norm(M[M == M])


def test_nearly_tied_directions_are_not_added_and_dropped_forever():
    rows, columns = [0, 0, 1, 2, 2, 3, 3, 4, 5], [0, 1, 4, 2, 3, 1, 2, 4, 2]
    M = np.full((6, 5), np.nan)
    M[rows, columns] = 16216 + np.array([0.77, 0.26, 4.37, 2.99, 1.18, 1.24, 1.52, 0.69, 0.23])
    fit = fs.complete(M, max_iter=1400)
    check_exact(M, fit, matrix_of(fit), 1, 0)


@pytest.mark.parametrize("seed", range(3))
def test_a_tiny_penalty_is_reached_from_a_cold_start(seed):
    M = gappy(110, 120, 2, 0.25, seed)[0]
    alpha = 1e-6 * norm(np.nan_to_num(M), 2)
    fit = fs.soft_impute(M, alpha, max_iter=400)
    check_soft_impute(M, alpha, fit)


def rows_in_six_decades(seed):
    return gappy(12, 10, 3, 0.4, seed)[0] * np.logspace(0, 6, 12)[:, None]


@pytest.mark.parametrize("seed", range(6))
def test_small_problems_on_which_descent_stalls(seed):
    M = rows_in_six_decades(seed)
    alpha = 2e-6 * norm(np.nan_to_num(M), 2)
    check_soft_impute(M, alpha, fs.soft_impute(M, alpha, max_iter=12_000))
    fit = fs.complete(M, tol=1e-9, max_iter=4000)
    check_exact(M, fit, matrix_of(fit), 1, 0, 1e-9)


@pytest.mark.parametrize("tau", [np.inf, 0.5])
def test_the_barrier_has_a_true_gap_at_every_step(tau):
    M = gappy(8, 9, 2, 0.5)[0]
    M /= np.nanmax(abs(M))
    hint = references.svt(M, min(tau, 100))
    for steps in (1, 3, 10, 20, 200):
        fit = exact._by_barrier(Sampling(check_observed(M)), Limits(8, 1e-6, steps), tau)
        check_exact(M, fit, matrix_of(fit), 1, 1 / tau, hint=hint)
    assert fit.converged


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, aslinearoperator])
@pytest.mark.parametrize(("side", "count"), [(8, 45), (30, 330)])
@pytest.mark.parametrize("decades", [(0, 14), (-8, 8)], ids=["one row", "every row"])
def test_scaling_an_equation_changes_nothing(form, side, count, decades):
    rng = np.random.default_rng(0)
    truth, A = gappy(side, side, 1, 1)[1], rng.standard_normal((count, side * side))
    units = np.logspace(*decades, count) if decades[0] else np.r_[1e14, np.ones(count - 1)]
    A *= units[:, None]
    y = A @ truth.ravel()
    fit = fs.low_rank_recovery(form(A), y, truth.shape)
    assert fit.converged and norm(fit.to_dense() - truth) < 1e-5 * norm(truth)
    assert fit.residual == pytest.approx(norm(A @ fit.to_dense().ravel() - y) / norm(y), abs=1e-13)
    assert fit.residual <= 1e-6


def test_a_huge_equation_whose_value_is_zero_is_met_to_rounding():
    A = np.random.default_rng(0).standard_normal((10, 16))
    y = np.r_[0, np.ones(9)]
    plain = fs.low_rank_recovery(A, y, (4, 4))
    A[0] *= 1e15
    assert_allclose(fs.low_rank_recovery(A, y, (4, 4)).to_dense(), plain.to_dense(), atol=1e-5)


def test_a_contradiction_is_not_hidden_by_a_huge_equation():
    with pytest.raises(ValueError, match="smallest feasible residual"):
        fs.low_rank_recovery([[1e9, 0, 0, 0], [0, 1, 0, 0], [0, 1, 0, 0]], [1e9, 1, 2], (2, 2))


def test_recovery_pays_for_the_rounding_of_nearly_dependent_equations():
    """Small whole numbers over a power of two, so that the one solution is known exactly."""
    for seed in range(10):
        rng = np.random.default_rng(seed)
        A, truth = rng.integers(-9, 10, (9, 9)).astype(float), rng.integers(1, 9, (3, 3))
        A[-1] = A[0] + A[-1] * 2.0**-35
        with pytest.warns(fs.ConvergenceWarning):
            fit = fs.low_rank_recovery(A, A @ truth.ravel(), (3, 3))
        assert fit.objective - fit.gap <= norm(truth, "nuc")


def test_recovery_is_feasible_in_the_users_units_or_has_no_gap():
    rng = np.random.default_rng(0)
    truth, A = gappy(30, 30, 1, 1)[1].ravel(), rng.standard_normal((330, 900))
    A[0] = 1e8 * (A[0] - 0.9999 * (A[0] @ truth) * truth / (truth @ truth))
    y = A @ truth
    fit = fs.low_rank_recovery(sparse.csr_array(A), y, (30, 30))
    assert fit.converged and norm(A @ fit.to_dense().ravel() - y) <= 1e-6 * norm(y)
    with pytest.warns(fs.ConvergenceWarning):
        fit = fs.low_rank_recovery(sparse.csr_array(A), y, (30, 30), max_iter=5)
    assert fit.gap == np.inf and fit.residual > 1e-6


def test_fold_in_solves_an_ill_conditioned_row():
    rng = np.random.default_rng(0)
    columns = rng.standard_normal((12, 2))
    columns[:6] = [1, 2] + 1e-8 * columns[:6]
    fit = fs.complete(rng.standard_normal((5, 2)) @ columns.T, tol=1e-12)
    row = np.r_[rng.standard_normal(6), np.full(6, np.nan)]
    folded = fit.fold_in(row[None])
    assert folded.objective == pytest.approx(linalg.lstsq(fit.Vt.T[:6], row[:6])[1] / 2, rel=1e-6)


def test_a_default_grid_grows_until_the_score_turns():
    M = gappy(40, 30, 2, 0.7, noise=0.3)[0] + 1e5
    chosen = fs.soft_impute_cv(M, cv=3)
    assert chosen.alphas[-1] < chosen.alpha < 1e-5 * chosen.alphas[0]
    long = fs.soft_impute_cv(M, 40, cv=3, eps=1e-8, tol=1e-10)
    assert chosen.scores.min() < 1.02 * long.scores.min() and (np.diff(chosen.alphas) < 0).all()
    assert fs.soft_impute_cv(M, cv=3, eps=1e-3).alphas.size == 15
