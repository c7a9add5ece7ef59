"""Sparse logistic regression, at one penalty, along a path, and cross-validated."""

from typing import Any, Unpack

from fastsolve.results import warn_unconverged
from fastsolve.solvers.cross_validation import Selection
from fastsolve.solvers.fits import Fit, Path
from fastsolve.solvers.regression.drivers import run_cv, run_fit, run_path
from fastsolve.solvers.regression.families.binomial import BINOMIAL
from fastsolve.solvers.regression.options import CvOptions, Options, PathOptions, shows_options


@shows_options
def logistic(X: Any, y: Any, alpha: float, **options: Unpack[Options]) -> Fit:
    """Fit a penalised logistic regression, with a duality gap as its certificate.

    Minimises the mean log-loss of the scores Xw + b, plus the penalty of `lasso`.

    Parameters
    ----------
    X : (n, p) array, DataFrame or SciPy sparse matrix
    y : (n,) array
        Any two labels. The greater is the positive class.
    alpha : float
        The penalty; 0 gives maximum likelihood, which is refused if the classes are separable.
    {options}

    Returns
    -------
    Fit

    Examples
    --------
    >>> fit = logistic([[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"], 0.1)
    >>> fit.predict([[3]]).tolist(), fit.predict_proba([[0]]).round(6).tolist()
    (['yes'], [[0.5, 0.5]])
    """
    fit, missed, total = run_fit("logistic", BINOMIAL, X, y, alpha, options)
    warn_unconverged("logistic", missed, total)
    return fit


@shows_options
def logistic_path(X: Any, y: Any, alphas: Any = 100, **options: Unpack[PathOptions]) -> Path:
    """Fit `logistic` at many penalties, each with its own certificate.

    Parameters
    ----------
    X, y
        As for `logistic`.
    alphas : int or (m,) array
        As for `lasso_path`.
    {options}

    Returns
    -------
    Path
    """
    path, missed, total = run_path("logistic_path", BINOMIAL, X, y, alphas, options)
    warn_unconverged("logistic_path", missed, total)
    return path


@shows_options
def logistic_cv(X: Any, y: Any, alphas: Any = 100, **options: Unpack[CvOptions]) -> Selection[Fit]:
    """Choose the penalty of `logistic` by held-out mean log-loss.

    A count of folds is stratified by class.

    Parameters
    ----------
    X, y, alphas
        As for `logistic_path`.
    {options}

    Returns
    -------
    Selection
    """
    chosen, missed, total = run_cv("logistic_cv", BINOMIAL, X, y, alphas, options)
    warn_unconverged("logistic_cv", missed, total)
    return chosen
