"""What the estimators share."""

import numbers
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import (
    check_array,
    check_is_fitted,
    check_scalar,
    check_X_y,
    validate_data,
)

from fastsolve.arrays import Floats
from fastsolve.inputs import checks, tables

# The solvers convert other types and formats themselves, and keep the memory order.
ANY_STORAGE: dict[str, Any] = {"accept_sparse": ("csc", "csr", "coo"), "dtype": "numeric"}
_NO_TARGET = "no_validation"  # scikit-learn's word for it


def keep(estimator: Any, arguments: dict[str, Any]) -> None:
    """Store a constructor's arguments, given its ``locals()``."""
    vars(estimator).update(
        {name: value for name, value in arguments.items() if name not in ("self", "__class__")}
    )


def numbers_of(value: Any, name: str, stays_sparse: bool = False, has_gaps: bool = False) -> Any:
    """A table's numbers, read and refused as the solvers would. Other values pass through."""
    found = tables.values(value, name, implied=0.0 if stays_sparse else None)
    if found is not value and (names := tables.column_names(value)):
        known = np.where(np.isnan(found), 0.0, found) if has_gaps else found
        checks.require_finite_matrix(known, name, names)
    return found


def validated(
    estimator: Any, X: Any, y: Any = _NO_TARGET, *, reset: bool = True, **options: Any
) -> Any:
    """scikit-learn's `validate_data`, but with tables read as the solvers read them.

    scikit-learn would take categories and dates as numbers, and make a sparse frame dense.
    """
    y = numbers_of(y, "y") if options.get("y_numeric") else tables.without_index(y)
    names = tables.column_names(X)
    if names is None:
        return validate_data(estimator, X, y, reset=reset, **options)
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"X has more than one column {repeated!r}")
    validate_data(estimator, tables.without_index(X), y, reset=reset, skip_check_array=True)
    has_gaps = options.get("ensure_all_finite") == "allow-nan"
    X = numbers_of(X, "X", "accept_sparse" in options, has_gaps)
    if y is _NO_TARGET:
        return check_array(X, input_name="X", estimator=estimator, **options)
    return check_X_y(X, y, estimator=estimator, **options)


def row_weights(sample_weight: Any) -> Any:
    """A plain array, since scikit-learn pairs rows by position. One number changes nothing."""
    if sample_weight is None or np.isscalar(sample_weight):
        return None
    return np.asanyarray(numbers_of(sample_weight, "sample_weight"))


def check_alphas(alphas: Any, allow_zero: bool) -> Floats:
    """A list of penalties in descending order, checked with scikit-learn's messages."""
    alphas = tables.entries(alphas)
    if not np.iterable(alphas):
        raise TypeError(f"alphas must be a count or a list of penalties, not {alphas!r}")
    bounds = "left" if allow_zero else "neither"
    for index, alpha in enumerate(alphas):
        check_scalar(
            alpha, f"alphas[{index}]", numbers.Real, min_val=0.0, include_boundaries=bounds
        )
    return np.sort(np.asarray(alphas, dtype=np.float64))[::-1]


class LinearModel(BaseEstimator):
    coef_: Any
    intercept_: Any

    def _scores(self, X: Any) -> Any:
        check_is_fitted(self)
        X = validated(self, X, reset=False, **ANY_STORAGE)
        return X @ self.coef_.T + self.intercept_

    def _start(self, shape: tuple[int, ...]) -> Any:
        """The last coefficients, for a warm start."""
        warm = self.warm_start and hasattr(self, "coef_") and np.size(self.coef_) == np.prod(shape)
        return np.reshape(self.coef_, shape) if warm else None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
