"""The primal-dual hybrid gradient method, for the least norm of x subject to ‖y − Ax‖ ≤ sigma.

The step is that of Chambolle and Pock (2011). It is over-relaxed, and anchored to the last restart
by Halpern's iteration (Lu and Yang, 2024). When A·Aᴴ = c·I it is Douglas–Rachford splitting, and
every step also yields a point that meets the constraint exactly.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import norm

from fastsolve.arrays import Floats
from fastsolve.linalg.rounding import RESIDUAL_ROUNDING, TINY
from fastsolve.linalg.vectors import blend
from fastsolve.solvers.proximal.operators import Operator
from fastsolve.solvers.proximal.prox import prox

# These were tuned on the benchmark workloads.
_RELAXATION = 1.9
_ANCHOR_DELAY = 5  # the anchor's weight is 1/(steps since the restart + this)
_POWER_STEPS = 12  # for the first estimate of ‖A‖²
_POWER_MARGIN = 1.1  # on that estimate
_RAISE_MARGIN = 1.05  # on a later one, which proves the first too small
# A restart is due when the move has shrunk enough, or has shrunk a little and is growing again,
# or when the last restart was too long ago.
_LEAST_AGE = 4
_SUFFICIENT_DECAY = 0.2
_NECESSARY_DECAY = 0.8
_LONGEST_AGE = 0.3  # as a share of all steps so far
# At a restart, the step size goes part of the way to where the two sides would be in balance.
_DISTANCE_EXPONENT = 0.4
_ERROR_EXPONENT = 0.3
_LEAST_IMBALANCE = 0.1  # the dual error over the primal error
_MOST_IMBALANCE = 100.0
_MOST_STEP_CHANGE = 4.0


class Norm(NamedTuple):
    """The objective, as a kernel penalty, and its dual norm."""

    penalty: Any
    dual: Callable[[Floats], float]

    def of(self, x: Floats) -> float:
        return float(prox(self.penalty, x.copy(), 0.0))


class Point(NamedTuple):
    x: Floats
    objective: float
    excess: float  # of ‖y − Ax‖ over sigma


class CountedOperator:
    """An `Operator` that counts its products."""

    def __init__(self, operator: Operator) -> None:
        self.operator = operator
        self.products = 0

    def times(self, x: Floats) -> Floats:
        self.products += 1
        return self.operator.times(x)

    def adjoint_times(self, y: Floats) -> Floats:
        self.products += 1
        return self.operator.adjoint_times(y)


def _estimate_squared_norm(A: CountedOperator, x: Floats) -> float:
    """A little above ‖A‖², as a rule, by the power method from near `x`."""
    x = x + norm(x) / math.sqrt(x.size) * np.random.default_rng(0).standard_normal(x.size)
    for _ in range(_POWER_STEPS):
        x = A.adjoint_times(A.times(x / norm(x)))
    return float(_POWER_MARGIN * norm(x))


def _scale_onto_bound(image: Floats, y: Floats, sigma: float) -> float | None:
    """The least c with ‖y − c·image‖ just within sigma, if there is one."""
    square = image @ image
    rounding = RESIDUAL_ROUNDING * norm(y)
    if not square or sigma <= 2 * rounding:
        return None
    residual = y - image
    along = residual @ image / square
    safe_sigma = sigma * (1 - RESIDUAL_ROUNDING) - rounding
    room = safe_sigma**2 - norm(residual - along * image) ** 2
    return float(1.0 + along - math.sqrt(room / square)) if room > 0 else None


class PrimalDual:
    """The iteration. Its state is u = x + step·Aᴴθ and v = θ + dual_step·A·x."""

    def __init__(
        self, A: CountedOperator, y: Floats, sigma: float, objective: Norm, guess: Point
    ) -> None:
        self.A = A
        self.y = y
        self.sigma = sigma
        self.objective = objective
        self.is_tight = bool(A.operator.frame_bound)  # A·Aᴴ = c·I
        self.squared_norm = A.operator.frame_bound or _estimate_squared_norm(A, guess.x)
        self.step = 0.5 * float(guess.x @ guess.x) / guess.objective

        # The long vectors are reused, since fresh ones would be faulted in anew at every step.
        long_vectors = np.zeros((6, guess.x.size))
        self.x, self.u, self.u_move, self.u_anchor, self.x_anchor, self.correlations = long_vectors
        self.image = np.zeros(y.size)  # A·x
        self.theta = np.zeros(y.size)  # the dual point; `correlations` is Aᴴθ
        self.x_norm = 0.0  # the objective at x
        # The lengths of the move: now, one step ago, and just after the last restart.
        self.move = self.previous_move = self.first_move = math.inf
        self._anchor_here()

    def _anchor_here(self) -> None:
        blend(1.0, self.x, self.step, self.correlations, self.u)
        self.v = self.theta + self.image / (self.step * self.squared_norm)
        self.u_anchor[:] = self.u
        self.v_anchor = self.v.copy()
        self.x_anchor[:] = self.x
        self.theta_anchor = self.theta
        self.age = 0  # steps since the restart

    def propose(self) -> None:
        """Find x and θ from the state, and the move that a plain step would make."""
        dual_step = 1.0 / (self.step * self.squared_norm)
        self.x[:] = self.u
        self.x_norm = prox(self.objective.penalty, self.x, self.step)
        self.A.operator.forward(self.x, 1, self.image)
        self.theta = self.v + dual_step * (self.y - 2.0 * self.image)
        self.theta *= max(0.0, 1.0 - dual_step * self.sigma / (norm(self.theta) + TINY))
        self.A.operator.adjoint(self.theta, 1, self.correlations)
        self.A.products += 2

        np.subtract(self.x, self.u, out=self.u_move)
        blend(1.0, self.u_move, self.step, self.correlations, self.u_move)
        self.v_move = self.theta + dual_step * self.image - self.v
        dual_part = self.squared_norm * self.step**2 * (self.v_move @ self.v_move)
        self.previous_move = self.move
        self.move = math.sqrt(self.u_move @ self.u_move + dual_part)
        if not math.isfinite(self.move):
            raise ValueError("A or its adjoint returned values that are NaN or infinite")
        if self.age == 0:
            self.first_move = self.move

    def advance(self) -> None:
        """Make the proposed move, over-relaxed, and then go part of the way back to the anchor."""
        self.age += 1
        weight = 1.0 / (self.age + _ANCHOR_DELAY)
        blend(1.0, self.u, _RELAXATION, self.u_move, self.u)
        blend(1.0 - weight, self.u, weight, self.u_anchor, self.u)
        blend(1.0, self.v, _RELAXATION, self.v_move, self.v)
        blend(1.0 - weight, self.v, weight, self.v_anchor, self.v)

    def restart_is_due(self, n_iter: int) -> bool:
        return self.age >= _LEAST_AGE and (
            self.move < _SUFFICIENT_DECAY * self.first_move
            or self.previous_move < self.move < _NECESSARY_DECAY * self.first_move
            or self.age > _LONGEST_AGE * n_iter
        )

    def dual_error(self, dual_norm: float) -> float:
        """How far Aᴴθ is from a subgradient at x, which has a dual norm of 1 and lies along x."""
        misalignment = abs(1.0 - self.correlations @ self.x / self.x_norm) if self.x_norm else 0.0
        return float(max(abs(dual_norm - 1.0), misalignment, RESIDUAL_ROUNDING))

    def restart(self, imbalance: float) -> None:
        """Match the steps to the distances covered, unless one side's error dwarfs the other's.

        `imbalance` is the dual error over the primal error.
        """
        theta_change = self.theta - self.theta_anchor
        primal_distance = norm(self.x - self.x_anchor)
        dual_distance = math.sqrt(self.squared_norm) * norm(theta_change)
        factor = 1.0
        if primal_distance and dual_distance:
            factor = (primal_distance / dual_distance / self.step) ** _DISTANCE_EXPONENT
        if imbalance > _MOST_IMBALANCE:
            factor = max(factor, (imbalance / _MOST_IMBALANCE) ** _ERROR_EXPONENT)
        elif imbalance < _LEAST_IMBALANCE:
            factor = min(factor, (imbalance / _LEAST_IMBALANCE) ** _ERROR_EXPONENT)
        self.step *= min(max(factor, 1 / _MOST_STEP_CHANGE), _MOST_STEP_CHANGE)

        if dual_distance and not self.is_tight:
            gain = norm(self.A.adjoint_times(theta_change)) / norm(theta_change)
            self.squared_norm = max(self.squared_norm, _RAISE_MARGIN * gain**2)
        self._anchor_here()

    def best_point(self) -> Point:
        """The best feasible point that this step offers, or else x itself."""
        feasible = []
        scale = _scale_onto_bound(self.image, self.y, self.sigma)
        if scale:
            feasible.append(Point(scale * self.x, scale * self.x_norm, excess=0.0))
        if self.is_tight:
            # `prox` may overwrite its argument, so it gets a sum of its own.
            objective = float(prox(self.objective.penalty, self.x + self.u_move, 0.0))
            feasible.append(Point(self.x + self.u_move, objective, excess=0.0))
        if feasible:
            return min(feasible, key=lambda point: point.objective)
        excess = max(float(norm(self.y - self.image)) - self.sigma, 0.0)
        return Point(self.x.copy(), self.x_norm, excess)
