"""The graphical lasso of pandas, Polars and Arrow tables."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fastsolve as fs
from bench.problems import graph_samples

NAMES, ROWS, COLUMNS = list("abcde"), list("cadeb"), list("ebdac")
X = pd.DataFrame(graph_samples(60, 5, seed=0)[0], columns=NAMES)
S = X.cov()
ALPHA = pd.DataFrame(0.01 * np.add.outer(range(5), range(5)) ** 2, NAMES, NAMES) / 4
each_library = pytest.mark.parametrize(
    "table", [pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "Polars", "Arrow"]
)


def assert_same(graph, expected):
    assert graph.names == tuple(NAMES) and graph.n_iter == expected.n_iter
    assert_array_equal(graph.precision, expected.precision)


def test_both_axes_are_matched_by_name():
    expected = fs.graphical_lasso(S.to_numpy(), ALPHA.to_numpy())
    assert_same(fs.graphical_lasso(S.loc[ROWS], ALPHA.loc[ROWS, COLUMNS]), expected)
    assert_same(fs.graphical_lasso(S.reset_index(drop=True), ALPHA.loc[ROWS]), expected)
    only_rows = ALPHA.loc[ROWS, ROWS].set_axis(range(5), axis=1)
    assert_same(fs.graphical_lasso(S, only_rows), expected)
    assert_same(fs.graphical_lasso_path(S.loc[ROWS], [0.1])[0], fs.graphical_lasso(S, 0.1))


@each_library
def test_a_table_without_an_index_has_its_rows_in_the_order_of_its_columns(table):
    alpha = table(ALPHA.loc[COLUMNS, COLUMNS].to_dict("list"))
    assert_same(fs.graphical_lasso(table(S.to_dict("list")), alpha), fs.graphical_lasso(S, ALPHA))


def test_init_is_matched_by_name():
    other = fs.graphical_lasso(S.loc[COLUMNS, COLUMNS], 0.01, tol=1e-12)
    precision = pd.DataFrame(other.precision, COLUMNS, COLUMNS)
    expected = fs.graphical_lasso(S, 0.01, init=precision.loc[NAMES, NAMES].to_numpy())
    assert_same(fs.graphical_lasso(S, 0.01, init=precision.loc[ROWS]), expected)
    assert fs.graphical_lasso(S, 0.01, init=other).n_iter == 1


def test_other_labels_are_refused():
    renamed = {"index": {"e": "z"}, "columns": {"e": "z"}}
    for change, message in [
        ({"S": S.rename(index={"e": "z"})}, "index of S lacks 'e'"),
        ({"alpha": ALPHA.rename(**renamed)}, "alpha lacks 'e'"),
        ({"alpha": ALPHA.rename(index={"e": "z"})}, "index of alpha lacks 'e'"),
        ({"alpha": ALPHA.assign(c=np.nan)}, "column 'c' of alpha"),
        ({"init": S.rename(**renamed)}, "init lacks 'e'"),
        ({"init": fs.graphical_lasso(S.rename(**renamed), 0.1)}, "init lacks 'e'"),
    ]:
        with pytest.raises(ValueError, match=message):
            fs.graphical_lasso(**{"S": S, "alpha": 0.1} | change)


@each_library
@pytest.mark.parametrize("entry", [np.nan, np.inf, None, "word"])
def test_a_bad_column_is_named(table, entry):
    for solve, frame in [(fs.graphical_lasso_cv, X), (fs.graphical_lasso_path, S)]:
        given = frame.to_dict("list")
        given["c"] = [entry] * len(frame) if entry == "word" else [entry, *given["c"][1:]]
        with pytest.raises((TypeError, ValueError), match="column 'c'"):
            solve(table(given))


def test_fold_labels_must_be_for_the_same_rows():
    labels = pd.Series(np.arange(60) % 3)
    expected = fs.graphical_lasso_cv(X, 3, cv=labels.to_numpy())
    assert_array_equal(fs.graphical_lasso_cv(X, 3, cv=labels).scores, expected.scores)
    with pytest.raises(ValueError, match="cv has the row labels of X in another order"):
        fs.graphical_lasso_cv(X, 3, cv=labels.sort_values())


@pytest.mark.parametrize("names", [NAMES, [9, 3, 7, 1, 5]])
def test_an_arrow_tables_stored_index_labels_its_rows(names):
    frame = S.set_axis(names).set_axis(names, axis=1).iloc[[2, 0, 3, 4, 1]]
    graph = fs.graphical_lasso(pa.Table.from_pandas(frame), 0.1)
    assert graph.names == tuple(map(str, names))
    assert_array_equal(graph.precision, fs.graphical_lasso(S, 0.1).precision)
