"""Cross-validate a regression of either loss."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.inputs import checks
from fastsolve.parallel import one_blas_thread, parallel_map
from fastsolve.solvers.cross_validation import Fold, Selection, best_index, make_folds, select
from fastsolve.solvers.fits import Fit
from fastsolve.solvers.grids import Grid, check_grid, descending, is_still_falling, next_decade
from fastsolve.solvers.regression.data import (
    Effort,
    Regression,
    coefficients,
    is_brief,
    last_coef,
    require_result_memory,
)
from fastsolve.solvers.regression.engine.problem import INVERSE_NORM, L1, L2, Problem
from fastsolve.solvers.regression.engine.solutions import CONVERGED, INTERCEPT
from fastsolve.solvers.regression.methods import Route, route, route_from_scatter
from fastsolve.solvers.regression.tall import Scatter, is_tall, pooled, scatter

_SCORED_AT_ONCE = 1 << 21  # entries of X or of the predictions
_PATHS_PER_FOLD = 2  # in memory: its own, and as much again for the copies that score it
_DEFAULT_EPS = 1e-3
_TELLING_CORRELATION = 0.05  # with the residual; a column that has this much deserves a chance


class _Outcome(NamedTuple):
    scores: Floats
    missed: int
    last_coef: Floats  # to continue the path from
    coefs: Any  # a CSR array for the first fold, to start the refit from; otherwise None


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
        total += weights[rows] @ regression.family.held_out_losses(regression.y[rows], errors)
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


class _Search:
    """The folds' scores over a descending list of penalties, which may be extended."""

    def __init__(
        self, regression: Regression, grid: Grid, folds: list[Fold], weights: Floats, workers: int
    ) -> None:
        self.regression = regression
        self.folds = folds
        self.weights = weights
        self.workers = workers
        self.brief = is_brief(regression.design, grid.values.size)
        self.parts = _fold_scatters(regression, grid, folds, weights, workers)
        self.alphas = np.empty(0)
        self.rounds: list[list[_Outcome]] = []  # of each extension, with an outcome for each fold

    def whole_route(self, grid: Grid, stop: StopFlag) -> Route:
        if self.parts:
            return route_from_scatter(self.regression, pooled(self.parts))
        return route(self.regression, grid, self.workers, stop)

    def _train_and_score(
        self, index: int, alphas: Floats, effort: Effort, stop: StopFlag
    ) -> _Outcome | None:
        regression, fold, parts = self.regression, self.folds[index], self.parts
        kept = fold.train_weights(self.weights)
        training = regression._replace(weights=kept / kept.sum())
        if parts:
            ready = route_from_scatter(training, pooled(parts[:index] + parts[index + 1 :]))
        else:
            ready = route(training, Grid(alphas), 1, stop)
        if self.rounds:
            effort = effort._replace(init=self.rounds[-1][index].last_coef)
        solutions = ready.solve(alphas, effort, stop)
        if stop[0]:
            return None
        p = regression.design.n_columns
        coefs, intercepts = coefficients(solutions, p), solutions.report[:, INTERCEPT]
        scores = parts[index].squared_errors(coefs.toarray(), intercepts) if parts else None
        if scores is None:
            scores = _held_out_errors(regression, fold.test, self.weights, coefs, intercepts)
        missed = int((solutions.report[:, CONVERGED] == 0).sum())
        return _Outcome(scores, missed, last_coef(solutions, p), coefs if index == 0 else None)

    def extend(self, alphas: Floats, effort: Effort) -> None:
        at_once = min(self.workers, len(self.folds))
        require_result_memory(
            self.regression.matrix,
            self.regression.model,
            _PATHS_PER_FOLD * at_once * alphas.size,
            f"cross-validation of {alphas.size} alphas on {at_once} workers",
        )
        outcomes: list[Any] = parallel_map(
            lambda index, stop: self._train_and_score(index, alphas, effort, stop),
            range(len(self.folds)),
            self.workers,
            self.brief,
        )
        self.rounds.append(outcomes)
        self.alphas = np.concatenate([self.alphas, alphas])

    @property
    def fold_scores(self) -> Floats:
        return np.hstack([[outcome.scores for outcome in outcomes] for outcomes in self.rounds])

    @property
    def missed(self) -> int:
        return sum(outcome.missed for outcomes in self.rounds for outcome in outcomes)

    def first_fold_coef(self, position: int) -> Floats:
        for first, *_ in self.rounds:
            if position < first.scores.size:
                break
            position -= first.scores.size
        return np.asarray(first.coefs[[position]].toarray().ravel())

    def may_improve(self, problem: Problem) -> bool:
        """Whether a smaller penalty than the last may score better."""
        summary = select(self.alphas, self.fold_scores, None)
        scores, best = summary.scores, int(summary.scores.argmin())
        if is_still_falling(self.alphas, scores):
            return True
        # Columns in small units enter long after the score has levelled off for the others.
        table = problem.table[:, problem.table[INVERSE_NORM] > 0]
        force = _TELLING_CORRELATION * np.sqrt(scores[-1])
        barred = (self.alphas[-1] * table[L1] > force) | (self.alphas[-1] * table[L2] > 1.0)
        turned = scores[-1] > scores[best] + summary.stderrs[best]
        return bool(barred.any() and not turned and scores[-1] > 1e-14 * scores[0])


def cross_validate(
    regression: Regression, alphas: Any, eps: Any, effort: Effort, cv: Any, seed: Any, workers: Any
) -> tuple[Selection[Fit], int, int]:
    """Return the selection, how many fits did not converge, and how many there were."""
    grid = check_grid(alphas, _DEFAULT_EPS if eps is None else eps)
    may_grow = grid.relative and eps is None and grid.values.size > 1
    weights = regression.weights if regression.weights.size else np.ones(regression.y.size)
    threads = checks.worker_count(workers)
    folds = make_folds(cv, weights, seed, regression.family.strata(regression.y))

    def start(_: None, stop: StopFlag) -> tuple[Route, Floats]:
        whole = search.whole_route(grid, stop)
        return whole, grid.resolve(lambda: whole.alpha_max(effort, stop))

    with one_blas_thread():
        search = _Search(regression, grid, folds, weights, threads)
        [(whole, penalties)] = parallel_map(start, [None], 1, search.brief)
        ordered, places = descending(penalties)
        search.extend(ordered, effort)
        while may_grow and search.may_improve(whole.problem):
            if not (more := next_decade(search.alphas)).size:
                break
            search.extend(more, effort)
            places = np.arange(search.alphas.size)

        scores = search.fold_scores
        best = best_index(search.alphas, scores)
        warm = effort._replace(init=search.first_fold_coef(best))
        [refit] = parallel_map(
            lambda alpha, stop: whole.solve(alpha, warm, stop),
            [search.alphas[[best]]],
            1,
            search.brief,
        )
    fit = regression.as_fit(refit)
    chosen = select(search.alphas[places], scores[:, places], fit)
    return chosen, search.missed + (not fit.converged), scores.size + 1
