"""Minimise a norm of x subject to ‖y − Ax‖ ≤ sigma, with products alone.

This is the primal-dual hybrid gradient method, over-relaxed and anchored to its last restart
(Halpern's iteration). When A·Aᴴ = c·I it is Douglas–Rachford splitting, and every iteration also
yields a point that meets the constraint exactly.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.linalg import norm

from fastsolve.arrays import Floats
from fastsolve.linalg.balancing import equation_scales
from fastsolve.linalg.rounding import RESIDUAL_ROUNDING
from fastsolve.linalg.vectors import blend
from fastsolve.solvers.proximal.operators import BALANCED_ESTIMATES, Operator, as_floats
from fastsolve.solvers.proximal.prox import prox

_RELAXATION = 1.9
_CHECK_EVERY = 5


class Norm(NamedTuple):
    """The objective, as a kernel penalty, and its dual norm."""

    penalty: Any
    dual: Callable[[Floats], float]

    def of(self, x: Floats) -> float:
        return float(prox(self.penalty, x.copy(), 0.0))


class Outcome(NamedTuple):
    x: Floats
    objective: float
    gap: float
    n_iter: int
    converged: bool
    residual: float = 0.0  # by which the constraint is broken, relative to ‖y‖


def refuse_bound(sigma: float, smallest: float) -> NoReturn:
    raise ValueError(
        f"no x meets the constraint: the smallest feasible residual is {smallest:.7g}, "
        f"and sigma is {sigma:.7g}"
    )


def _least_squares(
    operator: Operator, y: Floats, goal: float, max_iter: int
) -> tuple[Floats, bool]:
    """An x with ‖y − Ax‖ ≤ goal if LSQR finds one, and whether it showed that none exists."""
    if operator.frame_bound:
        return operator.adjoint_times(y) / operator.frame_bound, False
    from scipy.sparse import linalg  # slow to import, and seldom needed

    shape = y.size, operator.shape[1] * y.size // operator.shape[0]
    real = linalg.LinearOperator(shape, operator.times, operator.adjoint_times, dtype=float)
    # LSQR's tests hold an absolute epsilon, so it is given an A and a y of about unit size.
    size = float(norm(y))
    gain = float(norm(operator.adjoint_times(y / size))) or 1.0
    x, reason, *_ = linalg.lsqr(
        real / gain, y / size, atol=1e-15, btol=goal / size, conlim=0, iter_lim=max_iter
    )
    return x * (size / gain), reason in (0, 2, 5)


def _squared_norm(operator: Operator, x: Floats) -> float:
    """A little above ‖A‖², as a rule; the iteration raises it if it proves too small."""
    x = x + norm(x) / math.sqrt(x.size) * np.random.default_rng(0).standard_normal(x.size)
    for _ in range(12):
        x = operator.adjoint_times(operator.times(x / norm(x)))
    return float(1.1 * norm(x))


def _stretched(x: Floats, image: Floats, y: Floats, sigma: float) -> float | None:
    """The factor near 1 that puts the residual of x on the bound, if there is one."""
    residual, square = y - image, image @ image
    along = residual @ image / square if square else 0.0
    room = (sigma * (1 - RESIDUAL_ROUNDING) - RESIDUAL_ROUNDING * norm(y)) ** 2 - norm(
        residual - along * image
    ) ** 2
    usable = square and room > 0 and sigma > 2 * RESIDUAL_ROUNDING * norm(y)
    return float(1.0 + along - math.sqrt(room / square)) if usable else None


class _Iteration:
    """The state is u = x + step·Aᴴθ and v = θ + dual_step·A·x."""

    def __init__(
        self, operator: Operator, y: Floats, sigma: float, objective: Norm, guess: Floats
    ) -> None:
        self.operator, self.y, self.sigma, self.objective = operator, y, sigma, objective
        self.gain = operator.frame_bound or _squared_norm(operator, guess)
        self.step = 0.5 * float(guess @ guess) / objective.of(guess)
        # The long vectors are reused: fresh ones would be faulted in anew at every step.
        self.x, self.gradient, self.u, self.move, self.u_anchor, self.x_origin = np.zeros(
            (6, guess.size)
        )
        self.image, self.theta = np.zeros((2, y.size))
        self.anchor_here()

    def anchor_here(self) -> None:
        blend(1.0, self.x, self.step, self.gradient, self.u)
        self.v = self.theta + self.image / (self.step * self.gain)
        self.u_anchor[:], self.v_anchor = self.u, self.v.copy()
        self.x_origin[:], self.theta_origin = self.x, self.theta
        self.age = 0

    def propose(self) -> float:
        """Take one plain step; return its length."""
        dual_step = 1.0 / (self.step * self.gain)
        self.x[:] = self.u
        self.size = prox(self.objective.penalty, self.x, self.step)
        self.operator.forward(self.x, 1, self.image)
        self.theta = self.v + dual_step * (self.y - 2.0 * self.image)
        self.theta *= max(0.0, 1.0 - dual_step * self.sigma / (norm(self.theta) + 1e-300))
        self.operator.adjoint(self.theta, 1, self.gradient)
        np.subtract(self.x, self.u, out=self.move)
        blend(1.0, self.move, self.step, self.gradient, self.move)
        self.dual_move = self.theta + dual_step * self.image - self.v
        return math.sqrt(
            self.move @ self.move + self.gain * self.step**2 * (self.dual_move @ self.dual_move)
        )

    def advance(self) -> None:
        self.age += 1
        pull = 1.0 / (self.age + 5)
        for state, move, anchor in zip(
            (self.u, self.v),
            (self.move, self.dual_move),
            (self.u_anchor, self.v_anchor),
            strict=True,
        ):
            blend(1.0, state, _RELAXATION, move, state)
            blend(1.0 - pull, state, pull, anchor, state)

    def restart(self, imbalance: float) -> None:
        """Match the steps to the distances covered, unless one side's error dwarfs the other's."""
        change = self.theta - self.theta_origin
        primal, dual = norm(self.x - self.x_origin), math.sqrt(self.gain) * norm(change)
        factor = (primal / dual / self.step) ** 0.4 if primal and dual else 1.0
        if imbalance > 100:
            factor = max(factor, (imbalance / 100) ** 0.3)
        elif imbalance < 0.1:
            factor = min(factor, (imbalance / 0.1) ** 0.3)
        self.step *= min(max(factor, 0.25), 4.0)
        if dual and not self.operator.frame_bound:
            self.gain = max(
                self.gain, 1.05 * (norm(self.operator.adjoint_times(change)) / norm(change)) ** 2
            )
        self.anchor_here()

    def candidate(self) -> tuple[Floats, float, float]:
        """The best point on offer, its objective, and how far it is outside the bound."""
        offers = []
        if factor := _stretched(self.x, self.image, self.y, self.sigma):
            offers.append((factor * self.x, factor * self.size, 0.0))
        if self.operator.frame_bound:
            size = float(prox(self.objective.penalty, self.x + self.move, 0.0))
            offers.append((self.x + self.move, size, 0.0))
        if offers:
            return min(offers, key=lambda offer: offer[1])
        return self.x.copy(), self.size, max(float(norm(self.y - self.image)) - self.sigma, 0.0)


def _violation_as_given(operator: Operator, y: Floats, image: Floats) -> float:
    """‖y − Ax‖/‖y‖ in the user's units, from the rescaled y and Ax."""
    residual, target = (v.view(operator.dtype) / operator.row_scales for v in (y - image, y))
    return float(norm(residual) / norm(target))


def _minimise(
    operator: Operator, y: Floats, sigma: float, objective: Norm, tol: float, max_iter: int
) -> Outcome | None:
    """None if no x meets the constraint."""
    scale, tol = float(norm(y)), max(tol, 100 * RESIDUAL_ROUNDING)
    if scale <= sigma:
        return Outcome(np.zeros(operator.shape[1] * y.size // operator.shape[0]), 0.0, 0.0, 0, True)
    slack = max(100 * RESIDUAL_ROUNDING * scale - sigma, 0.0) if sigma else tol * scale
    guess, final = _least_squares(operator, y, sigma + slack, max_iter)
    if final and norm(y - operator.times(guess)) > sigma + slack:
        return None
    state = _Iteration(
        operator, y, max(sigma - 10 * RESIDUAL_ROUNDING * scale, 0.0), objective, guess
    )
    best, lower, first, last, repair_at = (
        (guess, objective.of(guess), scale),
        0.0,
        0.0,
        math.inf,
        tol,
    )
    if operator.frame_bound:
        best = *best[:2], 0.0
    del guess
    for n_iter in range(1, max_iter + 1):
        length = state.propose()
        if not math.isfinite(length):
            raise ValueError("A or its adjoint returned values that are NaN or infinite")
        first = first if state.age else length
        restart = state.age >= 4 and (
            length < 0.2 * first or last < length < 0.8 * first or state.age > 0.3 * n_iter
        )
        if restart or n_iter % _CHECK_EVERY == 0 or n_iter == max_iter:
            force = objective.dual(state.gradient)
            reward = float(state.theta @ y - sigma * norm(state.theta))
            lower, (x, size, excess) = (
                max(lower, reward / force if force else 0.0),
                state.candidate(),
            )
            shortfall = max(abs(size - reward) / (size + 1e-300), excess / scale, RESIDUAL_ROUNDING)
            if (
                sigma
                and excess > slack
                and max(abs(size - lower) / (size + 1e-300), excess / scale) <= repair_at
            ):
                x = x + _least_squares(operator, y - state.image, 0.99 * sigma + slack, max_iter)[0]
                size, excess, repair_at = (
                    objective.of(x),
                    max(float(norm(y - operator.times(x))) - sigma, 0.0),
                    repair_at / 3,
                )
            if operator.row_scales.size:  # the equations have to hold in both sets of units
                excess = max(excess, scale * _violation_as_given(operator, y, state.image))
            if best[2] > slack or (excess <= slack and size - lower <= abs(best[1] - lower)):
                best = x, size, excess
            del x
            if best[2] <= slack and abs(best[1] - lower) <= tol * best[1]:
                gap = max(best[1] - lower, 0.0)
                return Outcome(best[0], best[1], gap, n_iter, True, best[2] / scale)
        if restart:
            # Aᴴθ is a subgradient at x if its dual norm is 1, and it is aligned with x.
            misalignment = abs(1.0 - state.gradient @ state.x / state.size) if state.size else 0.0
            state.restart(max(abs(force - 1.0), misalignment, RESIDUAL_ROUNDING) / shortfall)
        else:
            state.advance()
        last = length
    gap = max(best[1] - lower, 0.0) if best[2] <= slack else math.inf
    return Outcome(best[0], best[1], gap, max_iter, False, best[2] / scale)


def minimise_norm(
    operator: Operator, y: Floats, sigma: float, objective: Norm, tol: float, max_iter: int
) -> Outcome:
    """Solve, with the equations of Ax = y in like units, so that a long row hides no other."""
    scales, target = np.empty(0), y
    if sigma == 0 and not operator.frame_bound:
        sizes = np.abs(y.view(operator.dtype))
        scales = equation_scales(operator.row_lengths(), sizes, BALANCED_ESTIMATES)
    if scales.size:
        target = as_floats(y.view(operator.dtype) * scales)
    operator.row_scales = scales
    found = _minimise(operator, target, sigma, objective, tol, max_iter)
    operator.row_scales = np.empty(0)
    if found is None:
        nearest = _least_squares(operator, y, 0.0, max_iter)[0]
        refuse_bound(sigma, float(norm(y - operator.times(nearest))))
    return found
