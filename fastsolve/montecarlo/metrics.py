"""Check what a trial returned, and put it in the form of a run's samples."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.montecarlo.runs import require_one_shape

Row = dict[str, Any]  # one call's metrics: a float or an array by name

MOST_VALUES = 10**6  # in one trial's metrics


def _by_name(result: Any) -> Mapping[str, Any]:
    return result if isinstance(result, Mapping) else {"value": result}


def _as_floats(name: Any, value: Any) -> Floats:
    """A copy, since the trial may use its array again. NaN marks each missing value."""
    array = np.asanyarray(value)
    if not isinstance(name, str) or array.dtype.kind not in "biuf":
        raise TypeError(
            "a trial must return a number or an array, or a dict of them by name, "
            f"not {name!r}: {value!r:.60}"
        )
    if hasattr(value, "reindex"):  # a pandas series or frame
        _require_no_labels(name, value)
    floats = np.array(array, np.float64, order="C")
    floats[~np.isfinite(floats) | np.ma.getmask(array)] = np.nan
    return floats


def _require_no_labels(name: str, table: Any) -> None:
    if not np.array_equal(table.index, np.arange(len(table))):
        raise TypeError(
            f"the metric {name!r} has labels, which could differ between trials; return "
            "to_dict() for a metric by each label, or to_numpy() to go by position"
        )


def trial_row(result: Any) -> tuple[Row, int]:
    """One trial's metrics, and how many numbers they hold."""
    row: Row = {}
    width = 0
    for name, value in ({"value": result} if type(result) is float else _by_name(result)).items():
        if type(name) is str and isinstance(value, (float, int, np.integer, np.bool_)):
            row[name] = float(value) if math.isfinite(value) else math.nan
            width += 1
        elif value is None and result is not None:
            row[str(name)] = math.nan
        else:
            array = _as_floats(name, value)
            row[str(name)] = array if array.ndim else float(array)
            width += array.size
    return row, width


def block_samples(result: Any, size: int) -> dict[str, Floats]:
    samples = {}
    for name, values in _by_name(result).items():
        is_series = hasattr(values, "to_numpy")  # its labels are those of trials, and harmless
        array = _as_floats(name, values.to_numpy() if is_series else values)
        if array.shape[:1] != (size,):
            raise TypeError(
                f"a block function must return {size} values of each metric, "
                f"but {name!r} has shape {array.shape}"
            )
        samples[str(name)] = array
    return samples


def samples_of(rows: Sequence[Row]) -> dict[str, Floats]:
    """The rows of consecutive trials, as an array for each metric."""
    samples = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name, math.nan) for row in rows]
        shapes = {value.shape for value in values if type(value) is not float}
        if not shapes:
            samples[name] = np.array(values)
            continue
        # A plain NaN may stand for a missing array.
        shapes |= {() for value in values if type(value) is float and not math.isnan(value)}
        require_one_shape(name, shapes)
        samples[name] = np.empty((len(rows), *shapes.pop()))
        for place, value in enumerate(values):
            samples[name][place] = value
    return samples


def require_usable_size(samples: dict[str, Floats]) -> None:
    for name, values in samples.items():
        if values.size == 0:
            raise ValueError(f"the metric {name!r} is an empty array; return NaN for no value")
    if (width := sum(values[0].size for values in samples.values())) > MOST_VALUES:
        raise ValueError(f"a trial returned {width:,} numbers, and the limit is {MOST_VALUES:,}")
