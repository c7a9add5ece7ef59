"""Pair one argument with another by their labels, or refuse to."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.extras import require
from fastsolve.inputs.tables.labels import Names, only_counts, positions
from fastsolve.inputs.tables.libraries import has_row_labels, holds_tables, is_pandas, row_labels
from fastsolve.inputs.tables.reading import column_names, is_number, values


def _row_fault(value: Any, table: Any, table_name: str) -> str | None:
    """What speaks against pairing the rows of two labelled tables by position."""
    if is_pandas(value) and is_pandas(table):
        if value.index.equals(table.index):
            return None
    elif row_labels(value) == row_labels(table):
        return None
    pandas = require("pandas", "frames")
    own, expected = (
        pandas.Index(one.index if is_pandas(one) else row_labels(one), tupleize_cols=False)
        for one in (value, table)
    )
    counts = pandas.RangeIndex(len(own))
    if own.isin(expected).all() and expected.isin(own).all():
        return f"the row labels of {table_name} in another order"
    if own.equals(counts) or expected.equals(counts):  # it was wrapped around an array
        return None
    return f"other row labels than {table_name}"


def require_same_rows(value: Any, name: str, table: Any, table_name: str) -> None:
    """Refuse to pair rows by position if their labels say otherwise."""
    if type(value) is np.ndarray or value is None:
        return
    if not (has_row_labels(value) and has_row_labels(table)):
        return
    if len(value) != len(table):
        return  # the check of shapes explains a wrong length better
    if fault := _row_fault(value, table, table_name):
        raise ValueError(
            f"{name} has {fault}; pass {name}.loc[{table_name}.index] to pair rows by label, "
            f"or {name}.to_numpy() to pair them by position"
        )


def require_rows_of_data(
    value: Any, name: str, X: Any, y: Any, X_name: str = "X", y_name: str = "y"
) -> None:
    """`require_same_rows` for weights or folds, which go with both X and y."""
    if not has_row_labels(value):
        return
    require_same_rows(value, name, X, X_name)
    # Beside a labelled X, a y that only counts its rows has been taken as unlabelled.
    if not (has_row_labels(X) and is_pandas(y) and only_counts(y.index)):
        require_same_rows(value, name, y, y_name)


def _member(value: Any, name: str, index: int) -> tuple[Any, str]:
    """As much of one problem's share of a stacked argument as has row labels, and its name."""
    if isinstance(value, list | tuple):
        return (value[index] if index < len(value) else None), f"{name}[{index}]"
    if not is_pandas(value):
        return None, name
    if value.ndim == 1:  # shared by all the problems
        return value, name
    return (value.iloc[index] if index < len(value) else None), f"{name}.iloc[{index}]"


def require_same_rows_in_stack(X: Any, Y: Any, sample_weight: Any) -> None:
    """Check the rows of each problem in a stack, whose arguments may be lists of tables."""
    if not any(is_pandas(one) or holds_tables(one) for one in (Y, sample_weight)):
        return
    for index in range(len(X)):
        design, design_name = _member(X, "X", index)
        target, target_name = _member(Y, "Y", index)
        weights, name = _member(sample_weight, "sample_weight", index)
        require_same_rows(target, target_name, design, design_name)
        require_rows_of_data(weights, name, design, target, design_name, target_name)
    if column_names(sample_weight):  # a row for each problem, as in Y
        require_same_rows(sample_weight, "sample_weight", Y, "Y")


def entry_labels(value: Any) -> Names:
    """A dict's keys, or a table's row labels."""
    if value is None or type(value) is np.ndarray:
        return None
    return tuple(value) if isinstance(value, Mapping) else row_labels(value)


def by_column(
    value: Any,
    name: str,
    names: Names,
    owner: str = "X",
    kind: str = "column",
    numeric: bool = True,
) -> Any:
    """Put the entries of a dict, or the labelled rows of a table, in the order of `names`.

    `owner` and `kind` are as in `positions`. If `numeric`, an entry that is no number is refused.
    """
    labels = entry_labels(value)
    if labels is None:
        return value
    is_dict = isinstance(value, Mapping)
    if numeric and (is_dict or (is_pandas(value) and value.ndim == 1 and value.dtype.kind == "O")):
        for label, entry in value.items():
            if not is_number(entry):
                raise TypeError(f"{name} must hold numbers, but holds {entry!r} for {label!r}")
    order = positions(labels, name, names, owner, kind)
    if not is_dict:
        return value if order is None else value.take(order)
    if names is None:
        raise TypeError(f"{name} is a dict, which goes by name, but {owner} has no {kind} names")
    if set(labels) != set(names):
        raise TypeError(f"{name} must have the {kind} names of {owner} as its keys")
    return [value[label] for label in names]


def by_row_and_column(
    value: Any, name: str, rows: Names, row_owner: str, columns: Names, column_owner: str
) -> Any:
    """`by_column` for a matrix whose rows follow one argument, and whose columns another."""
    if value is None or type(value) in (np.ndarray, float):
        return value
    value = by_column(value, name, rows, row_owner)
    order = positions(column_names(value), name, columns, column_owner)
    return value if order is None else values(value, name, allow_complex=True)[:, order]


def by_coefficient(value: Any, name: str, names: Names, responses: Names) -> Any:
    """`by_column` for coefficients with a row for each column of A and a column for each of y."""
    return by_row_and_column(value, name, names, "A", responses, "y")


def by_variable(value: Any, array: Floats, name: str, names: Names, owner: str) -> Floats:
    """`array`, the numbers of the square table `value`, with both axes in the order of `names`."""
    labels = column_names(value)
    if labels is None:
        return array
    index = row_labels(value) or labels
    if not is_pandas(value) and set(map(str, index)) == set(labels):
        index = tuple(map(str, index))  # as Arrow has done to the columns' labels
    if order := positions(index, f"the index of {name}", labels, name):
        array = array[order]
    elif only_counts(labels):
        labels = index  # the columns were never named, so the rows' labels stand for both
    if order := positions(labels, name, names, owner):
        array = array[np.ix_(order, order)]
    return array
