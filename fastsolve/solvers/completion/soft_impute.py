"""Completion of noisy entries, with a nuclear-norm penalty."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.inputs import checks
from fastsolve.parallel import NEVER_STOP, one_blas_thread, parallel_map
from fastsolve.results import warn_unconverged
from fastsolve.solvers.completion.barrier import follow_central_path, patience
from fastsolve.solvers.completion.factorisation import Factorisation, Review
from fastsolve.solvers.completion.low_rank import Certificate, LowRank, as_low_rank
from fastsolve.solvers.completion.observed import Observed, Sampling, check_observed
from fastsolve.solvers.completion.offsets import fit_offsets
from fastsolve.solvers.completion.spectrum import leading_directions
from fastsolve.solvers.cross_validation import Fold, Selection, best_index, make_folds, select
from fastsolve.solvers.grids import check_grid, descending, is_still_falling

_ROUNDING = 1e-14
_LONGEST_STRIDE = 30  # the most that the penalty is divided by, from one solve to the next
_STAGE_TOL = 1e-2  # of the solves that only lead the way to a small penalty
_SMALLEST_SHARE = 1e-8  # of the largest penalty, below which a default grid stops growing


class Limits(NamedTuple):
    max_rank: int
    tol: float
    max_iter: int


def check_limits(max_rank: Any, tol: Any, max_iter: Any) -> Limits:
    rank = 2**62 if max_rank is None else checks.integer(max_rank, "max_rank")
    return Limits(rank, checks.number(tol, "tol"), checks.integer(max_iter, "max_iter"))


class _Imputer:
    """Solves for one penalty after another, each from the last."""

    def __init__(
        self, observed: Observed, center: Any, limits: Limits, stop: StopFlag = NEVER_STOP
    ) -> None:
        self.offsets = fit_offsets(observed) if checks.flag(center, "center") else None
        self.sampling = Sampling(self.offsets.removed_from(observed) if self.offsets else observed)
        self.limits, self.state = limits, Factorisation(self.sampling, limits.max_rank, stop)
        # The penalty that the factors are fitted to, in the sampling's units. X = 0 suits any above
        # the largest singular value, which is at least the largest entry, 1.
        self.reached = 1.0

    def alpha_max(self) -> float:
        return self.sampling.scale * leading_directions(self.sampling, 1e-12).bound or 1.0

    def _restart_from_barrier(self, alpha: float) -> None:
        state = self.state
        steps = self.limits.max_iter - state.iterations
        found = follow_central_path(self.sampling, alpha, math.inf, steps, state.stop)
        state.iterations += found.steps
        rank = int((found.s > 1e3 * found.mu).sum())
        if found.steps < steps and rank <= state.max_rank:
            state.U, state.s, state.V = found.U[:, :rank], found.s[:rank], found.V[:, :rank]

    def _solve(self, alpha: float, tol: float) -> Certificate:
        """Move the factors to the optimum at `alpha`, which is in the sampling's units."""
        target = self.sampling.values
        floor = _ROUNDING * float(np.linalg.norm(target))

        def measure(review: Review, rest: float) -> tuple[float, float, float]:
            """The objective, the gap at the residual shrunk to norm alpha, and the gap allowed."""
            square = float(review.residual @ review.residual)
            bound = review.norm_bound(rest)
            kept = min(alpha / bound, 1.0) if bound else 1.0
            objective = square / 2 + alpha * review.nuclear
            gap = abs((1 - kept) ** 2 * square / 2 + alpha * review.nuclear - kept * review.overlap)
            allowed = tol * objective + floor * (math.sqrt(square) + 100 * floor) + 1e-300
            return objective, min(gap, objective), allowed

        def shortfall(review: Review, rest: float) -> float:
            _, gap, allowed = measure(review, rest)
            # When one huge singular value is most of the objective, the fit to the last penalty can
            # pass the gap's test unchanged. Scores along a path would then seem to level off.
            return max(gap / allowed, review.error / (0.05 * alpha + floor + 1e-300))

        state, max_iter = self.state, self.limits.max_iter
        budget = min(max_iter, state.iterations + patience(self.sampling))
        review, rest = state.solve(target, alpha, shortfall, budget)
        if shortfall(review, rest) > 1 and budget <= state.iterations < max_iter:
            self._restart_from_barrier(alpha)
            review, rest = state.solve(target, alpha, shortfall, max_iter)
        self.reached = alpha
        objective, gap, allowed = measure(review, rest)
        unit = self.sampling.scale**2
        return Certificate(objective * unit, gap * unit, self.state.iterations, gap <= allowed)

    def fit(self, penalty: float) -> LowRank:
        state = self.state
        state.iterations = 0
        alpha = min(penalty / self.sampling.scale, 1e100)
        # Only the penalty moves the unobserved entries, and a tiny one moves them very slowly.
        # Larger penalties on the way leave them close to where they belong.
        while _ROUNDING < alpha < self.reached / _LONGEST_STRIDE:
            self._solve(max(self.reached / 10, 10 * alpha), _STAGE_TOL)
        certificate = self._solve(alpha, self.limits.tol)
        factors = state.U, state.s, state.V
        return as_low_rank(self.sampling, factors, certificate, float(penalty), self.offsets)


def soft_impute(
    M: Any,
    alpha: float,
    *,
    center: bool = False,
    max_rank: int | None = None,
    tol: float = 1e-6,
    max_iter: int = 100_000,
) -> LowRank:
    """Minimise ``½‖observed(X − M)‖² + alpha·‖X‖∗``.

    Parameters
    ----------
    M : (m, n) array or DataFrame with NaN for gaps, masked array, or SciPy sparse matrix
        A sparse matrix's stored entries, zeros included, are the observations.
    alpha : float
    center : bool
        First remove a mean and shrunken row and column offsets, which predictions add back.
    max_rank : int, optional
        A limit on the rank, which otherwise grows as needed.
    tol : float
        Stop once ``gap <= tol * objective``, or the gap is rounding error.
    max_iter : int

    Returns
    -------
    LowRank

    Examples
    --------
    >>> fit = soft_impute([[1, 2], [2, 4], [3, None]], 0.01)
    >>> fit.rank, fit.converged
    (2, True)
    """
    alpha, limits = checks.number(alpha, "alpha"), check_limits(max_rank, tol, max_iter)
    fit = _Imputer(check_observed(M), center, limits).fit(alpha)
    warn_unconverged("soft_impute", not fit.converged, 1, fit.rank >= limits.max_rank)
    return fit


def soft_impute_path(
    M: Any,
    alphas: Any = 20,
    *,
    eps: float = 0.05,
    center: bool = False,
    max_rank: int | None = None,
    tol: float = 1e-6,
    max_iter: int = 100_000,
) -> tuple[LowRank, ...]:
    """`soft_impute` at many penalties, answered in the order given.

    A count spaces them geometrically, from the smallest that gives rank 0 down to `eps` of it.
    """
    grid, limits = check_grid(alphas, eps), check_limits(max_rank, tol, max_iter)
    imputer = _Imputer(check_observed(M), center, limits)
    ordered, places = descending(grid.resolve(imputer.alpha_max))
    fits = [imputer.fit(alpha) for alpha in ordered]
    warn_unconverged(
        "soft_impute_path",
        sum(not fit.converged for fit in fits),
        len(fits),
        fits[-1].rank >= limits.max_rank,
    )
    return tuple(fits[place] for place in places)


class _Validator:
    """Fits a fold's training entries at one penalty after another, and scores the others."""

    def __init__(self, observed: Observed, fold: Fold, center: bool, limits: Limits) -> None:
        self.observed = observed
        self.fold = fold
        self.center = center
        self.limits = limits
        self.paused: tuple[float, Floats, Floats, Floats] | None = None

    def scores(self, alphas: Floats, stop: StopFlag) -> Iterator[tuple[float, bool]]:
        """Each mean squared error, and whether its fit converged. A later call resumes."""
        test = self.observed.subset(self.fold.test)
        trains = self.fold.train_weights(np.ones(self.observed.values.size)) > 0
        # Only the factors are kept between calls, so that idle folds hold no copy of the data.
        imputer = _Imputer(self.observed.subset(trains), self.center, self.limits, stop)
        state = imputer.state
        if self.paused:
            imputer.reached, state.U, state.s, state.V = self.paused
        for alpha in alphas:
            if stop[0]:
                return
            fit = imputer.fit(alpha)
            errors = fit.predict(test.rows, test.columns) - test.values
            yield float(np.mean(errors**2)), fit.converged
        if not stop[0]:  # a call that was stopped may be repeated
            self.paused = imputer.reached, state.U, state.s, state.V


def _useful_range(
    observed: Observed, fold: Fold, top: float, center: bool, limits: Limits
) -> float:
    """The share of `top` at which a rough path on one fold has stopped improving."""
    shares = 0.6 ** np.arange(1, 19)
    rough = _Validator(observed, fold, center, limits._replace(tol=max(limits.tol, 1e-2)))
    last = math.inf
    for share, (score, _) in zip(shares, rough.scores(top * shares, NEVER_STOP), strict=True):
        if score > last * (1 - 1e-4) and share < 0.3:
            return float(0.8 * share)
        last = score
    return float(shares[-1])


def soft_impute_cv(
    M: Any,
    alphas: Any = 15,
    *,
    cv: Any = 5,
    seed: int | None = 0,
    workers: int | None = None,
    eps: float | None = None,
    center: bool = False,
    max_rank: int | None = None,
    tol: float = 1e-6,
    max_iter: int = 100_000,
) -> Selection[LowRank]:
    """Choose the penalty of `soft_impute` by the mean squared error on held-out entries.

    `cv` divides the observed entries, taken row by row, as `lasso_cv`'s divides rows. By default a
    count of `alphas` ends a little past the best penalty of a rough search on the first fold, and
    the grid grows while the score still falls at its end. Folds are solved to 1000 times `tol`,
    and the refit to `tol`.
    """
    observed, limits, threads = (
        check_observed(M),
        check_limits(max_rank, tol, max_iter),
        checks.worker_count(workers),
    )
    grid, folds = (
        check_grid(alphas, 1.0 if eps is None else eps),
        make_folds(cv, np.ones(observed.values.size), seed),
    )
    # The gap is of first order in the error, so scores settle long before it does.
    scoring = limits._replace(tol=min(1000 * limits.tol, max(limits.tol, 1e-2)))
    with one_blas_thread():
        whole = _Imputer(observed, center, limits)
        top = whole.alpha_max() if grid.relative else 1.0
        if grid.relative and eps is None:
            grid = check_grid(alphas, _useful_range(observed, folds[0], top, center, limits))
        validators = [_Validator(observed, fold, center, scoring) for fold in folds]

        def validate(ordered: Floats) -> Floats:
            """A score and a flag for convergence, by fold and penalty."""
            return np.array(
                parallel_map(
                    lambda one, stop: list(one.scores(ordered, stop)), validators, threads, True
                )
            )

        penalties = top * grid.values
        ordered, places = descending(penalties)
        outcomes = validate(ordered)
        if grid.relative and eps is None and penalties.size > 1:
            ratio = min(max(grid.values[1], 0.3), 0.8)
            while (
                is_still_falling(penalties, outcomes[:, :, 0].mean(axis=0))
                and penalties[-1] * ratio >= _SMALLEST_SHARE * top
            ):
                penalties = np.append(penalties, penalties[-1] * ratio)
                outcomes = np.hstack([outcomes, validate(penalties[-1:])])
            places = np.arange(penalties.size)
        scores = outcomes[:, places, 0]
        best = whole.fit(penalties[best_index(penalties, scores)])
    missed = int((outcomes[:, :, 1] == 0).sum()) + (not best.converged)
    warn_unconverged("soft_impute_cv", missed, scores.size + 1, max_rank is not None)
    return select(penalties, scores, best)
