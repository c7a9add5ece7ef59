"""Missing values filled by matrix completion."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fastsolve.estimators.base import keep, validated
from fastsolve.estimators.convergence import warn_at_users_line, warns_once
from fastsolve.inputs import checks
from fastsolve.linalg.rounding import CONSTANT
from fastsolve.solvers.completion.soft_impute import soft_impute, soft_impute_cv

_FOLDS = 5
_FALLBACK_ALPHA = 1.0  # for data with fewer observations than folds


class SoftImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Replace NaN with the predictions of `fastsolve.soft_impute`.

    With no `alpha`, it is chosen by cross-validation. Each column's mean is removed first, and with
    `standardize` its standard deviation too. Rows are transformed independently of one another.

    A column with no observation in `fit` is dropped, with a warning that names it. With
    `keep_empty_features` it stays, and its gaps are filled with 0.
    """

    def __init__(
        self,
        alpha: float | None = None,
        *,
        standardize: bool = True,
        max_rank: int | None = None,
        tol: float = 1e-4,
        max_iter: int = 100_000,
        keep_empty_features: bool = False,
    ) -> None:
        keep(self, locals())

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An imputer pickled by version 0.1.0 kept every column, and later steps rely on that."""
        super().__setstate__({"keep_empty_features": True} | state)

    @warns_once
    def fit(self, X: Any, y: Any = None) -> Self:
        checks.flag(self.keep_empty_features, "keep_empty_features")
        X = validated(self, X, dtype=np.float64, ensure_all_finite="allow-nan")
        X = np.ma.masked_invalid(X)
        means = X.mean(axis=0)
        deviations = X.std(axis=0)
        varies = (deviations > CONSTANT * abs(means)).filled(False)
        self.mean_ = means.filled(0.0)
        self.scale_ = np.where(varies & self.standardize, deviations.filled(1.0), 1.0)

        M = (X - self.mean_) / self.scale_
        limits: dict[str, Any] = {
            "max_rank": self.max_rank,
            "tol": self.tol,
            "max_iter": self.max_iter,
        }
        if self.alpha is None and X.count() >= _FOLDS:
            self.low_rank_ = soft_impute_cv(M, cv=_FOLDS, **limits).best
        else:
            alpha = _FALLBACK_ALPHA if self.alpha is None else self.alpha
            self.low_rank_ = soft_impute(M, alpha, **limits)
        self.alpha_ = self.low_rank_.alpha
        self.n_iter_ = max(self.low_rank_.n_iter, 1)  # scikit-learn expects at least 1
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        X = validated(
            self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan", copy=True
        )
        is_gap = np.isnan(X)
        rows = np.flatnonzero(is_gap.any(axis=1))
        if rows.size:
            filled = self.low_rank_.fold_in((X[rows] - self.mean_) / self.scale_).to_dense()
            X[rows] = np.where(is_gap[rows], filled * self.scale_ + self.mean_, X[rows])
        dropped = self._dropped()
        if dropped.size == 0:
            return X
        names = self.feature_names_in_[dropped] if hasattr(self, "feature_names_in_") else dropped
        warn_at_users_line(
            f"Skipping features without any observed values: {names}. Set "
            "keep_empty_features=True to fill them with 0.",
            UserWarning,
        )
        return np.delete(X, dropped, axis=1)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the columns that `transform` returns."""
        return np.delete(super().get_feature_names_out(input_features), self._dropped())

    def _dropped(self) -> Any:
        return np.array([] if self.keep_empty_features else self.low_rank_.empty_columns, int)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
