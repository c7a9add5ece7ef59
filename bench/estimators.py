"""Time each estimator beside scikit-learn's, and the bare function: python -m bench.estimators

Both run at their defaults, except that scikit-learn gets all the iterations it needs. fastsolve's
default tolerance is the stricter of the two.
"""

import functools
import warnings

import numpy as np
from sklearn import covariance, discriminant_analysis, linear_model
from sklearn.utils.validation import check_X_y

import fastsolve as fs
from bench import problems
from bench.report import duration, table
from bench.workload import median_seconds
from fastsolve import estimators as ours


def _rows(n: int, p: int) -> list[list[str]]:
    X, y = problems.gaussian(n, p, 10, seed=0, common=0.3)
    alpha, many, labels = 0.05 * problems.alpha_max(X, y), {"max_iter": 10**5}, y > np.median(y)
    graph = problems.graph_samples(n, n // 5, seed=0)[0]
    narrow = np.ascontiguousarray(X[:, : n // 3])
    pairs = [
        (
            ours.Lasso(alpha),
            linear_model.Lasso(alpha, **many),
            (X, y),
            lambda: fs.lasso(X, y, alpha, tol=1e-4),
        ),
        (
            ours.ElasticNet(alpha),
            linear_model.ElasticNet(alpha, **many),
            (X, y),
            lambda: fs.lasso(X, y, alpha, l1_ratio=0.5, tol=1e-4),
        ),
        (
            ours.LassoCV(eps=0.01),
            linear_model.LassoCV(eps=0.01, **many),
            (X, y),
            lambda: fs.lasso_cv(X, y, eps=0.01, tol=1e-4, workers=1),
        ),
        (ours.ElasticNetCV(eps=0.01), linear_model.ElasticNetCV(eps=0.01, **many), (X, y), None),
        (
            ours.SparseLogisticRegression(0.02),
            linear_model.LogisticRegression(C=50 / n, l1_ratio=1, solver="liblinear", **many),
            (X, labels),
            lambda: fs.logistic(X, labels, 0.02, tol=1e-4),
        ),
        (ours.GraphicalLasso(0.1), covariance.GraphicalLasso(0.1), (graph,), None),
        (ours.GraphicalLassoCV(), covariance.GraphicalLassoCV(), (graph,), None),
        (
            ours.FisherLDA(),
            discriminant_analysis.LinearDiscriminantAnalysis("lsqr"),
            (narrow, labels),
            None,
        ),
    ]
    rows = []
    for own, theirs, data, bare in pairs:
        own.fit(*data)
        mine, other = (
            median_seconds(functools.partial(one.fit, *data), 0.3) for one in (own, theirs)
        )
        floor = (
            duration(median_seconds(bare, 0.3) + median_seconds(lambda: check_X_y(X, y), 0.1))
            if bare
            else "–"
        )
        shape = "×".join(map(str, data[0].shape))
        rows.append(
            [
                type(own).__name__,
                shape,
                duration(other),
                duration(mine),
                f"{other / mine:.1f}x",
                floor,
            ]
        )
    return rows


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(
        table(
            [
                "Estimator",
                "Input",
                "scikit-learn",
                "fastsolve",
                "Ratio",
                "Function and `check_X_y`",
            ],
            _rows(60, 100) + _rows(600, 3000),
        )
    )
