"""Singular value thresholding (Cai, Candès and Shen, 2010): gradient ascent on a multiplier Y.

X is Y with tau taken off its singular values. Y changes little from one iteration to the next, so
a power step on the last subspace replaces a fresh decomposition.
"""

import collections
import dataclasses
import math
from typing import Any

import numpy as np
from numpy.linalg import norm

from fastsolve.arrays import Floats
from fastsolve.inputs import checks
from fastsolve.jit.lanes import LANES
from fastsolve.parallel import one_blas_thread
from fastsolve.results import warn_unconverged
from fastsolve.solvers.completion.exact import match_entries
from fastsolve.solvers.completion.low_rank import Certificate, LowRank, as_low_rank
from fastsolve.solvers.completion.observed import Sampling, check_observed
from fastsolve.solvers.completion.soft_impute import Limits, check_limits
from fastsolve.solvers.completion.spectrum import (
    leading_directions,
    orthonormal,
    outside,
    singular_triplets,
)

_SPARE, _MEMORY = 3, 10
_PATIENCE = 200  # iterations, after which a method that minds the conditioning less takes over
_LARGEST_TAU = 1e6  # times ‖M‖₂; beyond it, taking tau off Y's singular values loses X's digits
_SMALLEST_TAU = 1e-13  # times ‖M‖₂; below it, the other method loses the nuclear norm to rounding


class _Thresholder:
    """Follows the singular triplets of Y that are above tau, and a few spare ones."""

    def __init__(self, sampling: Sampling, tau: float, max_rank: int) -> None:
        self.sampling, self.tau, self.max_rank, self.rng = (
            sampling,
            tau,
            max_rank,
            np.random.default_rng(0),
        )
        self.block = self.rng.standard_normal(
            (sampling.n, sampling.m if sampling.m <= 4 * LANES else 2 * LANES)
        )

    def _power_step(self, image: Floats, Y: Floats) -> None:
        left = orthonormal(image)[0]
        right = self.sampling.transposed_times(Y, left)
        squares, turn = np.linalg.eigh(right.T @ right)
        if max(squares[0], self.tau**2) > 1e-8 * squares[-1]:
            self.values = np.sqrt(np.maximum(squares[::-1], 1e-30 * squares[-1] + 1e-300))
            turn = turn[:, ::-1].copy()
            self.block = right @ (turn / self.values)
        else:  # squaring has cost the singular values near tau their digits
            self.block, self.values, back = np.linalg.svd(right, full_matrices=False)
            self.values = np.maximum(self.values, 1e-150)
            turn = back.T
        rank = min(int((self.values > self.tau).sum()), self.max_rank)
        self.U, self.s, self.V = (
            left @ turn[:, :rank],
            self.values[:rank] - self.tau,
            self.block[:, :rank],
        )

    def follow(self, Y: Floats, allowed: float) -> None:
        """Threshold Y, with power steps until X is thought to be within `allowed` of the truth."""
        sampling = self.sampling
        for _ in range(12):
            earlier = self.block
            self._power_step(sampling.times(Y, earlier), Y)
            rank, width = self.s.size, self.block.shape[1]
            if width == sampling.m:
                return
            if rank + _SPARE > width:
                self.widen(self.rng.standard_normal((sampling.n, LANES * (1 + rank // 32))))
                continue
            turned = np.maximum(1 - np.square(earlier.T @ self.V).sum(axis=0), 0.0)
            rates = (self.values[-1] / self.values[:rank]) ** 2
            if (
                norm(self.s * np.sqrt(turned) * rates) <= allowed
                and abs(norm(earlier[:, -1]) - 1) < 1e-6
            ):
                break
        if rank + _SPARE + 2 * LANES <= width:
            self.block = self.block[:, : width - LANES]

    def widen(self, right: Floats) -> None:
        self.block = np.hstack([self.block, right])[:, : self.sampling.m]

    def dual_bound(self, Y: Floats, enough: float) -> float:
        """A value that the dual at Y is above; the search stops once that reaches `enough`.

        The dual is ⟨Y, M⟩ less half the squared distance from Y to the matrices of norm tau.
        """
        sampling, U, V = self.sampling, self.U, self.V
        reward, size = float(Y @ sampling.values), float(norm(self.s))
        leak = float(norm(sampling.times(Y, V) - U * (self.s + self.tau)))

        def bound(rest: float) -> float:
            beyond = math.sqrt(sampling.m - self.s.size) * max(rest - self.tau, 0.0)
            return reward - (math.hypot(size, beyond) + leak) ** 2 / 2

        if bound(0.0) < enough < math.inf:
            return -math.inf
        found = outside(
            sampling,
            Y,
            U,
            V,
            lambda low, high, _: (
                bound(high) >= enough or (bound(low) < enough and high < 1.02 * low)
            ),
        )
        if bound(found.bound) < enough and found.values[0] > self.tau:
            self.widen(sampling.transposed_times(Y, found.left[:, :LANES]))
        return bound(found.bound)


def _hand_over(sampling: Sampling, tau: float, limits: Limits, spent: int) -> LowRank:
    """Solve the same problem by the method of multipliers, whose objective is ours over tau."""
    fit = match_entries(sampling, limits._replace(max_iter=limits.max_iter - spent), tau)
    unit = tau * sampling.scale
    return dataclasses.replace(
        fit, objective=unit * fit.objective, gap=unit * fit.gap, n_iter=fit.n_iter + spent
    )


@one_blas_thread()
def _ascend(sampling: Sampling, tau: float | None, step: float | None, limits: Limits) -> LowRank:
    values = sampling.values
    if not values.any():
        zero = np.empty((sampling.m, 0)), np.empty(0), np.empty((sampling.n, 0))
        return as_low_rank(sampling, zero, Certificate(0.0, 0.0, n_iter=0, converged=True))
    tol = max(limits.tol, 1e-12)
    # A Ritz value is far closer than its bound, so the default tau does not depend on the start.
    top = float(leading_directions(sampling, 1e-4 if tau is None else 0.1).values[0])
    tau = 5 * top / sampling.filled if tau is None else tau / sampling.scale
    may_hand_over = not step and tau > _SMALLEST_TAU * top
    if may_hand_over and tau > _LARGEST_TAU * top:
        return _hand_over(sampling, tau, limits, 0)
    state, scale, length = (
        _Thresholder(sampling, tau, limits.max_rank),
        float(norm(values)),
        step or 1 / sampling.filled,
    )
    Y = values * (tau / top + length)  # the iterations before this one would all give X = 0
    earlier, misfit, recent = (Y, values), scale, collections.deque[float](maxlen=_MEMORY)
    lower, converged, sharpness = -math.inf, False, 1.0
    for n_iter in range(1, limits.max_iter + 1):
        if may_hand_over and n_iter > _PATIENCE:
            return _hand_over(sampling, tau, limits, _PATIENCE)
        state.follow(Y, sharpness * misfit / math.sqrt(sampling.filled))
        residual = values - sampling.sample(state.U * state.s, state.V)
        objective, dual = (
            tau * state.s.sum() + state.s @ state.s / 2,
            Y @ values - state.s @ state.s / 2,
        )
        if step and norm(residual) > 1e4 * scale:
            raise ValueError(
                f"the iterations diverged, so step={step:g} is too large; leave it out"
            )
        if (
            not step
            and recent
            and length > 1
            and dual < min(recent) - 1e-12 * abs(dual)
            and n_iter < limits.max_iter
        ):
            length, sharpness = (
                max(length / 4, 1.0),
                max(0.7 * sharpness, 0.05),
            )  # a step of 1 always gains
            Y = earlier[0] + length * earlier[1]
            continue
        misfit = float(norm(residual))
        recent.append(dual)
        if misfit <= tol * scale and abs(objective - dual) <= tol * objective:
            lower = state.dual_bound(Y, objective * (1 - tol))
            if converged := bool(lower >= objective * (1 - tol)):
                break
            sharpness /= 2
        cramped = state.values[limits.max_rank :].max(initial=0) > 2 * max(tau, tol * scale)
        if n_iter == limits.max_iter or (cramped and not may_hand_over):
            lower = state.dual_bound(Y, math.inf)
            break
        if (
            not step and n_iter > 1
        ):  # Barzilai and Borwein's steps: mostly the short, now and then the long
            change = earlier[1] - residual
            along, square = length * (earlier[1] @ change), change @ change
            short, long = (
                (along / square, length**2 * (earlier[1] @ earlier[1]) / along)
                if along > 0
                else (4 * length,) * 2
            )
            length = min(max(long if short > 0.5 * long else short, 1.0), 8 * length, 1e100)
        earlier, Y = (Y, residual), Y + length * residual
    # V may come from a Gram matrix, which costs it orthogonality when tau is small.
    U, s, V = singular_triplets(state.U * state.s, state.V)
    objective = tau * s.sum() + s @ s / 2
    gap = min(max(objective - lower, 0.0), objective) if misfit <= tol * scale else math.inf
    unit = sampling.scale**2
    certificate = Certificate(
        objective * unit, gap * unit, n_iter, converged, residual=misfit / scale
    )
    return as_low_rank(sampling, (U, s, V), certificate)


def svt(
    M: Any,
    *,
    tau: float | None = None,
    step: float | None = None,
    max_rank: int | None = None,
    tol: float = 1e-6,
    max_iter: int = 100_000,
) -> LowRank:
    """Minimise ``tau·‖X‖∗ + ½‖X‖²`` subject to X matching M where it is observed.

    A finite tau is not nuclear-norm minimisation, which `complete` solves.

    Parameters
    ----------
    tau : float, optional
        By default, five times an estimate of the whole matrix's largest singular value: that of
        the observed entries, over the share observed.
    step : float, optional
        A constant step, such as the published 1.2 over the observed fraction, which may diverge.
        By default each step is fitted to the last, and shortened if it does not gain.

    The other parameters are those of `soft_impute`; `tol` bounds the relative residual too.

    Examples
    --------
    >>> svt([[2, 2, 2], [1, 1, 1], [1, 1, None]]).predict(2, 2).round(4)
    np.float64(1.0)
    """
    tau = None if tau is None else checks.number(tau, "tau")
    step, limits = (
        None if step is None else checks.number(step, "step", 1e-300),
        check_limits(max_rank, tol, max_iter),
    )
    fit = _ascend(Sampling(check_observed(M)), tau, step, limits)
    warn_unconverged("svt", not fit.converged, 1, fit.rank >= limits.max_rank)
    return fit
