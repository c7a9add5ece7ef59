"""Completion of pandas, Polars and Arrow tables."""

import datetime
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastsolve as fs
from tests.test_completion import gappy

each_library = pytest.mark.parametrize(
    "table", [pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "Polars", "Arrow"]
)
M = gappy(30, 5, 2, 0.8)[0]


def columns(matrix, names="abcde"):
    """With None for each gap."""
    return {
        name: [None if np.isnan(entry) else float(entry) for entry in column]
        for name, column in zip(names, matrix.T, strict=False)
    }


def ratings(count=200):
    rng = np.random.default_rng(0)
    users, items = np.divmod(rng.permutation(600)[:count], 20)
    return users, items, rng.integers(1, 6, count).astype(float)


@each_library
def test_nulls_are_gaps_and_names_are_kept(table):
    fit = fs.soft_impute(table(columns(M)), 1)
    assert_array_equal(fit.s, fs.soft_impute(M, 1).s)
    assert pickle.loads(pickle.dumps(fit)).column_names == tuple("abcde")
    assert fs.soft_impute_cv(table(columns(M)), 3).best.column_names == tuple("abcde")


@each_library
@pytest.mark.parametrize("center", [False, True])
def test_fold_in_matches_columns_by_name(table, center):
    fit = fs.soft_impute(table(columns(M)), 1, center=center)
    new = columns(M[:4] + 1)
    folded = fit.fold_in(table({name: new[name] for name in "cadeb"}))
    assert_allclose(folded.to_dense(), fit.fold_in(M[:4] + 1).to_dense())
    assert folded.column_names == tuple("abcde")
    for names, message in [("abcdz", "lacks 'e'"), ("abcd", "lacks 'e'")]:
        with pytest.raises(ValueError, match=message):
            fit.fold_in(table(columns(M[:4], names)))


def test_a_negative_position_is_refused():
    fit = fs.soft_impute(M, 1)
    for rows, cols in [(0, -1), ([0, -1], 0)]:
        with pytest.raises(ValueError, match="must be from 0"):
            fit.predict(rows, cols)


def test_a_result_pickled_without_the_last_fields_loads():
    kind, fields = fs.soft_impute(M, 1).__reduce__()
    old = kind(*fields[:11])
    assert old.residual == 0 and old.column_names is None
    assert old.fold_in(pd.DataFrame(columns(M))).converged


@each_library
@pytest.mark.parametrize("solve", [lambda M: fs.soft_impute(M, 1), fs.soft_impute_cv, fs.svt])
def test_a_long_table_gets_a_message_on_how_to_pass_ratings(table, solve):
    users, items, values = ratings()
    for given in (
        {"user": users[:3], "item": items[:3], "rating": values[:3]},
        {"userId": users, "movieId": items, "rating": values, "timestamp": 10**9 + users},
        {"a": 1000 + 7 * users, "b": items, "c": values},
        {"who": [f"u{user}" for user in users], "what": items, "score": values},
    ):
        with pytest.raises(ValueError, match="coo_array"):
            solve(table(given))


@pytest.mark.parametrize("column", [np.asarray, list, pd.Series, pl.Series, pa.array])
def test_so_does_a_tuple_of_three_columns(column):
    with pytest.raises(ValueError, match="coo_array"):
        fs.soft_impute(tuple(map(column, ratings())), 1)


@pytest.mark.parametrize("count", [400, 5000])
@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize("on_a_scale", [False, True])
def test_so_do_records_with_repeated_cells_or_a_gap_in_any_container(count, gap, on_a_scale):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"who": rng.integers(0, 50, count), "what": rng.integers(0, 40, count)})
    frame["r"] = rng.integers(1, 6, count) * 1.0 if on_a_scale else rng.random(count)
    frame.loc[3, "r"] = np.nan if gap else 1.0
    for records in (frame, frame.drop_duplicates(["who", "what"])):
        fields = [records[name] for name in records]
        for given in (
            records,
            pa.Table.from_pandas(records),
            fields,
            tuple(map(np.asarray, fields)),
            list(records.itertuples(index=False)),
            list(records.itertuples()),
            records.to_numpy().tolist(),
        ):
            with pytest.raises(ValueError, match="coo_array"):
                fs.soft_impute(given, 1)


def test_narrow_matrices_are_not_taken_for_long_tables():
    rng = np.random.default_rng(0)
    long, ages = np.column_stack(ratings()), rng.integers(18, 90, 300)
    for given in (
        long,
        pd.DataFrame(rng.integers(1, 6, (200, 3))),
        pd.DataFrame(rng.standard_normal((200, 4))),
        pd.DataFrame(np.where(rng.random(long.shape) < 0.8, long, np.nan)),
        pd.DataFrame(rng.integers(1, 6, (8, 3))),
        ((1, 2, 2, 1), (1, 1, 2, 2), (3, 4, None, 5)),
        tuple(rng.standard_normal((3, 50))),
        rng.standard_normal((50, 3)).tolist(),
        pd.DataFrame(rng.standard_normal((30, 4)), columns=list("hijk")),
        pd.DataFrame(rng.standard_normal((30, 3)), columns=list("uvi")),
        pd.DataFrame(rng.integers(0, 11, (200, 3))),
        pd.DataFrame({"age": ages, "kg": ages[::-1] + 30, "cm": [np.nan, *rng.random(299)]}),
        pd.DataFrame({"age": ages, "kg": ages[::-1], "stars": [None, 1, 2] * 100}),
    ):
        assert fs.soft_impute(given, 1).shape == np.shape(given)


def test_sparse_columns_stay_sparse():
    stored = sparse.random_array((20_000, 200), density=0.002, random_state=0, format="csc")
    stored.data[::3] = 0.0
    frame = {}
    for j in range(200):
        column = np.full(20_000, np.nan)
        entries = slice(*stored.indptr[j : j + 2])
        column[stored.indices[entries]] = stored.data[entries]
        frame[j] = pd.arrays.SparseArray(column)
    frame, expected = pd.DataFrame(frame), fs.soft_impute(stored, 3.2)
    tracemalloc.start()
    fit = fs.soft_impute(frame, 3.2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.objective == expected.objective and peak < 8 * frame.size / 2


@each_library
@pytest.mark.parametrize(
    "entries", [["1", "2", "3"], [datetime.date(2020, 1, 1)] * 3, [1.0, np.inf, 2.0]], ids=str
)
def test_a_bad_column_is_named(table, entries):
    with pytest.raises((TypeError, ValueError), match="column 'b'"):
        fs.complete(table({"a": [1.0, None, 3.0], "b": entries}))


def test_categories_are_refused():
    with pytest.raises(TypeError, match=r"column 'b'.*categories"):
        fs.complete(pd.DataFrame({"a": [1, np.nan], "b": pd.Categorical([10, 20])}))
