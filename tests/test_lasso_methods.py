"""Each method, forced where it would not be chosen, and what the drivers share."""

import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastsolve as fs
from bench.references.regression import ElasticNet
from fastsolve.solvers.regression import choice, drivers
from fastsolve.solvers.regression.choice import Method
from fastsolve.solvers.regression.data import design_of
from fastsolve.solvers.regression.families.binomial import BINOMIAL
from fastsolve.solvers.regression.options import Options
from tests.helpers import kkt_violation, regression
from tests.test_lasso import OPTIONS

PUBLIC = [f"{base}{kind}" for base in ("lasso", "logistic") for kind in ("", "_path", "_cv")]


@pytest.fixture
def force(monkeypatch):
    return lambda method: monkeypatch.setattr(choice, "choose_method", lambda *_, **__: method)


def assert_optimal(X, y, alpha, fit, method, options):
    assert fit.converged
    assert ("Gram matrix" in fit.work.methods) == (method != Method.DIRECT)
    assert kkt_violation(X, y, alpha, fit, **options) < 2e-6
    objective = ElasticNet(X, y, alpha, **options).objective(fit.coef, fit.intercept)
    assert fit.objective == pytest.approx(objective, rel=1e-9)


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sparse.csc_array])
@pytest.mark.parametrize("method", [Method.DIRECT, Method.GRAM, Method.GRAM_IF_LARGE_SUPPORT])
def test_fits_and_paths_are_optimal_by_each_method(force, method, storage, option):
    X, y = regression(90, 12, density=0.6)
    options = OPTIONS[option](*X.shape)
    force(method)
    assert_optimal(X, y, 0.001, fs.lasso(storage(X), y, 0.001, **options), method, options)
    path = fs.lasso_path(storage(X), y, [0.001, 0.3, 0.05], **options)
    for alpha, fit in zip(path.alphas, path, strict=True):
        assert_optimal(X, y, alpha, fit, method, options)


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("method", [Method.DIRECT, Method.GRAM])
def test_batches_are_optimal_by_each_method(force, method, option):
    X, y = regression(90, 12)
    Y = y[:, None] + np.random.default_rng(1).standard_normal((90, 3))
    options = OPTIONS[option](*X.shape)
    force(method)
    for column, fit in zip(Y.T, fs.lasso_batch(X, Y, 0.05, **options), strict=True):
        assert_optimal(X, column, 0.05, fit, method, options)


@pytest.mark.parametrize("method", [Method.DIRECT, Method.GRAM, Method.GRAM_BY_FOLD])
def test_cross_validation_scores_each_fold_by_each_method(force, method):
    X, y = regression(90, 12)
    folds = np.arange(90) % 3
    force(method)
    chosen = fs.lasso_cv(X, y, [0.0], cv=folds)
    A = np.column_stack([X, np.ones(90)])
    for k, [score] in enumerate(chosen.fold_scores):
        coef = np.linalg.lstsq(A[folds != k], y[folds != k])[0]
        assert score == pytest.approx(np.mean((y - A @ coef)[folds == k] ** 2), rel=1e-8)
    assert ("Gram matrix" in chosen.best.work.methods) == (method != Method.DIRECT)


def test_a_batch_goes_back_to_x_for_the_responses_that_need_it():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 5))
    exact = np.arange(12) % 3 == 1
    Y = X @ rng.standard_normal((5, 12)) + rng.standard_normal((200, 12)) * ~exact
    batch = fs.lasso_batch(X, Y, 0.0, fit_intercept=False)
    assert ["Gram matrix (rejected)" in fit.work.methods for fit in batch] == exact.tolist()
    assert_allclose(batch.coefs, np.linalg.lstsq(X, Y)[0].T, atol=1e-9)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
@pytest.mark.parametrize("name", ["X", "Y"])
def test_a_tall_batch_names_a_bad_value(name, value):
    rng = np.random.default_rng(0)
    data = {"X": rng.standard_normal((200, 5)), "Y": rng.standard_normal((200, 12))}
    data[name][7, 3] = value
    with pytest.raises(ValueError, match=rf"\b{name}( must be finite| has values)"):
        fs.lasso_batch(*data.values(), 0.1)


@pytest.mark.parametrize(
    ("shape", "task", "method"),
    [
        ((100, 10), {}, Method.DIRECT),
        ((1000, 400), {"whole_path": True}, Method.DIRECT),
        ((10_000, 10), {}, Method.GRAM),
        ((10_000, 10), {"folds": 5}, Method.GRAM_BY_FOLD),
        ((2000, 400), {}, Method.GRAM_IF_LARGE_SUPPORT),
        ((2000, 400), {"whole_path": True}, Method.GRAM),
        ((100, 10), {"responses": 2}, Method.DIRECT),
        ((100, 10), {"responses": 20}, Method.GRAM),
    ],
)
def test_the_choice_of_method(shape, task, method):
    design = design_of(np.empty(shape))
    assert choice.choose_method(design, is_quadratic=True, **task) == method
    assert choice.choose_method(design, is_quadratic=False, **task) == Method.DIRECT


def test_work_counts_one_pass_for_a_gram_matrix_and_survives_pickling():
    X, y = regression(10_000, 10)
    path = pickle.loads(pickle.dumps(fs.lasso_path(X, y, 5)))
    assert [fit.work.passes for fit in path] == [1, 0, 0, 0, 0]
    assert fs.lasso(X[:20], y[:20], 0.1).work.passes >= 1


@pytest.mark.parametrize("name", [*PUBLIC, "lasso_batch"])
def test_every_function_shows_the_options_and_refuses_others(name):
    function = getattr(fs, name)
    parameters = inspect.signature(function).parameters
    assert parameters["tol"].default == 1e-6
    for option in Options.__annotations__:
        assert parameters[option].kind == inspect.Parameter.KEYWORD_ONLY
        assert f"\n{option} : " in function.__doc__
    with pytest.raises(TypeError, match=rf"^{name}\(\) got an unexpected keyword argument 'tole'"):
        function(np.eye(4), [[0], [1], [0], [1]], 1, tole=1)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_warning_names_the_function_and_points_at_its_caller(name):
    X, y = regression(60, 200)
    alpha = [1e-4] if "_" in name else 1e-4
    with pytest.warns(fs.ConvergenceWarning, match=f"^{name} did not") as caught:
        getattr(fs, name)(X, y > 0, alpha, max_iter=1)
    assert [warning.filename for warning in caught] == [__file__]


def test_the_drivers_take_a_family():
    X, y = regression(60, 8)
    labels = y > 0
    fit = drivers.fit(BINOMIAL, X, labels, 0.05, l1_ratio=0.5)
    assert_allclose(fit.coef, fs.logistic(X, labels, 0.05, l1_ratio=0.5).coef)
    path = drivers.fit_path(BINOMIAL, X, labels, 5, eps=0.1)
    assert_allclose(path.coefs, fs.logistic_path(X, labels, 5, eps=0.1).coefs)
    chosen = drivers.fit_cv(BINOMIAL, X, labels, 5, eps=0.1, cv=3)
    assert_allclose(chosen.scores, fs.logistic_cv(X, labels, 5, eps=0.1, cv=3).scores)
