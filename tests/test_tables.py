"""Tables from pandas, Polars and Arrow: their numbers are read, and their labels honoured."""

import datetime
import decimal
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastsolve as fs
from tests.helpers import regression

VALUES, TARGET = regression(40, 3)
X = pd.DataFrame(VALUES, columns=list("abc"), index=np.arange(40)[::-1] + 100)
Y = pd.Series(TARGET, X.index)
LIBRARIES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
}
SOLVERS = {
    "lasso": lambda X, y, **more: fs.lasso(X, y, 0.05, **more),
    "lasso_path": lambda X, y, **more: fs.lasso_path(X, y, 5, **more)[4],
    "lasso_cv": lambda X, y, **more: fs.lasso_cv(X, y, 5, **more).best,
    "logistic": lambda X, y, **more: fs.logistic(X, y > TARGET.mean(), 0.05, **more),
    "lasso_batch": lambda X, y, **more: fs.lasso_batch(X, pd.DataFrame(y), 0.05, **more)[0],
    "fista": lambda X, y: fs.fista(X, y, fs.L1(0.05)),
    "basis_pursuit": lambda X, y: fs.basis_pursuit(X, y, 0.99 * np.linalg.norm(TARGET)),
    "constrained_lasso": lambda X, y: fs.constrained_lasso(X, y, 1),
}
REGRESSIONS = list(SOLVERS)[:5]
each_solver = pytest.mark.parametrize("solve", SOLVERS.values(), ids=SOLVERS)
each_library = pytest.mark.parametrize("table", LIBRARIES.values(), ids=LIBRARIES)


@each_solver
@each_library
def test_a_table_gives_the_fit_of_its_numbers_with_its_names(solve, table):
    whole, flags = VALUES[:, 1].round().astype(int), VALUES[:, 2] > 1
    given = table({"a": VALUES[:, 0], "b": whole, "c": flags})
    numbers = np.column_stack([VALUES[:, 0], whole, flags])
    fit = solve(given, TARGET)
    assert fit.feature_names == ("a", "b", "c")
    assert_allclose(fit.coef, solve(numbers, TARGET).coef, atol=1e-9)
    assert_allclose(fit.decision_function(given), fit.decision_function(numbers))


@each_solver
def test_rows_whose_labels_disagree_are_refused(solve):
    with pytest.raises(ValueError, match=r"(?i)y has the row labels of [XA] in another order"):
        solve(X, Y.sort_values())
    with pytest.raises(ValueError, match=r"(?i)y has other row labels"):
        solve(X, Y.set_axis(X.index + 1))
    for unlabelled in (Y, Y.reset_index(drop=True), TARGET):
        assert_array_equal(solve(X, unlabelled).coef, solve(X, TARGET).coef)


@pytest.mark.parametrize("name", REGRESSIONS)
def test_weights_and_folds_in_another_order_are_refused(name):
    shuffled = pd.Series(np.arange(40) % 4 + 1, X.index[::-1])
    for given in (X, VALUES):
        with pytest.raises(ValueError, match="sample_weight has the row labels"):
            SOLVERS[name](given, Y, sample_weight=shuffled)
        with pytest.raises(ValueError, match="cv has the row labels"):
            fs.lasso_cv(given, Y, cv=shuffled)


@pytest.mark.parametrize("kind", [pd.Series, dict])
@pytest.mark.parametrize("name", REGRESSIONS)
def test_values_by_column_are_matched_by_name(name, kind):
    solve = SOLVERS[name]
    fit = solve(X, Y, penalty_weight=kind({"c": 1, "b": 0.5, "a": np.inf}))
    assert_array_equal(fit.coef, solve(X, Y, penalty_weight=[np.inf, 0.5, 1]).coef)
    with pytest.raises(ValueError, match="penalty_weight lacks 'a'"):
        solve(X, Y, penalty_weight=kind({"c": 1, "b": 1, "z": 1}))
    with pytest.raises(ValueError, match="init has 'z'"):
        solve(X, Y, init=kind({"c": 1, "b": 1, "a": 1, "z": 1}))


def test_a_batch_matches_its_penalties_and_starts_to_the_columns_of_y():
    both = pd.DataFrame({"up": Y, "down": -Y})
    alphas = pd.Series({"down": 0.3, "up": 0.1})
    batch = fs.lasso_batch(X, both, alphas)
    assert_array_equal(batch.alphas, [0.1, 0.3])
    starts = pd.DataFrame(batch.coefs, ["up", "down"], X.columns).iloc[::-1, ::-1]
    expected = fs.lasso_batch(X, both, alphas, init=batch.coefs)
    assert_array_equal(fs.lasso_batch(X, both, alphas, init=starts).n_iters, expected.n_iters)


def test_proximal_penalties_and_starts_are_matched_by_name():
    def by_name(*values):
        return pd.Series(values, list("abc"))[::-1]

    for labelled, plain in [
        (fs.L1(0.1, by_name(np.inf, 1, 0)), fs.L1(0.1, [np.inf, 1, 0])),
        (fs.ElasticNet(0.1, 0.5, by_name(9, 1, 0)), fs.ElasticNet(0.1, 0.5, [9, 1, 0])),
        (fs.Box(by_name(2, -1, -1), by_name(3, 1, 0)), fs.Box([2, -1, -1], [3, 1, 0])),
        (
            fs.GroupL1(0.1, by_name("u", "u", "v"), pd.Series({"v": 0, "u": 9})),
            fs.GroupL1(0.1, list("uuv"), [9, 0]),
        ),
    ]:
        fit = fs.fista(X, Y, labelled, init=by_name(1, 2, 3), history=True)
        assert_array_equal(fit.history, fs.fista(X, Y, plain, init=[1, 2, 3], history=True).history)


NOT_NUMBERS = {
    "digits": ["1", "2"] * 20,
    "words": ["red", "green"] * 20,
    "dates": [datetime.date(2020, 1, 1 + day % 9) for day in range(40)],
    "times": [datetime.datetime(2020, 1, 1 + day % 9) for day in range(40)],
    "durations": [datetime.timedelta(day) for day in range(40)],
    "missing": [None, *range(39)],
    "missing flags": [None, *[True] * 39],
    "infinite": [np.inf, *[1.0] * 39],
}


@pytest.mark.parametrize("kind", NOT_NUMBERS)
@each_library
def test_a_column_that_does_not_hold_numbers_is_named(table, kind):
    given = table({"a": VALUES[:, 0], "odd": NOT_NUMBERS[kind], "c": VALUES[:, 2]})
    for solve in SOLVERS.values():
        with pytest.raises((TypeError, ValueError), match="column 'odd'"):
            solve(given, TARGET)


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical([10, 20, 30, 10] * 10),
        np.array([1.5, "2"] * 20, object),
        np.array([1.5, "n/a"] * 20, object),
        np.array([1.5, pd.NA] * 20, object),
        pd.array([1, pd.NA] * 20, "Int64"),
        pd.arrays.SparseArray([1.0, np.nan] * 20),
    ],
)
def test_a_pandas_column_that_only_looks_like_numbers_is_named(column):
    with pytest.raises((TypeError, ValueError), match="column 'b'"):
        fs.lasso(X.assign(b=column), Y, 0.1)
    with pytest.raises((TypeError, ValueError), match="y must"):
        fs.lasso(X, pd.Series(column), 0.1)


def test_numbers_held_as_objects_and_repeated_names_are_read():
    expected = fs.lasso(X, Y, 0.1).coef
    objects = X.assign(a=X.a.astype(object), b=X.b.map(decimal.Decimal))
    for given in (objects, objects.set_axis(list("aab"), axis=1), X.convert_dtypes()):
        assert_allclose(fs.lasso(given, Y, 0.1).coef, expected)
    with pytest.raises(TypeError, match="collect"):
        fs.lasso(pl.DataFrame(X).lazy(), TARGET, 0.1)


@pytest.mark.parametrize("name", ["lasso", "logistic", "lasso_batch", "fista"])
def test_a_frame_of_sparse_columns_stays_sparse(name):
    matrix = sparse.random_array((8000, 1000), density=0.002, format="csc", random_state=0)
    frame = pd.DataFrame.sparse.from_spmatrix(matrix).assign(dense=np.arange(8000) % 2)
    y, solve = np.tile(TARGET, 200), SOLVERS[name]
    expected = solve(sparse.hstack([matrix, frame[["dense"]]]), y)
    tracemalloc.start()
    fit = solve(frame, y)
    fit.predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(fit.coef, expected.coef)
    assert peak < 8 * frame.size / 4


@pytest.mark.parametrize(
    "ordered",
    [
        lambda labels: pd.Categorical(labels, ["none", "low", "high"], ordered=True),
        lambda labels: pd.Series(pd.Categorical(labels, ["low", "high"], ordered=True)),
        lambda labels: pl.Series(labels, dtype=pl.Enum(["low", "high"])),
        lambda labels: pa.array(pd.Categorical(labels, ["low", "high"], ordered=True)),
    ],
)
def test_the_higher_of_two_ordered_labels_is_the_positive_class(ordered):
    high = np.median(TARGET) < TARGET
    labels = ordered(np.where(high, "high", "low").tolist())
    for solve in (
        lambda y: fs.logistic(VALUES, y, 0.05),
        lambda y: fs.fista(VALUES, y, fs.L1(0.05), loss="logistic"),
    ):
        fit = solve(labels)
        assert fit.classes.tolist() == ["low", "high"]
        assert_array_equal(fit.coef, solve(high).coef)


def test_a_pandas_column_of_an_ordered_arrow_dictionary_is_ordered():
    labels = np.where(np.median(TARGET) < TARGET, "high", "low")
    array = pa.array(pd.Categorical(labels, ["low", "high"], ordered=True))
    column = pd.Series(array, dtype=pd.ArrowDtype(array.type))
    for y in (column, column.to_frame()):
        assert fs.logistic(VALUES, y, 0.05).classes.tolist() == ["low", "high"]


@each_solver
def test_a_frame_wrapped_around_an_array_goes_with_any_other_labels(solve):
    counted = X.reset_index(drop=True)
    expected = solve(X, TARGET).coef
    dates, pairs = (
        pd.date_range("2020", periods=40),
        pd.MultiIndex.from_product([range(20), [0, 1]]),
    )
    for index in (dates, pairs, X.index, np.arange(80)[::-2]):
        assert_array_equal(solve(counted, Y.set_axis(index)).coef, expected)


def test_a_series_wrapped_around_an_array_goes_with_a_shuffled_sample():
    sample = X.reset_index(drop=True).sample(30, random_state=0)
    y, weights = TARGET[sample.index], pd.Series(np.arange(30) % 3 + 1, sample.index)
    found = fs.lasso_cv(sample, pd.Series(y), 3, sample_weight=weights, cv=weights)
    expected = fs.lasso_cv(sample, y, 3, sample_weight=weights.to_numpy(), cv=weights.to_numpy())
    assert_array_equal(found.scores, expected.scores)


def test_a_series_counted_from_zero_is_refused_where_it_could_mean_other_columns():
    weights = pd.Series([np.inf, 1, 1])
    with pytest.raises(ValueError, match=r"penalty_weight lacks 3.*by position"):
        fs.lasso(X.set_axis([3, 2, 1], axis=1), Y, 0.05, penalty_weight=weights)
    for names in ("abc", [7, 8, 9]):
        assert (
            fs.lasso(X.set_axis(list(names), axis=1), Y, 0.05, penalty_weight=weights).coef[0] == 0
        )


def test_a_list_of_tables_is_checked_as_each_of_them_would_be():
    order = Y.sort_values().index
    weights = pd.Series(np.arange(40) % 3 + 1.0, X.index)
    found = fs.lasso_batch(
        [X, X.loc[order, list("cba")], pl.DataFrame(X[list("bca")])],
        [Y, Y[order], TARGET],
        0.05,
        sample_weight=[weights, weights[order], weights],
        penalty_weight={"c": 1, "b": 0.5, "a": np.inf},
        tol=1e-12,
    )
    one = fs.lasso(X, Y, 0.05, sample_weight=weights, penalty_weight=[np.inf, 0.5, 1], tol=1e-12)
    assert found.feature_names == tuple("abc")
    assert_allclose(found.coefs, [one.coef] * 3, atol=1e-6)
    for change, message in [
        ({"Y": [Y, Y[order]]}, r"Y\[1\] has the row labels of X\[1\]"),
        ({"Y": pd.DataFrame([Y[order]] * 2)}, r"Y.iloc\[0\] has the row labels"),
        ({"sample_weight": [weights, weights[order]]}, r"sample_weight\[1\] has the row labels"),
        ({"sample_weight": weights[order]}, "sample_weight has the row labels"),
        ({"X": [X, X.rename(columns={"a": "z"})]}, r"X\[1\] lacks 'a'"),
        ({"X": [X, X.assign(b=pd.Categorical([1, 2] * 20))]}, r"column 'b' of X\[1\]"),
        ({"X": [X, X.assign(b=np.nan)]}, "column 'b'"),
        ({"X": [X, X[:5]]}, "X is not a rectangular"),
        ({"Y": [Y]}, "Y must have shape"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            fs.lasso_batch(**{"X": [X, X], "Y": [Y, Y], "alpha": 0.1} | change)


def test_the_problems_of_a_stack_are_the_rows_of_a_frame():
    both = pd.DataFrame([Y, -Y], ["up", "down"])
    batch = fs.lasso_batch([X, X], both, {"down": 0.3, "up": 0.1})
    assert_array_equal(batch.alphas, [0.1, 0.3])


def test_a_list_of_labelled_rows_is_matched_by_name():
    rows = [row[::-1] if i % 2 else row for i, (_, row) in enumerate(X.iterrows())]
    assert_allclose(fs.lasso(rows, TARGET, 0.05).coef, fs.lasso(X, Y, 0.05).coef)


@each_solver
@pytest.mark.parametrize(
    "index",
    [X.index, pd.Index(X.index.astype(str), name="id"), pd.MultiIndex.from_arrays([X.index] * 2)],
)
@pytest.mark.parametrize("arrow", [pa.Table, pa.RecordBatch])
def test_an_arrow_tables_stored_index_labels_its_rows(solve, index, arrow):
    frame, y = X.set_axis(index), Y.set_axis(index)
    table = arrow.from_pandas(frame, preserve_index=True)
    fit = solve(table, y)
    assert fit.feature_names == tuple("abc")
    assert_allclose(fit.coef, solve(X, Y).coef, atol=1e-9)
    with pytest.raises(ValueError, match="in another order"):
        solve(table, y.sort_values())


def test_an_arrow_table_with_an_index_may_be_y():
    table = pa.Table.from_pandas(X, preserve_index=True)
    for solve, y in [(fs.lasso, Y), (fs.logistic, Y.gt(Y.median()))]:
        given = pa.Table.from_pandas(y.to_frame("y"), preserve_index=True)
        assert_allclose(solve(table, given, 0.05).coef, solve(X, y, 0.05).coef)
        with pytest.raises(ValueError, match="in another order"):
            solve(table, given.sort_by("y"), 0.05)


def test_an_arrow_table_may_repeat_a_name():
    fit = fs.lasso(pa.table(list(VALUES.T), names=list("aab")), TARGET, 0.1)
    assert fit.feature_names == tuple("aab")
    assert_allclose(fit.coef, fs.lasso(X, Y, 0.1).coef)


@pytest.mark.parametrize("labels", [[0, 1, 2, 3] * 10, list("wxyz") * 10], ids=["ints", "words"])
@pytest.mark.parametrize(
    "column",
    [
        pa.array,
        lambda labels: pa.chunked_array([labels[:7], labels[7:]]),
        lambda labels: pa.array(labels).dictionary_encode(),
        lambda labels: pa.table({"fold": labels}),
        pl.Series,
    ],
)
def test_folds_and_groups_may_be_labelled_by_any_column(column, labels):
    for solve in (
        lambda cv: fs.lasso_cv(VALUES, TARGET, 3, cv=cv).scores,
        lambda cv: fs.graphical_lasso_cv(VALUES, 3, cv=cv).scores,
        lambda groups: fs.GroupL1(0.5, groups).prox(TARGET, 1.0),
    ):
        assert_array_equal(solve(column(labels)), solve(labels))


@pytest.mark.parametrize("name", REGRESSIONS)
@pytest.mark.parametrize("unit", [1j, 1e200, 1e-200])
@pytest.mark.parametrize("stored_sparsely", [False, True])
def test_a_complex_or_extreme_column_is_named(name, unit, stored_sparsely):
    column = X.b.to_numpy() * unit
    given = X.assign(b=pd.arrays.SparseArray(column, fill_value=0) if stored_sparsely else column)
    with pytest.raises((TypeError, ValueError), match="column 'b' of X"):
        SOLVERS[name](given, Y)


def test_an_extreme_response_is_named():
    with pytest.raises(ValueError, match="column 'big' of Y"):
        fs.lasso_batch(X, pd.DataFrame({"small": Y, "big": 1e200 * Y}), 0.1)


@pytest.mark.parametrize("kind", [pd.Series, dict])
@pytest.mark.parametrize("bad", ["x", -1, np.nan, None])
def test_a_bad_value_by_column_is_named(kind, bad):
    weights = kind({"c": 1, "a": 1, "b": bad})
    with pytest.raises((TypeError, ValueError), match=r"penalty_weight.*'b'"):
        fs.lasso(X, Y, 0.1, penalty_weight=weights)
    with pytest.raises((TypeError, ValueError), match=r"weights.*'b'"):
        fs.L1(0.1, weights)


def test_a_dict_serves_wherever_a_series_does():
    def by_name(*values):
        return dict(zip("cba", values[::-1], strict=True))

    for labelled, plain in [
        (fs.L1(0.1, by_name(np.inf, 1, 0)), fs.L1(0.1, [np.inf, 1, 0])),
        (fs.ElasticNet(0.1, 0.5, by_name(9, 1, 0)), fs.ElasticNet(0.1, 0.5, [9, 1, 0])),
        (fs.Box(by_name(2, -1, -1), by_name(3, 1, 0)), fs.Box([2, -1, -1], [3, 1, 0])),
        (fs.GroupL1(0.1, by_name(*"uuv"), {"v": 0, "u": 9}), fs.GroupL1(0.1, list("uuv"), [9, 0])),
    ]:
        fit = fs.fista(X, Y, labelled, init=by_name(1, 2, 3), history=True)
        assert_array_equal(fit.history, fs.fista(X, Y, plain, init=[1, 2, 3], history=True).history)
        with pytest.raises(TypeError, match="A has no column names"):
            fs.fista(VALUES, TARGET, labelled)
        with pytest.raises(TypeError, match="no column names"):
            labelled.value(np.ones(3))
