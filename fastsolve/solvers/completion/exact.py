"""Minimise ‖X‖∗ + ‖X‖²/2tau subject to X matching its observations. For `complete`, tau is inf.

The method of multipliers (Hestenes, 1969) solves one penalised problem after another, and adds the
residual back to the target each time. That residual, over the penalty alpha, is the dual point.
A small problem on which this stalls goes to the interior-point method.
"""

import dataclasses
import math
from typing import Any

import numpy as np

from fastsolve.parallel import NEVER_STOP, one_blas_thread
from fastsolve.results import warn_unconverged
from fastsolve.solvers.completion.barrier import follow_central_path, patience
from fastsolve.solvers.completion.factorisation import Factorisation
from fastsolve.solvers.completion.limits import FINEST_TOL, Limits, check_limits
from fastsolve.solvers.completion.low_rank import Certificate, LowRank, as_low_rank
from fastsolve.solvers.completion.observed import check_observed
from fastsolve.solvers.completion.optimality import Review
from fastsolve.solvers.completion.sampling import Sampling
from fastsolve.solvers.completion.spectrum import Factors, leading_directions

# These were tuned on the benchmark workloads.
_FIRST_PENALTY = 0.1  # as a share of the entries' largest singular value
_SMALLEST_PENALTY = 1e-9  # as a share of the first
_LARGEST_RAISED = 0.01  # the share of the first penalty up to which one may be raised again
_LOWERING = 0.3  # multiplies the penalty when an update leaves more than `_SLOW` of the misfit
_SLOW = 0.4
_RAISING = 3.0
_INNER_ACCURACY = 0.3  # of each penalised solve, relative to the misfit
_USELESS = 0.8  # an update that leaves this share of the misfit, at the largest rank allowed
_MOST_USELESS = 3  # such updates in a row, after which the solve ends


def _objective(X: Factors, tau: float) -> float:
    return float(X.s.sum() + X.s @ X.s / (2 * tau))


def _dual_bound(reward: float, X: Factors, norm: float, tau: float) -> float:
    """Below the optimum, given a multiplier Y with ⟨Y, M⟩ = `reward` and ‖Y − X/tau‖₂ ≤ `norm`.

    The optimum is at least ⟨Y, M⟩ − tau/2·Σ max(σ(Y) − 1, 0)² for any Y. Here Y is divided by
    `norm`, so that only its part X/tau counts in that sum.
    """
    return max(float(reward / norm - X.s @ X.s / (2 * tau) / norm / norm), 0.0)


class _Multipliers:
    """The method of multipliers. The penalised problem's target is the entries plus `shift`."""

    def __init__(self, sampling: Sampling, limits: Limits, tau: float) -> None:
        self.sampling = sampling
        self.limits = limits
        self.tau = tau
        self.tol = max(limits.tol, FINEST_TOL)
        self.scale = float(np.linalg.norm(sampling.values)) or 1.0
        self.factorisation = Factorisation(sampling, limits.max_rank, NEVER_STOP, tau)
        self.shift = np.zeros(sampling.values.size)
        top = float(leading_directions(sampling, precision=0.3).values[0])
        # The ridge on X is alpha/tau, and must not swamp the fit to the observations.
        self.first_alpha = min(_FIRST_PENALTY * top, tau)
        self.alpha = self.first_alpha

    def _misfit(self, review: Review) -> float:
        return float(np.linalg.norm(review.residual - self.shift))

    def _gap(self, review: Review, rest: float) -> float:
        """The objective less the dual's. It can be negative, since X is not quite feasible."""
        X = self.factorisation.X
        if self.alpha == 0:  # every entry is 0
            return _objective(X, self.tau)
        reward = float(review.residual @ self.sampling.values) / self.alpha
        norm = (review.norm_bound(rest) + 1e-100) / self.alpha
        return _objective(X, self.tau) - _dual_bound(reward, X, norm, self.tau)

    def _shortfall(self, review: Review, rest: float) -> float:
        objective = _objective(self.factorisation.X, self.tau)
        relative_gap = abs(self._gap(review, rest)) / (objective + 1e-300)
        return max(relative_gap, self._misfit(review) / self.scale) / self.tol

    def _inner_shortfall(self, review: Review, rest: float) -> float:
        """At most 1 once the penalised problem is solved well enough to update the multiplier."""
        # This turns a misfit, which is a norm over the entries, into a spectral norm.
        share = _INNER_ACCURACY * math.sqrt(
            self.sampling.filled / (2 * self.factorisation.rank + 1)
        )
        allowed = share * self._misfit(review) + 0.1 * self.tol * self.alpha + 1e-300
        error = max(review.error, rest - self.alpha)
        return min(error / allowed, self._shortfall(review, rest))

    def _solve_penalised(self, certify: bool) -> tuple[Review, float]:
        target = self.sampling.values + self.shift
        return self.factorisation.solve(
            target, self.alpha, self._inner_shortfall, self.limits.max_iter, certify
        )

    def _penalty_factor(self, misfit: float, last_misfit: float) -> float:
        """A smaller penalty hastens the multiplier, but makes each solve harder."""
        allowed = self.tol * self.scale
        is_slow = misfit > max(_SLOW * last_misfit, 0.5 * allowed)
        if is_slow and self.alpha > _SMALLEST_PENALTY * self.first_alpha:
            return _LOWERING
        only_gap_is_left = misfit <= 0.3 * allowed
        if only_gap_is_left and self.alpha < _LARGEST_RAISED * self.first_alpha:
            return _RAISING
        return 1.0

    def _iterate(self) -> tuple[Review, float]:
        """Return the last review, and a bound on its rest."""
        factorisation = self.factorisation
        last_misfit = math.inf
        useless_updates = 0
        while True:
            review, rest = self._solve_penalised(certify=False)
            factorisation.iterations += 1
            misfit = self._misfit(review)
            cap_binds = factorisation.rank >= self.limits.max_rank and rest > 2 * self.alpha
            is_useless = cap_binds and misfit > _USELESS * last_misfit
            useless_updates = useless_updates + 1 if is_useless else 0
            must_stop = (
                factorisation.iterations >= self.limits.max_iter or useless_updates > _MOST_USELESS
            )
            if must_stop or self._shortfall(review, rest) <= 1:
                rest = factorisation.bound_rest(review, self._shortfall)
                if must_stop or self._shortfall(review, rest) <= 1:
                    return review, rest
                review, rest = self._solve_penalised(certify=True)
            factor = self._penalty_factor(misfit, last_misfit)
            self.shift = factor * review.residual
            self.alpha *= factor
            last_misfit = misfit

    def fit(self) -> LowRank:
        review, rest = self._iterate()
        X = self.factorisation.X
        misfit = self._misfit(review)
        is_feasible = misfit <= self.tol * self.scale
        gap = max(self._gap(review, rest), 0.0) if is_feasible else math.inf
        certificate = Certificate(
            objective=self.sampling.scale * _objective(X, self.tau),
            gap=self.sampling.scale * gap,
            n_iter=min(self.factorisation.iterations, self.limits.max_iter),
            converged=self._shortfall(review, rest) <= 1,
            residual=misfit / self.scale,
        )
        return as_low_rank(self.sampling, X, certificate)


def _by_barrier(sampling: Sampling, limits: Limits, tau: float) -> LowRank:
    """The interior-point method's answer, certified by a dense decomposition of its multiplier."""
    values = sampling.values
    scale = float(np.linalg.norm(values))
    tol = max(limits.tol, FINEST_TOL)
    found = follow_central_path(sampling, 0.0, tau, limits.max_iter, NEVER_STOP)
    whole = found.X
    # Cut the tail of tiny singular values, as far as a tenth of the tolerance allows.
    tails = np.cumsum(whole.s[::-1])
    rank = min(int((tails > 0.1 * tol * scale).sum()), limits.max_rank)
    X = whole.terms(slice(rank))
    objective = _objective(X, tau)
    residual = float(np.linalg.norm(values - sampling.sample(X.U * X.s, X.V))) / scale

    Y = sampling.transposed_times(found.multiplier, np.eye(sampling.m)).T
    rest = Y - whole.U * (whole.s / tau) @ whole.V.T
    excess = max(float(np.linalg.norm(rest, 2)), 1.0)
    lower = _dual_bound(float(found.multiplier @ values), whole, excess, tau)
    gap = max(objective - lower, 0.0) if residual <= tol else math.inf
    certificate = Certificate(
        objective=sampling.scale * objective,
        gap=sampling.scale * gap,
        n_iter=found.steps,
        converged=gap <= tol * objective,
        residual=residual,
    )
    return as_low_rank(sampling, X, certificate)


@one_blas_thread()
def match_entries(sampling: Sampling, limits: Limits, tau: float = math.inf) -> LowRank:
    """Solve the problem above, for a tau in the units of `sampling`."""
    budget = min(limits.max_iter, patience(sampling))
    fit = _Multipliers(sampling, limits._replace(max_iter=budget), tau).fit()
    ran_out_of_patience = budget <= fit.n_iter < limits.max_iter
    if fit.converged or not ran_out_of_patience:
        return fit
    other = _by_barrier(sampling, limits._replace(max_iter=limits.max_iter - budget), tau)
    best = min(other, fit, key=lambda one: (one.gap, one.residual))
    return dataclasses.replace(best, n_iter=budget + other.n_iter)


def complete(
    M: Any, *, max_rank: int | None = None, tol: float = 1e-6, max_iter: int = 100_000
) -> LowRank:
    """Minimise ``‖X‖∗`` subject to X matching M where it is observed, to `tol` of their norm.

    The parameters are those of `soft_impute`.

    Examples
    --------
    >>> complete([[2, 2, 2], [1, 1, 1], [1, 1, None]]).predict(2, 2).round(4)
    np.float64(1.0)
    """
    limits = check_limits(max_rank, tol, max_iter)
    fit = match_entries(Sampling(check_observed(M)), limits)
    warn_unconverged("complete", not fit.converged, 1, fit.rank >= limits.max_rank)
    return fit
