"""The graphical lasso as scikit-learn estimators."""

import numbers
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.covariance import EmpiricalCovariance, log_likelihood

from fastsolve.arrays import Floats
from fastsolve.estimators.base import check_alphas, keep, numbers_of, validated
from fastsolve.estimators.convergence import warns_once
from fastsolve.estimators.splitting import CrossValidated
from fastsolve.inputs import checks, tables
from fastsolve.linalg.gram import gram_root
from fastsolve.parallel import one_blas_thread
from fastsolve.solvers.cross_validation import Selection
from fastsolve.solvers.graph import Graph
from fastsolve.solvers.graphical.api import graphical_lasso
from fastsolve.solvers.graphical.cross_validation import graphical_lasso_cv

_GRID_RANGE = 0.01  # a grid's last penalty as a share of its first, as in scikit-learn
_SAME_PENALTY = 1e-9  # Penalties this close, relatively, differ only by rounding.


class _Graphical(EmpiricalCovariance):
    """What the two estimators share."""

    store_precision = True

    def _check_and_locate(self, X: Any, *, centred: bool) -> Floats:
        """Return X as a checked array, and set `location_`."""
        X = validated(self, X, dtype=np.float64, ensure_min_features=2, ensure_min_samples=2)
        self.location_ = np.zeros(X.shape[1]) if centred else X.mean(axis=0)
        return X

    def score(self, X_test: Any, y: Any = None) -> Any:
        """The mean Gaussian log-likelihood of the rows of `X_test`."""
        numbers_of(X_test, "X_test")
        return super().score(tables.without_index(X_test), y)

    def mahalanobis(self, X: Any) -> Any:
        """Each row's squared Mahalanobis distance from `location_`."""
        numbers_of(X, "X")
        return super().mahalanobis(tables.without_index(X))

    def _store(self, graph: Graph) -> Self:
        """Set the fitted attributes."""
        self.covariance_ = graph.covariance.copy()
        self.precision_ = graph.precision.copy()
        self.n_iter_ = max(graph.n_iter, 1)
        # scikit-learn's cost counts the Gaussian's constant twice.
        cost = graph.objective + 2 * len(graph.precision) * np.log(2 * np.pi)
        self.costs_ = [(cost, graph.gap)]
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

    @warns_once
    def fit(self, X: Any, y: Any = None) -> Self:
        if self.covariance is None:
            S = self._sample_covariance(X)
        else:
            checks.choice(self.covariance, "covariance", ("precomputed",))
            S = self._check_and_locate(X, centred=True)
            if S.shape[0] == S.shape[1]:  # The solver refuses any other shape.
                S = tables.by_variable(X, S, "X", None, "X")
        # scikit-learn's tolerance bounds the whole gap, while the solver's is per variable.
        graph = graphical_lasso(S, self.alpha, tol=self.tol / len(S), max_iter=self.max_iter)
        return self._store(graph)

    def _sample_covariance(self, X: Any) -> Floats:
        rows = self._check_and_locate(X, centred=self.assume_centered)
        centred = rows - self.location_
        if not self.assume_centered:
            # A constant column would otherwise keep the rounding error of its mean.
            is_constant = (rows == rows[0]).all(axis=0)
            centred[:, is_constant] = 0.0
        return centred.T @ centred / len(rows)


class GraphicalLassoCV(CrossValidated, _Graphical):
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

    @warns_once
    def fit(self, X: Any, y: Any = None, groups: Any = None, **params: Any) -> Self:
        X = self._check_and_locate(X, centred=self.assume_centered)
        folds = self._folds(X, y, groups, params)
        if self.assume_centered:
            # The solver always centres, but with their mirror images the rows have mean zero.
            folds = [[np.r_[rows, rows + len(X)] for rows in fold] for fold in folds]
            X = np.vstack([X, -X])
        searches = self._search(X, folds)
        chosen = min(searches, key=lambda search: search.scores.min())
        self.alpha_ = chosen.alpha
        self.cv_results_ = _cv_results(searches, X, folds)
        return self._store(chosen.best)

    def _search(self, X: Floats, folds: list[Any]) -> list[Selection[Graph]]:
        """Score a list of penalties, or ever finer grids about the best penalty so far."""
        options: dict[str, Any] = {
            "cv": folds,
            "eps": _GRID_RANGE,
            "standardize": False,
            "tol": self.tol / X.shape[1],
            "max_iter": self.max_iter,
            "workers": effective_n_jobs(self.n_jobs),
        }
        if not isinstance(self.alphas, numbers.Integral):
            return [graphical_lasso_cv(X, check_alphas(self.alphas, allow_zero=False), **options)]
        refinements = checks.integer(self.n_refinements, "n_refinements")
        searches = [graphical_lasso_cv(X, self.alphas, **options)]
        while len(searches) < refinements:
            grid = _finer_grid(searches, int(self.alphas))
            searches.append(graphical_lasso_cv(X, grid, **options))
        return searches


def _merged(searches: list[Selection[Graph]]) -> tuple[Floats, Floats]:
    """All the penalties in descending order, and each fold's log-likelihood at each."""
    alphas = np.concatenate([search.alphas for search in searches])
    losses = np.hstack([search.fold_scores for search in searches])
    order = np.argsort(-alphas, kind="stable")
    return alphas[order], -losses[:, order]


def _finer_grid(searches: list[Selection[Graph]], count: int) -> Floats:
    """`count` penalties strictly between the neighbours of the best one so far."""
    alphas, scores = _merged(searches)
    best = alphas[np.argmax(scores.mean(axis=0))]
    # A grid of odd size repeats the best penalty, which does not count as a neighbour.
    others = alphas[~np.isclose(alphas, best, rtol=_SAME_PENALTY, atol=0)]
    high = min(others[others > best], default=best)
    low = max(others[others < best], default=_GRID_RANGE * best)
    return np.geomspace(high, low, count + 2)[1:-1]


def _cv_results(searches: list[Selection[Graph]], X: Floats, folds: list[Any]) -> dict[str, Floats]:
    """As in scikit-learn, the results end with alpha = 0, which is reported but never chosen."""
    alphas, scores = _merged(searches)
    with one_blas_thread():
        unpenalised = [_unpenalised_score(X[train], X[test]) for train, test in folds]
    scores = np.column_stack([scores, unpenalised])
    results = {"alphas": np.append(alphas, 0.0)}
    for k, fold_scores in enumerate(scores):
        results[f"split{k}_test_score"] = fold_scores
    results["mean_test_score"] = scores.mean(axis=0)
    with np.errstate(invalid="ignore"):  # Scores of −inf have no spread.
        results["std_test_score"] = scores.std(axis=0)
    return results


def _unpenalised_score(train: Floats, test: Floats) -> float:
    """The held-out log-likelihood under the sample covariance, or −inf if that is singular."""
    if len(train) <= train.shape[1]:
        return -np.inf
    mean = train.mean(axis=0)
    train = train - mean
    test = test - mean
    covariance = train.T @ train / len(train)
    root, _, smallest_pivot = gram_root(covariance)
    if root.shape[1] < len(covariance) or not smallest_pivot:
        return -np.inf
    return float(log_likelihood(test.T @ test / len(test), np.linalg.inv(covariance)))
