"""scikit-learn estimators over the solvers. docs/estimators.md lists how they differ."""

from fastsolve.extras import require

require("sklearn", "sklearn")

from fastsolve.estimators.classifiers import FisherLDA, SparseLogisticRegression
from fastsolve.estimators.covariance import GraphicalLasso, GraphicalLassoCV
from fastsolve.estimators.imputer import SoftImputer
from fastsolve.estimators.linear import ElasticNet, ElasticNetCV, Lasso, LassoCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "FisherLDA",
    "GraphicalLasso",
    "GraphicalLassoCV",
    "Lasso",
    "LassoCV",
    "SoftImputer",
    "SparseLogisticRegression",
]
