"""The estimators' warning: one for each fit, at the user's line, under both libraries' filters."""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sklearn import exceptions

from fastsolve import results

Function = TypeVar("Function", bound=Callable[..., Any])

# Pipelines and searches put these between the user's line and an estimator.
_LIBRARIES = ("fastsolve", "sklearn", "joblib")


class ConvergenceWarning(results.ConvergenceWarning, exceptions.ConvergenceWarning):
    """An estimator's fit ended before its duality gap met the tolerance."""


def warn_at_users_line(message: str, category: type[Warning]) -> None:
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def warns_once(fit: Function) -> Function:
    """Merge the warnings of all the solvers that `fit` calls."""

    @functools.wraps(fit)
    def wrapper(*args: Any, **keywords: Any) -> Any:
        with results.collect_outcomes() as outcomes:
            fitted = fit(*args, **keywords)
        if any(outcome.missed for outcome in outcomes):
            warn_at_users_line(_message(outcomes), ConvergenceWarning)
        return fitted

    return cast(Function, wrapper)


def _message(outcomes: list[results.Outcome]) -> str:
    """It opens as scikit-learn's does, since programs filter by those words too."""
    missed = sum(outcome.missed for outcome in outcomes)
    total = sum(outcome.total for outcome in outcomes)
    share = f" in {missed} of {total} fits" if total > 1 else ""
    if any(outcome.missed and outcome.rank_binds for outcome in outcomes):
        advice = "max_rank may be too low"
    else:
        advice = "You might want to increase the number of iterations (max_iter), or loosen tol"
    return (
        f"Objective did not converge. {advice}. fastsolve did not reach its tolerance{share}, "
        "and kept the best point found."
    )
