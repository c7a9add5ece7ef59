"""What the regression drivers ask of a loss."""

import abc
from typing import Any

from fastsolve.arrays import Floats, StopFlag
from fastsolve.inputs import checks
from fastsolve.solvers.regression.engine.problem import Problem
from fastsolve.solvers.regression.engine.solutions import Solutions


class Family(abc.ABC):
    """The loss of each row, as a function of its response y and its score η = Xw + b."""

    is_quadratic = False  # if so, a tall design can be reduced to its Gram matrix

    def check_response(self, y: Any, n: int, weights: Floats) -> tuple[Floats, Any]:
        """The user's y as numbers, and the labels behind them if they are classes."""
        return checks.vector(y, "y", n, "row of X"), None

    def strata(self, y: Floats) -> Floats | None:
        """Labels of the rows that cross-validation should spread evenly over its folds."""
        return None

    @abc.abstractmethod
    def negative_gradient(self, y: Floats, scores: Floats) -> Floats:
        """Minus the derivative of each row's loss in its score."""

    @abc.abstractmethod
    def null_residuals(self, y: Floats, weights: Floats, fit_intercept: bool) -> Floats:
        """`negative_gradient` at w = 0. With an intercept, any constant may be added."""

    @abc.abstractmethod
    def held_out_losses(self, y: Floats, scores: Floats) -> Floats:
        """The loss that cross-validation averages, for a column of `scores` at each penalty.

        It may overwrite `scores`.
        """

    @abc.abstractmethod
    def solve(
        self, regression: Any, problem: Problem, alphas: Floats, effort: Any, stop: StopFlag
    ) -> Solutions:
        """Solve a checked `Regression`, prepared as `problem`, for `alphas`, which descend."""
