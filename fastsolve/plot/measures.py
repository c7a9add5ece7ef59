"""What a figure shows of each cell: a metric, or a function of the cell."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastsolve.montecarlo.cell_result import CellResult
from fastsolve.montecarlo.estimate import Estimate
from fastsolve.montecarlo.table import Table

Metric = str | Callable[..., Estimate | None]
_UNNAMED = "estimate"


class Measure(NamedTuple):
    label: str
    metric: Metric

    def of(self, result: CellResult) -> Estimate | None:
        """None if the cell has no value."""
        if isinstance(self.metric, str):
            return result.estimates.get(self.metric)
        found = self.metric(**result.cell)
        if found is not None and not isinstance(found, Estimate):
            raise TypeError(
                "a function given as the metric must return an Estimate or None, "
                f"not {type(found).__name__}"
            )
        return found

    def number_of(self, result: CellResult) -> Estimate | None:
        """As `of`, where the figure has room for one number a cell."""
        found = self.of(result)
        if found is not None and np.ndim(found.mean):
            raise ValueError(
                f"{self.label!r} is an array of shape {found.mean.shape}, so it cannot be drawn "
                "along an axis of the grid; draw it with curve(table, None, metric), or pick an "
                "entry with a function such as lambda **cell: table.estimate(name, **cell)[0]"
            )
        return found

    def vector_of(self, result: CellResult) -> Estimate | None:
        """As `of`, where each cell is a curve."""
        found = self.of(result)
        if found is not None and np.ndim(found.mean) == 0:
            raise ValueError(
                f"{self.label!r} is one number in each cell, not an array, so x must name an axis "
                f"of the grid: one of {list(result.cell)}"
            )
        if found is not None and np.ndim(found.mean) > 1:
            raise ValueError(
                f"{self.label!r} has shape {found.mean.shape}, and a curve needs one dimension; "
                "pick a row with a function such as lambda **cell: table.estimate(name, **cell)[0]"
            )
        return found


def measures_of(table: Table, metrics: Any) -> list[Measure]:
    """The measures of one metric or function, of a list of them, or of a dict of them by label."""
    if isinstance(metrics, Mapping):
        found = [Measure(str(label), _checked(table, one)) for label, one in metrics.items()]
    else:
        listed = metrics if isinstance(metrics, list | tuple) else [metrics]
        checked = [_checked(table, one) for one in listed]
        names = [_name(one) for one in checked]
        found = [
            Measure(name if names.count(name) == 1 else f"{name} {number}", one)
            for number, (name, one) in enumerate(zip(names, checked, strict=True), start=1)
        ]
    if not found:
        raise ValueError(f"metric is empty; the table has {table.metrics}")
    return found


def _checked(table: Table, metric: Any) -> Metric:
    return metric if callable(metric) else table.metric_named(metric)


def _name(metric: Metric) -> str:
    if isinstance(metric, str):
        return metric
    name = getattr(metric, "__name__", _UNNAMED)
    return _UNNAMED if name == "<lambda>" else name
