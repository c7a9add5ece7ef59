"""The graphical lasso."""

import numbers
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.covariance import EmpiricalCovariance
from sklearn.model_selection import check_cv
from sklearn.utils.validation import validate_data

from fastsolve import checks
from fastsolve.estimators.base import keep
from fastsolve.solvers.graph import Graph
from fastsolve.solvers.graphical import graphical_lasso
from fastsolve.solvers.graphical_cv import graphical_lasso_cv


class _Graphical(EmpiricalCovariance):
    store_precision = True

    def _rows(self, X: Any, centred: bool) -> Any:
        X = validate_data(self, X, dtype=np.float64, ensure_min_features=2, ensure_min_samples=2)
        self.location_ = np.zeros(X.shape[1]) if centred else X.mean(axis=0)
        return X

    def _adopt(self, graph: Graph) -> Self:
        self.covariance_, self.precision_ = graph.covariance.copy(), graph.precision.copy()
        # scikit-learn's cost counts the Gaussian's constant, twice.
        cost = graph.objective + 2 * len(graph.precision) * np.log(2 * np.pi)
        self.n_iter_, self.costs_ = max(graph.n_iter, 1), [(cost, graph.gap)]
        return self


class GraphicalLasso(_Graphical):
    """`fastsolve.graphical_lasso` with the interface of `sklearn.covariance.GraphicalLasso`."""

    def __init__(
        self,
        alpha: float = 0.01,
        *,
        mode: str = "cd",
        covariance: str | None = None,
        tol: float = 1e-4,
        enet_tol: float = 1e-4,
        max_iter: int = 10_000,
        verbose: Any = False,
        eps: float = 2.0**-52,
        assume_centered: bool = False,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        given = self.covariance is not None and checks.choice(
            self.covariance, "covariance", ("precomputed",)
        )
        S = self._rows(X, bool(given or self.assume_centered))
        if not given:
            centred = S - self.location_
            centred[:, (S[0] == S).all(axis=0) & (not self.assume_centered)] = (
                0.0  # not the mean's rounding error
            )
            S = centred.T @ centred / len(S)
        return self._adopt(
            graphical_lasso(S, self.alpha, tol=self.tol / len(S), max_iter=self.max_iter)
        )


class GraphicalLassoCV(_Graphical):
    """`fastsolve.graphical_lasso_cv`, as `sklearn.covariance.GraphicalLassoCV`."""

    def __init__(
        self,
        *,
        alphas: Any = 4,
        n_refinements: int = 4,
        cv: Any = None,
        tol: float = 1e-4,
        enet_tol: float = 1e-4,
        max_iter: int = 10_000,
        mode: str = "cd",
        n_jobs: int | None = None,
        verbose: Any = False,
        eps: float = 2.0**-52,
        assume_centered: bool = False,
    ) -> None:
        keep(self, locals())

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        X, grid = self._rows(X, self.assume_centered), self.alphas
        folds = list(check_cv(self.cv).split(X, y, groups))
        if self.assume_centered:  # with their mirror images, the rows have mean zero
            folds, X = (
                [[np.r_[rows, rows + len(X)] for rows in fold] for fold in folds],
                np.vstack([X, -X]),
            )
        options = {
            "cv": folds,
            "standardize": False,
            "tol": self.tol / X.shape[1],
            "max_iter": self.max_iter,
            "workers": effective_n_jobs(self.n_jobs),
        }
        searches = []
        for _ in range(
            checks.integer(self.n_refinements, "n_refinements")
            if isinstance(grid, numbers.Integral)
            else 1
        ):
            searches.append(graphical_lasso_cv(X, grid, **options))
            alphas, first = np.unique(
                np.concatenate([one.alphas for one in searches]), return_index=True
            )
            scores = -np.hstack([one.fold_scores for one in searches])[:, first]
            best = int(np.argmax(scores.mean(axis=0)))
            low, high = (
                alphas[best - 1] if best else alphas[0] / 100,
                alphas[min(best + 1, alphas.size - 1)],
            )
            grid = np.geomspace(high, low, searches[0].alphas.size + 2)[1:-1] if low else None
        scores, chosen = scores[:, ::-1], min(searches, key=lambda search: search.scores.min())
        self.alpha_, self.cv_results_ = chosen.alpha, {"alphas": alphas[::-1]}
        self.cv_results_ |= {f"split{k}_test_score": row for k, row in enumerate(scores)}
        self.cv_results_ |= {
            "mean_test_score": scores.mean(axis=0),
            "std_test_score": scores.std(axis=0),
        }
        return self._adopt(chosen.best)
