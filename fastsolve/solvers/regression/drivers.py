"""Fit any `Family` at one penalty, along a path, or by cross-validation.

Each driver checks its arguments (data.py), chooses a method (choice.py), solves and certifies
(methods.py), and builds the result (output.py).

A public function calls ``run_*`` and then `warn_unconverged` itself, as `fit` does, because that
warning points at the line from which its caller was called.
"""

from collections.abc import Mapping
from typing import Any, Unpack

from fastsolve.results import warn_unconverged
from fastsolve.solvers.cross_validation import Selection, check_fold_labels
from fastsolve.solvers.fits import Fit, Path
from fastsolve.solvers.grids import check_grid
from fastsolve.solvers.regression.cross_validation import cross_validate
from fastsolve.solvers.regression.data import check_arguments, effort_of
from fastsolve.solvers.regression.families.family import Family
from fastsolve.solvers.regression.methods import fit_grid, fit_one
from fastsolve.solvers.regression.options import CvOptions, Options, PathOptions


def run_fit(
    caller: str, family: Family, X: Any, y: Any, alpha: Any, given: Mapping[str, Any]
) -> tuple[Fit, int, int]:
    """Return the result, how many fits did not converge, and how many there were."""
    regression, options = check_arguments(caller, family, X, y, Options, given)
    result = fit_one(regression, alpha, effort_of(options))
    return result, not result.converged, 1


def run_path(
    caller: str, family: Family, X: Any, y: Any, alphas: Any, given: Mapping[str, Any]
) -> tuple[Path, int, int]:
    """`run_fit` for a path."""
    regression, options = check_arguments(caller, family, X, y, PathOptions, given)
    path = fit_grid(regression, check_grid(alphas, options["eps"]), effort_of(options))
    return path, int((~path.converged).sum()), len(path)


def run_cv(
    caller: str, family: Family, X: Any, y: Any, alphas: Any, given: Mapping[str, Any]
) -> tuple[Selection[Fit], int, int]:
    """`run_fit` for a cross-validation."""
    regression, options = check_arguments(caller, family, X, y, CvOptions, given)
    check_fold_labels(options["cv"], X, y)
    return cross_validate(regression, alphas, options)


def fit(family: Family, X: Any, y: Any, alpha: float, **options: Unpack[Options]) -> Fit:
    """`lasso` for any family."""
    result, missed, total = run_fit("fit", family, X, y, alpha, options)
    warn_unconverged("fit", missed, total)
    return result


def fit_path(
    family: Family, X: Any, y: Any, alphas: Any = 100, **options: Unpack[PathOptions]
) -> Path:
    """`lasso_path` for any family."""
    path, missed, total = run_path("fit_path", family, X, y, alphas, options)
    warn_unconverged("fit_path", missed, total)
    return path


def fit_cv(
    family: Family, X: Any, y: Any, alphas: Any = 100, **options: Unpack[CvOptions]
) -> Selection[Fit]:
    """`lasso_cv` for any family."""
    chosen, missed, total = run_cv("fit_cv", family, X, y, alphas, options)
    warn_unconverged("fit_cv", missed, total)
    return chosen
