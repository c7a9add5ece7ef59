"""Recognise a list of (user, item, rating) records that was passed in place of their matrix.

A narrow matrix is a legitimate input too, so only tables and tuples of columns are suspected, and
only on good evidence. An array is always taken as the matrix itself.
"""

import itertools
import re
from typing import Any

import numpy as np

from fastsolve.tables import Names

_MOST_COLUMNS = 4  # the fourth is usually a time
_FEWEST_RECORDS = 20  # below this, ids are too few to be told from measurements by their values
_ROW_IDS = re.compile(r"(user|customer|member|visitor|row|u)[_ ]?(id|idx|index)?|i", re.I)
_COLUMN_IDS = re.compile(
    r"(item|movie|product|book|song|joke|col|column|i)[_ ]?(id|idx|index)?|j", re.I
)


def _named_as_ids(names: tuple[Any, ...]) -> bool:
    return any(
        _ROW_IDS.fullmatch(str(row)) and _COLUMN_IDS.fullmatch(str(column))
        for row, column in itertools.permutations(names, 2)
    )


def _id_codes(column: np.ndarray) -> np.ndarray | None:
    """Each entry's place among the distinct ones, if they are words or whole numbers that recur."""
    if column.dtype.kind in "iuf":
        if not (np.isfinite(column) & (column >= 0) & (column == column.round())).all():
            return None
    elif not all(isinstance(entry, str) for entry in column):
        return None
    ids, codes = np.unique(column, return_inverse=True)
    return codes if 1 < ids.size < column.size else None


def _hold_ids(columns: list[np.ndarray]) -> bool:
    """Whether two columns name a different cell in every row, as ids do and measurements do not."""
    count = len(columns[0])
    for column in columns:
        # A matrix to complete has gaps. A list of its observations has none.
        if column.dtype.kind == "f" and np.isnan(column).any():
            return False
    codes = [found for found in map(_id_codes, columns[:3]) if found is not None]
    return any(
        np.unique(rows * count + cols).size >= 0.99 * count
        for rows, cols in itertools.combinations(codes, 2)
    )


def _is_long(M: Any, names: Names) -> bool:
    if names is not None:
        if not 3 <= len(names) <= _MOST_COLUMNS:
            return False
        if _named_as_ids(names):
            return True
        if len(M) < _FEWEST_RECORDS or len(set(names)) < len(names):
            return False
        return _hold_ids([np.asarray(M[name]) for name in names])
    if not isinstance(M, tuple) or len(M) != 3:
        return False
    if _named_as_ids(tuple(getattr(column, "name", None) for column in M)):
        return True
    if not all(hasattr(column, "__len__") and len(column) == len(M[0]) for column in M):
        return False
    columns = [np.asarray(column) for column in M]
    if any(column.ndim != 1 for column in columns):
        return False
    # Three rows are rarely written as a tuple of arrays, so these need less evidence.
    fewest = _FEWEST_RECORDS if isinstance(M[0], list | tuple) else 4
    return len(columns[0]) >= fewest and _hold_ids(columns)


def refuse_long_table(M: Any, names: Names) -> None:
    """`names` are the column labels of M, if it is a table."""
    if _is_long(M, names):
        raise ValueError(
            "M looks like a list of (user, item, rating), but must be the matrix of ratings, with "
            "a row for each user and a column for each item. Pass "
            "scipy.sparse.coo_array((ratings, (users, items))), with the ids as positions from 0, "
            "such as np.unique(ids, return_inverse=True)[1]. If M is the matrix, pass np.asarray(M)"
        )
