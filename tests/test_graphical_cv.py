import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastsolve as fs
from bench.problems import graph_samples


@pytest.mark.parametrize("standardize", [False, True])
def test_scores_are_held_out_likelihoods(standardize):
    X, alphas, labels = graph_samples(45, 8, seed=0)[0] + 5, [0.1, 0.4, 0.02], np.arange(45) % 3
    chosen = fs.graphical_lasso_cv(X, alphas, cv=labels, standardize=standardize, tol=1e-12)
    for fold, index in np.ndindex(3, 3):
        train = X[labels != fold]
        units = np.outer(train.std(0), train.std(0)) if standardize else 1
        graph = fs.graphical_lasso(np.cov(train.T, bias=True), alphas[index] * units, tol=1e-12)
        law = stats.multivariate_normal(train.mean(0), graph.covariance)
        assert chosen.fold_scores[fold, index] == pytest.approx(
            -law.logpdf(X[labels == fold]).mean()
        )


def test_extended_bic_matches_its_formula_and_finds_the_graph():
    X, truth = graph_samples(4000, 20, seed=0, degree=2)
    chosen = fs.graphical_lasso_cv(X, criterion="ebic", gamma=1)
    best, S = chosen.best, np.cov(X.T, bias=True)
    deviance = 4000 * ((S * best.precision).sum() - np.linalg.slogdet(best.precision)[1])
    assert chosen.scores.min() == pytest.approx(deviance + len(best.edges) * np.log(4000 * 20**4))
    assert best.precision[truth != 0].all() and (best.precision[truth == 0] != 0).mean() < 0.1


def test_the_graph_depends_on_neither_units_nor_workers():
    X, units = graph_samples(25, 30, seed=1)[0], 10.0 ** np.linspace(-8, 8, 30)
    plain, scaled = fs.graphical_lasso_cv(X, 8, workers=1), fs.graphical_lasso_cv(X * units, 8)
    assert_allclose(scaled.best.precision * np.outer(units, units), plain.best.precision, atol=1e-8)
    assert_allclose(plain.best.covariance.diagonal(), X.var(0))
    assert_array_equal(fs.graphical_lasso_cv(X, 8, workers=3).fold_scores, plain.fold_scores)


def test_a_column_may_be_constant_within_a_fold():
    frame = pd.DataFrame(graph_samples(30, 3, seed=0)[0], columns=list("abc")).assign(
        rare=np.eye(30)[0]
    )
    chosen = fs.graphical_lasso_cv(frame, 5)
    assert np.isfinite(chosen.scores).all() and chosen.best.names == ("a", "b", "c", "rare")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.eye(6) + 1}, "symmetric"),
        ({"X": np.eye(9, 3) * [1, 0, 1]}, "column 1.*zero variance"),
        ({"X": np.eye(9, 3) * np.nan}, "finite"),
        ({"X": np.ones((1, 3))}, "two rows"),
        ({"X": np.eye(6, 10**6) + np.arange(6)[:, None]}, "memory"),
        ({"criterion": "aic"}, "criterion"),
        ({"gamma": -1}, "gamma"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        fs.graphical_lasso_cv(**{"X": np.eye(9, 3), **change})


@pytest.mark.parametrize("criterion", ["likelihood", "ebic"])
@pytest.mark.parametrize("kind", ["one strong factor", "mixed units"])
def test_a_default_grid_grows_until_the_score_turns(kind, criterion):
    X = graph_samples(400, 8, seed=0)[0]
    if kind == "mixed units":
        X = np.column_stack([X, 300 * np.random.default_rng(1).standard_normal((400, 2)).cumsum(1)])
    else:
        X = X + 30 * np.random.default_rng(1).standard_normal((400, 1))
    options = {"criterion": criterion, "standardize": kind != "mixed units"}
    short, long = (fs.graphical_lasso_cv(X, 60, eps=eps, **options) for eps in (1e-2, 1e-8))
    chosen = fs.graphical_lasso_cv(X, **options)
    assert short.alphas.size == 60 and (np.diff(chosen.alphas) < 0).all()
    assert chosen.alpha < short.alphas[-1] and chosen.best.alpha == chosen.alpha
    assert chosen.scores.min() - long.scores.min() < 0.02 * (short.scores.min() - long.scores.min())


def test_a_default_grid_that_turns_keeps_its_count_and_one_that_cannot_ends():
    X = graph_samples(40, 8, seed=0)[0]
    assert fs.graphical_lasso_cv(X).alphas.size == 20
    copies = fs.graphical_lasso_cv(np.hstack([X, X]))
    assert copies.best.converged and 1e-5 < copies.alphas[-1] < 3e-4
