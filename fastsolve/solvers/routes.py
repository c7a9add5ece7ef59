"""Choose how a regression reaches the engine: as it is, or compressed."""

from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.kernels.lasso.path import solve_path
from fastsolve.kernels.lasso.problem import CORRELATION, L1, Problem
from fastsolve.kernels.lasso.solutions import Solutions
from fastsolve.solvers.penalties import Grid
from fastsolve.solvers.regression import Effort, Regression
from fastsolve.solvers.tall import Compressed, Scatter, compress, is_tall, whole_scatter


class Route(NamedTuple):
    """A regression that is ready to solve."""

    regression: Regression
    form: Problem | Compressed

    def alpha_max(self, effort: Effort, stop: StopFlag) -> float:
        if isinstance(self.form, Compressed):
            return self.form.regression.alpha_max(self.form.problem, effort, stop)
        return self.regression.alpha_max(self.form, effort, stop)

    def solve(self, alphas: Floats, effort: Effort, stop: StopFlag) -> Solutions:
        """Solve for `alphas`, which descend."""
        if isinstance(self.form, Compressed):
            return self.form.solve(self.regression, alphas, effort, stop)
        return solve_path(self.form, alphas, *effort, stop)


def prepared_unless_tall(regression: Regression, grid: Grid) -> Problem | None:
    """The problem as it is, or None if the scatter matrix is the cheaper way."""
    if not is_tall(regression.design):
        return regression.prepared()
    p, passes = regression.design.n_columns, 4 + grid.values.size / 8
    if grid.relative or p <= 30 * passes:  # a pass over X costs as much as 30 columns of scatter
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
