"""`svt`: run the kernel of `thresholding.py`, and hand a slow problem over to `exact.py`."""

import dataclasses
from typing import Any

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.inputs import checks
from fastsolve.jit.lanes import LANES
from fastsolve.parallel import one_blas_thread
from fastsolve.results import warn_unconverged
from fastsolve.solvers.completion import thresholding
from fastsolve.solvers.completion.exact import match_entries
from fastsolve.solvers.completion.limits import FINEST_TOL, UNLIMITED, Limits, check_limits
from fastsolve.solvers.completion.low_rank import Certificate, LowRank, as_low_rank
from fastsolve.solvers.completion.observed import check_observed
from fastsolve.solvers.completion.power_steps import Triplets
from fastsolve.solvers.completion.sampling import Sampling, flat_block
from fastsolve.solvers.completion.spectrum import (
    Factors,
    leading_directions,
    search_outside,
    singular_triplets,
)
from fastsolve.solvers.completion.thresholding import Problem, Remainder

_DEFAULT_TAU = 5  # times an estimate of the whole matrix's largest singular value
_LARGEST_TAU = 1e6  # times ‖M‖₂; beyond it, taking tau off Y's singular values loses X's digits
_SMALLEST_TAU = 1e-13  # times ‖M‖₂; below it, the other method loses the nuclear norm to rounding
_CLOSE_BOUND = 1.02  # a search that cannot certify ends once its bound is this near its estimate


def _kept(sampling: Sampling, found: Triplets, tau: float) -> Factors:
    """The factors of X."""
    U = found.left.reshape(sampling.m, -1)[:, : found.rank]
    V = found.right.reshape(sampling.n, -1)[:, : found.rank]
    return Factors(U, found.values[: found.rank] - tau, V)


def _bound_remainder(
    sampling: Sampling, Y: Floats, X: Factors, tau: float, passing: float
) -> Remainder:
    """Search outside X until the bound is down to `passing`, or plainly cannot get there."""

    def is_decided(estimate: float, bound: float, _: int) -> bool:
        return bound <= passing or (estimate > passing and bound < _CLOSE_BOUND * estimate)

    outside = search_outside(sampling, Y, X, is_decided)
    if outside.bound <= passing or outside.values[0] <= tau:
        return Remainder(outside.bound, directions=np.empty(0))
    directions = sampling.transposed_times(Y, outside.left[:, :LANES])
    return Remainder(outside.bound, flat_block(directions))


def _iterate(sampling: Sampling, problem: Problem) -> tuple[Factors, Any]:
    """Return X and the kernel's record of its progress."""
    ascent = thresholding.new_ascent(sampling.values.size)
    progress = ascent.progress[0]
    nothing = np.empty(0)
    found = Triplets(nothing, nothing, nothing, rank=0)
    remainder = Remainder(0.0, nothing)
    while progress["status"] in (thresholding.RUNNING, thresholding.NEEDS_BOUND):
        found = thresholding.ascend(problem, ascent, found, remainder)
        if progress["status"] == thresholding.NEEDS_BOUND:
            X = _kept(sampling, found, problem.tau)
            passing = progress["passing_rest"]
            remainder = _bound_remainder(sampling, ascent.multiplier, X, problem.tau, passing)
    if progress["status"] == thresholding.DIVERGED:
        raise ValueError(
            f"the iterations diverged, so step={problem.step:g} is too large; leave it out"
        )
    return _kept(sampling, found, problem.tau), progress


def _hand_over(sampling: Sampling, tau: float, limits: Limits, spent: int) -> LowRank:
    """Solve the same problem by the method of multipliers, whose objective is ours over tau."""
    fit = match_entries(sampling, limits._replace(max_iter=limits.max_iter - spent), tau)
    unit = tau * sampling.scale
    return dataclasses.replace(
        fit, objective=unit * fit.objective, gap=unit * fit.gap, n_iter=fit.n_iter + spent
    )


@one_blas_thread()
def _solve(sampling: Sampling, tau: float | None, step: float | None, limits: Limits) -> LowRank:
    if not sampling.values.any():
        exact = Certificate(objective=0.0, gap=0.0, n_iter=0, converged=True)
        return as_low_rank(sampling, Factors.zero(sampling), exact)
    # A Ritz value is far closer than its bound, so the default tau does not depend on the start.
    top = float(leading_directions(sampling, precision=1e-4 if tau is None else 0.1).values[0])
    tau = _DEFAULT_TAU * top / sampling.filled if tau is None else tau / sampling.scale
    may_hand_over = step is None and tau > _SMALLEST_TAU * top
    if may_hand_over and tau > _LARGEST_TAU * top:
        return _hand_over(sampling, tau, limits, spent=0)

    problem = Problem(
        sampling.pattern,
        sampling.values,
        sampling.filled,
        top,
        tau,
        step=step or 0.0,
        tol=max(limits.tol, FINEST_TOL),
        max_rank=min(limits.max_rank, UNLIMITED),
        max_iter=min(limits.max_iter, UNLIMITED),
        may_hand_over=may_hand_over,
    )
    X, progress = _iterate(sampling, problem)
    if progress["status"] == thresholding.OUT_OF_PATIENCE:
        return _hand_over(sampling, tau, limits, spent=int(progress["n_iter"]))

    unit = sampling.scale**2
    certificate = Certificate(
        objective=unit * progress["objective"],
        gap=unit * progress["gap"],
        n_iter=int(progress["n_iter"]),
        converged=progress["converged"],
        residual=progress["misfit"] / progress["scale"],
    )
    # V may come from a Gram matrix, which costs it orthogonality when tau is small.
    return as_low_rank(sampling, singular_triplets(X.U * X.s, X.V), certificate)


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
    step = None if step is None else checks.number(step, "step", 1e-300)
    limits = check_limits(max_rank, tol, max_iter)
    fit = _solve(Sampling(check_observed(M)), tau, step, limits)
    warn_unconverged("svt", not fit.converged, 1, fit.rank >= limits.max_rank)
    return fit
