import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import covariance, linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastsolve import estimators as ours
from tests.helpers import regression
from tests.test_completion import gappy
from tests.test_logistic import classes

TIGHT = {"tol": 1e-11, "max_iter": 10**5}


@parametrize_with_checks([getattr(ours, name)() for name in ours.__all__])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning", "ignore:Can't check dok")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def assert_same_fit(name, theirs, options, *data, **fit_options):
    expected, found = (
        getattr(home, name)(**options).fit(*data, **fit_options) for home in (theirs, ours)
    )
    assert list(inspect.signature(type(found)).parameters) == list(
        inspect.signature(type(expected)).parameters
    )
    for attribute in (one for one in vars(expected) if one.endswith("_") and one[0] != "_"):
        value = getattr(found, attribute)
        if attribute not in ("n_iter_", "dual_gap_", "costs_", "cv_results_"):
            assert np.shape(value) == np.shape(getattr(expected, attribute)), attribute
            assert_allclose(value, getattr(expected, attribute), atol=1e-5, err_msg=attribute)
    return expected, found


@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
@pytest.mark.parametrize("options", [{}, {"positive": True}, {"fit_intercept": False}], ids=str)
@pytest.mark.parametrize("targets", [(), (1,), (3,)])
def test_changing_the_import_is_enough(name, options, targets):
    X, y = regression(40, 25, density=0.6)
    y = np.multiply.outer(y, 1 + np.arange(np.prod(targets)).reshape(targets))
    for given in (X, sparse.csr_matrix(X)):
        expected, found = assert_same_fit(
            name,
            linear_model,
            TIGHT | options | {"alpha": 0.1},
            given,
            y,
            sample_weight=np.arange(40) % 3,
        )
        assert_allclose(found.predict(given), expected.predict(given), atol=1e-5, strict=True)
        assert found.sparse_coef_.shape == expected.sparse_coef_.shape


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {}),
        ("LassoCV", {"alphas": [0.01, 1, 0.1], "cv": 3}),
        ("ElasticNetCV", {"alphas": 9, "l1_ratio": [0.3, 0.9]}),
    ],
)
def test_cross_validation_matches(name, options):
    X, y = regression(60, 15)
    expected, found = assert_same_fit(name, linear_model, TIGHT | options, X, y)
    for a, b in zip(
        *(one.path(X, y, alphas=[0.1, 1], **TIGHT)[:2] for one in (expected, found)), strict=True
    ):
        assert_allclose(a, b, atol=1e-6)


@pytest.mark.parametrize("centred", [False, True])
def test_graphical_estimators_match(centred):
    X, options = (
        regression(200, 6, common=0.4)[0] - 1,
        {"tol": 1e-9, "enet_tol": 1e-12, "assume_centered": centred},
    )
    expected, found = assert_same_fit("GraphicalLasso", covariance, options | {"alpha": 0.1}, X)
    assert_allclose(
        [found.score(X), found.costs_[-1][0]], [expected.score(X), expected.costs_[-1][0]]
    )
    found = ours.GraphicalLassoCV(alphas=[0.02, 0.3], **options).fit(X)
    train, test = np.arange(40, 200), np.arange(40)
    held_out = covariance.GraphicalLasso(0.3, **options).fit(X[train]).score(X[test])
    assert found.cv_results_["split0_test_score"][0] == pytest.approx(held_out)
    refined = ours.GraphicalLassoCV(**options).fit(X)
    assert (
        refined.cv_results_["mean_test_score"].max() >= found.cv_results_["mean_test_score"].max()
    )


@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # scikit-learn 1.9 has no other spelling
def test_logistic_regression_matches():
    X, y = classes(120, 10)
    found = ours.SparseLogisticRegression(0.02, l1_ratio=0, class_weight="balanced", tol=1e-10).fit(
        X, y
    )
    expected = linear_model.LogisticRegression(
        C=1 / 2.4, class_weight="balanced", solver="newton-cholesky", tol=1e-10
    ).fit(X, y)
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("count", [2, 3])
def test_discriminants_follow_their_formulas(count):
    rng = np.random.default_rng(0)
    y = np.arange(31) % count
    X = rng.standard_normal((31, 40)) + y[:, None] * (np.arange(40) < 3) * 2
    means = np.array([X[y == k].mean(axis=0) for k in range(count)])
    pooled, priors = (
        (X - means[y]).T @ (X - means[y]) / (31 - count),
        np.arange(1, count + 1) / sum(range(count + 1)),
    )
    shrunk = 0.7 * pooled + 0.3 * np.trace(pooled) / 40 * np.eye(40)
    for options, S, kept in [
        ({"shrinkage": 0.3}, shrunk, means),
        ({"covariance": shrunk}, shrunk, means),
        ({"covariance": "diagonal"}, np.diag(pooled.diagonal()), means),
        ({"covariance": "known", "threshold": 0.5}, np.eye(40), means * (np.abs(means) > 0.5)),
    ]:
        gaps = X[:, None] - kept
        odds = priors * np.exp(-np.einsum("nkd,nkd->nk", gaps @ np.linalg.inv(S), gaps) / 2)
        assert_allclose(
            ours.FisherLDA(priors=priors, **options).fit(X, y).predict_proba(X),
            odds / odds.sum(axis=1, keepdims=True),
            atol=1e-10,
        )
    narrow = X[:, :5] * [1, 1e8, 1e-8, 1, 1] + [1e6, 0, 0, 0, 0]
    assert (
        ours.FisherLDA().fit(narrow, y).predict(narrow)
        == LinearDiscriminantAnalysis().fit(narrow, y).predict(narrow)
    ).all()
    assert (
        np.count_nonzero(ours.FisherLDA("diagonal", threshold="auto").fit(X, y).coef_.any(axis=0))
        < 8
    )
    with pytest.raises(ValueError, match="shrinkage"):
        ours.FisherLDA().fit(X, y)


def test_the_imputer_fills_gaps_in_any_units_and_keeps_the_rest():
    M, truth = gappy(120, 20, 2, 0.7, noise=0.05)
    units = 10.0 ** np.linspace(-6, 6, 20)
    filled = ours.SoftImputer().fit(M[:100] * units).transform(M[100:] * units)
    assert (filled == M[100:] * units)[M[100:] == M[100:]].all()
    assert np.abs(filled / units - truth[100:]).mean() < 0.1


@pytest.mark.parametrize(
    ("estimator", "parameter"),
    [
        (ours.Lasso(), "alpha"),
        (ours.ElasticNet(), "alpha"),
        (ours.LassoCV(), "eps"),
        (ours.ElasticNetCV(), "eps"),
        (ours.SparseLogisticRegression(), "alpha"),
        (ours.FisherLDA(), "shrinkage"),
        (ours.GraphicalLasso(), "alpha"),
        (ours.GraphicalLassoCV(), "tol"),
    ],
)
def test_pipelines_searches_and_pickles_with_frames(estimator, parameter):
    X, y = classes(60, 5)
    frame = pd.DataFrame(X, columns=list("abcde")).mask(X > 4)
    pipeline = make_pipeline(ours.SoftImputer(1.0).set_output(transform="pandas"), estimator)
    search = GridSearchCV(
        pipeline,
        {f"{pipeline.steps[1][0]}__{parameter}": [0.01, 0.1]},
        cv=2,
        n_jobs=2,
        error_score="raise",
    ).fit(frame, y)
    assert pickle.loads(pickle.dumps(search)).score(frame, y) == search.score(frame, y)
    assert search.best_estimator_[-1].feature_names_in_.tolist() == list("abcde")
