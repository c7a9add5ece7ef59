"""The LASSO and the elastic net."""

import functools
import numbers
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.model_selection import check_cv
from sklearn.utils.validation import validate_data

from fastsolve import checks
from fastsolve.estimators.base import ANY_STORAGE, LinearModel, keep, row_weights
from fastsolve.solvers.lasso import lasso, lasso_cv, lasso_path
from fastsolve.solvers.lasso_batch import lasso_batch


class _Regressor(RegressorMixin, LinearModel):
    dual_gap_: Any
    n_iter_: Any

    def _options(self, sample_weight: Any) -> dict[str, Any]:
        shared = {
            name: getattr(self, name) for name in ("fit_intercept", "positive", "tol", "max_iter")
        }
        return shared | {"sample_weight": row_weights(sample_weight)}

    def predict(self, X: Any) -> Any:
        return self._scores(X)

    @staticmethod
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
        grid = grid if isinstance(grid, numbers.Integral) else np.sort(grid)[::-1]
        found = lasso_path(
            X,
            y,
            grid,
            eps=eps,
            l1_ratio=l1_ratio,
            fit_intercept=False,
            positive=positive,
            init=coef_init,
            tol=tol,
            max_iter=max_iter,
        )
        return (
            found.alphas.copy(),
            found.coefs.T,
            found.gaps.copy(),
            *[found.n_iters.tolist()] * return_n_iter,
        )


class ElasticNet(MultiOutputMixin, _Regressor):
    """`fastsolve.lasso` with the interface of `sklearn.linear_model.ElasticNet`."""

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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, **ANY_STORAGE)
        options = self._options(sample_weight) | {"l1_ratio": self.l1_ratio}
        if y.ndim == 1 or y.shape[1] == 1:
            fit = lasso(X, y, self.alpha, init=self._start(X.shape[1:]), **options)
            self.coef_, self.dual_gap_, self.n_iter_ = fit.coef.copy(), fit.gap, max(fit.n_iter, 1)
            self.intercept_ = np.full(y.shape[1:], fit.intercept)[()] if self.fit_intercept else 0.0
        else:
            fits = lasso_batch(
                X, y, self.alpha, init=self._start((y.shape[1], X.shape[1])), **options
            )
            self.coef_, self.dual_gap_, self.n_iter_ = (
                fits.coefs,
                fits.gaps.copy(),
                fits.n_iters.tolist(),
            )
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


class _Validated(_Regressor):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2, **ANY_STORAGE)
        ratios, counted = (
            np.atleast_1d(self.l1_ratio).tolist(),
            isinstance(self.alphas, numbers.Integral),
        )
        grid = self.alphas if counted else np.sort(checks.real_array(self.alphas, "alphas"))[::-1]
        options = self._options(sample_weight) | {
            "eps": self.eps,
            "workers": effective_n_jobs(self.n_jobs),
        }
        folds = list(check_cv(self.cv).split(X, y, groups))
        searches = [lasso_cv(X, y, grid, cv=folds, l1_ratio=ratio, **options) for ratio in ratios]
        place = int(np.argmin([search.scores.min() for search in searches]))
        self.alpha_, fit, several = searches[place].alpha, searches[place].best, len(ratios) > 1
        self.alphas_ = np.array(
            [one.alphas for one in searches] if several and counted else searches[0].alphas
        )
        self.mse_path_ = np.squeeze([search.fold_scores.T for search in searches])
        self.coef_, self.intercept_ = fit.coef.copy(), fit.intercept
        self.dual_gap_, self.n_iter_ = fit.gap, max(fit.n_iter, 1)
        if "l1_ratio" in vars(self):
            self.l1_ratio_ = ratios[place]
        return self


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
