"""Sparse logistic regression and Fisher's discriminant."""

from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from fastsolve.estimators.base import ANY_STORAGE, LinearModel, keep, row_weights, validated
from fastsolve.estimators.convergence import warns_once
from fastsolve.estimators.discriminant import discriminant
from fastsolve.inputs import checks, tables
from fastsolve.solvers.regression.logistic import logistic
from fastsolve.solvers.regression.options import check_weights


class _Classifier(ClassifierMixin, LinearModel):
    def _codes(self, y: Any, weights: Any) -> Any:
        check_classification_targets(y)
        self.classes_, codes = checks.labels(y, len(y), "row of X", weights, binary=False)
        return codes

    def decision_function(self, X: Any) -> Any:
        scores = self._scores(X)
        return scores.ravel() if scores.shape[1] == 1 else scores

    def _by_class(self, X: Any) -> Any:
        scores = self._scores(X)
        return np.column_stack([np.zeros(len(scores)), scores]) if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Any:
        best = self._by_class(X).argmax(axis=1)
        return self.classes_[best]

    def predict_log_proba(self, X: Any) -> Any:
        return special.log_softmax(self._by_class(X), axis=1)

    def predict_proba(self, X: Any) -> Any:
        return np.exp(self.predict_log_proba(X))


class SparseLogisticRegression(_Classifier):
    """`fastsolve.logistic`; with more than two classes, each against the rest."""

    def __init__(
        self,
        alpha: float = 0.01,
        *,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        positive: bool = False,
        warm_start: bool = False,
        tol: float = 1e-4,
        max_iter: int = 100_000,
    ) -> None:
        keep(self, locals())

    @property
    def penalty(self) -> str:
        """`SelectFromModel` reads this, and keeps every nonzero coefficient of an "l1" model."""
        if self.l1_ratio == 1:
            return "l1"
        return "l2" if self.l1_ratio == 0 else "elasticnet"

    @warns_once
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validated(self, X, y, **ANY_STORAGE)
        codes = self._codes(y, weights := check_weights(row_weights(sample_weight), len(y)))
        weights = weights if weights.size else np.ones(len(y))
        if self.class_weight is not None:
            weights = (
                weights
                * compute_class_weight(
                    self.class_weight, classes=self.classes_, y=y, sample_weight=weights
                )[codes]
            )
        names = "l1_ratio", "fit_intercept", "positive", "tol", "max_iter"
        options: dict[str, Any] = {name: getattr(self, name) for name in names} | {
            "sample_weight": weights
        }
        targets = range(self.classes_.size == 2, self.classes_.size)
        X, starts = checks.matrix(X, "X"), self._start((len(targets), X.shape[1]))
        fits = [
            logistic(
                X, codes == code, self.alpha, init=None if starts is None else starts[k], **options
            )
            for k, code in enumerate(targets)
        ]
        self.coef_, self.intercept_, self.dual_gap_, self.n_iter_ = map(
            np.array,
            zip(
                *((one.coef, one.intercept, one.gap, max(one.n_iter, 1)) for one in fits),
                strict=True,
            ),
        )
        return self

    def predict_log_proba(self, X: Any) -> Any:
        scores = self._by_class(X)
        return special.log_softmax(
            special.log_expit(scores) if scores.shape[1] > 2 else scores, axis=1
        )


class FisherLDA(_Classifier):
    """Linear discriminant analysis, with the rules of `fastsolve.lda_error`.

    Parameters
    ----------
    covariance : {"pooled", "diagonal", "known"} or (d, d) array
        "known" is the identity. A table is matched to the columns of X by name.
    shrinkage : float
        s from 0 to 1: use ``(1 − s)·Σ̂ + s·tr(Σ̂)/d·I``.
    threshold : float or "auto", optional
        Zero the entries of each class mean that are no larger. "auto" is ``√(2·ln d/n)`` standard
        deviations, for a class of n rows.
    priors : array, dict or Series, optional
        The classes' shares of the rows by default. Labels are matched to the classes.
    """

    def __init__(
        self,
        covariance: Any = "pooled",
        *,
        shrinkage: float = 0.0,
        threshold: Any = None,
        priors: Any = None,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any) -> Self:
        names = tables.column_names(X)
        X, y = validated(self, X, y, dtype=np.float64)
        codes = self._codes(y, np.empty(0))
        priors = tables.by_column(
            self.priors, "priors", tuple(self.classes_.tolist()), "y", "class"
        )
        rule = discriminant(
            X, codes, self.covariance, self.shrinkage, self.threshold, priors, names
        )
        self.means_, self.priors_, self.coef_, self.intercept_ = rule
        if self.classes_.size == 2:
            self.coef_, self.intercept_ = np.diff(self.coef_, axis=0), np.diff(self.intercept_)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags
