"""Cross-validate a regression of any family, on a grid that grows until the score has turned."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.inputs import checks
from fastsolve.linalg.scatter import Scatter
from fastsolve.parallel import one_blas_thread, parallel_map
from fastsolve.solvers.cross_validation import Fold, Selection, best_index, make_folds, select
from fastsolve.solvers.fits import Fit
from fastsolve.solvers.grids import (
    NEGLIGIBLE_SCORE,
    Grid,
    check_grid,
    descending,
    is_still_falling,
    next_decade,
)
from fastsolve.solvers.regression import choice
from fastsolve.solvers.regression.choice import Method, is_brief
from fastsolve.solvers.regression.data import Effort, Regression, effort_of, require_result_memory
from fastsolve.solvers.regression.engine.problem import INVERSE_NORM, L1, L2, Problem
from fastsolve.solvers.regression.engine.solutions import CONVERGED, INTERCEPT
from fastsolve.solvers.regression.methods import (
    OnGram,
    OnX,
    alpha_max,
    make_ready,
    on_gram,
    only_fit,
)
from fastsolve.solvers.regression.options import DEFAULT_EPS
from fastsolve.solvers.regression.output import coefficients, last_coef
from fastsolve.solvers.regression.tall import pooled, scatter, squared_errors

_SCORED_AT_ONCE = 1 << 21  # entries of X or of the predictions
_PATHS_PER_FOLD = 2  # in memory: its own, and as much again for the copies that score it
_TELLING_CORRELATION = 0.05  # with the residual; a column that has this much deserves a chance


class _FoldPath(NamedTuple):
    """What is kept of one fold's fits to some of the penalties."""

    scores: Floats
    missed: int
    last_coef: Floats  # to continue the path from
    coefs: Any  # a CSR array for the first fold, to start the refit from; otherwise None


def _held_out_losses(
    regression: Regression, test: Ints, weights: Floats, coefs: sparse.csr_array, intercepts: Floats
) -> Floats:
    """The mean loss on the `test` rows for each row of `coefs`, a band of rows at a time."""
    used = np.unique(coefs.indices)
    dense_coefs = coefs[:, used].toarray().T
    matrix = regression.matrix
    is_sparse = sparse.issparse(matrix)
    if is_sparse:
        matrix = matrix[:, used][test].tocsr()
    width = intercepts.size if is_sparse else max(intercepts.size, used.size)
    step = max(1, _SCORED_AT_ONCE // width)
    total = np.zeros(intercepts.size)
    for top in range(0, test.size, step):
        rows = test[top : top + step]
        band = matrix[top : top + step] if is_sparse else matrix[np.ix_(rows, used)]
        scores = band @ dense_coefs
        scores += intercepts
        total += weights[rows] @ regression.family.held_out_losses(regression.y[rows], scores)
    return np.asarray(total / weights[test].sum())


def _is_partition(folds: list[Fold], weights: Floats) -> bool:
    """Whether each row is tested once, and each fold trains on all the rows of the others."""
    if any(fold.train is not None for fold in folds):
        return False
    tested = np.bincount(np.concatenate([fold.test for fold in folds]), minlength=weights.size)
    return bool((tested[weights > 0] == 1).all())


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
        self.scatters = self._fold_scatters(grid)
        self.alphas = np.empty(0)
        self.extensions: list[list[_FoldPath]] = []  # each with an entry for each fold

    def _fold_scatters(self, grid: Grid) -> list[Scatter]:
        """The scatter of each fold's test rows, if pooling them is the method; otherwise none."""
        regression = self.regression
        method = choice.choose_method(
            regression.design,
            regression.family.is_quadratic,
            grid.values.size,
            folds=len(self.folds),
        )
        if method != Method.GRAM_BY_FOLD or not _is_partition(self.folds, self.weights):
            return []
        blocks = [fold.test[self.weights[fold.test] > 0] for fold in self.folds]
        return parallel_map(
            lambda rows, stop: scatter(regression, rows, stop), blocks, self.workers, brief=False
        )

    def all_rows(self, grid: Grid, stop: StopFlag) -> OnX | OnGram:
        if self.scatters:
            return on_gram(self.regression, pooled(self.scatters))
        return make_ready(self.regression, grid, self.workers, stop)

    def _training_rows(self, index: int, alphas: Floats, stop: StopFlag) -> OnX | OnGram:
        weights = self.folds[index].train_weights(self.weights)
        training = self.regression._replace(weights=weights / weights.sum())
        if self.scatters:
            return on_gram(training, pooled(self.scatters[:index] + self.scatters[index + 1 :]))
        return make_ready(training, Grid(alphas), 1, stop)

    def _train_and_score(
        self, index: int, alphas: Floats, effort: Effort, stop: StopFlag
    ) -> _FoldPath | None:
        if self.extensions:
            effort = effort._replace(init=self.extensions[-1][index].last_coef)
        solutions = self._training_rows(index, alphas, stop).solve(alphas, effort, stop)
        if stop[0]:
            return None
        p = self.regression.design.n_columns
        coefs = coefficients(solutions, p)
        intercepts = solutions.report[:, INTERCEPT]
        scores = None
        if self.scatters:
            scores = squared_errors(self.scatters[index], coefs.toarray(), intercepts)
        if scores is None:
            test = self.folds[index].test
            scores = _held_out_losses(self.regression, test, self.weights, coefs, intercepts)
        return _FoldPath(
            scores=scores,
            missed=int((solutions.report[:, CONVERGED] == 0).sum()),
            last_coef=last_coef(solutions, p),
            coefs=coefs if index == 0 else None,
        )

    def extend(self, alphas: Floats, effort: Effort) -> None:
        """Fit and score every fold at `alphas`, which descend from below the penalties so far."""
        at_once = min(self.workers, len(self.folds))
        require_result_memory(
            self.regression.matrix,
            self.regression.model,
            _PATHS_PER_FOLD * at_once * alphas.size,
            f"cross-validation of {alphas.size} alphas on {at_once} workers",
        )
        paths: list[Any] = parallel_map(
            lambda index, stop: self._train_and_score(index, alphas, effort, stop),
            range(len(self.folds)),
            self.workers,
            self.brief,
        )
        self.extensions.append(paths)
        self.alphas = np.concatenate([self.alphas, alphas])

    @property
    def fold_scores(self) -> Floats:
        return np.hstack([[path.scores for path in paths] for paths in self.extensions])

    @property
    def missed(self) -> int:
        return sum(path.missed for paths in self.extensions for path in paths)

    def first_fold_coef(self, position: int) -> Floats:
        for first, *_ in self.extensions:
            if position < first.scores.size:
                break
            position -= first.scores.size
        return np.asarray(first.coefs[[position]].toarray().ravel())

    def may_improve(self, problem: Problem) -> bool:
        """Whether a smaller penalty than the last may score better."""
        summary = select(self.alphas, self.fold_scores, None)
        scores = summary.scores
        if is_still_falling(self.alphas, scores):
            return True
        best = int(scores.argmin())
        has_turned = scores[-1] > scores[best] + summary.stderrs[best]
        if has_turned or not scores[-1] > NEGLIGIBLE_SCORE * scores[0]:
            return False
        # Columns in small units enter long after the score has levelled off for the others.
        used = problem.table[INVERSE_NORM] > 0
        l1 = self.alphas[-1] * problem.table[L1, used]
        l2 = self.alphas[-1] * problem.table[L2, used]
        shut_out = (l1 > _TELLING_CORRELATION * np.sqrt(scores[-1])) | (l2 > 1.0)
        return bool(shut_out.any())


def cross_validate(
    regression: Regression, alphas: Any, options: Mapping[str, Any]
) -> tuple[Selection[Fit], int, int]:
    """Return the selection, how many fits did not converge, and how many there were."""
    effort = effort_of(options)
    eps = options["eps"]
    grid = check_grid(alphas, DEFAULT_EPS if eps is None else eps)
    may_grow = grid.relative and eps is None and grid.values.size > 1
    weights = regression.weights if regression.weights.size else np.ones(regression.design.n_rows)
    workers = checks.worker_count(options["workers"])
    strata = regression.family.strata(regression.y)
    folds = make_folds(options["cv"], weights, options["seed"], strata)

    def start(grid: Grid, stop: StopFlag) -> tuple[OnX | OnGram, Floats]:
        whole = search.all_rows(grid, stop)
        return whole, grid.resolve(lambda: alpha_max(whole.equivalent(), effort.max_iter, stop))

    with one_blas_thread():
        search = _Search(regression, grid, folds, weights, workers)
        [(whole, penalties)] = parallel_map(start, [grid], 1, search.brief)
        ordered, places = descending(penalties)
        search.extend(ordered, effort)
        while may_grow and search.may_improve(whole.equivalent().problem):
            more = next_decade(search.alphas)
            if not more.size:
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
    fit = only_fit(regression, refit)
    chosen = select(search.alphas[places], scores[:, places], fit)
    return chosen, search.missed + (not fit.converged), scores.size + 1
