"""What the estimators share."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

# The solvers convert other types and formats themselves, and keep the memory order.
ANY_STORAGE: dict[str, Any] = {"accept_sparse": ("csc", "csr", "coo"), "dtype": "numeric"}


def keep(estimator: Any, arguments: dict[str, Any]) -> None:
    """Store a constructor's arguments, given its ``locals()``."""
    vars(estimator).update(
        {name: value for name, value in arguments.items() if name not in ("self", "__class__")}
    )


def row_weights(sample_weight: Any) -> Any:
    """scikit-learn also takes one number, which changes nothing."""
    return None if np.isscalar(sample_weight) else sample_weight


class LinearModel(BaseEstimator):
    coef_: Any
    intercept_: Any

    def _scores(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **ANY_STORAGE) @ self.coef_.T + self.intercept_

    def _start(self, shape: tuple[int, ...]) -> Any:
        """The last coefficients, for a warm start."""
        warm = self.warm_start and hasattr(self, "coef_") and np.size(self.coef_) == np.prod(shape)
        return np.reshape(self.coef_, shape) if warm else None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
