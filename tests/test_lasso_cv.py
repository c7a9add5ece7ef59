import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastsolve as fs
from fastsolve.solvers.cross_validation import select
from tests.helpers import STORAGES, regression


def scores_by_hand(X, y, alphas, pairs, weights, **options):
    rows = []
    for train, test in pairs:
        path = fs.lasso_path(X[train], y[train], alphas, sample_weight=weights[train], **options)
        errors = X[test] @ path.coefs.T + path.intercepts - y[test, None]
        rows.append(np.average(errors**2, axis=0, weights=weights[test]))
    return np.array(rows)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("shape", [(61, 90), (3001, 25)])
@pytest.mark.parametrize(
    "options",
    [{}, {"standardize": True, "l1_ratio": 0.5}, {"fit_intercept": False, "positive": True}],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_matches_fits_to_the_training_rows(weighted, options, shape, storage):
    X, y = regression(*shape, density=0.5, noise=2)
    labels, weights = np.arange(len(y)) % 4, np.arange(len(y)) % 3 if weighted else np.ones(len(y))
    X[labels != 0, 9] = 0  # empty while fold 0 is held out
    X[labels != 1, 10] = 0.1  # constant while fold 1 is
    given = weights if weighted else None
    chosen = fs.lasso_cv(STORAGES[storage](X), y, 12, cv=labels, sample_weight=given, **options)
    pairs = [(labels != k, labels == k) for k in range(4)]
    expected = scores_by_hand(X, y, chosen.alphas, pairs, weights, **options)
    assert_allclose(chosen.alphas, fs.lasso_path(X, y, 12, sample_weight=given, **options).alphas)
    assert_allclose(chosen.fold_scores, expected, rtol=1e-4)
    assert chosen.alpha == chosen.alphas[expected.mean(0).argmin()]
    assert_allclose(
        chosen.best.coef,
        fs.lasso(X, y, chosen.alpha, sample_weight=given, **options).coef,
        atol=1e-5,
    )


@pytest.mark.parametrize("n", [90, 9000])
def test_pairs_may_overlap_repeat_and_leave_rows_out(n):
    X, y = regression(n, 12)
    rows, alphas = np.arange(n), [0.01, 1, 0.1]
    pairs = [(rows[: n // 3], rows[n // 3 : n // 2]), (np.tile(rows[: n // 2], 2)[9:], rows[-20:])]
    chosen = fs.lasso_cv(X, y, alphas, cv=iter(pairs))
    assert_allclose(chosen.fold_scores, scores_by_hand(X, y, alphas, pairs, np.ones(n)), rtol=1e-7)


@pytest.mark.parametrize("shape", [(70, 100), (20_000, 130)])
def test_only_the_seed_changes_the_numbers(shape):
    X, y = regression(*shape)
    one, three, other = (
        fs.lasso_cv(X, y, 10, workers=w, seed=s) for w, s in [(1, 0), (3, 0), (1, 1)]
    )
    assert_array_equal(one.fold_scores, three.fold_scores)
    assert_array_equal(one.best.coef, three.best.coef)
    assert not np.array_equal(one.scores, other.scores)


def test_one_standard_error_rule_takes_the_largest_alpha():
    alphas, curve = np.array([1.0, 8, 4, 2, 0.5, 0.25]), np.array([1.0, 3, 1.4, 2, 1.2, 3])
    chosen = select(alphas, np.array([curve - 0.5, curve + 0.5]), None)
    assert (chosen.alpha, chosen.alpha_1se) == (1, 4)
    assert_allclose(chosen.stderrs, 0.5)


def test_labels_may_be_words_and_folds_single_rows():
    X, y = regression(12, 4)
    by_word = fs.lasso_cv(X, y, 5, cv=list("abcdefghijkl"))
    assert_allclose(by_word.scores, fs.lasso_cv(X, y, 5, cv=12).scores)


@pytest.mark.parametrize(
    "cv",
    [
        1,
        31,
        2.5,
        "five",
        None,
        [],
        [0] * 30,
        [0, 1],
        [([0], [30])],
        [([], [1])],
        [([0.5], [1])],
        [0, np.nan] * 15,
    ],
)
def test_bad_folds_are_named(cv):
    with pytest.raises((ValueError, TypeError), match="cv"):
        fs.lasso_cv(*regression(30, 4), cv=cv)
