"""The LASSO and the elastic net."""

import functools
import numbers
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_array

from fastsolve.estimators.base import (
    ANY_STORAGE,
    LinearModel,
    check_alphas,
    keep,
    numbers_of,
    row_weights,
    validated,
)
from fastsolve.estimators.convergence import warns_once
from fastsolve.estimators.splitting import CrossValidated
from fastsolve.inputs import checks, tables
from fastsolve.solvers.regression.batch import lasso_batch
from fastsolve.solvers.regression.lasso import lasso, lasso_cv, lasso_path


class _Regressor(RegressorMixin, LinearModel):
    dual_gap_: Any
    n_iter_: Any

    def _options(self, sample_weight: Any) -> dict[str, Any]:
        return {
            "sample_weight": row_weights(sample_weight),
            "fit_intercept": self.fit_intercept,
            "positive": self.positive,
            "tol": self.tol,
            "max_iter": self.max_iter,
        }

    def predict(self, X: Any) -> Any:
        return self._scores(X)

    @staticmethod
    @warns_once
    def path(
        X: Any,
        y: Any,
        *,
        l1_ratio: float = 0.5,
        eps: float = 1e-3,
        alphas: Any = None,
        coef_init: Any = None,
        return_n_iter: bool = False,
        positive: bool = False,
        tol: float = 1e-4,
        max_iter: int = 100_000,
        **others: Any,
    ) -> tuple[Any, ...]:
        """As scikit-learn's `enet_path` for one target: no intercept, and `alphas` descending."""
        grid = others.get("n_alphas", 100) if alphas is None else alphas
        if not isinstance(grid, numbers.Integral):
            grid = np.sort(grid)[::-1]
        found = lasso_path(
            check_array(numbers_of(X, "X", stays_sparse=True), input_name="X", **ANY_STORAGE),
            np.asanyarray(numbers_of(y, "y")),
            grid,
            eps=eps,
            l1_ratio=l1_ratio,
            fit_intercept=False,
            positive=positive,
            init=tables.by_column(coef_init, "coef_init", tables.column_names(X)),
            tol=tol,
            max_iter=max_iter,
        )
        results = found.alphas.copy(), found.coefs.T, found.gaps.copy()
        return (*results, found.n_iters.tolist()) if return_n_iter else results


class ElasticNet(MultiOutputMixin, _Regressor):
    """`fastsolve.lasso` with the interface of `sklearn.linear_model.ElasticNet`."""

    __metadata_request__fit = {"check_input": UNUSED}  # noqa: RUF012

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 100_000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        keep(self, locals())

    @warns_once
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        X, y = validated(self, X, y, multi_output=True, y_numeric=True, **ANY_STORAGE)
        options = self._options(sample_weight) | {"l1_ratio": self.l1_ratio}
        if y.ndim == 1 or y.shape[1] == 1:
            start = self._start(X.shape[1:])
            fit = lasso(X, y, self.alpha, init=start, **options)
            self.coef_ = fit.coef.copy()
            self.dual_gap_ = fit.gap
            self.n_iter_ = fit.n_iter
            self.intercept_ = np.full(y.shape[1:], fit.intercept)[()] if self.fit_intercept else 0.0
        else:
            starts = self._start((y.shape[1], X.shape[1]))
            fits = lasso_batch(X, y, self.alpha, init=starts, **options)
            self.coef_ = fits.coefs
            self.dual_gap_ = fits.gaps.copy()
            self.n_iter_ = fits.n_iters.tolist()
            self.intercept_ = fits.intercepts.copy() if self.fit_intercept else 0.0
        return self

    @property
    def sparse_coef_(self) -> Any:
        return sparse.csr_matrix(np.atleast_2d(self.coef_))


class Lasso(ElasticNet):
    """`fastsolve.lasso` with the interface of `sklearn.linear_model.Lasso`."""

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 100_000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        keep(self, locals())


class _Validated(CrossValidated, _Regressor):
    """One `lasso_cv` for each `l1_ratio`, of which the best is kept."""

    @warns_once
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        X, y = validated(self, X, y, y_numeric=True, ensure_min_samples=2, **ANY_STORAGE)
        ratios = np.atleast_1d(self.l1_ratio).tolist()
        grid = self._grid(y)
        options = self._options(sample_weight)
        options["cv"] = self._folds(X, y, groups, params, sample_weight=options["sample_weight"])
        options["workers"] = effective_n_jobs(self.n_jobs)
        searches = [lasso_cv(X, y, grid, eps=self.eps, l1_ratio=one, **options) for one in ratios]
        best = int(np.argmin([search.scores.min() for search in searches]))

        grid_per_ratio = len(ratios) > 1 and isinstance(self.alphas, numbers.Integral)
        grids = np.array([search.alphas for search in searches])
        self.alphas_ = grids if grid_per_ratio else grids[0]
        self.mse_path_ = np.squeeze([search.fold_scores.T for search in searches])
        self.alpha_ = searches[best].alpha
        if "l1_ratio" in vars(self):
            self.l1_ratio_ = ratios[best]
        fit = searches[best].best
        self.coef_ = fit.coef.copy()
        self.intercept_ = fit.intercept
        self.dual_gap_ = fit.gap
        self.n_iter_ = max(fit.n_iter, 1)
        return self

    def _grid(self, y: Any) -> Any:
        if not isinstance(self.alphas, numbers.Integral):
            return check_alphas(self.alphas, allow_zero=True)
        count = checks.integer(self.alphas, "alphas", high=10**6)
        # With nothing to explain no penalty is the largest useful one; this is scikit-learn's grid.
        if (y == (y[0] if self.fit_intercept else 0)).all():
            return np.full(count, np.finfo(np.float64).resolution)
        return count


class ElasticNetCV(_Validated):
    """`fastsolve.lasso_cv` with the interface of `sklearn.linear_model.ElasticNetCV`."""

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 100_000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: Any = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        keep(self, locals())


class LassoCV(_Validated):
    """`fastsolve.lasso_cv` with the interface of `sklearn.linear_model.LassoCV`."""

    l1_ratio = 1.0
    path = staticmethod(functools.partial(_Regressor.path, l1_ratio=1.0))

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 100_000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: Any = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        keep(self, locals())
