"""Cross-validate a regression of either loss."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsolve import checks
from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.kernels.lasso.solutions import CONVERGED, INTERCEPT
from fastsolve.parallel import one_blas_thread, parallel_map
from fastsolve.solvers.cross_validation import Fold, Selection, best_index, make_folds, select
from fastsolve.solvers.fits import Fit
from fastsolve.solvers.grids import Grid, descending
from fastsolve.solvers.regression import Effort, Regression, coefficients, is_brief
from fastsolve.solvers.routes import Route, route, route_from_scatter
from fastsolve.solvers.tall import Scatter, is_tall, pooled, scatter

_SCORED_AT_ONCE = 1 << 21  # entries of X or of the predictions


class _Outcome(NamedTuple):
    scores: Floats
    missed: int
    coefs: sparse.csr_array | None  # of the first fold, to start the refit from


def _held_out_errors(
    regression: Regression, test: Ints, weights: Floats, coefs: sparse.csr_array, intercepts: Floats
) -> Floats:
    used, matrix = np.unique(coefs.indices), regression.matrix
    dense, total = coefs[:, used].toarray().T, np.zeros(intercepts.size)
    is_sparse = sparse.issparse(matrix)
    if is_sparse:
        matrix = matrix[:, used][test].tocsr()
    step = max(1, _SCORED_AT_ONCE // max(intercepts.size, 0 if is_sparse else used.size))
    for top in range(0, test.size, step):
        rows = test[top : top + step]
        errors = (matrix[top : top + step] if is_sparse else matrix[np.ix_(rows, used)]) @ dense
        errors += intercepts
        if regression.classes is None:
            errors -= regression.y[rows, None]
            total += weights[rows] @ np.square(errors, out=errors)
        else:
            total += weights[rows] @ np.logaddexp(0.0, -2.0 * regression.y[rows, None] * errors)
    return np.asarray(total / weights[test].sum())


def _fold_scatters(
    regression: Regression, grid: Grid, folds: list[Fold], weights: Floats, workers: int
) -> list[Scatter]:
    """One scatter matrix for each fold, if X is tall and the folds share out its rows."""
    n, p = regression.matrix.shape
    small = len(folds) * p * p <= regression.design.values.size + 8 * n
    if not (small and is_tall(regression, grid.values.size)):
        return []
    if any(fold.train is not None for fold in folds):
        return []
    tested = np.bincount(np.concatenate([fold.test for fold in folds]), minlength=n)
    if (tested[weights > 0] != 1).any():
        return []
    blocks = [fold.test[weights[fold.test] > 0] for fold in folds]
    return parallel_map(lambda rows, stop: scatter(regression, rows, stop), blocks, workers, False)


def _score_folds(
    regression: Regression,
    grid: Grid,
    folds: list[Fold],
    weights: Floats,
    effort: Effort,
    workers: int,
) -> tuple[Floats, Floats, Any, int]:
    """Return the penalties, the folds' scores, the refit's solution and the count unconverged."""
    p, brief = regression.design.n_columns, is_brief(regression.design, grid.values.size)
    parts = _fold_scatters(regression, grid, folds, weights, workers)

    def start(_: None, stop: StopFlag) -> tuple[Route, Floats]:
        if parts:
            whole = route_from_scatter(regression, pooled(parts))
        else:
            whole = route(regression, grid, workers, stop)
        return whole, grid.resolve(lambda: whole.alpha_max(effort, stop))

    [(whole, alphas)] = parallel_map(start, [None], 1, brief)
    ordered, places = descending(alphas)

    def train_and_score(index: int, stop: StopFlag) -> _Outcome | None:
        kept = folds[index].train_weights(weights)
        training = regression._replace(weights=kept / kept.sum())
        if parts:
            ready = route_from_scatter(training, pooled(parts[:index] + parts[index + 1 :]))
        else:
            ready = route(training, Grid(ordered), 1, stop)
        solutions = ready.solve(ordered, effort, stop)
        if stop[0]:
            return None
        coefs, intercepts = coefficients(solutions, p), solutions.report[:, INTERCEPT]
        if parts:
            scores = parts[index].squared_errors(coefs.toarray(), intercepts)
        else:
            scores = _held_out_errors(regression, folds[index].test, weights, coefs, intercepts)
        missed = int((solutions.report[:, CONVERGED] == 0).sum())
        return _Outcome(scores[places], missed, coefs if index == 0 else None)

    outcomes: list[Any] = parallel_map(train_and_score, range(len(folds)), workers, brief)
    fold_scores = np.array([outcome.scores for outcome in outcomes])
    best = places[best_index(alphas, fold_scores)]
    warm = effort._replace(init=outcomes[0].coefs[[best]].toarray().ravel())
    [refit] = parallel_map(lambda a, stop: whole.solve(a, warm, stop), [ordered[[best]]], 1, brief)
    return alphas, fold_scores, refit, sum(outcome.missed for outcome in outcomes)


def cross_validate(
    regression: Regression, grid: Grid, effort: Effort, cv: Any, seed: Any, workers: Any
) -> tuple[Selection[Fit], int, int]:
    """Return the selection, how many fits did not converge, and how many there were."""
    weights = regression.weights if regression.weights.size else np.ones(regression.y.size)
    threads, strata = (
        checks.worker_count(workers),
        None if regression.classes is None else regression.y,
    )
    folds = make_folds(cv, weights, seed, strata)
    with one_blas_thread():
        penalties, scores, refit, missed = _score_folds(
            regression, grid, folds, weights, effort, threads
        )
    best = regression.as_fit(refit)
    return select(penalties, scores, best), missed + (not best.converged), scores.size + 1
