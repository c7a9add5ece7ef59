"""What the estimators share."""

import numbers
import sys
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, check_scalar, validate_data

from fastsolve.arrays import Floats

# The solvers convert other types and formats themselves, and keep the memory order.
ANY_STORAGE: dict[str, Any] = {"accept_sparse": ("csc", "csr", "coo"), "dtype": "numeric"}


def keep(estimator: Any, arguments: dict[str, Any]) -> None:
    """Store a constructor's arguments, given its ``locals()``."""
    vars(estimator).update(
        {name: value for name, value in arguments.items() if name not in ("self", "__class__")}
    )


def kept_sparse(X: Any) -> Any:
    """scikit-learn's checks would make a pandas frame dense unless all its columns are sparse."""
    pandas = sys.modules.get("pandas")  # whoever holds a frame has imported it
    if pandas is None or not isinstance(X, pandas.DataFrame):
        return X
    dense = [name for name, kind in X.dtypes.items() if not isinstance(kind, pandas.SparseDtype)]
    zero_filled = all(getattr(kind, "fill_value", 0) == 0 for kind in X.dtypes)
    if 0 < len(dense) < X.shape[1] and zero_filled:
        return X.astype(dict.fromkeys(dense, pandas.SparseDtype(np.float64, 0.0)))
    return X


def row_weights(sample_weight: Any) -> Any:
    """A plain array, since scikit-learn pairs rows by position. One number changes nothing."""
    if sample_weight is None or np.isscalar(sample_weight):
        return None
    return np.asanyarray(sample_weight)


def check_alphas(alphas: Any, allow_zero: bool) -> Floats:
    """A list of penalties in descending order, checked with scikit-learn's messages."""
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
        X = validate_data(self, kept_sparse(X), reset=False, **ANY_STORAGE)
        return X @ self.coef_.T + self.intercept_

    def _start(self, shape: tuple[int, ...]) -> Any:
        """The last coefficients, for a warm start."""
        warm = self.warm_start and hasattr(self, "coef_") and np.size(self.coef_) == np.prod(shape)
        return np.reshape(self.coef_, shape) if warm else None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
