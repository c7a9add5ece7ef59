"""Minimise ½‖observed(X − M)‖² + alpha·‖X‖∗, for one penalty after another.

This is the problem of Mazumder, Hastie and Tibshirani (2010). It is solved by descent on thin
factors, and the residual, shrunk to a spectral norm of alpha, is the dual point of its certificate.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import StopFlag
from fastsolve.inputs import checks
from fastsolve.parallel import NEVER_STOP, one_blas_thread
from fastsolve.solvers.completion.barrier import follow_central_path, patience
from fastsolve.solvers.completion.factorisation import Factorisation
from fastsolve.solvers.completion.limits import Limits
from fastsolve.solvers.completion.low_rank import Certificate, LowRank, as_low_rank
from fastsolve.solvers.completion.observed import Observed
from fastsolve.solvers.completion.offsets import fit_offsets
from fastsolve.solvers.completion.optimality import Review
from fastsolve.solvers.completion.sampling import Sampling
from fastsolve.solvers.completion.spectrum import leading_directions

_ROUNDING = 1e-14  # of the residual, relative to the entries
_BARRIER_ZERO = 1e3  # times mu: the interior-point method's singular values below this are zeros

# These were tuned on the benchmark workloads.
_LONGEST_STRIDE = 30  # the most that the penalty is divided by, from one solve to the next
_STAGE_STRIDE = 10  # the same, between the solves that only lead the way to a small penalty
_STAGE_TOL = 1e-2  # of those solves
_LARGEST_ERROR = 0.05  # of the optimality conditions, as a share of alpha


class _Gap(NamedTuple):
    objective: float
    gap: float
    allowed: float


def _duality_gap(review: Review, rest: float, alpha: float, tol: float, rounding: float) -> _Gap:
    """`rounding` is the error in the residual's norm, and a gap that it explains is allowed."""
    square = float(review.residual @ review.residual)
    bound = review.norm_bound(rest)
    shrink = min(alpha / bound, 1.0) if bound else 1.0
    penalty = alpha * review.nuclear
    objective = square / 2 + penalty
    gap = abs((1 - shrink) ** 2 * square / 2 + penalty - shrink * review.overlap)
    allowed = tol * objective + rounding * (math.sqrt(square) + 100 * rounding) + 1e-300
    return _Gap(objective, min(gap, objective), allowed)


class PathSolver:
    """Solves for one penalty after another, each from the last."""

    def __init__(
        self, observed: Observed, center: Any, limits: Limits, stop: StopFlag = NEVER_STOP
    ) -> None:
        self.offsets = fit_offsets(observed) if checks.flag(center, "center") else None
        self.sampling = Sampling(self.offsets.removed_from(observed) if self.offsets else observed)
        self.limits = limits
        self.factorisation = Factorisation(self.sampling, limits.max_rank, stop)
        # The penalty that the factors are fitted to, in the sampling's units. X = 0 suits any above
        # the largest singular value, which is at least the largest entry, 1.
        self.last_alpha = 1.0

    @one_blas_thread()
    def alpha_max(self) -> float:
        """The smallest penalty that gives X = 0, or 1 if every penalty does."""
        return self.sampling.scale * leading_directions(self.sampling, precision=1e-12).bound or 1.0

    def _restart_from_barrier(self, alpha: float) -> None:
        factorisation = self.factorisation
        steps_left = self.limits.max_iter - factorisation.iterations
        found = follow_central_path(self.sampling, alpha, math.inf, steps_left, factorisation.stop)
        factorisation.iterations += found.steps
        rank = int((found.X.s > _BARRIER_ZERO * found.mu).sum())
        if found.steps < steps_left and rank <= self.limits.max_rank:
            factorisation.X = found.X.terms(slice(rank))

    def _solve(self, alpha: float, tol: float) -> Certificate:
        """Move the factors to the optimum at `alpha`, which is in the sampling's units."""
        factorisation = self.factorisation
        target = self.sampling.values
        rounding = _ROUNDING * float(np.linalg.norm(target))

        def shortfall(review: Review, rest: float) -> float:
            _, gap, allowed = _duality_gap(review, rest, alpha, tol, rounding)
            # When one huge singular value is most of the objective, the fit to the last penalty can
            # pass the gap's test unchanged. Scores along a path would then seem to level off.
            return max(gap / allowed, review.error / (_LARGEST_ERROR * alpha + rounding + 1e-300))

        max_iter = self.limits.max_iter
        budget = min(max_iter, factorisation.iterations + patience(self.sampling))
        review, rest = factorisation.solve(target, alpha, shortfall, budget)
        if shortfall(review, rest) > 1 and budget <= factorisation.iterations < max_iter:
            self._restart_from_barrier(alpha)
            review, rest = factorisation.solve(target, alpha, shortfall, max_iter)
        self.last_alpha = alpha

        objective, gap, allowed = _duality_gap(review, rest, alpha, tol, rounding)
        unit = self.sampling.scale**2
        return Certificate(
            objective=unit * objective,
            gap=unit * gap,
            n_iter=factorisation.iterations,
            converged=gap <= allowed,
        )

    def fit(self, penalty: float) -> LowRank:
        """`penalty` is in the data's units."""
        self.factorisation.iterations = 0
        alpha = min(penalty / self.sampling.scale, 1e100)
        # Only the penalty moves the unobserved entries, and a tiny one moves them very slowly.
        # Larger penalties on the way leave them close to where they belong.
        while _ROUNDING < alpha < self.last_alpha / _LONGEST_STRIDE:
            self._solve(max(self.last_alpha / _STAGE_STRIDE, _STAGE_STRIDE * alpha), _STAGE_TOL)
        certificate = self._solve(alpha, self.limits.tol)
        X = self.factorisation.X
        return as_low_rank(self.sampling, X, certificate, float(penalty), self.offsets)
