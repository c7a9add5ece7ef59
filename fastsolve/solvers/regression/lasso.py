"""The LASSO and the elastic net, at one penalty, along a path, and cross-validated."""

from typing import Any

from fastsolve.results import warn_unconverged
from fastsolve.solvers.cross_validation import Selection, check_fold_labels
from fastsolve.solvers.fits import Fit, Path
from fastsolve.solvers.grids import check_grid
from fastsolve.solvers.regression.cross_validation import cross_validate
from fastsolve.solvers.regression.data import check_regression
from fastsolve.solvers.regression.methods import fit_one, fit_path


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
    fit = fit_one(regression, alpha, regression.check_effort(init, tol, max_iter))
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
    effort = regression.check_effort(init, tol, max_iter)
    path = fit_path(regression, check_grid(alphas, eps), effort)
    warn_unconverged("lasso_path", int((~path.converged).sum()), len(path))
    return path


def lasso_cv(
    X: Any,
    y: Any,
    alphas: Any = 100,
    *,
    cv: Any = 5,
    seed: int | None = 0,
    workers: int | None = None,
    eps: float | None = None,
    l1_ratio: float = 1.0,
    penalty_weight: Any = None,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    positive: bool = False,
    init: Any = None,
    tol: float = 1e-6,
    max_iter: int = 100_000,
) -> Selection[Fit]:
    """Choose the penalty of `lasso` by held-out mean squared error.

    Each fold is centred and standardised by its training rows alone.

    Parameters
    ----------
    cv : int, (n,) array of labels, (train, test) index pairs, or a scikit-learn splitter
        A count gives shuffled folds.
    seed : int or None
        For that shuffle.
    workers : int, optional
        Threads, one fold each; by default one for each core. It never changes the result.
    eps : float, optional
        With a count, the last penalty as a share of the first. By default the count reaches 0.001,
        and the grid goes on at the same spacing until the score has turned or levelled off.

    The other parameters are those of `lasso_path`.

    Returns
    -------
    Selection

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((80, 10))
    >>> chosen = lasso_cv(X, 3 * X[:, 0] + rng.standard_normal(80))
    >>> chosen.alpha <= chosen.alpha_1se, round(float(chosen.best.coef[0]))
    (True, 3)
    """
    regression = check_regression(
        X, y, sample_weight, l1_ratio, penalty_weight, fit_intercept, standardize, positive
    )
    effort = regression.check_effort(init, tol, max_iter)
    check_fold_labels(cv, X, y)
    chosen, missed, total = cross_validate(regression, alphas, eps, effort, cv, seed, workers)
    warn_unconverged("lasso_cv", missed, total)
    return chosen
