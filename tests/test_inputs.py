"""What users pass in, and what they get back."""

import copy
import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastsolve as fs
from tests.helpers import STORAGES, regression

SOLVERS = {
    "lasso": lambda X, y, **options: fs.lasso(X, y, 0.05, **options).coef,
    "path": lambda X, y, **options: fs.lasso_path(X, y, 4, **options).coefs,
    "cv": lambda X, y, **options: fs.lasso_cv(X, y, 4, **options).scores,
    "batch": lambda X, y, **options: (
        fs.lasso_batch(X, np.reshape(y, (-1, 1)), 0.05, **options).coefs
    ),
}
every_solver = pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def wide_indices(X):
    X = sparse.csc_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_with_duplicates(X):
    halves = sparse.csc_array(np.vstack([X[::-1], X]) / 2)
    rows = np.where(halves.indices < len(X), len(X) - 1 - halves.indices, halves.indices - len(X))
    return sparse.csc_array((halves.data, rows, halves.indptr), shape=X.shape)


KINDS = {
    "list": np.ndarray.tolist,
    "Fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
    "unmasked": np.ma.array,
    "frame": pd.DataFrame,
    "nullable frame": lambda X: pd.DataFrame(X).convert_dtypes(),
    "int64 indices": wide_indices,
    "duplicates": unsorted_with_duplicates,
    "sparse bool": lambda X: sparse.csr_matrix(X.astype(bool)),
    **{kind: lambda X, kind=kind: X.astype(kind) for kind in ("?", "i1", "f4", ">f8", "O")},
    **{
        kind: getattr(sparse, f"{kind}_array")
        for kind in ("csr", "coo", "lil", "dok", "bsr", "dia")
    },
}


@every_solver
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_matrix_gives_the_same_answer_and_is_left_alone(kind, solve):
    X, y = regression(30, 9)
    X = (X > 1).astype(float)
    given = KINDS[kind](X.copy())
    before = pickle.dumps((given, y))
    assert_allclose(solve(given, y), solve(X, y), atol=1e-9)
    assert pickle.dumps((given, y)) == before and y.flags.writeable


def test_memmaps_and_writable_inputs_stay_as_they_were(tmp_path):
    X, y = regression(30, 9)
    np.save(tmp_path / "X.npy", X)
    expected = fs.lasso(X, y, 0.1).coef
    assert_array_equal(fs.lasso(np.load(tmp_path / "X.npy", mmap_mode="r"), y, 0.1).coef, expected)
    columns, alphas = sparse.csc_array(X), np.array([0.1, 0.2])
    fs.lasso_path(columns, y, alphas)
    assert all(a.flags.writeable for a in (X, alphas, columns.data, columns.indices))


@every_solver
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("n", [30, 9000])
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_values_that_are_not_finite_are_located(bad, n, storage, solve):
    X, y = regression(n, 9)
    spoiled = X.copy()
    spoiled[17, 8] = bad
    for weights in (None, np.arange(n) != 17):
        with pytest.raises(ValueError, match=r"X\[17, 8\]"):
            solve(STORAGES[storage](spoiled), y, sample_weight=weights)
        with pytest.raises(ValueError, match=r"[yY]\[17"):
            solve(STORAGES[storage](X), spoiled[:, 8], sample_weight=weights)


@every_solver
@pytest.mark.parametrize("n", [30, 9000])
@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_values_that_cannot_be_squared_are_refused(unit, n, solve):
    X, y = regression(n, 9)
    for data in ((X * unit, y), (X, y * unit)):
        with pytest.raises(ValueError, match="rescale"):
            solve(*data)


def broken_sparse(kind, field):
    X = kind(np.ones((6, 3)))
    getattr(X, field)[1] = 10**6
    return X


BAD_ARGUMENTS = [
    *(
        ("X", X)
        for X in (
            np.ones(6),
            np.ones((6, 0)),
            np.ones((6, 3)) * 1j,
            [[1, 2], [3]],
            [["1"] * 3] * 6,
            None,
        )
    ),
    ("X", np.ma.array(np.ones((6, 3)), mask=np.eye(6, 3))),
    ("X", pd.DataFrame({"a": [1, None] * 3, "b": 1.0}).convert_dtypes()),
    ("X", np.broadcast_to(1.0, (10**7, 10**7))),
    ("X", sparse.coo_array((6, 10**13))),
    ("X", broken_sparse(sparse.csr_array, "indices")),
    ("X", broken_sparse(sparse.csc_array, "indptr")),
    ("X", broken_sparse(sparse.coo_array, "row")),
    *(("y", y) for y in (np.ones(5), np.ones((6, 2)), np.ones(6) * 1j, list("abcdef"))),
    *(
        ("sample_weight", w)
        for w in (np.ones(5), np.zeros(6), -np.ones(6), [np.nan] * 6, [np.inf] * 6)
    ),
    *(("penalty_weight", w) for w in (np.ones(6), [1, -1, 1], [1, np.nan, 1])),
    *(("init", w) for w in (np.ones(2), [1, np.inf, 1])),
    *(("l1_ratio", r) for r in (-0.1, 1.1, np.nan, "1")),
    *(("tol", tol) for tol in (-1, np.nan, None)),
    *(("max_iter", count) for count in (0, 2.5, 10**30)),
    *((name, "False") for name in ("fit_intercept", "standardize", "positive")),
]


@every_solver
@pytest.mark.parametrize(("name", "value"), BAD_ARGUMENTS, ids=[name for name, _ in BAD_ARGUMENTS])
def test_bad_arguments_are_named(name, value, solve):
    arguments = {"X": np.eye(6, 3), "y": np.arange(6.0), name: value}
    with pytest.raises((ValueError, TypeError), match=f"(?i){name}"):
        solve(**arguments)


@pytest.mark.parametrize("alpha", [-1, np.nan, np.inf, "1", None, [[1]], [], True])
def test_bad_penalties_are_named(alpha):
    for solve in (fs.lasso, fs.lasso_path, fs.lasso_cv, fs.lasso_batch):
        with pytest.raises((ValueError, TypeError), match="alpha"):
            solve(np.eye(6, 3), np.ones((6, 1)), alpha)


def test_predict_refuses_other_columns():
    X, y = regression(30, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    fit = fs.lasso(frame, pd.Series(y), 0.01)
    assert_allclose(fit.predict(frame), fit.predict(X))
    for other in (frame[["b", "a", "c"]], X[:, :2], X * np.nan):
        with pytest.raises(ValueError, match="X"):
            fit.predict(other)


def test_results_are_immutable_picklable_and_brief():
    X, y = regression(30, 200)
    for result in (
        fs.lasso(X, y, 0.1),
        fs.lasso_path(X, y),
        fs.lasso_cv(X, y),
        fs.lda_error(5, 9, 9, 1),
        fs.graphical_lasso(np.cov(X), 0.1),
    ):
        for twin in (result, pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
            assert repr(twin) == repr(result) and len(repr(twin)) < 120
            for name, value in vars(twin).items():
                assert not (isinstance(value, np.ndarray) and value.flags.writeable)
                with pytest.raises(dataclasses.FrozenInstanceError):
                    setattr(twin, name, None)
