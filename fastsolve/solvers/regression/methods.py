"""Solve a checked regression by the method that choice.py picks: on X, or on its Gram matrix."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.inputs import checks
from fastsolve.linalg.scatter import Scatter
from fastsolve.parallel import default_workers, one_blas_thread, parallel_map
from fastsolve.solvers.fits import Fit, Path
from fastsolve.solvers.grids import Grid, descending
from fastsolve.solvers.regression import choice
from fastsolve.solvers.regression.choice import Method, expects_large_support, is_brief
from fastsolve.solvers.regression.data import (
    Effort,
    Regression,
    refuse_values,
    require_result_memory,
    weighted_rows,
)
from fastsolve.solvers.regression.engine.batch import solve_one
from fastsolve.solvers.regression.engine.problem import CORRELATION, INVERSE_NORM, L1, L2, Problem
from fastsolve.solvers.regression.engine.solutions import (
    INTERCEPT,
    METHODS,
    PASSES,
    REPORT_COLUMNS,
    Solutions,
)
from fastsolve.solvers.regression.families.gaussian import GAUSSIAN
from fastsolve.solvers.regression.options import NOTHING
from fastsolve.solvers.regression.output import (
    GRAM_MATRIX,
    GRAM_MATRIX_REJECTED,
    as_fit,
    as_path,
    coefficients,
    joined,
    last_coef,
    leading,
)
from fastsolve.solvers.regression.reduction import (
    Reduction,
    holds_the_data,
    reduce_regression,
    solve_reduced,
)
from fastsolve.solvers.regression.tall import whole_scatter

_RIDGE_AS_LASSO = 1e-3  # no penalty zeroes a ridge fit, so its grid is that of this l1_ratio
_FREE_FIT_TOL = 1e-12  # for the fit of the unpenalised columns, from which a grid starts


class OnX(NamedTuple):
    """A regression that is ready to solve as it is."""

    regression: Regression
    problem: Problem

    def solve(self, alphas: Floats, effort: Effort, stop: StopFlag) -> Solutions:
        """Solve for `alphas`, which descend."""
        found = self.regression.family.solve(self.regression, self.problem, alphas, effort, stop)
        found.report[0, PASSES] += 1  # the pass that prepared the problem
        return found

    def equivalent(self) -> "OnX":
        return self


class OnGram(NamedTuple):
    """A tall regression that is ready to solve on its reduction."""

    regression: Regression
    reduction: Reduction
    passes: int  # over X, so far

    def solve(self, alphas: Floats, effort: Effort, stop: StopFlag) -> Solutions:
        """Solve for `alphas`, which descend. From the first untrusted answer on, go back to X."""
        found, trusted = solve_reduced(self.reduction, alphas, *effort, stop)
        if stop[0]:
            return found
        found.report[:, METHODS] += GRAM_MATRIX
        found.report[:, PASSES] = 0  # the engine passed over the reduction, not over X
        if trusted < alphas.size:
            rest = on_x(self.regression).solve(alphas[trusted:], effort, stop)
            if stop[0]:
                return found
            rest.report[:, METHODS] += GRAM_MATRIX_REJECTED
            found = joined([leading(found, trusted), rest])
        found.report[0, PASSES] += self.passes
        return found

    def equivalent(self) -> OnX:
        """The small regression, whose columns have the same correlations and penalties."""
        design = self.reduction.design
        matrix = design.values.reshape(design.n_columns, design.n_rows).T
        target = self.reduction.response.targets[0]
        return on_x(Regression(matrix, design, target, NOTHING, self.reduction.model))


def on_x(regression: Regression) -> OnX:
    return OnX(regression, regression.prepared())


def on_gram(regression: Regression, summary: Scatter, earlier_passes: int = 0) -> OnX | OnGram:
    """Reduce the regression, unless its values are out of range; a pass over X can say why."""
    if not holds_the_data(regression.design, regression.y, weighted_rows(regression), summary):
        return on_x(regression)
    with one_blas_thread():
        reduction = reduce_regression(summary, regression.model)
    return OnGram(regression, reduction, earlier_passes + summary.passes)


def make_ready(regression: Regression, grid: Grid, workers: int, stop: StopFlag) -> OnX | OnGram:
    """Choose the method for `grid`, and make its first pass over X."""
    design = regression.design
    method = choice.choose_method(
        design, regression.family.is_quadratic, grid.values.size, whole_path=grid.relative
    )
    if method == Method.DIRECT:
        return on_x(regression)
    passes = 0
    if method == Method.GRAM_IF_LARGE_SUPPORT:
        direct = on_x(regression)
        table = direct.problem.table
        smallest = grid.values.min()
        if not expects_large_support(table[CORRELATION], table[L1], smallest, design.n_columns):
            return direct
        passes = 1
    return on_gram(regression, whole_scatter(regression, workers, stop), passes)


def _correlations_after_free_fit(ready: OnX, free: Any, max_iter: int, stop: StopFlag) -> Floats:
    """Each column's correlation with the negative gradient, once the `free` columns are fitted."""
    regression, problem = ready
    table = problem.table.copy()
    table[INVERSE_NORM, ~free] = 0.0
    table[L1, ~free] = np.inf
    effort = Effort(init=NOTHING, tol=_FREE_FIT_TOL, max_iter=max_iter)
    found = OnX(regression, problem._replace(table=table)).solve(np.zeros(1), effort, stop)
    if stop[0]:
        return np.zeros(free.size)
    coef = last_coef(found, regression.design.n_columns)
    scores = regression.matrix @ coef + found.report[0, INTERCEPT]
    residuals = regression.family.negative_gradient(regression.y, scores)
    return regression._replace(y=residuals, family=GAUSSIAN).prepared().table[CORRELATION]


def alpha_max(ready: OnX, max_iter: int, stop: StopFlag) -> float:
    """The smallest penalty at which every penalised coefficient is zero; 1 if that is 0."""
    regression, problem = ready
    model = regression.model
    used = problem.table[INVERSE_NORM] > 0
    l1 = problem.table[L1]
    l2 = problem.table[L2]
    correlations = problem.table[CORRELATION]
    free = used & (l1 + l2 == 0)
    if free.any():
        correlations = _correlations_after_free_fit(ready, free, max_iter, stop)
    if not l1[used].any() and l2.any():
        lasso = model._replace(l1_weight=model.l1_weight + model.l2_weight)
        l1 = _RIDGE_AS_LASSO * regression._replace(model=lasso).prepared().table[L1]
    if not model.positive:
        correlations = np.abs(correlations)
    penalised = used & (l1 > 0)
    largest = float((correlations[penalised] / l1[penalised]).max(initial=0.0))
    return largest if 0 < largest < math.inf else 1.0


def only_fit(regression: Regression, solutions: Solutions) -> Fit:
    """The one solution in `solutions`."""
    coef = last_coef(solutions, regression.design.n_columns)
    return as_fit(coef, solutions.report[0].tolist(), regression.names, regression.classes)


def _fit_in_one_call(regression: Regression, alpha: float, effort: Effort, stop: StopFlag) -> Fit:
    """`OnX` for the squared loss, with less of the Python that a small fit's time goes on."""
    matrix, design, y, weights, model, names, _, classes = regression
    init, tol, max_iter = effort
    coef = np.zeros(design.n_columns)
    report = np.zeros(REPORT_COLUMNS)
    if not solve_one(design, y, weights, model, alpha, init, tol, max_iter, stop, coef, report):
        refuse_values(matrix, y, "y", "X", names)
    figures = report.tolist()
    figures[PASSES] += 1
    return as_fit(coef, figures, names, classes)


def fit_one(regression: Regression, alpha: Any, effort: Effort) -> Fit:
    def solve(alpha: float, stop: StopFlag) -> Any:
        is_quadratic = regression.family.is_quadratic
        if is_quadratic and choice.choose_method(regression.design, is_quadratic) is Method.DIRECT:
            return _fit_in_one_call(regression, alpha, effort, stop)
        grid = Grid(np.array([alpha]))
        ready = make_ready(regression, grid, default_workers(), stop)
        solutions = ready.solve(grid.values, effort, stop)
        return None if stop[0] else only_fit(regression, solutions)

    penalty = checks.number(alpha, "alpha")
    return parallel_map(solve, [penalty], 1, is_brief(regression.design))[0]


def fit_grid(regression: Regression, grid: Grid, effort: Effort) -> Path:
    def solve(grid: Grid, stop: StopFlag) -> tuple[Floats, Ints, Solutions]:
        ready = make_ready(regression, grid, default_workers(), stop)
        alphas = grid.resolve(lambda: alpha_max(ready.equivalent(), effort.max_iter, stop))
        ordered, places = descending(alphas)
        return alphas, places, ready.solve(ordered, effort, stop)

    require_result_memory(regression.matrix, regression.model, grid.values.size, "this path")
    brief = is_brief(regression.design, grid.values.size)
    [(alphas, places, solutions)] = parallel_map(solve, [grid], 1, brief)
    coefs = coefficients(solutions, regression.design.n_columns)
    report = solutions.report
    del solutions  # to make room for a reordered copy
    return as_path(alphas, coefs, report, places, regression.names, regression.classes)
