"""Logistic regression. y is −½ for the first class and ½ for the second."""

import math
from typing import Any

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.inputs import checks
from fastsolve.solvers.regression.engine.problem import Problem
from fastsolve.solvers.regression.engine.solutions import Solutions
from fastsolve.solvers.regression.families.binomial_loss import LogisticLoss
from fastsolve.solvers.regression.families.outliers import reviewed
from fastsolve.solvers.regression.families.separation import SEPARABLE
from fastsolve.solvers.regression.families.smooth import SmoothFamily


class Binomial(SmoothFamily):
    no_minimum = SEPARABLE

    def check_response(self, y: Any, n: int, weights: Floats) -> tuple[Floats, Any]:
        classes, codes = checks.labels(y, n, "row of X", weights, binary=True)
        return np.where(codes, 0.5, -0.5), classes

    def strata(self, y: Floats) -> Floats:
        return y

    def null_intercept(self, y: Floats, weights: Floats) -> float:
        if weights.size:
            return math.log(weights[y > 0].sum()) - math.log(weights[y < 0].sum())
        positives = np.count_nonzero(y > 0)
        return math.log(positives / (y.size - positives))

    def null_residuals(self, y: Floats, weights: Floats, fit_intercept: bool) -> Floats:
        return y  # the negative gradient at a score of 0

    def solve(
        self, regression: Any, problem: Problem, alphas: Floats, effort: Any, stop: StopFlag
    ) -> Solutions:
        attempt = self.attempt(regression, problem, alphas, effort, stop)
        return reviewed(self, attempt, regression, problem, alphas, effort, stop)


BINOMIAL = Binomial(LogisticLoss())
