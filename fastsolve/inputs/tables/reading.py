"""Read the numbers and the column names of a table, or of a list of tables."""

import decimal
import numbers
from typing import Any

import numpy as np
from scipy import sparse

from fastsolve.inputs.tables.labels import Names, only_counts, positions
from fastsolve.inputs.tables.libraries import as_narwhals, header, holds_tables, is_pandas
from fastsolve.machine import require_memory

_NUMBERS = (numbers.Number, decimal.Decimal, np.bool_, type(None))  # None is a missing number


def _last_axis(member: Any) -> Names:
    """The labels that become the columns when `member` is stacked with others."""
    return tuple(member.index) if is_pandas(member) and member.ndim == 1 else header(member)


def column_names(value: Any) -> Names:
    """A table's column labels. A list of tables, or of rows, has those of its first named one."""
    if type(value) is np.ndarray:
        return None
    if not holds_tables(value):
        return header(value)
    labelled = list(filter(None, map(_last_axis, value)))
    if not labelled or not only_counts(labelled[0]):
        return next(iter(labelled), None)
    counts = set(labelled[0])
    return next((labels for labels in labelled if set(labels) != counts), labelled[0])


def is_number(entry: Any) -> bool:
    """Whether one entry of a dict or a Series is a number, or a row of them."""
    return isinstance(entry, _NUMBERS) or np.asarray(entry).dtype.kind in "biufc"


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
    values = _column_values(as_narwhals(column), name)
    rows = np.flatnonzero(values == values if np.isnan(implied) else values != implied)
    return rows, values[rows]


def _real(column: np.ndarray, name: str) -> np.ndarray:
    if column.dtype.kind == "c":
        raise TypeError(f"{name} must hold real numbers, not {column.dtype}")
    return column


def _sparse_values(frame: Any, name: str, implied: float, allow_complex: bool) -> sparse.csc_array:
    rows, values = [], []
    for label, column in frame.items():
        column_name = f"column {label!r} of {name}"
        own_rows, stored = _stored_entries(column, column_name, implied)
        rows.append(own_rows)
        values.append(stored if allow_complex else _real(stored, column_name))
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csc_array((np.concatenate(values), np.concatenate(rows), starts), frame.shape)


def member_values(value: Any, name: str, allow_complex: bool = False) -> Any:
    """The `values` of each member of a list, whatever the labels of the others."""
    if not holds_tables(value):
        return value
    return [
        values(member, f"{name}[{index}]", allow_complex=allow_complex)
        for index, member in enumerate(value)
    ]


def _stacked_values(members: Any, name: str, allow_complex: bool) -> np.ndarray:
    """A list of tables, or of rows, as one array with its columns matched by name."""
    names, arrays = column_names(members), member_values(members, name, allow_complex)
    for index, member in enumerate(members):
        if order := positions(_last_axis(member), f"{name}[{index}]", names, name):
            arrays[index] = arrays[index][..., order]
    require_memory(len(arrays) * np.size(arrays[0]), name)
    try:
        return np.array(arrays)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def values(table: Any, name: str, implied: float | None = None, allow_complex: bool = False) -> Any:
    """A table's numbers as an array, with NaN for those missing. Other values pass through.

    Given the value that is `implied` where a sparse matrix stores nothing, 0 or NaN, a pandas frame
    with sparse columns becomes such a matrix.
    """
    if type(table) is np.ndarray:
        return table
    if holds_tables(table):
        return _stacked_values(table, name, allow_complex)
    if is_pandas(table) and table.ndim == 2:
        # pandas lists its few distinct types at once; Narwhals takes 3 µs for every column.
        kinds, plain = set(table.dtypes), "iufc" if allow_complex else "iuf"
        if all(isinstance(kind, np.dtype) and kind.kind in plain for kind in kinds):
            return table.to_numpy()
        if implied is not None and any(hasattr(kind, "fill_value") for kind in kinds):
            return _sparse_values(table, name, implied, allow_complex)
    wrapped = as_narwhals(table)
    if wrapped is None:
        return table
    names = header(table)
    if names is None:
        return _column_values(wrapped, name)
    if not names:
        return np.empty(wrapped.shape)
    require_memory(len(wrapped) * len(names), f"{name}, as float64,")
    if all(kind.is_float() or kind.is_integer() for kind in wrapped.schema.dtypes()):
        return wrapped.to_numpy()
    columns = []
    for label, column in zip(names, wrapped.iter_columns(), strict=True):
        column_name = f"column {label!r} of {name}"
        found = _column_values(column, column_name)
        columns.append(found if allow_complex else _real(found, column_name))
    return np.array(columns).T
