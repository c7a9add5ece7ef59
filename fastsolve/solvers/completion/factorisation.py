"""Minimise ½‖observed(target − X)‖² + alpha·(‖X‖∗ + ‖X‖²/2tau) over factors of adaptive width.

Each round restores the factors to a singular value decomposition, drops terms that do not pay for
their penalty, adds directions in which the residual's singular values exceed alpha, and descends.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.inputs import checks
from fastsolve.parallel import one_blas_thread
from fastsolve.solvers.completion.descent import Descent, descend
from fastsolve.solvers.completion.observed import Sampling, lane_block
from fastsolve.solvers.completion.spectrum import (
    Outside,
    largest_singular_value,
    outside,
    singular_triplets,
)

_SHORTEST_BURST, _LONGEST_BURST = 5, 3000
_WORK_PER_CALL = 3e8  # products between returns to Python, where Ctrl-C is seen
_ECHO = 2.5  # an error inside the subspaces shows outside them as up to this multiple
_PATIENCE = 12  # rounds without progress that count as a stall


class Review(NamedTuple):
    """R, the residual less alpha/tau·X, seen from the singular subspaces U and V of X."""

    residual: Floats
    nuclear: float  # ‖X‖∗
    overlap: float  # ⟨R, X⟩
    core: float  # ‖UᵀRV‖
    leaks: tuple[float, float]  # of RV out of U, and of RᵀU out of V
    error: float  # how far UᵀRV is from alpha·I, or the leaks from 0

    def norm_bound(self, rest: float) -> float:
        """Above ‖R‖₂, if `rest` is above that of the block outside both subspaces."""
        down, across = self.leaks
        return (
            math.hypot(self.core + rest, down - across)
            + math.hypot(self.core - rest, down + across)
        ) / 2


# A review and a bound for the rest, to a number that is at most 1 if they are good enough.
Shortfall = Callable[[Review, float], float]


def _visible_below(rest: float, alpha: float) -> float:
    """The error at which a singular value this far above alpha cannot be the error's echo."""
    return math.sqrt(max(rest - alpha, 0.0) * (rest + alpha)) / _ECHO


class Factorisation:
    """X = U·diag(s)·Vᵀ, kept from one penalty or target to the next."""

    def __init__(
        self, sampling: Sampling, max_rank: int, stop: StopFlag, tau: float = math.inf
    ) -> None:
        self.tau = tau
        self.sampling, self.max_rank, self.stop, self.iterations = sampling, max_rank, stop, 0
        self.U, self.s, self.V = np.empty((sampling.m, 0)), np.empty(0), np.empty((sampling.n, 0))
        self._rest = math.inf  # the last estimate of the norm outside the subspaces

    def _adopt(self, left: Floats, right: Floats) -> None:
        self.U, self.s, self.V = singular_triplets(left, right)

    def _coverage(self, U: Floats, V: Floats) -> Floats:
        """Each row's and each column's share of the other side's singular vectors."""
        ones = self.sampling.pattern.ones
        return np.vstack(
            [self.sampling.times(ones, V * V), self.sampling.transposed_times(ones, U * U)]
        )

    def _review(self, target: Floats, alpha: float) -> Review:
        sampling = self.sampling
        while True:
            U, s, V = self.U, self.s, self.V
            residual, self._cover = (
                target - sampling.sample(U * s, V),
                self._coverage(U, V) + alpha / self.tau,
            )
            down = sampling.times(residual, V) - U * (alpha / self.tau * s)
            core = U.T @ down
            # A term stays if its best weight, with all else fixed, is above zero.
            kept = (
                s * np.einsum("ik,ik,ik->k", U, U, self._cover[: sampling.m]) + core.diagonal()
                > alpha
            )
            if kept.all():
                break
            self.U, self.s, self.V = U[:, kept], s[kept], V[:, kept]
        across = sampling.transposed_times(residual, U) - V * (alpha / self.tau * s)
        self._pull = np.vstack([down, across])
        leaks = largest_singular_value(down - U @ core), largest_singular_value(across - V @ core.T)
        error = max(*leaks, largest_singular_value(core - alpha * np.eye(s.size)))
        return Review(
            residual,
            float(s.sum()),
            float(s @ core.diagonal()),
            largest_singular_value(core),
            leaks,
            error,
        )

    def _grow(self, residual: Floats, left: Floats, alpha: float, least_gain: float) -> None:
        """Add a term for each of the residual's `left` singular vectors, at its best weight.

        Each singular value counts as at least the share `least_gain` above alpha.
        """
        sampling = self.sampling
        ridge = alpha / self.tau
        checks.require_memory(
            12 * (sampling.m + sampling.n) * (self.s.size + left.shape[1]),
            "a solution of this rank",
        )
        right = sampling.transposed_times(residual, left)
        right = right - self.V @ (self.V.T @ right)
        values = np.linalg.norm(right, axis=0)
        right /= values
        gains = np.maximum(values - alpha, least_gain * values)
        covered = left * left * sampling.times(sampling.pattern.ones, right * right)
        weights = gains / (covered.sum(axis=0) + ridge)
        change = sampling.sample(left * weights, right)
        weights *= gains @ weights / (change @ change + ridge * weights @ weights)
        self._adopt(np.hstack([self.U * self.s, left * weights]), np.hstack([self.V, right]))

    def _widen(self, review: Review, found: Outside, target: Floats, alpha: float) -> Review:
        """Take in the directions whose singular values exceed alpha, and review the result."""
        U, s, V = self.U, self.s, self.V
        excess = found.values - alpha
        # Far from the optimum, the lesser directions are likely to be echoes of the first.
        threshold = 0.5 * excess[0] if excess[0] > 0.5 * alpha else 0.0
        left = found.left[:, excess > threshold][:, : self.max_rank - s.size]
        # Descent is slow to enlarge a tiny term, so each starts with a generous weight.
        self._grow(review.residual, left, alpha, least_gain=1e-3)
        wider = self._review(target, alpha)
        if self.s.size > s.size:
            return wider
        # Between them the new terms overshot, and were dropped. One at its exact weight cannot.
        self.U, self.s, self.V = U, s, V
        self._grow(review.residual, left[:, :1], alpha, least_gain=1e-15)
        return self._review(target, alpha)

    def _descend(self, review: Review, alpha: float, count: int, reduction: float) -> None:
        sampling, rank, roots = self.sampling, self.s.size, np.sqrt(self.s)
        blocks = lane_block(5, sampling.m + sampling.n, rank)
        blocks[0, : sampling.m, :rank], blocks[0, sampling.m :, :rank] = (
            self.U * roots,
            self.V * roots,
        )
        blocks[1, :, :rank], blocks[2, :, :rank] = self._cover * self.s, self._pull * roots
        work = Descent._make(
            (
                *blocks.reshape(5, -1),
                review.residual,
                *np.empty((2, review.residual.size)),
                np.empty((6, blocks.shape[2] ** 2)),
                alpha / self.tau,
            )
        )
        stretch = 1 + int(
            _WORK_PER_CALL / (5 * blocks.shape[2] * review.residual.size + 4 * blocks.size)
        )
        energy, taken = descend(sampling.pattern, work, alpha, 0.0, 0.0, 1)
        enough = energy * reduction**2
        while taken < count and energy > enough and not self.stop[0]:
            energy, more = descend(
                sampling.pattern, work, alpha, energy, enough, min(stretch, count - taken)
            )
            taken += more
        self.iterations += taken
        self._adopt(blocks[0, : sampling.m, :rank], blocks[0, sampling.m :, :rank])

    def bound_rest(self, review: Review, shortfall: Shortfall) -> float:
        """A bound outside the subspaces that is good enough, or else close to the truth."""

        def decided(low: float, high: float, _: int) -> bool:
            return shortfall(review, high) <= 1 or (
                shortfall(review, low) > 1 and high <= 1.01 * low
            )

        return outside(self.sampling, review.residual, self.U, self.V, decided).bound

    def _search(self, review: Review, alpha: float, shortfall: Shortfall, certain: bool) -> Outside:
        def decided(low: float, high: float, steps: int) -> bool:
            if shortfall(review, high) <= 1 or high < alpha:
                return True
            settled = _visible_below(low, alpha) > review.error or high - low < review.error
            return steps >= 4 + self.s.size // 8 and (
                not certain or (settled and shortfall(review, low) > 1)
            )

        return outside(self.sampling, review.residual, self.U, self.V, decided)

    @one_blas_thread()  # NumPy's and SciPy's pools would fight over these many small products
    def solve(
        self,
        target: Floats,
        alpha: float,
        shortfall: Shortfall,
        max_iter: int,
        certify: bool = True,
    ) -> tuple[Review, float]:
        """Return the last review, and a bound on the rest if asked to `certify`, or an estimate."""
        burst, idle, best = _SHORTEST_BURST, 0, math.inf
        look_below = _visible_below(self._rest, alpha)
        noise, rank = 1e-16 * float(np.linalg.norm(target)), self.s.size
        while True:
            review = self._review(target, alpha)
            lack = shortfall(review, min(self._rest, alpha))
            idle, best = (0, review.error) if review.error < 0.9 * best else (idle + 1, best)
            stalled = idle > _PATIENCE and review.error < 1e4 * noise
            if (
                self.iterations >= max_iter
                or stalled
                or self.stop[0]
                or (lack <= 0.8 and self.s.size >= self.max_rank)
            ):
                return review, self.bound_rest(review, shortfall)
            if (lack <= 0.8 or review.error <= look_below) and self.s.size < self.max_rank:
                found = self._search(review, alpha, shortfall, certify and lack <= 0.8)
                self._rest = float(found.values[0])
                if shortfall(review, rest := found.bound if certify else self._rest) <= 1:
                    return review, rest
                look_below = 0.7 * _visible_below(self._rest, alpha)
                if look_below > 0.7 * review.error and self._rest - alpha > noise:
                    review = self._widen(review, found, target, alpha)
                    best = math.inf
                    look_below *= 0.7
            # Bursts lengthen while the rank holds, and with the work already spent.
            burst, rank = 2 * burst if rank == self.s.size else burst // 2, self.s.size
            burst = min(max(burst, _SHORTEST_BURST, self.iterations // 20), _LONGEST_BURST)
            needed = max(
                look_below / (review.error + 1e-300), 1 / max(lack, 1.0) if lack > 0.8 else 0.0
            )
            self._descend(
                review,
                alpha,
                min(burst, max_iter - self.iterations),
                min(max(0.5 * needed, 1e-4), 0.3),
            )
