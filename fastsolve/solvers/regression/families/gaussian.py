"""The squared loss ½(y − η)², which the engine solves directly."""

from typing import Any

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.solvers.regression.engine.path import solve_path
from fastsolve.solvers.regression.engine.problem import Problem
from fastsolve.solvers.regression.engine.solutions import Solutions
from fastsolve.solvers.regression.families.family import Family


class Gaussian(Family):
    is_quadratic = True

    def negative_gradient(self, y: Floats, scores: Floats) -> Floats:
        return y - scores

    def null_residuals(self, y: Floats, weights: Floats, fit_intercept: bool) -> Floats:
        return y

    def held_out_losses(self, y: Floats, scores: Floats) -> Floats:
        scores -= y[:, None]
        return np.square(scores, out=scores)

    def solve(
        self, regression: Any, problem: Problem, alphas: Floats, effort: Any, stop: StopFlag
    ) -> Solutions:
        return solve_path(problem, alphas, effort.init, effort.tol, effort.max_iter, stop)


GAUSSIAN = Gaussian()
