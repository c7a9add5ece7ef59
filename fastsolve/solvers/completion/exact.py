"""The matrix of least nuclear norm that fits its observations exactly."""

import dataclasses
import math
from typing import Any

import numpy as np

from fastsolve.parallel import NEVER_STOP, one_blas_thread
from fastsolve.results import warn_unconverged
from fastsolve.solvers.completion.barrier import follow_central_path, patience
from fastsolve.solvers.completion.factorisation import Factorisation, Review
from fastsolve.solvers.completion.low_rank import Certificate, LowRank, as_low_rank
from fastsolve.solvers.completion.observed import Sampling, check_observed
from fastsolve.solvers.completion.soft_impute import Limits, check_limits
from fastsolve.solvers.completion.spectrum import leading_directions


def _by_multipliers(sampling: Sampling, limits: Limits, tau: float) -> LowRank:
    """Add the residual back to the target, again and again; over alpha, it is the dual point."""
    values, state, tol = (
        sampling.values,
        Factorisation(sampling, limits.max_rank, NEVER_STOP, tau),
        max(limits.tol, 1e-12),
    )
    scale, added, last = float(np.linalg.norm(values)) or 1.0, np.zeros(values.size), math.inf
    # The ridge on X is alpha/tau, and must not swamp the fit to the observations.
    alpha = top = min(0.1 * float(leading_directions(sampling, 0.3).values[0]), tau)

    def objective() -> float:
        return float(state.s.sum() + state.s @ state.s / (2 * tau))

    def errors(review: Review, rest: float) -> tuple[float, float]:
        """The objective less the dual's, and the distance from the observations."""
        bound = review.norm_bound(rest) + 1e-100
        lower = review.residual @ values / bound - (alpha / bound) ** 2 * (state.s @ state.s) / (
            2 * tau
        )
        return objective() - max(float(lower), 0.0), float(np.linalg.norm(review.residual - added))

    def shortfall(review: Review, rest: float) -> float:
        gap, misfit = errors(review, rest)
        return max(abs(gap) / (objective() + 1e-300), misfit / scale) / tol

    def ready_to_update(review: Review, rest: float) -> float:
        share = 0.3 * math.sqrt(
            sampling.filled / (2 * state.s.size + 1)
        )  # of a misfit, as an error
        slack = share * errors(review, rest)[1] + 0.1 * tol * alpha + 1e-300
        return min(max(review.error, rest - alpha) / slack, shortfall(review, rest))

    cramped = 0  # updates in a row that the limit on the rank has made useless
    while True:
        review, rest = state.solve(
            values + added, alpha, ready_to_update, limits.max_iter, certify=False
        )
        misfit, state.iterations = errors(review, rest)[1], state.iterations + 1
        cramped = (
            cramped + 1
            if state.s.size >= limits.max_rank and rest > 2 * alpha and misfit > 0.8 * last
            else 0
        )
        hopeless = state.iterations >= limits.max_iter or cramped > 3
        if shortfall(review, rest) <= 1 or hopeless:
            rest = state.bound_rest(review, shortfall)
            if shortfall(review, rest) <= 1 or hopeless:
                break
            review, rest = state.solve(values + added, alpha, ready_to_update, limits.max_iter)
        # A smaller penalty hastens the multiplier, but makes each solve harder.
        factor = 1.0
        if misfit > max(0.4 * last, 0.5 * tol * scale) and alpha > 1e-9 * top:
            factor = 0.3
        elif misfit <= 0.3 * tol * scale and alpha < 0.01 * top:  # only the gap is left to close
            factor = 3.0
        added, alpha, last = factor * review.residual, factor * alpha, misfit
    gap, misfit = errors(review, rest)
    certificate = Certificate(
        objective=sampling.scale * objective(),
        gap=sampling.scale * max(gap, 0.0) if misfit <= tol * scale else math.inf,
        n_iter=min(state.iterations, limits.max_iter),
        converged=shortfall(review, rest) <= 1,
        residual=misfit / scale,
    )
    return as_low_rank(sampling, (state.U, state.s, state.V), certificate)


def _by_barrier(sampling: Sampling, limits: Limits, tau: float) -> LowRank:
    """The interior-point method's answer, certified by a dense decomposition of its multiplier."""
    values = sampling.values
    tol = max(limits.tol, 1e-12)
    found = follow_central_path(sampling, 0.0, tau, limits.max_iter, NEVER_STOP)
    # Cut the tail of tiny singular values, as far as a tenth of the tolerance allows.
    tails = np.cumsum(found.s[::-1])
    rank = min(int((tails > 0.1 * tol * np.linalg.norm(values)).sum()), limits.max_rank)
    U, s, V = found.U[:, :rank], found.s[:rank], found.V[:, :rank]
    objective = float(s.sum() + s @ s / (2 * tau))
    residual = float(np.linalg.norm(values - sampling.sample(U * s, V)) / np.linalg.norm(values))

    # For any multiplier Y, the optimum is at least ⟨Y, M⟩ − tau/2·Σ max(σ(Y) − 1, 0)².
    # Split Y into X/tau and a rest, and shrink both until the rest has a norm of at most 1.
    Y = sampling.transposed_times(found.multiplier, np.eye(sampling.m)).T
    rest = Y - found.U * (found.s / tau) @ found.V.T
    excess = max(float(np.linalg.norm(rest, 2)), 1.0)
    lower = found.multiplier @ values / excess - found.s @ found.s / (2 * tau * excess**2)
    gap = max(objective - max(float(lower), 0.0), 0.0) if residual <= tol else math.inf
    certificate = Certificate(
        objective=sampling.scale * objective,
        gap=sampling.scale * gap,
        n_iter=found.steps,
        converged=gap <= tol * objective,
        residual=residual,
    )
    return as_low_rank(sampling, (U, s, V), certificate)


@one_blas_thread()
def match_entries(sampling: Sampling, limits: Limits, tau: float = math.inf) -> LowRank:
    """Minimise ‖X‖∗ + ‖X‖²/2tau on the observations, for a tau in the units of `sampling`."""
    budget = min(limits.max_iter, patience(sampling))
    fit = _by_multipliers(sampling, limits._replace(max_iter=budget), tau)
    if fit.converged or not budget <= fit.n_iter < limits.max_iter:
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
