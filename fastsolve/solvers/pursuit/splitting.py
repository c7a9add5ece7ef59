"""Minimise a norm of x subject to ‖y − Ax‖ ≤ sigma, with products alone.

`primal_dual.py` takes the steps. This file finds a first point, keeps the best one, and certifies
it: for any θ, no feasible x has a norm below (θᵀy − sigma·‖θ‖) over the dual norm of Aᴴθ.
"""

import math
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.linalg import norm

from fastsolve.arrays import Floats
from fastsolve.linalg.balancing import equation_scales
from fastsolve.linalg.rounding import RESIDUAL_ROUNDING, TINY
from fastsolve.solvers.proximal.operators import BALANCED_ESTIMATES, Operator, as_floats
from fastsolve.solvers.pursuit.primal_dual import CountedOperator, Norm, Point, PrimalDual

# These were tuned on the benchmark workloads.
_CHECK_EVERY = 5  # steps
_REPAIR_GOAL = 0.99  # a repair aims at this share of sigma
_REPAIR_BACKOFF = 3.0  # the error has to fall by this factor from one repair to the next

_LEAST_TOL = 100 * RESIDUAL_ROUNDING  # also the least sigma that can be met, relative to ‖y‖
_SIGMA_MARGIN = 10 * RESIDUAL_ROUNDING  # the steps aim this far inside the bound, relative to ‖y‖
_LSQR_AT_MINIMUM = (0, 2, 5)  # its reasons for stopping at a least-squares solution


class Outcome(NamedTuple):
    x: Floats
    objective: float
    gap: float
    n_iter: int
    converged: bool
    residual: float = 0.0  # by which the constraint is broken, relative to ‖y‖
    products: int = 0  # with A or its adjoint


def refuse_bound(sigma: float, smallest: float) -> NoReturn:
    raise ValueError(
        f"no x meets the constraint: the smallest feasible residual is {smallest:.7g}, "
        f"and sigma is {sigma:.7g}"
    )


def _n_unknowns(operator: Operator, y: Floats) -> int:
    """The length of x as a real vector, in which a complex number takes two places."""
    n, p = operator.shape
    return int(p * y.size // n)


def _least_squares(
    A: CountedOperator, y: Floats, goal: float, max_iter: int
) -> tuple[Floats, bool]:
    """An x with ‖y − Ax‖ ≤ goal if LSQR finds one, and whether no x has a smaller residual."""
    if A.operator.frame_bound:
        return A.adjoint_times(y) / A.operator.frame_bound, False
    from scipy.sparse import linalg  # slow to import, and seldom needed

    shape = y.size, _n_unknowns(A.operator, y)
    real = linalg.LinearOperator(shape, A.times, A.adjoint_times, dtype=float)
    # LSQR's tests hold an absolute epsilon, so it is given an A and a y of about unit size.
    y_length = float(norm(y))
    gain = float(norm(A.adjoint_times(y / y_length))) or 1.0
    x, reason, *_ = linalg.lsqr(
        real / gain, y / y_length, atol=1e-15, btol=goal / y_length, conlim=0, iter_lim=max_iter
    )
    return x * (y_length / gain), reason in _LSQR_AT_MINIMUM


def _violation_as_given(operator: Operator, y: Floats, image: Floats) -> float:
    """‖y − Ax‖/‖y‖ in the user's units, from the rescaled y and Ax."""
    residual = (y - image).view(operator.dtype) / operator.row_scales
    target = y.view(operator.dtype) / operator.row_scales
    return float(norm(residual) / norm(target))


class _Solver:
    """Runs the iteration, and keeps the best point and the best lower bound so far."""

    def __init__(
        self, A: CountedOperator, y: Floats, sigma: float, tol: float, max_iter: int
    ) -> None:
        self.A = A
        self.y = y
        self.y_length = float(norm(y))
        self.sigma = sigma
        self.tol = max(tol, _LEAST_TOL)
        self.max_iter = max_iter
        # A point counts as feasible if its residual exceeds sigma by no more than this.
        self.slack = self.tol * self.y_length
        if sigma:
            self.slack = max(_LEAST_TOL * self.y_length - sigma, 0.0)
        self.repair_below = self.tol
        self.lower = 0.0

    def solve(self, objective: Norm) -> Outcome | None:
        """None if no x meets the constraint."""
        if self.y_length <= self.sigma:
            zero = np.zeros(_n_unknowns(self.A.operator, self.y))
            return Outcome(zero, objective=0.0, gap=0.0, n_iter=0, converged=True)
        state = self._start(objective)
        if state is None:
            return None
        for n_iter in range(1, self.max_iter + 1):
            state.propose()
            restart = state.restart_is_due(n_iter)
            if restart or n_iter % _CHECK_EVERY == 0 or n_iter == self.max_iter:
                dual_norm = objective.dual(state.correlations)
                primal_error = self._update_bounds(state, dual_norm)
                if self._is_converged():
                    break
            if restart:
                state.restart(imbalance=state.dual_error(dual_norm) / primal_error)
            else:
                state.advance()

        best = self.best
        return Outcome(
            x=best.x,
            objective=best.objective,
            gap=max(best.objective - self.lower, 0.0) if best.excess <= self.slack else math.inf,
            n_iter=n_iter,
            converged=self._is_converged(),
            residual=best.excess / self.y_length,
            products=self.A.products,
        )

    def _start(self, objective: Norm) -> PrimalDual | None:
        """Start from a least-squares fit, unless that shows the constraint to be out of reach."""
        goal = self.sigma + self.slack
        x, is_minimum = _least_squares(self.A, self.y, goal, self.max_iter)
        if is_minimum and norm(self.y - self.A.times(x)) > goal:
            return None
        # Only a tight frame's fit is known to be feasible. Any other gives way at the first check.
        excess = 0.0 if self.A.operator.frame_bound else self.y_length
        self.best = Point(x, objective.of(x), excess)
        aim = max(self.sigma - _SIGMA_MARGIN * self.y_length, 0.0)
        return PrimalDual(self.A, self.y, aim, objective, self.best)

    def _error(self, point: Point, bound: float) -> float:
        """The greater of the relative distances from `bound` and from the constraint."""
        distance = abs(point.objective - bound) / (point.objective + TINY)
        return max(distance, point.excess / self.y_length)

    def _update_bounds(self, state: PrimalDual, dual_norm: float) -> float:
        """Take what this step offers on either side, and return its primal error."""
        dual_value = float(state.theta @ self.y - self.sigma * norm(state.theta))
        self.lower = max(self.lower, dual_value / dual_norm if dual_norm else 0.0)
        point = state.best_point()
        primal_error = max(self._error(point, dual_value), RESIDUAL_ROUNDING)

        is_outside = self.sigma > 0 and point.excess > self.slack
        if is_outside and self._error(point, self.lower) <= self.repair_below:
            point = self._repaired(point, state)
        if self.A.operator.row_scales.size:  # The equations have to hold in both sets of units.
            as_given = self.y_length * _violation_as_given(self.A.operator, self.y, state.image)
            point = Point(point.x, point.objective, max(point.excess, as_given))

        is_nearer = point.objective - self.lower <= abs(self.best.objective - self.lower)
        if self.best.excess > self.slack or (point.excess <= self.slack and is_nearer):
            self.best = point
        return primal_error

    def _repaired(self, point: Point, state: PrimalDual) -> Point:
        """Bring a nearly optimal point within the bound, by fitting its residual."""
        self.repair_below /= _REPAIR_BACKOFF
        goal = _REPAIR_GOAL * self.sigma + self.slack
        x = point.x + _least_squares(self.A, self.y - state.image, goal, self.max_iter)[0]
        excess = max(float(norm(self.y - self.A.times(x))) - self.sigma, 0.0)
        return Point(x, state.objective.of(x), excess)

    def _is_converged(self) -> bool:
        is_optimal = abs(self.best.objective - self.lower) <= self.tol * self.best.objective
        return bool(self.best.excess <= self.slack and is_optimal)


def minimise_norm(
    operator: Operator, y: Floats, sigma: float, objective: Norm, tol: float, max_iter: int
) -> Outcome:
    """Solve, with the equations of Ax = y in like units, so that a long row hides no other."""
    scales = np.empty(0)
    if sigma == 0 and not operator.frame_bound:
        y_sizes = np.abs(y.view(operator.dtype))
        scales = equation_scales(operator.row_lengths(), y_sizes, BALANCED_ESTIMATES)
    target = as_floats(y.view(operator.dtype) * scales) if scales.size else y

    A = CountedOperator(operator)
    operator.row_scales = scales
    found = _Solver(A, target, sigma, tol, max_iter).solve(objective)
    operator.row_scales = np.empty(0)
    if found is None:
        nearest = _least_squares(A, y, 0.0, max_iter)[0]
        refuse_bound(sigma, float(norm(y - A.times(nearest))))
    return found
