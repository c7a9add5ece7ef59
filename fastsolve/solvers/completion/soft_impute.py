"""Completion of noisy entries, with a nuclear-norm penalty."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastsolve import checks
from fastsolve.arrays import Floats, StopFlag
from fastsolve.parallel import NEVER_STOP, one_blas_thread, parallel_map
from fastsolve.results import warn_unconverged
from fastsolve.solvers.completion.factorisation import Factorisation, Review
from fastsolve.solvers.completion.low_rank import LowRank, as_low_rank
from fastsolve.solvers.completion.observed import Observed, Sampling, check_observed
from fastsolve.solvers.completion.offsets import fit_offsets
from fastsolve.solvers.completion.spectrum import spectral_norm
from fastsolve.solvers.cross_validation import Fold, Selection, best_index, make_folds, select
from fastsolve.solvers.grids import check_grid, descending

_ROUNDING = 1e-14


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

    def alpha_max(self) -> float:
        return self.sampling.scale * spectral_norm(self.sampling, 1e-12) or 1.0

    def fit(self, penalty: float) -> LowRank:
        state, target, scale = self.state, self.sampling.values, self.sampling.scale
        alpha, floor = min(penalty / scale, 1e100), _ROUNDING * float(np.linalg.norm(target))

        def certificate(review: Review, rest: float) -> tuple[float, float, float]:
            """The objective, the gap at the residual shrunk to norm alpha, and the gap allowed."""
            square, bound = float(review.residual @ review.residual), review.norm_bound(rest)
            kept, objective = (
                min(alpha / bound, 1.0) if bound else 1.0,
                square / 2 + alpha * review.nuclear,
            )
            gap = abs((1 - kept) ** 2 * square / 2 + alpha * review.nuclear - kept * review.overlap)
            allowed = (
                self.limits.tol * objective + floor * (math.sqrt(square) + 100 * floor) + 1e-300
            )
            return objective, min(gap, objective), allowed

        def shortfall(review: Review, rest: float) -> float:
            _, gap, allowed = certificate(review, rest)
            return gap / allowed

        state.iterations = 0
        objective, gap, allowed = certificate(
            *state.solve(target, alpha, shortfall, self.limits.max_iter)
        )
        figures = objective * scale**2, gap * scale**2, state.iterations, gap <= allowed
        return as_low_rank(
            self.sampling, (state.U, state.s, state.V), figures, float(penalty), self.offsets
        )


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


def _scores(
    observed: Observed, fold: Fold, alphas: Floats, center: bool, limits: Limits, stop: StopFlag
) -> Iterator[tuple[float, bool]]:
    test, training = (
        observed.subset(fold.test),
        observed.subset(fold.train_weights(np.ones(observed.values.size)) > 0),
    )
    imputer = _Imputer(training, center, limits, stop)
    for alpha in alphas:
        if stop[0]:
            return
        fit = imputer.fit(alpha)
        yield (
            float(np.mean((fit.predict(test.rows, test.columns) - test.values) ** 2)),
            fit.converged,
        )


def _useful_range(
    observed: Observed, fold: Fold, top: float, center: bool, limits: Limits
) -> float:
    """The share of `top` at which a rough path on one fold has stopped improving."""
    shares, last = 0.6 ** np.arange(1, 19), math.inf
    rough = limits._replace(tol=max(limits.tol, 1e-2))
    for share, (score, _) in zip(
        shares, _scores(observed, fold, top * shares, center, rough, NEVER_STOP), strict=False
    ):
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
    count of `alphas` ends a little past the best penalty of a rough search on the first fold.
    Folds are solved to 1000 times `tol`, and the refit to `tol`.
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
        ordered, places = descending(penalties := top * grid.values)
        outcomes = np.array(
            parallel_map(
                lambda fold, stop: list(_scores(observed, fold, ordered, center, scoring, stop)),
                folds,
                threads,
                True,
            )
        )
        scores = outcomes[:, places, 0]
        best = whole.fit(penalties[best_index(penalties, scores)])
    missed = int((outcomes[:, :, 1] == 0).sum()) + (not best.converged)
    warn_unconverged("soft_impute_cv", missed, scores.size + 1, max_rank is not None)
    return select(penalties, scores, best)
