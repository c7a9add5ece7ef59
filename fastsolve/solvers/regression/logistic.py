"""Sparse logistic regression, at one penalty, along a path, and cross-validated."""

from typing import Any

from fastsolve.results import warn_unconverged
from fastsolve.solvers.cross_validation import Selection, check_fold_labels
from fastsolve.solvers.fits import Fit, Path
from fastsolve.solvers.grids import check_grid
from fastsolve.solvers.regression.cross_validation import cross_validate
from fastsolve.solvers.regression.data import check_regression
from fastsolve.solvers.regression.families.binomial import BINOMIAL
from fastsolve.solvers.regression.methods import fit_one, fit_path


def logistic(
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
    """Fit a penalised logistic regression, with a duality gap as its certificate.

    Minimises the mean log-loss plus the penalty of `lasso`, whose options it shares. `y` holds any
    two labels, and the greater is the positive class. ``alpha=0`` is maximum likelihood, which is
    refused if the classes are separable.

    Examples
    --------
    >>> fit = logistic([[-2], [-1], [1], [2]], ["no", "no", "yes", "yes"], 0.1)
    >>> fit.predict([[3]]).tolist(), fit.predict_proba([[0]]).round(6).tolist()
    (['yes'], [[0.5, 0.5]])
    """
    regression = check_regression(
        X,
        y,
        sample_weight,
        l1_ratio,
        penalty_weight,
        fit_intercept,
        standardize,
        positive,
        BINOMIAL,
    )
    fit = fit_one(regression, alpha, regression.check_effort(init, tol, max_iter))
    warn_unconverged("logistic", not fit.converged, 1)
    return fit


def logistic_path(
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
    """Fit `logistic` at many penalties. The parameters are those of `lasso_path`."""
    regression = check_regression(
        X,
        y,
        sample_weight,
        l1_ratio,
        penalty_weight,
        fit_intercept,
        standardize,
        positive,
        BINOMIAL,
    )
    effort = regression.check_effort(init, tol, max_iter)
    path = fit_path(regression, check_grid(alphas, eps), effort)
    warn_unconverged("logistic_path", int((~path.converged).sum()), len(path))
    return path


def logistic_cv(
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
    """Choose the penalty of `logistic` by held-out mean log-loss.

    The parameters are those of `lasso_cv`. A count of folds is stratified by class.
    """
    regression = check_regression(
        X,
        y,
        sample_weight,
        l1_ratio,
        penalty_weight,
        fit_intercept,
        standardize,
        positive,
        BINOMIAL,
    )
    effort = regression.check_effort(init, tol, max_iter)
    check_fold_labels(cv, X, y)
    chosen, missed, total = cross_validate(regression, alphas, eps, effort, cv, seed, workers)
    warn_unconverged("logistic_cv", missed, total)
    return chosen
