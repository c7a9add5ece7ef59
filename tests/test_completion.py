import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import fastsolve as fs
from bench import problems
from bench.references import completion as references
from fastsolve.parallel import one_blas_thread

SOLVERS = {
    "soft_impute": lambda M, unit=1.0, **options: fs.soft_impute(M, 0.5 * unit, **options),
    "svt": lambda M, unit=1.0, **options: fs.svt(M, **options),
    "complete": lambda M, unit=1.0, **options: fs.complete(M, **options),
}
each_solver = pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)


def gappy(m, n, rank, filled, seed=0, noise=0.0, decay=1.0, uneven=False):
    """A low-rank matrix with NaN in its gaps, and the whole of it."""
    rng = np.random.default_rng(seed)
    truth = (
        rng.standard_normal((m, rank)) * decay ** np.arange(rank) @ rng.standard_normal((rank, n))
    )
    odds = (
        filled * (2 * rng.random((m, 1)) ** 2 + 0.1) * (2 * rng.random(n) + 0.1)
        if uneven
        else filled
    )
    seen = rng.random((m, n)) < odds
    seen[0, 0] = True
    return np.where(seen, truth + noise * rng.standard_normal((m, n)), np.nan), truth


def stored(M):
    return sparse.coo_array((M[M == M], np.nonzero(M == M)), shape=M.shape)


def random_matrix(seed, largest=40):
    rng = np.random.default_rng(seed)
    options = {
        "noise": rng.choice([0, 0.01, 1]),
        "decay": rng.choice([1, 0.1]),
        "uneven": rng.random() < 0.4,
    }
    return gappy(
        *rng.integers(1, largest, 2),
        rng.integers(1, 6),
        rng.choice([0.1, 0.3, 0.7, 1]),
        seed,
        **options,
    )[0], rng


def check_factors(fit):
    assert fit.converged and (fit.s > 0).all() and (np.diff(fit.s) <= 0).all()
    assert_allclose(fit.U.T @ fit.U, np.eye(fit.rank), atol=1e-9)
    assert_allclose(fit.Vt @ fit.Vt.T, np.eye(fit.rank), atol=1e-9)


@one_blas_thread()  # on busy cores, BLAS's threads mostly wait for each other
def spectral_norm(M):
    return norm(M, 2)


def soft_impute_gap_is_true(seed, largest=40):
    M, rng = random_matrix(seed, largest)
    alpha = spectral_norm(np.nan_to_num(M)) * 10 ** rng.uniform(-3, 0.1)
    fit = fs.soft_impute(M, alpha)
    check_factors(fit)
    residual = np.nan_to_num(M - fit.to_dense())
    dual = residual * min(1, alpha / spectral_norm(residual))
    assert fit.objective == pytest.approx(norm(residual) ** 2 / 2 + alpha * fit.s.sum(), rel=1e-10)
    assert fit.objective - np.nansum(dual * (M - dual / 2)) <= fit.gap + 1e-11 * fit.objective
    assert fit.gap <= 1.001e-6 * fit.objective


def exact_solver_fits(seed, solve=fs.complete, largest=25):
    M, _ = random_matrix(seed, largest)
    fit = solve(M)
    check_factors(fit)
    assert norm(np.nan_to_num(M - fit.to_dense())) <= 1.001e-6 * norm(np.nan_to_num(M))
    assert fit.gap <= 1.001e-6 * fit.objective


@given(st.integers(0, 10**6))
@settings(max_examples=25)
def test_random_problems(seed):
    soft_impute_gap_is_true(seed)
    soft_impute_gap_is_true(seed, 200)
    exact_solver_fits(seed)
    exact_solver_fits(seed, fs.svt)


@pytest.mark.parametrize(
    "options",
    [{}, {"noise": 0.3}, {"decay": 0.05}, {"uneven": True}, {"filled": 0.3}],
    ids=lambda options: next(iter(options), "plain"),
)
def test_dense_decompositions_agree(options):
    M = gappy(22, 16, 3, **{"filled": 0.6} | options)[0]
    assert_allclose(
        fs.soft_impute(M, 0.4, tol=1e-11).to_dense(), references.soft_impute(M, 0.4), atol=1e-6
    )
    assert_allclose(fs.svt(M, tau=20, tol=1e-10).to_dense(), references.svt(M, 20), atol=1e-6)
    fit = fs.complete(M)
    best = norm(
        references.least_nuclear_norm(lambda X: np.where(M == M, M, X), 0.3, M.shape), "nuc"
    )
    assert fit.objective == pytest.approx(best, rel=1e-5) and fit.objective - fit.gap <= best * (
        1 + 1e-12
    )


def test_the_published_experiment():
    M, left, right = problems.low_rank(1000, 1000, 10, 119_400, seed=0)
    truth, fit = left @ right.T, fs.svt(M, tau=5000, step=1.2 / 0.1194, tol=1e-4)
    assert 110 <= fit.n_iter <= 135 and fit.rank == 10
    assert 1.4e-4 < norm(fit.to_dense() - truth) / norm(truth) < 2e-4
    for fit in (fs.svt(M), fs.complete(M)):
        assert (
            fit.n_iter < 120
            and fit.rank == 10
            and norm(fit.to_dense() - truth) < 1e-5 * norm(truth)
        )


def test_a_step_that_diverges_is_named_and_the_default_does_not():
    M = gappy(60, 60, 3, 0.1, uneven=True)[0]
    with pytest.raises(ValueError, match="step"):
        fs.svt(M, step=1.2 / (M == M).mean())
    assert fs.svt(M, tol=1e-4).converged


@each_solver
def test_every_kind_of_input_gives_one_answer(solve):
    M = gappy(12, 15, 2, 0.7)[0].round()
    entries, expected = stored(M), solve(M)
    assert (entries.data == 0).sum() > 10
    shuffled = sparse.coo_matrix(
        (entries.data[::-1].astype("i1"), (entries.row[::-1], entries.col[::-1])), shape=M.shape
    )
    for given_as in (
        M.tolist(),
        np.asfortranarray(M, "f4"),
        pd.DataFrame(M),
        pd.DataFrame(M).astype("Int64"),
        np.ma.array(np.nan_to_num(M, nan=9).astype(int), mask=M != M),
        entries,
        shuffled,
        entries.tocsr(),
        entries.tocsc(),
        entries.tolil(),
        entries.todok(),
    ):
        assert_array_equal(solve(given_as).s, expected.s)
    assert_allclose(solve(M.T).to_dense(), expected.to_dense().T, atol=1e-9)
    assert_array_equal(pickle.loads(pickle.dumps(expected)).Vt, expected.Vt)


@each_solver
@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_units_change_nothing(solve, unit):
    M = gappy(40, 50, 2, 0.5)[0]
    plain, scaled = solve(M), solve(M * unit, unit)
    assert_allclose(scaled.to_dense() / unit, plain.to_dense(), atol=1e-4)
    assert scaled.n_iter <= 1.2 * plain.n_iter


@each_solver
def test_nothing_to_infer(solve):
    M = gappy(20, 15, 2, 0.8)[0]
    M[3] = M[:, [4, 9]] = np.nan
    fit = solve(M)
    assert fit.empty_rows.tolist() == [3] and fit.empty_columns.tolist() == [4, 9]
    assert not fit.to_dense()[3].any() and not fit.to_dense()[:, 9].any()
    for fit in (solve(0 * M), fs.soft_impute(M, 1.000001 * norm(np.nan_to_num(M), 2))):
        assert fit.rank == 0 and fit.converged and fit.predict(1, 2) == 0


def test_no_penalty_interpolates():
    M = gappy(15, 12, 2, 0.6, noise=0.1)[0]
    assert_allclose(fs.soft_impute(M, 0).to_dense()[M == M], M[M == M], atol=1e-9)


@each_solver
@pytest.mark.parametrize("limit", [{"max_rank": 2}, {"max_iter": 3}], ids=str)
def test_a_binding_limit_is_not_called_converged(solve, limit):
    M = gappy(40, 50, 4, 0.6)[0]
    with pytest.warns(fs.ConvergenceWarning, match=next(iter(limit))):
        fit = solve(M, **limit)
    assert not fit.converged and fit.rank <= limit.get("max_rank", 40)
    assert np.isfinite(fit.gap) == (fit.residual <= 1e-6)
    if np.isfinite(fit.gap):  # only soft_impute has no constraint to break
        best = references.soft_impute(M, 0.5, 200)
        assert fit.objective - fit.gap <= np.nansum((best - M) ** 2) / 2 + 0.5 * norm(best, "nuc")
    assert solve(M, max_rank=solve(M).rank + 1).converged


@each_solver
def test_bad_input(solve):
    twice = sparse.coo_array(([1, 2, 3], ([0, 2, 2], [0, 1, 1])))
    for M, message in [
        (twice, r"M\[2, 1\] is observed twice"),
        (sparse.csr_array(([1, 2], [1, 1], [0, 2])), r"M\[0, 1\] is observed twice"),
        (twice.tobsr(), "BSR"),
        (sparse.eye_array(3), "DIA"),
        ([[np.nan]], "no observed"),
        ([[1, np.inf]], r"M\[0, 1\] is inf"),
        ([1, 2], "2-D"),
        ([[1j]], "real"),
        ([["a"]], "real"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            solve(M)


def test_jester_keeps_its_zero_ratings(real):
    data = real("jester5k")
    fit = fs.soft_impute(sparse.coo_array((data["values"], (data["rows"], data["cols"]))), 500)
    residual = data["values"] - fit.predict(data["rows"], data["cols"])
    assert (data["values"] == 0).sum() == 1025
    assert fit.objective == pytest.approx(residual @ residual / 2 + 500 * fit.s.sum(), rel=1e-12)


def test_a_path_agrees_with_single_fits():
    M = gappy(30, 40, 3, 0.3, noise=0.3)[0]
    path = fs.soft_impute_path(M, 6)
    assert path[0].rank == 0 < path[1].rank and path[0].alpha == pytest.approx(
        norm(np.nan_to_num(M), 2)
    )
    for fit in fs.soft_impute_path(M, [1, 5, 2]):
        assert_allclose(fit.to_dense(), fs.soft_impute(M, fit.alpha).to_dense(), atol=1e-3)


def test_cross_validation():
    M, truth = gappy(50, 40, 2, 0.5, noise=0.5)
    chosen = fs.soft_impute_cv(M, workers=2)
    assert chosen.alphas[-1] < chosen.alpha < chosen.alphas[0] and chosen.best.alpha == chosen.alpha
    assert norm(chosen.best.to_dense() - truth) < 0.3 * norm(truth)
    assert_array_equal(fs.soft_impute_cv(M, workers=1).scores, chosen.scores)
    (rows, columns), training = np.nonzero(M == M), M.copy()
    held = np.arange(rows.size) % 2 == 0
    training[rows[held], columns[held]] = np.nan
    errors = (fs.soft_impute(training, 2, center=True).to_dense() - M)[rows[held], columns[held]]
    assert fs.soft_impute_cv(M, [2], cv=~held, center=True).fold_scores[0] == pytest.approx(
        np.mean(errors**2), rel=1e-3
    )


def test_offsets_recover_an_additive_matrix():
    rng = np.random.default_rng(0)
    truth = 100 + rng.standard_normal((30, 1)) + rng.standard_normal(20)
    fit = fs.soft_impute(np.where(rng.random((30, 20)) < 0.5, truth, np.nan), 1, center=True)
    assert fit.rank == 0
    assert_allclose(fit.to_dense(), truth, atol=1e-5)


@pytest.mark.parametrize("center", [False, True])
def test_folding_in_a_fitted_row_reproduces_it(center):
    M = gappy(30, 20, 2, 0.6, noise=0.3)[0] + 3
    fit = fs.soft_impute(M, 2, center=center, tol=1e-11)
    dense, (rows, columns) = fit.to_dense(), np.indices(M.shape)
    assert_allclose(fit.fold_in(stored(M[:5])).to_dense(), dense[:5], atol=1e-7)
    assert fit.fold_in(np.full((1, 20), np.nan)).empty_rows.tolist() == [0]
    assert_allclose(fit.predict(rows, columns), dense)
    assert_allclose(fit.predict(29, [3, 4]), dense[29, 3:5])
    with pytest.raises(ValueError, match="cols must be from 0 to 19"):
        fit.predict(0, 20)
    with pytest.raises(ValueError, match="columns"):
        fit.fold_in(M.T)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, aslinearoperator])
@pytest.mark.parametrize("count", [40, 90])
def test_recovery_from_measurements(form, count):
    truth, A = gappy(10, 12, 2, 1)[1], np.random.default_rng(1).standard_normal((count, 120))
    y, inverse = A @ truth.ravel(), np.linalg.pinv(A)
    fit = fs.low_rank_recovery(form(A), y, (10, 12))
    best = references.least_nuclear_norm(
        lambda X: X + (inverse @ (y - A @ X.ravel())).reshape(10, 12), 1, (10, 12)
    )
    assert norm(A @ fit.to_dense().ravel() - y) <= 1e-6 * norm(y)
    assert fit.objective == pytest.approx(norm(best, "nuc"), rel=3e-6)
    assert (fit.rank == 2 and np.allclose(fit.to_dense(), truth, atol=1e-4)) == (count == 90)


def test_recovery_refuses_what_has_no_answer():
    with pytest.raises(ValueError, match=r"smallest feasible residual is 1\.41421"):
        fs.low_rank_recovery(np.ones((2, 4)), [1, 3], (2, 2))
    with pytest.raises(ValueError, match="shape"):
        fs.low_rank_recovery(np.ones((2, 4)), [1, 1], (2, 3))


@pytest.mark.parametrize(("size", "rank", "count", "seed"), [(12, 2, 90, 87), (8, 1, 14, 78)])
def test_exact_completion_converges_after_its_misfit_has_plateaued(size, rank, count, seed):
    rng = np.random.default_rng(seed)
    truth = rng.standard_normal((size, rank)) @ rng.standard_normal((rank, size))
    seen = rng.permutation(size * size).reshape(size, size) < count
    fit = fs.complete(np.where(seen, truth, np.nan))
    assert fit.converged and fit.objective <= np.linalg.norm(truth, "nuc") * (1 + 1e-5)
    assert np.linalg.norm((fit.to_dense() - truth)[seen]) <= 1e-6 * np.linalg.norm(truth[seen])
