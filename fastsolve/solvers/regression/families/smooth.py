"""A family that is given by the loss of one row, and solved by Newton's method."""

from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.inputs import checks
from fastsolve.solvers.regression.data import Effort, Regression
from fastsolve.solvers.regression.engine.problem import Problem
from fastsolve.solvers.regression.engine.solutions import OBJECTIVE, Solutions
from fastsolve.solvers.regression.families.family import Family
from fastsolve.solvers.regression.newton import lbfgs
from fastsolve.solvers.regression.newton.path import solve_newton_path
from fastsolve.solvers.regression.newton.row_loss import gap_term, loss_terms, losses_and_gradients

OVERLAP = 1e-9  # a direction that is opposed by less than this share of its gain has no end


class Attempt(NamedTuple):
    solutions: Solutions
    seems_unbounded: bool  # free columns seem to lower the loss without end


class SmoothFamily(Family):
    """`loss` is a NamedTuple for which the functions of `newton/row_loss.py` are registered."""

    no_minimum = "unpenalised columns lower the loss without end; penalise them, with alpha above 0"

    def __init__(self, loss: Any) -> None:
        for required in (loss_terms, gap_term):
            if required.dispatch(type(loss)) is required.dispatch(object):
                raise TypeError(f"{required.__name__} is not registered for {type(loss).__name__}")
        self.loss = loss

    def null_intercept(self, y: Floats, weights: Floats) -> float:
        """The best intercept at w = 0. `weights` are empty if all are equal.

        It is found by a root search, so a family with a closed form should give that instead.
        """
        from scipy import optimize  # slow to import, and seldom needed

        def slope(intercept: float) -> float:
            gradients = self.negative_gradient(y, np.full(y.size, intercept))
            return float(np.average(gradients, weights=weights if weights.size else None))

        radius = 1.0
        while not slope(-radius) > 0 > slope(radius):  # a slope that only underflows has no root
            radius *= 2
            if radius == np.inf:
                raise ValueError(self.no_minimum)
        return float(optimize.brentq(slope, -radius, radius, xtol=1e-300, maxiter=2000))

    def negative_gradient(self, y: Floats, scores: Floats) -> Floats:
        return losses_and_gradients(self.loss, np.array(y), np.array(scores))[1]

    def null_residuals(self, y: Floats, weights: Floats, fit_intercept: bool) -> Floats:
        checks.require_finite(y, "y")
        intercept = self.null_intercept(y, weights) if fit_intercept else 0.0
        return self.negative_gradient(y, np.full(y.size, intercept))

    def held_out_losses(self, y: Floats, scores: Floats) -> Floats:
        losses, _ = losses_and_gradients(self.loss, y.repeat(scores.shape[1]), scores.ravel())
        return losses.reshape(scores.shape)

    def solve(
        self, regression: Any, problem: Problem, alphas: Floats, effort: Any, stop: StopFlag
    ) -> Solutions:
        solutions, seems_unbounded = self.attempt(regression, problem, alphas, effort, stop)
        if seems_unbounded and not stop[0]:
            raise ValueError(self.no_minimum)
        return solutions

    def attempt(
        self,
        regression: Regression,
        problem: Problem,
        alphas: Floats,
        effort: Effort,
        stop: StopFlag,
    ) -> Attempt:
        """Solve by L-BFGS where that applies and succeeds, and otherwise by Newton's method."""
        if alphas.size == 1 and not effort.init.size and lbfgs.applies(problem, alphas[0]):
            X, y = regression.matrix, regression.y
            found = lbfgs.solve(
                self.loss, X, y, problem, alphas[0], effort.tol, effort.max_iter, stop
            )
            if found is not None:
                return Attempt(found, seems_unbounded=False)
        return self.by_newton(regression, problem, alphas, effort, OVERLAP, stop)

    def by_newton(
        self,
        regression: Regression,
        problem: Problem,
        alphas: Floats,
        effort: Effort,
        overlap: float,
        stop: StopFlag,
    ) -> Attempt:
        y = regression.y
        intercept = self.null_intercept(y, regression.weights) if problem.centred else 0.0
        init, tol, max_iter = effort.init, effort.tol, effort.max_iter
        solutions, seems_unbounded = solve_newton_path(
            self.loss, problem, y, intercept, alphas, init, tol, max_iter, overlap, stop
        )
        if solutions.report[:, OBJECTIVE].min() < 0:
            raise ValueError(
                f"{type(self.loss).__name__} is negative, and the certificate needs a loss that "
                "never is; subtract each row's least value from it, and clip its rounding at 0"
            )
        return Attempt(solutions, seems_unbounded)
