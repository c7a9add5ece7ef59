"""Take a regression to the engine, as it is or compressed, and bring back its fits."""

from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.inputs import checks
from fastsolve.linalg.design import SPARSE
from fastsolve.parallel import default_workers, parallel_map
from fastsolve.solvers.fits import Fit, Path
from fastsolve.solvers.grids import Grid, descending
from fastsolve.solvers.regression.data import (
    Effort,
    Regression,
    as_path,
    coefficients,
    is_brief,
    refuse_values,
    require_result_memory,
)
from fastsolve.solvers.regression.engine.batch import solve_one
from fastsolve.solvers.regression.engine.problem import CORRELATION, L1, Problem
from fastsolve.solvers.regression.engine.solutions import Solutions
from fastsolve.solvers.regression.tall import Compressed, Scatter, compress, is_tall, whole_scatter


class Route(NamedTuple):
    """A regression that is ready to solve."""

    regression: Regression
    form: Problem | Compressed

    @property
    def problem(self) -> Problem:
        """What the engine solves. Its table is the same, compressed or not."""
        return self.form.problem if isinstance(self.form, Compressed) else self.form

    def alpha_max(self, effort: Effort, stop: StopFlag) -> float:
        if isinstance(self.form, Compressed):
            return self.form.regression.alpha_max(self.form.problem, effort, stop)
        return self.regression.alpha_max(self.form, effort, stop)

    def solve(self, alphas: Floats, effort: Effort, stop: StopFlag) -> Solutions:
        """Solve for `alphas`, which descend."""
        if isinstance(self.form, Compressed):
            return self.form.solve(self.regression, alphas, effort, stop)
        return self.regression.solve(self.form, alphas, effort, stop)


def prepared_unless_tall(regression: Regression, grid: Grid) -> Problem | None:
    """The problem as it is, or None if the scatter matrix is the cheaper way."""
    if not is_tall(regression, grid.values.size):
        return regression.prepared()
    p, passes = regression.design.n_columns, 4 + grid.values.size / 8
    # A pass over a dense X costs as much as 30 columns of scatter.
    if grid.relative or p <= 30 * passes or regression.design.layout == SPARSE:
        return None
    problem = regression.prepared()
    with np.errstate(invalid="ignore"):
        likely = np.abs(problem.table[CORRELATION]) > grid.values.min() * problem.table[L1]
    return None if 4 * likely.sum() > p else problem


def route_from_scatter(regression: Regression, summary: Scatter) -> Route:
    return Route(regression, compress(regression, summary) or regression.prepared())


def route(regression: Regression, grid: Grid, workers: int, stop: StopFlag) -> Route:
    if problem := prepared_unless_tall(regression, grid):
        return Route(regression, problem)
    return route_from_scatter(regression, whole_scatter(regression, workers, stop))


def _fit_directly(regression: Regression, alpha: float, effort: Effort, stop: StopFlag) -> Fit:
    """One call into compiled code; on small problems, the calls are much of the time."""
    matrix, design, y, weights, model, names, _, _ = regression
    coef = np.zeros(design.n_columns)
    intercept, objective, gap, n_iter, converged = solve_one(
        design, y, weights, model, alpha, *effort, stop, coef
    )
    if n_iter < 0:
        refuse_values(matrix, y, "y", "X", names)
    return Fit(coef, intercept, objective, gap, n_iter, converged, names)


def fit_one(regression: Regression, alpha: Any, effort: Effort) -> Fit:
    def solve(alpha: float, stop: StopFlag) -> Fit | None:
        if regression.family.is_quadratic and not is_tall(regression, 1):
            return _fit_directly(regression, alpha, effort, stop)
        grid = Grid(np.array((alpha,)))
        solutions = route(regression, grid, default_workers(), stop).solve(
            grid.values, effort, stop
        )
        return None if stop[0] else regression.as_fit(solutions)

    brief = is_brief(regression.design)
    return parallel_map(solve, [checks.number(alpha, "alpha")], 1, brief)[0]  # type: ignore[return-value]


def fit_path(regression: Regression, grid: Grid, effort: Effort) -> Path:
    def solve(grid: Grid, stop: StopFlag) -> tuple[Floats, Ints, Solutions]:
        ready = route(regression, grid, default_workers(), stop)
        penalties = grid.resolve(lambda: ready.alpha_max(effort, stop))
        ordered, places = descending(penalties)
        return penalties, places, ready.solve(ordered, effort, stop)

    require_result_memory(regression.matrix, regression.model, grid.values.size, "this path")
    brief = is_brief(regression.design, grid.values.size)
    [(penalties, places, solutions)] = parallel_map(solve, [grid], 1, brief)
    coefs = coefficients(solutions, regression.design.n_columns)
    report = solutions.report[places]
    del solutions  # to make room for a reordered copy
    if (np.diff(places) < 0).any():
        coefs = coefs[places]
    return as_path(penalties, coefs, report, regression.names, regression.classes)
