"""A pytest plugin that puts fastsolve's estimators in place of scikit-learn's classes.

It runs before the tests are imported, so their ``from sklearn... import Lasso`` gets ours.
"""

from sklearn import covariance, linear_model

from fastsolve import estimators

REPLACED = {
    linear_model: ["Lasso", "ElasticNet", "LassoCV", "ElasticNetCV"],
    covariance: ["GraphicalLasso", "GraphicalLassoCV"],
}


def pytest_configure():
    for module, names in REPLACED.items():
        for name in names:
            setattr(module, name, getattr(estimators, name))
