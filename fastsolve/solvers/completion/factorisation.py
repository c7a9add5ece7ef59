"""Minimise ½‖observed(target − X)‖² + alpha·(‖X‖∗ + ‖X‖²/2tau) over factors of adaptive width.

Each round restores the factors to a singular value decomposition, drops terms that do not pay for
their penalty, adds directions in which the residual's singular values exceed alpha, and takes a
burst of steps of descent. Mishra, Meyer, Bach and Sepulchre (2013) alternate in the same way.

Throughout, `rest` is the norm of the residual outside the singular subspaces of X.
"""

import math
from collections.abc import Callable

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.inputs import checks
from fastsolve.parallel import one_blas_thread
from fastsolve.solvers.completion.descent import Descent, descend
from fastsolve.solvers.completion.optimality import Review, prune_and_review
from fastsolve.solvers.completion.pattern import WORK_PER_CALL
from fastsolve.solvers.completion.sampling import Sampling, lane_block
from fastsolve.solvers.completion.spectrum import (
    Factors,
    Outside,
    search_outside,
    singular_triplets,
)

# These were tuned on the benchmark workloads.
_SHORTEST_BURST = 5
_LONGEST_BURST = 3000
_BURSTS_IN_HISTORY = 20  # a burst is at least the steps taken so far, over this
_LEAST_REDUCTION = 0.3  # a burst aims to multiply the gradient's norm by at most this,
_MOST_REDUCTION = 1e-4  # and by at least this
_AMPLIFICATION = 2.5  # an error inside the subspaces shows outside them as up to this multiple
_SEARCH_MARGIN = 0.7  # on the error at which the next search is due
_NEARLY_DONE = 0.8  # a shortfall, with the rest assumed harmless, that is worth a search
_CLOSE_BOUND = 1.01  # a search that cannot certify ends once its bound is this near its estimate
_PROGRESS = 0.9  # a round makes progress if its error is below this share of the best so far
_PATIENCE = 12  # rounds without progress that count as a stall,
_STALL_LEVEL = 1e4  # if the error is within this multiple of its rounding

# From a review and a bound on the rest, to a number that is at most 1 if they are good enough.
Shortfall = Callable[[Review, float], float]


def _telling_error(rest: float, alpha: float) -> float:
    """The error below which a singular value this far above alpha cannot be due to the error."""
    return math.sqrt(max(rest - alpha, 0.0) * (rest + alpha)) / _AMPLIFICATION


def _reduction(error: float, search_below: float, shortfall: float) -> float:
    """What a burst should multiply the gradient by, to reach the next search or the tolerance."""
    to_search = search_below / (error + 1e-300)
    to_finish = 1 / max(shortfall, 1.0) if shortfall > _NEARLY_DONE else 0.0
    return min(max(0.5 * max(to_search, to_finish), _MOST_REDUCTION), _LEAST_REDUCTION)


class Factorisation:
    """Holds the factors `X` from one penalty or target to the next, and counts `iterations`."""

    def __init__(
        self, sampling: Sampling, max_rank: int, stop: StopFlag, tau: float = math.inf
    ) -> None:
        self.sampling = sampling
        self.max_rank = max_rank
        self.stop = stop
        self.tau = tau
        self.X = Factors.zero(sampling)
        self.iterations = 0
        self._rest = math.inf  # as last estimated

    @property
    def rank(self) -> int:
        return self.X.s.size

    def _review(self, target: Floats, alpha: float) -> Review:
        self.X, review = prune_and_review(self.sampling, self.X, target, alpha, alpha / self.tau)
        return review

    def _with_new_terms(
        self, X: Factors, residual: Floats, left: Floats, alpha: float, least_gain: float
    ) -> Factors:
        """Add a term for each of the residual's `left` singular vectors, at its best weight.

        Each singular value counts as at least the share `least_gain` above alpha.
        """
        sampling = self.sampling
        ridge = alpha / self.tau
        rank = X.s.size + left.shape[1]
        checks.require_memory(12 * (sampling.m + sampling.n) * rank, "a solution of this rank")
        right = sampling.transposed_times(residual, left)
        right = right - X.V @ (X.V.T @ right)
        values = np.linalg.norm(right, axis=0)
        right /= values

        # Each weight is first the best for its term alone. A line search then scales them all.
        gains = np.maximum(values - alpha, least_gain * values)
        observed_squares = left * left * sampling.times(sampling.pattern.ones, right * right)
        weights = gains / (observed_squares.sum(axis=0) + ridge)
        change = sampling.sample(left * weights, right)
        weights *= gains @ weights / (change @ change + ridge * weights @ weights)
        return singular_triplets(np.hstack([X.U * X.s, left * weights]), np.hstack([X.V, right]))

    def _widen(self, review: Review, found: Outside, target: Floats, alpha: float) -> Review:
        """Take in the directions whose singular values exceed alpha, and review the result."""
        before = self.X
        excess = found.values - alpha
        # Far from the optimum, the lesser directions are likely to vanish once the first is fitted.
        threshold = 0.5 * excess[0] if excess[0] > 0.5 * alpha else 0.0
        left = found.left[:, excess > threshold][:, : self.max_rank - self.rank]
        # Descent is slow to enlarge a tiny term, so each starts with a generous weight.
        self.X = self._with_new_terms(before, review.residual, left, alpha, least_gain=1e-3)
        wider = self._review(target, alpha)
        if self.rank > before.s.size:
            return wider
        # Between them the new terms overshot, and were dropped. One at its exact weight cannot.
        self.X = self._with_new_terms(before, review.residual, left[:, :1], alpha, least_gain=1e-15)
        return self._review(target, alpha)

    def _descend(self, review: Review, alpha: float, count: int, reduction: float) -> None:
        """Take up to `count` steps on A = U·√s and B = V·√s. This uses up the review's residual."""
        m = self.sampling.m
        pattern = self.sampling.pattern
        rank = self.rank
        roots = np.sqrt(self.X.s)
        blocks = lane_block(5, m + self.sampling.n, rank)
        factors, curvature, downhill, last_downhill, direction = blocks
        factors[:m, :rank] = self.X.U * roots
        factors[m:, :rank] = self.X.V * roots
        curvature[:, :rank] = review.curvature * self.X.s
        downhill[:, :rank] = review.downhill * roots
        width = factors.shape[1]
        size = review.residual.size
        work = Descent(
            factors=factors.ravel(),
            curvature=curvature.ravel(),
            downhill=downhill.ravel(),
            last_downhill=last_downhill.ravel(),
            direction=direction.ravel(),
            residual=review.residual,
            linear=np.empty(size),
            quadratic=np.empty(size),
            left_grams=np.empty((3, width**2)),
            right_grams=np.empty((3, width**2)),
            ridge=alpha / self.tau,
        )

        steps_per_call = 1 + int(WORK_PER_CALL / (5 * width * size + 4 * blocks.size))
        square, taken = descend(pattern, work, alpha, 0.0, 0.0, 1)
        enough = square * reduction**2
        while taken < count and square > enough and not self.stop[0]:
            steps = min(steps_per_call, count - taken)
            square, steps = descend(pattern, work, alpha, square, enough, steps)
            taken += steps
        self.iterations += taken
        self.X = singular_triplets(factors[:m, :rank], factors[m:, :rank])

    def bound_rest(self, review: Review, shortfall: Shortfall) -> float:
        """A bound on the rest that is good enough, or else close to the truth."""

        def is_decided(estimate: float, bound: float, _: int) -> bool:
            if shortfall(review, bound) <= 1:
                return True
            return shortfall(review, estimate) > 1 and bound <= _CLOSE_BOUND * estimate

        return search_outside(self.sampling, review.residual, self.X, is_decided).bound

    def _search(self, review: Review, alpha: float, shortfall: Shortfall, certify: bool) -> Outside:
        """Look for new directions. To `certify`, go on until the bound passes or plainly cannot."""
        fewest_steps = 4 + self.rank // 8  # for useful directions; tuned on the benchmark workloads

        def is_decided(estimate: float, bound: float, steps: int) -> bool:
            if shortfall(review, bound) <= 1 or bound < alpha:
                return True
            if steps < fewest_steps:
                return False
            if not certify:
                return True
            is_telling = _telling_error(estimate, alpha) > review.error
            is_settled = is_telling or bound - estimate < review.error
            return is_settled and shortfall(review, estimate) > 1

        return search_outside(self.sampling, review.residual, self.X, is_decided)

    def _next_burst(self, burst: int, last_rank: int) -> int:
        """Bursts lengthen while the rank holds, and with the work already spent."""
        burst = 2 * burst if self.rank == last_rank else burst // 2
        shortest = max(_SHORTEST_BURST, self.iterations // _BURSTS_IN_HISTORY)
        return min(max(burst, shortest), _LONGEST_BURST)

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
        rounding = 1e-16 * float(np.linalg.norm(target))
        search_below = _telling_error(self._rest, alpha)
        burst = _SHORTEST_BURST
        last_rank = self.rank
        best_error = math.inf
        idle_rounds = 0
        while True:
            review = self._review(target, alpha)
            hoped_shortfall = shortfall(review, min(self._rest, alpha))
            is_nearly_done = hoped_shortfall <= _NEARLY_DONE
            idle_rounds += 1
            if review.error < _PROGRESS * best_error:
                best_error = review.error
                idle_rounds = 0
            has_stalled = idle_rounds > _PATIENCE and review.error < _STALL_LEVEL * rounding
            may_grow = self.rank < self.max_rank
            must_stop = self.iterations >= max_iter or self.stop[0]
            if must_stop or has_stalled or (is_nearly_done and not may_grow):
                return review, self.bound_rest(review, shortfall)

            if may_grow and (is_nearly_done or review.error <= search_below):
                found = self._search(review, alpha, shortfall, certify and is_nearly_done)
                self._rest = float(found.values[0])
                rest = found.bound if certify else self._rest
                if shortfall(review, rest) <= 1:
                    return review, rest
                telling_error = _telling_error(self._rest, alpha)
                search_below = _SEARCH_MARGIN * telling_error
                if telling_error > review.error and self._rest - alpha > rounding:
                    review = self._widen(review, found, target, alpha)
                    best_error = math.inf
                    search_below *= _SEARCH_MARGIN

            burst = self._next_burst(burst, last_rank)
            last_rank = self.rank
            reduction = _reduction(review.error, search_below, hoped_shortfall)
            self._descend(review, alpha, min(burst, max_iter - self.iterations), reduction)
