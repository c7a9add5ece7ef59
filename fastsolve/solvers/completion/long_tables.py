"""Recognise a list of (user, item, rating) records that was passed in place of their matrix.

A narrow matrix is a legitimate input too, so only tables and lists are suspected, and only on good
evidence. An array is always taken as the matrix itself.
"""

import itertools
import re
from typing import Any, NamedTuple

import numpy as np

from fastsolve.inputs import tables

_FIELDS = (3, 4)  # the fourth is usually a time
_FEWEST_RECORDS = 20  # below this, ids are too few to be told from measurements by their values
_FEWEST_IN_TUPLE = 4  # the same for a tuple of three arrays, which is rarely meant as three rows
_LONGEST_SCALE = 11  # whole numbers on a scale of answers, such as 0 to 10
_MOST_RATINGS = 21  # that scale, in halves
_STRAY = 0.01  # the share of records that may lack a value, or repeat a cell, by accident
_ROW_IDS = re.compile(r"(user|customer|member|visitor|row|u)[_ ]?(id|idx|index)?|i", re.I)
_COLUMN_IDS = re.compile(
    r"(item|movie|product|book|song|joke|col|column|i)[_ ]?(id|idx|index)?|j", re.I
)


class _Records(NamedTuple):
    fields: Any
    names: Any
    fewest: int = _FEWEST_RECORDS  # the records needed to judge the fields by their values


class _Coded(NamedTuple):
    levels: np.ndarray  # a field's distinct values, sorted
    codes: np.ndarray  # each record's position among them


def _field(entries: Any) -> np.ndarray:
    """Floats with NaN for the gaps, or else the entries as text."""
    array = np.asarray(entries)
    if array.ndim != 1 or array.dtype.kind == "c":
        raise ValueError("not a field of records")
    if array.dtype.kind in "biuf" or all(map(tables.is_number, array)):
        return array.astype(float)
    return array.astype(str)


def _is_whole(field: np.ndarray) -> bool:
    """Whether a field holds words, or whole numbers from 0 up with next to no gaps."""
    if field.dtype.kind != "f":
        return True
    known = field[~np.isnan(field)]
    whole = np.isfinite(known) & (known >= 0) & (known == known.round())
    return bool(whole.all()) and known.size >= (1 - _STRAY) * field.size


def _named_as_ids(names: Any, fields: list[np.ndarray]) -> bool:
    return any(
        _ROW_IDS.fullmatch(str(names[row]))
        and _COLUMN_IDS.fullmatch(str(names[column]))
        and _is_whole(fields[row])
        and _is_whole(fields[column])
        for row, column in itertools.permutations(range(len(names)), 2)
    )


def _counts_from_start(ids: np.ndarray) -> bool:
    """Whether sorted ids are words, or start at 0 or 1, as few measurements do."""
    return bool(ids.dtype.kind != "f" or ids[0] <= 1)


def _hold_ids(fields: list[np.ndarray]) -> bool:
    """Whether two of the first three fields behave as ids, and not as measurements."""
    count = len(fields[0])
    # A matrix to complete has gaps. A list of its observations has next to none.
    gaps = sum(int(np.isnan(field).sum()) for field in fields if field.dtype.kind == "f")
    if gaps > max(1, _STRAY * count):
        return False
    coded = [_Coded(*np.unique(field, return_inverse=True)) for field in fields[:3]]
    recurring = [j for j in range(3) if _is_whole(fields[j]) and 1 < coded[j].levels.size < count]
    for first, second in itertools.combinations(recurring, 2):
        users = coded[first]
        items = coded[second]
        ratings = coded[3 - first - second]
        if not gaps:
            cells = np.unique(users.codes * count + items.codes)
            if cells.size >= (1 - _STRAY) * count:
                return True
        # With a gap or repeated cells, whole measurements look much the same, so ask for more.
        fewer, more = sorted((users.levels.size, items.levels.size))
        is_rated = ratings.levels.size <= _MOST_RATINGS
        is_numbered = _counts_from_start(users.levels) and _counts_from_start(items.levels)
        if more > _LONGEST_SCALE and 2 * fewer <= count and (is_rated or is_numbered):
            return True
    return False


def _as_records(M: Any) -> _Records | None:
    """Read a table, a list of rows or a list of columns as records, if its shape allows."""
    if not isinstance(M, list | tuple):
        names = tables.column_names(M) or ()
        return _Records(tables.columns(M), names) if len(names) in _FIELDS else None
    if M and len(M[0]) in _FIELDS and (len(M) not in _FIELDS or hasattr(M[0], "_fields")):
        return _Records(list(zip(*M, strict=True)), names=getattr(M[0], "_fields", ()))
    if len(M) not in _FIELDS:
        return None
    names = tuple(getattr(column, "name", None) for column in M)
    is_three_arrays = isinstance(M, tuple) and len(M) == 3 and not isinstance(M[0], list | tuple)
    return _Records(M, names, fewest=_FEWEST_IN_TUPLE if is_three_arrays else _FEWEST_RECORDS)


def _is_long(M: Any) -> bool:
    try:
        records = _as_records(M)
        if records is None:
            return False
        fields = [_field(entries) for entries in records.fields]
    except (TypeError, ValueError):
        return False  # It is not even rectangular, which the checks that follow explain.
    if len({field.size for field in fields}) != 1:
        return False
    if _named_as_ids(records.names, fields):
        return True
    return fields[0].size >= records.fewest and _hold_ids(fields)


def refuse_long_table(M: Any) -> None:
    if _is_long(M):
        raise ValueError(
            "M looks like a list of (user, item, rating), but must be the matrix of ratings, with "
            "a row for each user and a column for each item. Pass "
            "scipy.sparse.coo_array((ratings, (users, items))), with the ids as positions from 0, "
            "such as np.unique(ids, return_inverse=True)[1]. If M is the matrix, pass np.asarray(M)"
        )
