"""`soft_impute`, its path and its cross-validation. `penalised.py` has the solver."""

from typing import Any

import numpy as np

from fastsolve.inputs import checks
from fastsolve.parallel import one_blas_thread
from fastsolve.results import warn_unconverged
from fastsolve.solvers.completion.held_out import (
    ROUGH_TOL,
    Validator,
    extend_grid,
    score_folds,
    useful_share,
)
from fastsolve.solvers.completion.limits import check_limits
from fastsolve.solvers.completion.low_rank import LowRank
from fastsolve.solvers.completion.observed import check_observed
from fastsolve.solvers.completion.penalised import PathSolver
from fastsolve.solvers.cross_validation import Selection, best_index, make_folds, select
from fastsolve.solvers.grids import check_grid, descending

# The gap is of first order in the error, so scores settle long before it does.
_FOLD_TOL_FACTOR = 1000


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
    alpha = checks.number(alpha, "alpha")
    limits = check_limits(max_rank, tol, max_iter)
    fit = PathSolver(check_observed(M), center, limits).fit(alpha)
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
    grid = check_grid(alphas, eps)
    limits = check_limits(max_rank, tol, max_iter)
    solver = PathSolver(check_observed(M), center, limits)
    ordered, places = descending(grid.resolve(solver.alpha_max))
    fits = [solver.fit(alpha) for alpha in ordered]
    unconverged = sum(not fit.converged for fit in fits)
    warn_unconverged("soft_impute_path", unconverged, len(fits), fits[-1].rank >= limits.max_rank)
    return tuple(fits[place] for place in places)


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
    observed = check_observed(M)
    limits = check_limits(max_rank, tol, max_iter)
    threads = checks.worker_count(workers)
    grid = check_grid(alphas, 1.0 if eps is None else eps)
    folds = make_folds(cv, np.ones(observed.values.size), seed)
    is_automatic = grid.relative and eps is None
    fold_tol = min(_FOLD_TOL_FACTOR * limits.tol, max(limits.tol, ROUGH_TOL))
    fold_limits = limits._replace(tol=fold_tol)
    validators = [Validator(observed, fold, center, fold_limits) for fold in folds]

    with one_blas_thread():
        whole = PathSolver(observed, center, limits)
        top = whole.alpha_max() if grid.relative else 1.0
        if is_automatic:
            grid = check_grid(alphas, useful_share(observed, folds[0], top, center, limits))
        penalties = top * grid.values
        ordered, places = descending(penalties)
        scores = score_folds(validators, ordered, threads)
        scores = scores._replace(errors=scores.errors[:, places])
        if is_automatic and penalties.size > 1:
            penalties, scores = extend_grid(validators, penalties, scores, threads)
        best = whole.fit(penalties[best_index(penalties, scores.errors)])
    unconverged = scores.unconverged + (not best.converged)
    warn_unconverged("soft_impute_cv", unconverged, scores.errors.size + 1, max_rank is not None)
    return select(penalties, scores.errors, best)
