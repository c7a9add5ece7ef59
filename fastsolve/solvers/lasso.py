"""The LASSO and the elastic net, at one penalty and along a path."""

from typing import Any

import numpy as np

from fastsolve import checks
from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.kernels.lasso.solutions import Solutions
from fastsolve.parallel import default_workers, parallel_map
from fastsolve.results import warn_unconverged
from fastsolve.solvers.fits import Fit, Path
from fastsolve.solvers.penalties import Grid, check_grid, descending
from fastsolve.solvers.regression import (
    BRIEF,
    as_fit,
    as_path,
    check_effort,
    check_regression,
    coefficients,
)
from fastsolve.solvers.routes import route


def lasso(
    X: Any,
    y: Any,
    alpha: float,
    *,
    l1_ratio: float = 1.0,
    penalty_weight: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    positive: bool = False,
    init: Any = None,
    tol: float = 1e-6,
    max_iter: int = 100_000,
) -> Fit:
    """Fit a LASSO or an elastic net, with a duality gap as its certificate.

    Minimises ``(1/2n)‖y − Xw − b‖² + alpha·Σ vⱼ(r·|wⱼ| + (1 − r)/2·wⱼ²)``.

    Parameters
    ----------
    X : (n, p) array, DataFrame or SciPy sparse matrix
    y : (n,) array
    alpha : float
        The penalty; 0 gives least squares.
    l1_ratio : float
        r, from 0 (ridge) to 1 (LASSO).
    penalty_weight : (p,) array, optional
        v. A weight of 0 frees a column, and inf excludes it.
    sample_weight : (n,) array, optional
        Makes the loss a weighted mean, so that whole numbers act as repeated rows.
    fit_intercept : bool
        Whether to fit b, which is never penalised.
    standardize : bool
        Penalise as if each column were divided by its weighted standard deviation. `coef` and
        `init` stay in the data's units; `objective` and `gap` are the standardised problem's.
    positive : bool
        Keep every coefficient at or above zero.
    init : (p,) array, optional
        Coefficients to start from.
    tol : float
        Stop once ``gap <= tol * objective``, or the gap is rounding error.
    max_iter : int
        The most iterations for one penalty.

    Returns
    -------
    Fit

    Examples
    --------
    >>> fit = lasso([[-1], [0], [1]], [-1, 0, 1], 0.5)
    >>> fit.coef.round(6), fit.converged
    (array([0.25]), True)
    """
    regression = check_regression(
        X, y, sample_weight, l1_ratio, penalty_weight, fit_intercept, standardize, positive
    )
    design = regression.design
    effort = check_effort(design.n_columns, init, tol, max_iter)

    def solve(grid: Grid, stop: StopFlag) -> Solutions:
        return route(regression, grid, default_workers(), stop).solve(grid.values, effort, stop)

    grid = Grid(np.array((checks.number(alpha, "alpha"),)))
    [solutions] = parallel_map(solve, [grid], 1, design.values.size <= BRIEF)
    fit = as_fit(solutions, design.n_columns, checks.column_names(X))
    warn_unconverged("lasso", not fit.converged, 1)
    return fit


def lasso_path(
    X: Any,
    y: Any,
    alphas: Any = 100,
    *,
    eps: float = 1e-3,
    l1_ratio: float = 1.0,
    penalty_weight: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    positive: bool = False,
    init: Any = None,
    tol: float = 1e-6,
    max_iter: int = 100_000,
) -> Path:
    """Fit `lasso` at many penalties, each with its own certificate.

    Parameters
    ----------
    alphas : int or (m,) array
        The penalties, answered in the order given. A count spaces them evenly in logarithm, down
        from the smallest penalty that zeroes every penalised coefficient.
    eps : float
        With a count, the last penalty as a share of the first.

    The other parameters are those of `lasso`; `init` starts the largest penalty.

    Returns
    -------
    Path

    Examples
    --------
    >>> lasso_path([[-1], [0], [1]], [-1, 0, 1], [0.5, 1.0, 0.0]).coefs.round(6).ravel()
    array([0.25, 0.  , 1.  ])
    """
    regression = check_regression(
        X, y, sample_weight, l1_ratio, penalty_weight, fit_intercept, standardize, positive
    )
    design, grid = regression.design, check_grid(alphas, eps)
    effort = check_effort(design.n_columns, init, tol, max_iter)

    def solve(grid: Grid, stop: StopFlag) -> tuple[Floats, Ints, Solutions]:
        ready = route(regression, grid, default_workers(), stop)
        penalties = grid.resolve(lambda: ready.alpha_max(effort, stop))
        ordered, places = descending(penalties)
        return penalties, places, ready.solve(ordered, effort, stop)

    brief = design.values.size * (1 + grid.values.size // 100) <= BRIEF
    [(penalties, places, solutions)] = parallel_map(solve, [grid], 1, brief)
    coefs = coefficients(solutions, design.n_columns)
    if (np.diff(places) < 0).any():
        coefs = coefs[places]
    path = as_path(penalties, coefs, solutions.report[places], checks.column_names(X))
    warn_unconverged("lasso_path", int((~path.converged).sum()), len(path))
    return path
