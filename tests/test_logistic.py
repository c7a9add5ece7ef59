import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

import fastsolve as fs
from bench.references.regression import LogisticNet, logistic_objectives
from tests.audit.linear_model import separates
from tests.helpers import STORAGES, regression


def classes(n, p, seed=0, sharpness=2.0, **options):
    X, score = regression(n, p, seed, **options)
    score = sharpness * (score - np.median(score)) / (score.std() or 1)
    y = np.random.default_rng(seed + 1).random(n) < special.expit(score)
    y[:2] = False, True
    return X, y.astype(int)


def check_against_scipy(X, y, alpha, storage=np.asarray, **options):
    fit, net = fs.logistic(storage(X), y, alpha, **options), LogisticNet(X, y, alpha, **options)
    best = net.objective(*net.solve())
    assert fit.converged and fit.gap <= 1.001e-6 * fit.objective
    assert fit.objective == pytest.approx(net.objective(fit.coef, fit.intercept), rel=1e-9)
    assert fit.objective - fit.gap <= best * (1 + 1e-11)
    return fit


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l1_ratio": 0.4},
        {"l1_ratio": 0.0},
        {"fit_intercept": False},
        {"standardize": True},
        {"positive": True},
        {"penalty_weight": np.r_[0, np.inf, 3, np.ones(57)]},
        {"sample_weight": np.arange(80) % 4},
    ],
    ids=lambda options: next(iter(options), "plain"),
)
def test_options_match_scipy(storage, options):
    X, y = classes(80, 60, density=0.5)
    fit = check_against_scipy(X, y, 0.02, STORAGES[storage], **options)
    assert_allclose(fit.coef, LogisticNet(X, y, 0.02, **options).solve()[0], atol=1e-4)


def random_problem_is_certified(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(4, 120), rng.integers(1, 120)
    shape = {"density": rng.choice([0.05, 0.3, 1]), "common": rng.choice([0, 0.5, 0.99])}
    X, y = classes(n, p, seed, rng.choice([0.5, 3, 50]), **shape)
    X[:, -1] = X[:, 0] if rng.random() < 0.3 else X[:, -1]
    options = {name: bool(rng.random() < 0.3) for name in ("standardize", "positive")}
    options |= {"l1_ratio": rng.choice([1, 1, 0.5, 0]), "fit_intercept": bool(rng.random() < 0.8)}
    if rng.random() < 0.3:
        options["sample_weight"] = np.r_[1, 1, rng.integers(4, size=n - 2)]
    storage = STORAGES[rng.choice(list(STORAGES))]
    check_against_scipy(X, y, 10 ** rng.uniform(-6, -0.5), storage, **options)
    assert fs.logistic_path(storage(X), y, 30, **options).converged.all()


test_random_problems = settings(max_examples=30)(
    given(st.integers(0, 10**6))(random_problem_is_certified)
)


def test_a_path_has_true_gaps_and_agrees_with_single_fits():
    X, y = classes(100, 300, common=0.99)
    path = fs.logistic_path(X, y, 40, eps=0.01)
    objectives, bounds = logistic_objectives(
        X, y, path.alphas, fs.logistic_path(X, y, path.alphas, tol=1e-12).coefs
    )
    assert_allclose(objectives, bounds, rtol=1e-8)
    assert_allclose(path.objectives, objectives, rtol=1e-6)
    assert (path.objectives - path.gaps <= objectives * (1 + 1e-12)).all()
    assert not path[0].coef.any() and path[1].coef.any()
    assert_allclose(
        fs.logistic(X[:, ::-1], y, path.alphas[30]).coef[::-1], path[30].coef, atol=2e-4
    )


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    ("alpha", "options"),
    [
        (0, {}),
        (0, {"fit_intercept": False}),
        (0.01, {"standardize": True}),
        (0.01, {"penalty_weight": np.r_[0, np.inf, 1:19]}),
        (1e-3, {"sample_weight": 1 + np.arange(9000) % 3}),
    ],
)
def test_tall_smooth_problems_match_scipy(storage, alpha, options):
    X, y = classes(9000, 20, density=0.7, common=0.3)
    X[:, 5] = 2
    fit = check_against_scipy(X, y, alpha, STORAGES[storage], l1_ratio=0, **options)
    assert_allclose(fit.coef, LogisticNet(X, y, alpha, l1_ratio=0, **options).solve()[0], atol=1e-4)


@pytest.mark.parametrize("rows", [1, 50, 3000])
def test_tall_problems_are_checked_for_separation_too(rows):
    X, y = classes(9000, 20)
    X[:, 0] = np.isin(np.arange(9000), np.flatnonzero(y)[:rows])
    with pytest.raises(ValueError, match="separable"):
        fs.logistic(X, y, 0)


def test_no_penalty_is_maximum_likelihood():
    X, y = classes(300, 6)
    A = np.column_stack([X, np.ones(300)])
    root = optimize.root(lambda w: A.T @ (special.expit(A @ w) - y), np.zeros(7), tol=1e-13).x
    fit = fs.logistic(X, y, 0)
    assert_allclose(np.r_[fit.coef, fit.intercept], root, atol=1e-7)


@pytest.mark.parametrize("storage", STORAGES)
def test_a_large_penalty_leaves_the_log_odds(storage):
    X, y = classes(100, 5)[0] + 100, np.arange(100) >= 10
    fit = fs.logistic(STORAGES[storage](X), y, 10.0)
    assert not fit.coef.any() and fit.intercept == pytest.approx(np.log(9), rel=1e-12)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_units_change_nothing(unit):
    X, y = classes(60, 90)
    plain, scaled = fs.logistic(X, y, 0.02), fs.logistic(unit * X, y, 0.02 * unit)
    assert_allclose(scaled.coef * unit, plain.coef, atol=1e-6)
    assert abs(scaled.n_iter - plain.n_iter) <= 3


def test_weights_act_as_repeated_rows_and_free_columns_set_the_grid():
    (X, y), counts = classes(60, 20), np.arange(60) % 3
    options = {"penalty_weight": np.r_[0, np.ones(19)], "standardize": True, "eps": 0.05}
    weighted = fs.logistic_path(X, y, 8, sample_weight=counts, **options)
    repeated = fs.logistic_path(X.repeat(counts, 0), y.repeat(counts), 8, **options)
    assert_allclose(weighted.alphas, repeated.alphas, rtol=1e-8)
    assert_allclose(weighted.coefs, repeated.coefs, atol=1e-5)
    assert np.abs(weighted.coefs[0, 1:]).max() < 1e-7 < np.abs(weighted.coefs[1, 1:]).max()


def separation_agrees_with_stiemkes_theorem(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(6, 80)
    X, y = classes(
        n, rng.integers(1, 2 + n // 2), seed, rng.choice([1, 5, 30]), density=rng.choice([0.1, 1])
    )
    X = X.round() if rng.random() < 0.5 else X
    signed = np.column_stack([X, np.ones(n)]) * (2 * y[:, None] - 1)
    storage = STORAGES[rng.choice(list(STORAGES))]
    if separates(signed):
        with pytest.raises(ValueError, match="separable"):
            fs.logistic(storage(X), y, 0)
    else:
        check_against_scipy(X, y, 0, storage)


test_separation = settings(max_examples=60)(
    given(st.integers(0, 10**6))(separation_agrees_with_stiemkes_theorem)
)


@pytest.mark.parametrize("seed", [1041, 1238, 1703])
def test_classes_that_are_only_just_separable(seed):
    separation_agrees_with_stiemkes_theorem(seed)


def test_separable_classes_are_fine_with_any_penalty():
    X = classes(50, 200)[0]
    assert fs.logistic(X, X[:, 0] > 1, 1e-10).converged
    with pytest.raises(ValueError, match="separable"):
        fs.logistic(X, X[:, 0] > 1, 0.1, penalty_weight=np.arange(200) > 0)


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (False, True), ("ham", "spam"), (2.5, 7.0)])
def test_any_two_labels(labels):
    X, y = classes(50, 8)
    plain, named = fs.logistic(X, y, 0.02), np.array(labels)[y]
    fit = pickle.loads(pickle.dumps(fs.logistic_path(X, pd.Series(named), [0.02])))[0]
    assert_allclose(fit.coef, plain.coef)
    odds = special.expit(X @ fit.coef + fit.intercept)
    assert_allclose(fit.predict_proba(X), np.column_stack([1 - odds, odds]))
    assert_array_equal(fit.predict(X), np.array(labels)[(odds > 0.5).astype(int)])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, 1, 1], "one class"),
        ([0, 1, 2], "two classes"),
        ([0, 1, np.nan], "finite"),
        (["a", None, "b"], "missing"),
        ([0, 1], "one label"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        fs.logistic(np.eye(3), y, 0.1)


def test_a_warm_start_saves_work_and_a_wild_one_does_no_harm():
    X, y = classes(80, 200)
    cold = fs.logistic(X, y, 0.005)
    assert fs.logistic(X, y, 0.005, init=cold.coef).n_iter < cold.n_iter
    assert_allclose(fs.logistic(X, y, 0.005, init=np.full(200, 1e6)).coef, cold.coef, atol=1e-4)


def test_an_unfinished_fit_says_so_with_a_true_gap():
    X, y = classes(80, 200)
    with pytest.warns(fs.ConvergenceWarning):
        early = fs.logistic(X, y, 0.005, max_iter=2)
    assert not early.converged
    assert 0 <= early.objective - early.gap <= fs.logistic(X, y, 0.005).objective < early.objective


@pytest.mark.parametrize("storage", STORAGES)
def test_cross_validation_matches_a_loop(storage):
    (X, y), labels, alphas = classes(90, 30, density=0.5), np.arange(90) % 3, [0.1, 0.03, 0.01]
    chosen = fs.logistic_cv(STORAGES[storage](X), y, alphas, cv=labels, standardize=True)
    for fold in range(3):
        test = labels == fold
        path = fs.logistic_path(X[~test], y[~test], alphas, standardize=True)
        losses = [
            -np.log(fit.predict_proba(X[test])[np.arange(30), y[test]]).mean() for fit in path
        ]
        assert_allclose(chosen.fold_scores[fold], losses, rtol=1e-5)
    assert_allclose(
        chosen.best.coef, fs.logistic(X, y, chosen.alpha, standardize=True).coef, atol=1e-5
    )


def test_folds_are_stratified():
    X = classes(100, 5)[0]
    assert all(
        fs.logistic_cv(X, np.arange(100) < 2, 5, cv=2, seed=s).best.converged for s in range(8)
    )
    with pytest.raises(ValueError, match="only one class to train on"):
        fs.logistic_cv(X, np.arange(100) < 1)
