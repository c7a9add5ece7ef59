"""One view of pandas, Polars and Arrow tables, through Narwhals where it reaches."""

import numbers
import sys
from typing import Any

import numpy as np
from scipy import sparse

from fastsolve.inputs.tables.labels import Names

_PLAIN = (np.ndarray, list, tuple, dict, str, numbers.Number, type(None))


def is_pandas(value: Any) -> bool:
    pandas = sys.modules.get("pandas")  # whoever holds a table has imported its library
    return pandas is not None and isinstance(value, (pandas.DataFrame, pandas.Series))


def _is_arrow_table(value: Any) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(value, (arrow.Table, arrow.RecordBatch))


def _index_columns(value: Any) -> list[str]:
    """The columns in which an Arrow table stores the index of the pandas frame that it was.

    A range index is only described in the metadata, which a filter or a sort leaves stale.
    """
    if not _is_arrow_table(value):
        return []
    listed = (value.schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in listed if isinstance(name, str) and name in value.schema.names]


def without_index(value: Any) -> Any:
    """An Arrow table less its stored index, which is not data."""
    if not (index := _index_columns(value)):
        return value
    return value.select([j for j, name in enumerate(value.schema.names) if name not in index])


def has_row_labels(value: Any) -> bool:
    return is_pandas(value) or bool(_index_columns(value))


def row_labels(value: Any) -> Names:
    """A pandas index, or the one that an Arrow table stores."""
    if is_pandas(value):
        return tuple(value.index)
    levels = [value.column(name).to_pylist() for name in _index_columns(value)]
    if not levels:
        return None
    return tuple(levels[0] if len(levels) == 1 else zip(*levels, strict=True))


def as_narwhals(value: Any) -> Any:
    """A Narwhals frame or series; None if `value` is neither a table nor a column of one."""
    if isinstance(value, _PLAIN) or sparse.issparse(value):
        return None
    import narwhals.stable.v2 as nw  # callers with arrays should not wait for this import

    pandas, arrow = nw.dependencies.get_pandas(), nw.dependencies.get_pyarrow()
    # Narwhals refuses repeated names, so the columns are numbered.
    if pandas and isinstance(value, pandas.DataFrame):
        value = value.set_axis(range(value.shape[1]), axis=1)
    elif _is_arrow_table(value):
        value = arrow.table(without_index(value))
        value = value.rename_columns([str(j) for j in range(value.num_columns)])
    elif pandas and isinstance(value, pandas.Categorical | pandas.Index) and value.ndim == 1:
        value = pandas.Series(value)
    elif arrow and isinstance(value, arrow.Array):
        value = arrow.chunked_array([value])
    table = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(table, nw.LazyFrame):
        raise TypeError("a lazy table has no values yet; collect() it first")
    return None if table is value else table


def is_table(value: Any) -> bool:
    """Whether `value` is a table, or a column of one."""
    return is_pandas(value) or as_narwhals(value) is not None


def holds_tables(value: Any) -> bool:
    """Whether `value` is a list or a tuple with a table or a column among its members."""
    if not isinstance(value, list | tuple) or not value or isinstance(value[0], numbers.Number):
        return False
    one_of_each_type = {type(member): member for member in value}
    return any(map(is_table, one_of_each_type.values()))


def header(value: Any) -> Names:
    """The column labels of one table."""
    if _is_arrow_table(value):
        return tuple(without_index(value).schema.names)
    table = value if is_pandas(value) else as_narwhals(value)
    labels = getattr(table, "columns", None)
    return None if labels is None else tuple(labels)


def _as_array(column: Any) -> np.ndarray:
    array, gap = np.asarray(column.to_native()), np.array(None)
    return np.where(column.is_null().to_numpy(), gap, array) if array.dtype == object else array


def columns(table: Any) -> list[np.ndarray]:
    """Each column of a table as an array, whatever it holds. A gap is NaN or None."""
    return [_as_array(column) for column in as_narwhals(table).iter_columns()]


def entries(value: Any) -> Any:
    """A column, or a table of one, as a flat array, whatever it holds."""
    if not is_table(value):
        return value
    if header(value) is None:
        return np.asarray(value)
    found = columns(value)
    return found[0] if len(found) == 1 else np.array(found, object).T


def ordered_levels(value: Any) -> list[Any] | None:
    """The levels of an ordered categorical column, lowest first."""
    column = as_narwhals(value)
    if column is None:
        return None
    import narwhals.stable.v2 as nw

    if isinstance(column, nw.DataFrame):
        column = column[:, 0]
    native = column.to_native()
    if is_pandas(native) and hasattr(native.dtype, "pyarrow_dtype"):
        column = as_narwhals(native.array.__arrow_array__())  # pandas has no `cat` for these
    return column.cat.get_categories().to_list() if nw.is_ordered_categorical(column) else None
