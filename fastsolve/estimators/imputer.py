"""Missing values filled by matrix completion."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fastsolve.estimators.base import keep
from fastsolve.solvers.completion.soft_impute import soft_impute, soft_impute_cv


class SoftImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Replace NaN with the predictions of `fastsolve.soft_impute`.

    With no `alpha`, it is chosen by cross-validation. Each column's mean is removed first, and with
    `standardize` its standard deviation too. Rows are transformed independently of one another.
    """

    def __init__(
        self,
        alpha: float | None = None,
        *,
        standardize: bool = True,
        max_rank: int | None = None,
        tol: float = 1e-4,
        max_iter: int = 100_000,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        X = np.ma.masked_invalid(
            validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan")
        )
        self.mean_, varies = (
            X.mean(axis=0).filled(0.0),
            (X.max(axis=0) > X.min(axis=0)).filled(False),
        )
        self.scale_ = np.where(varies & self.standardize, X.std(axis=0).filled(1.0), 1.0)
        M, options = (
            (X - self.mean_) / self.scale_,
            {name: getattr(self, name) for name in ("max_rank", "tol", "max_iter")},
        )
        if self.alpha is None and X.count() >= 5:
            self.low_rank_ = soft_impute_cv(M, **options).best
        else:
            self.low_rank_ = soft_impute(M, 1.0 if self.alpha is None else self.alpha, **options)
        self.alpha_, self.n_iter_ = self.low_rank_.alpha, max(self.low_rank_.n_iter, 1)
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        X = validate_data(
            self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan", copy=True
        )
        if (rows := np.flatnonzero(np.isnan(X).any(axis=1))).size:
            filled = self.low_rank_.fold_in((X[rows] - self.mean_) / self.scale_).to_dense()
            X[rows] = np.where(np.isnan(X[rows]), filled * self.scale_ + self.mean_, X[rows])
        return X

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
