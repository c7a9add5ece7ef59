import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import clone, config_context, covariance, exceptions, linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastsolve as fs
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


RULES = [{}, {"covariance": "diagonal"}, {"shrinkage": 0.5}, {"threshold": "auto"}]


@pytest.mark.parametrize("options", RULES, ids=str)
@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize(
    "points", [[[0, 0], [1, 1]], [[0.1, 7], [0.3, 7]], [[0.1, 0.7], [0.1, 0.2], [900.3, 0.2]]]
)
@pytest.mark.parametrize("sizes", [[2, 2, 2], [3, 70, 11]])  # means that are exact, and rounded
def test_the_discriminant_separates_classes_that_are_repeated_points(options, unit, points, sizes):
    y = np.repeat(np.arange(len(points)), sizes[: len(points)])
    X = unit * np.array(points)[y]
    assert ours.FisherLDA(**options).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    ("options", "oblique"),
    [({}, False), ({}, True), ({"covariance": "diagonal"}, False), ({"shrinkage": 1e-30}, True)],
)
def test_the_discriminant_uses_a_direction_with_no_variance_and_the_others_too(options, oblique):
    rng = np.random.default_rng(0)
    y = np.arange(600) % 3
    X = rng.standard_normal((600, 4))
    X[:, 1] += y == 1  # only this tells the first two classes apart, and not perfectly
    X[:, 3] = 0.1 + 1e-3 * (y == 2) + oblique * (X[:, 0] - 2 * X[:, 2])
    X *= [1e3, 1, 1e-3, 1]
    found = ours.FisherLDA(**options).fit(X, y).predict_proba(X)
    assert_allclose(found[:, 2], y == 2, atol=1e-12)
    without = ours.FisherLDA(**options).fit(X[:, :3], y).predict_proba(X[y < 2, :3])[:, :2]
    assert_allclose(found[y < 2, :2], without / without.sum(axis=1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("kind", ["pooled", "diagonal"])
def test_the_discriminant_ignores_columns_that_differ_only_by_rounding(kind):
    X, y = classes(90, 4)
    shares = np.abs(X) / np.abs(X).sum(axis=1, keepdims=True)
    extra = [shares.sum(axis=1), np.full(90, 0.1)]
    if kind == "pooled":
        extra.append(X @ [0.1, 0.7, 0, 0])
    wider = np.column_stack([X, *extra])
    expected = ours.FisherLDA(kind).fit(X, y).predict_proba(X)
    assert_allclose(ours.FisherLDA(kind).fit(wider, y).predict_proba(wider), expected, atol=1e-10)


def test_the_discriminant_matches_labelled_priors_and_covariances_by_name():
    X, y = classes(60, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    y = np.where(y, "yes", "no")
    labelled = ours.FisherLDA(
        frame[list("cab")].cov(), priors=pd.Series({"yes": 0.9, "no": 0.1})
    ).fit(frame, y)
    plain = ours.FisherLDA(np.cov(X.T), priors=[0.1, 0.9]).fit(frame, y)
    assert_allclose(labelled.predict_proba(frame), plain.predict_proba(frame))


@pytest.fixture
def frame_with_an_empty_column():
    return pd.DataFrame(gappy(40, 5, 2, 0.8)[0], columns=list("abcde")).assign(c=np.nan)


@pytest.mark.parametrize("alpha", [None, 1.0])
def test_the_imputer_drops_and_names_a_column_with_no_observation(
    frame_with_an_empty_column, alpha
):
    frame = frame_with_an_empty_column
    imputer = ours.SoftImputer(alpha).set_output(transform="pandas")
    with pytest.warns(UserWarning, match=r"without any observed values: \['c'\]") as caught:
        filled = imputer.fit_transform(frame)
    assert [one.filename for one in caught] == [__file__]
    assert filled.columns.tolist() == SimpleImputer().fit(frame).get_feature_names_out().tolist()
    expected = ours.SoftImputer(imputer.alpha_).fit_transform(frame.drop(columns="c"))
    assert_allclose(filled, expected, atol=0.02)
    with pytest.warns(UserWarning, match=r"values: \[2\]"):
        assert ours.SoftImputer(alpha).fit_transform(frame.to_numpy()).shape == (40, 4)


def test_the_imputer_keeps_an_empty_column_if_asked_or_pickled_before_the_option(
    frame_with_an_empty_column,
):
    imputer = ours.SoftImputer(1.0, keep_empty_features=True).fit(frame_with_an_empty_column)
    filled = imputer.transform(frame_with_an_empty_column)
    assert filled.shape == (40, 5) and not filled[:, 2].any()
    del imputer.keep_empty_features
    loaded = pickle.loads(pickle.dumps(imputer))
    assert_allclose(loaded.transform(frame_with_an_empty_column), filled)
    assert loaded.get_feature_names_out().tolist() == list("abcde")
    assert clone(loaded).keep_empty_features


LINEAR = [ours.Lasso(0.01), ours.LassoCV(alphas=5), ours.SparseLogisticRegression()]


@pytest.mark.parametrize("estimator", LINEAR, ids=repr)
@pytest.mark.parametrize("dense_columns", [[], ["b"]])
def test_a_frame_of_sparse_columns_stays_sparse(estimator, dense_columns, monkeypatch):
    X, y = regression(60, 5, density=0.4)
    y = y > np.median(y)
    dense = pd.DataFrame(X, columns=list("abcde"))
    frame = dense.astype(dict.fromkeys(dense.columns.drop(dense_columns), pd.SparseDtype(float, 0)))
    expected = clone(estimator).set_params(tol=1e-10).fit(dense, y)
    score = expected.score(dense, y)
    monkeypatch.setattr(pd.DataFrame, "__array__", lambda *_, **__: pytest.fail("made dense"))
    found = clone(estimator).set_params(tol=1e-10).fit(frame, y)
    assert_allclose(found.coef_, expected.coef_, atol=1e-5)
    assert found.score(frame, y) == pytest.approx(score)


@pytest.mark.parametrize("estimator", LINEAR, ids=repr)
def test_rows_pair_by_position_whatever_their_labels(estimator):
    X, y = classes(60, 5)
    y, weights, backwards = 1.0 * y, np.arange(60.0), np.arange(60)[::-1]
    found = clone(estimator).fit(
        pd.DataFrame(X), pd.Series(y, backwards), pd.Series(weights, backwards)
    )
    assert_allclose(found.coef_, clone(estimator).fit(X, y, weights).coef_, atol=1e-8)
    path = ours.Lasso.path(pd.DataFrame(X), pd.Series(y, backwards), alphas=3)
    assert_allclose(path[1], ours.Lasso.path(X, y, alphas=3)[1], atol=1e-8)


@pytest.mark.parametrize("category", [fs.ConvergenceWarning, exceptions.ConvergenceWarning])
@pytest.mark.parametrize(
    "estimator",
    [
        ours.ElasticNet(1e-4),
        ours.ElasticNetCV(l1_ratio=[0.2, 0.5], alphas=5, n_jobs=2),
        ours.SparseLogisticRegression(1e-3),
        ours.GraphicalLasso(),
        ours.GraphicalLassoCV(n_refinements=2),
        ours.SoftImputer(0.1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_fit_gives_one_warning_at_the_users_line_for_either_filter(estimator, category):
    X = regression(60, 30, common=0.9)[0]
    if isinstance(estimator, ours.SoftImputer):
        X[::3, ::2] = np.nan
    pipeline = make_pipeline(StandardScaler(), clone(estimator).set_params(max_iter=1, tol=1e-12))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", category)  # any other warning is still an error
        pipeline.fit(X, np.arange(60) % 3)
    assert [one.filename for one in caught] == [__file__]
    with pytest.warns(fs.ConvergenceWarning, match="^graphical_lasso"):  # functions still warn
        fs.graphical_lasso(np.corrcoef(X[:, 1::2].T), 0.01, max_iter=1, tol=1e-12)


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV", "GraphicalLassoCV"])
@pytest.mark.parametrize("alias", ["groups", "site"])
def test_metadata_routing_takes_groups_to_the_splitter(name, alias):
    X, y = regression(60, 5, common=0.4)
    groups = np.arange(60) % 6
    kind = getattr(ours, name)
    scaled = StandardScaler().fit_transform(X)
    expected = kind(cv=list(GroupKFold(3).split(X, y, groups))).fit(scaled, y)
    direct = kind(cv=GroupKFold(3)).fit(scaled, y, groups=groups)
    with config_context(enable_metadata_routing=True):
        splitter = GroupKFold(3).set_split_request(groups=alias)
        routed = make_pipeline(StandardScaler(), kind(cv=splitter)).fit(X, y, **{alias: groups})[-1]
        asked = kind(cv=GroupKFold(3)).set_fit_request(groups=True)
        make_pipeline(StandardScaler(), asked).fit(X, y, groups=groups)
    assert routed.alpha_ == direct.alpha_ == asked.alpha_ == expected.alpha_
    assert expected.alpha_ != kind(cv=3).fit(scaled, y).alpha_
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        direct.fit(X, y, site=groups)


def test_the_graphical_search_reports_alpha_zero_as_scikit_learn_does():
    X = regression(100, 6, common=0.4)[0]
    found = ours.GraphicalLassoCV(alphas=[0.1, 0.3]).fit(X).cv_results_
    expected = covariance.GraphicalLassoCV(alphas=[0.1, 0.3]).fit(X).cv_results_
    assert found["alphas"].tolist() == expected["alphas"].tolist()
    assert found["mean_test_score"][-1] == pytest.approx(expected["mean_test_score"][-1])
    for singular in (X[:6], np.column_stack([X, X[:, 0]])):
        found = ours.GraphicalLassoCV(alphas=[0.1, 0.3], cv=2).fit(singular).cv_results_
        assert found["mean_test_score"][-1] == -np.inf


def test_select_from_model_keeps_every_nonzero_coefficient():
    X, y = classes(200, 12)
    selector = SelectFromModel(ours.SparseLogisticRegression(0.03)).fit(X, y)
    sizes = np.abs(selector.estimator_.coef_[0])
    assert 0 < sizes[sizes > 0].min() < sizes.mean()  # which the default threshold would drop
    assert selector.get_support().tolist() == (sizes > 0).tolist()


# From glmnet 5.0: coef(glmnet(X, y, alpha = 0.4, lambda = 1.5, thresh = 1e-22, ...)).
@pytest.mark.parametrize(
    ("options", "factors", "expected"),
    [
        ({}, [2, 0.5, np.inf, 3], [9.3067100065, 3.2986011421, -3.0444708078, 0, 0.9369663151]),
        (
            {"standardize": True},
            [2, 0.5, np.inf, 3],
            [9.6147760909, 4.1156953903, -2.8744244213, 0, 0.5776844315],
        ),
        (
            {"fit_intercept": False},
            [1, 1, 1, 1],
            [0, 4.5227489610, -2.4759049323, 2.0058446900, 1.0936217089],
        ),
    ],
)
def test_the_documented_conversion_gives_glmnets_elastic_net(options, factors, expected):
    i, j = np.arange(1, 21), np.arange(1, 5)
    X = j * np.sin(np.outer(i, j) + j) + j
    y = X @ [6, -3, 2, 1] + 4 * np.cos(7 * i)
    s = y.std() if options.get("fit_intercept", True) else np.sqrt(np.mean(y**2))
    weights = np.array(factors) / np.where(np.isinf(factors), 1, factors).mean()
    fit = fs.lasso(X, y / s, 1.5 / s, l1_ratio=0.4, penalty_weight=weights, tol=1e-14, **options)
    assert_allclose(s * np.r_[fit.intercept, fit.coef], expected, atol=1e-6)


def labelled_classes():
    X, y = classes(60, 3)
    return pd.DataFrame(X, np.arange(60)[::-1] ** 2, list("abc")), np.where(y, "low", "high")


def test_fisher_matches_any_labelled_priors_and_covariance_or_refuses_them():
    X, y = labelled_classes()
    S = X[list("cba")].cov()
    expected = ours.FisherLDA(np.cov(X.T), priors=[0.1, 0.9]).fit(X, y)
    for given in (S.reset_index(drop=True), pl.DataFrame(S), pa.Table.from_pandas(S), S[::-1]):
        found = ours.FisherLDA(given, priors={"low": 0.9, "high": 0.1}).fit(X, y)
        assert_allclose(found.predict_proba(X), expected.predict_proba(X))
    numbered = {"a": 7, "b": 8, "c": 9}
    found = ours.FisherLDA(S.rename(index=numbered, columns=numbered))
    assert_allclose(found.fit(X.rename(columns=numbered), y).coef_, expected.coef_)
    for options, labels, message in [
        ({"priors": pd.Series({"low": 0.9, "High": 0.1})}, y, "priors lacks 'high'"),
        ({"priors": pd.Series({"low": 0.9, "high": 0.1})}, 1 * (y == "high"), "priors lacks 0"),
        ({"covariance": S.rename(index={"a": "z"}, columns={"a": "z"})}, y, "covariance lacks 'a'"),
    ]:
        with pytest.raises(ValueError, match=message):
            ours.FisherLDA(**options).fit(X, labels)


@pytest.mark.parametrize("name", ours.__all__)
def test_estimators_read_tables_as_the_solvers_do(name):
    X, labels = labelled_classes()
    y = 1.0 * (labels == "high")
    fitted = getattr(ours, name)().fit(pa.Table.from_pandas(X), y)
    assert fitted.feature_names_in_.tolist() == list("abc")
    use = fitted.transform if name == "SoftImputer" else lambda X: fitted.score(X, y)
    assert_allclose(use(pa.Table.from_pandas(X)), use(X))
    columns = [pd.Categorical([10, 20, 30] * 20), ["1", "2"] * 30, ["x", "2"] * 30, np.inf, 1j]
    if name != "SoftImputer":
        columns.append(pd.array([1, pd.NA] * 30, "Int64"))
    bad_tables = [X.assign(b=column) for column in columns]
    bad_tables.append(pl.DataFrame(X).with_columns(b=pl.Series(range(60)).cast(pl.Date)))
    for table in bad_tables:
        for call in (lambda X: clone(fitted).fit(X, y), use):
            with pytest.raises((TypeError, ValueError), match="column 'b'"):
                call(table)
    with pytest.raises(ValueError, match="X has more than one column 'a'"):
        clone(fitted).fit(pa.table(list(X.to_numpy().T), names=list("aab")), y)


def test_a_regressor_refuses_categories_as_its_target():
    X, _ = labelled_classes()
    with pytest.raises(TypeError, match="y must hold numbers"):
        ours.Lasso().fit(X, pd.Series([10, 20] * 30, dtype="category"))


def test_ordered_classes_are_sorted_as_scikit_learns_metrics_require():
    X, y = labelled_classes()
    ordered = pd.Series(pd.Categorical(y, ["low", "high"], ordered=True))
    for estimator in (ours.SparseLogisticRegression(), ours.FisherLDA()):
        assert estimator.fit(X, ordered).classes_.tolist() == ["high", "low"]
