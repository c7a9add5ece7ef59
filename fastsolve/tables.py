"""Read the numbers and the labels of pandas, Polars and Arrow tables, through Narwhals.

Every function here also accepts a value that is not a table, and then has nothing to do.
"""

import decimal
import numbers
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

Names = tuple[Any, ...] | None

_PLAIN = (np.ndarray, list, tuple, numbers.Number, type(None))
_NUMBERS = (numbers.Number, decimal.Decimal, np.bool_, type(None))  # None is a missing number


def _is_pandas(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, (pandas.DataFrame, pandas.Series))


def _as_narwhals(value: Any) -> Any:
    """A Narwhals frame or series; None if `value` is neither a table nor a column of one."""
    if isinstance(value, _PLAIN) or sparse.issparse(value):
        return None
    import narwhals.stable.v2 as nw  # callers with arrays should not wait for this import

    pandas, arrow = nw.dependencies.get_pandas(), nw.dependencies.get_pyarrow()
    if pandas and isinstance(value, pandas.DataFrame):
        value = value.set_axis(range(value.shape[1]), axis=1)  # Narwhals refuses repeated names
    elif pandas and isinstance(value, pandas.Categorical | pandas.Index) and value.ndim == 1:
        value = pandas.Series(value)
    elif arrow and isinstance(value, arrow.RecordBatch):
        value = arrow.table(value)
    elif arrow and isinstance(value, arrow.Array):
        value = arrow.chunked_array([value])
    table = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(table, nw.LazyFrame):
        raise TypeError("a lazy table has no values yet; collect() it first")
    return None if table is value else table


def column_names(value: Any) -> Names:
    """A table's column labels."""
    if type(value) is np.ndarray:
        return None
    table = value if _is_pandas(value) else _as_narwhals(value)
    labels = getattr(table, "columns", None)
    return None if labels is None else tuple(labels)


def require_numbers(objects: np.ndarray, name: str) -> None:
    """Refuse an array of objects that NumPy would turn into numbers, such as strings of digits."""
    for kind in set(map(type, objects.flat)):
        if not issubclass(kind, _NUMBERS) or issubclass(kind, np.timedelta64):
            example = next(entry for entry in objects.flat if type(entry) is kind)
            raise TypeError(f"{name} must hold numbers, but holds {example!r}")


def _column_values(column: Any, name: str) -> np.ndarray:
    """One Narwhals series as numbers, with NaN where a value is missing."""
    import narwhals.stable.v2 as nw

    if column.dtype in (nw.Categorical, nw.Enum):
        raise TypeError(
            f"{name} must hold numbers, but holds categories; "
            "turn it into indicator columns, or convert it to the numbers that you mean"
        )
    if column.dtype.is_temporal() or column.dtype.is_nested():
        raise TypeError(f"{name} must hold numbers, not {column.dtype}")
    values = np.asarray(column.to_numpy())
    if values.dtype.kind in "biufc":
        return values
    values = values.astype(object)
    values[column.is_null().to_numpy()] = None
    require_numbers(values, name)
    return values.astype(complex if any(isinstance(one, complex) for one in values) else float)


def _stored_entries(column: Any, name: str, implied: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows and values of a pandas column that a sparse matrix has to store."""
    fill: Any = getattr(column.dtype, "fill_value", None)
    if np.isscalar(fill) and (fill == implied or (fill != fill and np.isnan(implied))):
        stored = column.array.sp_values
        if stored.dtype == object:
            require_numbers(stored, name)
        return column.array.sp_index.indices, stored
    values = _column_values(_as_narwhals(column), name)
    rows = np.flatnonzero(values == values if np.isnan(implied) else values != implied)
    return rows, values[rows]


def _sparse_values(frame: Any, name: str, implied: float) -> sparse.csc_array:
    entries = [
        _stored_entries(column, f"column {label!r} of {name}", implied)
        for label, column in frame.items()
    ]
    rows, values = zip(*entries, strict=True)
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csc_array((np.concatenate(values), np.concatenate(rows), starts), frame.shape)


def values(table: Any, name: str, implied: float | None = None) -> Any:
    """A table's numbers as an array, with NaN for those missing. Other values pass through.

    Given the value that is `implied` where a sparse matrix stores nothing, 0 or NaN, a pandas frame
    with sparse columns becomes such a matrix.
    """
    if type(table) is np.ndarray:
        return table
    if _is_pandas(table) and table.ndim == 2:
        # pandas lists its few distinct types at once; Narwhals takes 3 µs for every column.
        kinds = set(table.dtypes)
        if all(isinstance(kind, np.dtype) and kind.kind in "iufc" for kind in kinds):
            return table.to_numpy()
        if implied is not None and any(hasattr(kind, "fill_value") for kind in kinds):
            return _sparse_values(table, name, implied)
    wrapped, names = _as_narwhals(table), column_names(table)
    if wrapped is None:
        return table
    if names is None:
        return _column_values(wrapped, name)
    if not names:
        return np.empty(wrapped.shape)
    if all(kind.is_float() or kind.is_integer() for kind in wrapped.schema.dtypes()):
        return wrapped.to_numpy()
    columns = [
        _column_values(column, f"column {label!r} of {name}")
        for label, column in zip(names, wrapped.iter_columns(), strict=True)
    ]
    return np.array(columns).T


def ordered_levels(value: Any) -> list[Any] | None:
    """The levels of an ordered categorical column, lowest first."""
    column = _as_narwhals(value)
    if column is None:
        return None
    import narwhals.stable.v2 as nw

    if isinstance(column, nw.DataFrame):
        column = column[:, 0]
    return column.cat.get_categories().to_list() if nw.is_ordered_categorical(column) else None


def _only_counts(labels: Any) -> bool:
    """Whether these are the labels 0, 1, 2, …, which a table gets when it is given none."""
    return all(label == position for position, label in enumerate(labels))


def require_same_rows(value: Any, name: str, table: Any, table_name: str) -> None:
    """Refuse to pair rows by position if their labels say otherwise. Only pandas has any."""
    if not (_is_pandas(value) and _is_pandas(table)):
        return
    own, expected = value.index, table.index
    if len(own) != len(expected) or own.equals(expected):
        return  # the check of shapes explains a wrong length better
    if own.isin(expected).all() and expected.isin(own).all():
        fault = f"the row labels of {table_name} in another order"
    elif _only_counts(own) or _only_counts(expected):
        return
    else:
        fault = f"other row labels than {table_name}"
    raise ValueError(
        f"{name} has {fault}; pass {name}.loc[{table_name}.index] to pair rows by label, "
        f"or {name}.to_numpy() to pair them by position"
    )


def positions(labels: Names, name: str, names: Names, owner: str) -> list[int] | None:
    """Where each of `owner`'s column `names` stands among `labels`; None to go by position."""
    if labels is None or names is None or labels == names:
        return None
    place = {label: position for position, label in enumerate(labels)}
    known = set(names)
    if place.keys() == known:
        if len(labels) > len(known) or len(names) > len(known):
            raise ValueError(f"{name} cannot be matched to {owner} by name, since a name repeats")
        return [place[label] for label in names]
    if _only_counts(labels) or _only_counts(names):
        return None
    lacking = [label for label in names if label not in place]
    if lacking:
        raise ValueError(f"{name} lacks {lacking[0]!r}, which is a column of {owner}")
    extra = next(label for label in labels if label not in known)
    raise ValueError(f"{name} has {extra!r}, which is not a column of {owner}")


def by_column(value: Any, name: str, names: Names, owner: str = "X") -> Any:
    """Put a dict's or a pandas table's entries in the order of `owner`'s column `names`."""
    if isinstance(value, Mapping):
        if names is None:
            raise TypeError(f"{name} goes by column name, but the columns of {owner} have none")
        positions(tuple(value), name, names, owner)  # which explains a wrong name
        if set(value) != set(names):
            raise TypeError(f"{name} must have the names of the columns of {owner} as its keys")
        return [value[label] for label in names]
    if _is_pandas(value) and (order := positions(tuple(value.index), name, names, owner)):
        return value.iloc[order]
    return value


def by_coefficient(value: Any, name: str, names: Names, responses: Names) -> Any:
    """`by_column` for coefficients with a row for each column of A and a column for each of y."""
    if not _is_pandas(value):
        return value
    value = by_column(value, name, names, "A")
    order = positions(column_names(value), name, responses, "y")
    return value if order is None else value.iloc[:, order]
