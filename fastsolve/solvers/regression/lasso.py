"""The LASSO and the elastic net, at one penalty, along a path, and cross-validated."""

from typing import Any, Unpack

from fastsolve.results import warn_unconverged
from fastsolve.solvers.cross_validation import Selection
from fastsolve.solvers.fits import Fit, Path
from fastsolve.solvers.regression.drivers import run_cv, run_fit, run_path
from fastsolve.solvers.regression.families.gaussian import GAUSSIAN
from fastsolve.solvers.regression.options import CvOptions, Options, PathOptions, shows_options


@shows_options
def lasso(X: Any, y: Any, alpha: float, **options: Unpack[Options]) -> Fit:
    """Fit a LASSO or an elastic net, with a duality gap as its certificate.

    Minimises ``(1/2n)‖y − Xw − b‖² + alpha·Σ vⱼ(r·|wⱼ| + (1 − r)/2·wⱼ²)``.

    Parameters
    ----------
    X : (n, p) array, DataFrame or SciPy sparse matrix
    y : (n,) array
    alpha : float
        The penalty; 0 gives least squares.
    {options}

    Returns
    -------
    Fit

    Examples
    --------
    >>> fit = lasso([[-1], [0], [1]], [-1, 0, 1], 0.5)
    >>> fit.coef.round(6), fit.converged
    (array([0.25]), True)
    """
    fit, missed, total = run_fit("lasso", GAUSSIAN, X, y, alpha, options)
    warn_unconverged("lasso", missed, total)
    return fit


@shows_options
def lasso_path(X: Any, y: Any, alphas: Any = 100, **options: Unpack[PathOptions]) -> Path:
    """Fit `lasso` at many penalties, each with its own certificate.

    Parameters
    ----------
    X, y
        As for `lasso`.
    alphas : int or (m,) array
        The penalties, answered in the order given. A count spaces them evenly in logarithm, down
        from the smallest penalty that zeroes every penalised coefficient.
    {options}

    Returns
    -------
    Path

    Examples
    --------
    >>> lasso_path([[-1], [0], [1]], [-1, 0, 1], [0.5, 1.0, 0.0]).coefs.round(6).ravel()
    array([0.25, 0.  , 1.  ])
    """
    path, missed, total = run_path("lasso_path", GAUSSIAN, X, y, alphas, options)
    warn_unconverged("lasso_path", missed, total)
    return path


@shows_options
def lasso_cv(X: Any, y: Any, alphas: Any = 100, **options: Unpack[CvOptions]) -> Selection[Fit]:
    """Choose the penalty of `lasso` by held-out mean squared error.

    Each fold is centred and standardised by its training rows alone.

    Parameters
    ----------
    X, y, alphas
        As for `lasso_path`.
    {options}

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
    chosen, missed, total = run_cv("lasso_cv", GAUSSIAN, X, y, alphas, options)
    warn_unconverged("lasso_cv", missed, total)
    return chosen
