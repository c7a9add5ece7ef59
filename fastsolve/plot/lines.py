"""The numbers of a sweep's curves, arranged by line and by panel."""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.inputs import checks
from fastsolve.montecarlo.cells import Cell, plain
from fastsolve.montecarlo.estimate import Estimate
from fastsolve.plot.grid import Grid, GridAxis, places
from fastsolve.plot.labels import is_number, value_texts
from fastsolve.plot.measures import Measure

Key = tuple[int, ...]  # a place along each of several axes


class Points(NamedTuple):
    x: Floats
    mean: Floats
    low: Floats
    high: Floats


class Curves(NamedTuple):
    """A line's key is the place of its measure, then its place along each of the `line_axes`."""

    points: dict[tuple[Key, Key], Points]  # by line and panel
    line_axes: list[GridAxis]
    xlabel: str
    categories: list[str] | None  # the names of the positions 0, 1, ..., if they are not numbers


def figures_of(estimates: Sequence[Estimate | None]) -> Floats:
    """Rows of the means, lower limits and upper limits, with NaN for None."""
    rows = [[np.nan] * 3 if one is None else [one.mean, *one.interval] for one in estimates]
    return np.array(rows, float).T


def along_axis(grid: Grid, x: str, measures: list[Measure], panels: list[GridAxis]) -> Curves:
    """A point for each cell. A line joins the cells that it has, whichever the others have."""
    across = grid.axes[x]
    line_axes, tied = grid.line_axes(across, panels)
    positions = np.array(across.values if across.is_numeric else range(len(across)), float)
    members = collections.defaultdict(list)
    for result in sorted(grid.results, key=lambda result: across.place(result.cell)):
        members[places(result.cell, line_axes), places(result.cell, panels)].append(result)

    points = {}
    for index, measure in enumerate(measures):
        for (line, panel), results in members.items():
            estimates = [measure.number_of(result) for result in results]
            if any(one is not None for one in estimates):
                at = positions[[across.place(result.cell) for result in results]]
                points[(index, *line), panel] = Points(at, *figures_of(estimates))
    xlabel = f"{x} (with {', '.join(axis.name for axis in tied)})" if tied else x
    return Curves(points, line_axes, xlabel, None if across.is_numeric else across.texts)


def along_array(grid: Grid, x: Any, measures: list[Measure], panels: list[GridAxis]) -> Curves:
    """A line for each cell, against the index, given positions, or the metric named `x`."""
    line_axes, _ = grid.line_axes(None, panels)
    given, categories = (None, None) if x is None or isinstance(x, str) else _positions(x)
    points = {}
    for index, measure in enumerate(measures):
        for result in grid.results:
            estimate = measure.vector_of(result)
            if estimate is None:
                continue
            at = np.arange(estimate.mean.size, dtype=float) if given is None else given
            if isinstance(x, str):
                abscissa = Measure(x, x).vector_of(result)
                if abscissa is None:
                    continue
                at = abscissa.mean
            _require_same_length(at, estimate, measure.label, result.cell)
            line = (index, *places(result.cell, line_axes))
            points[line, places(result.cell, panels)] = Points(
                at, estimate.mean, *estimate.interval
            )
    xlabel = "index" if x is None else x if isinstance(x, str) else ""
    return Curves(points, line_axes, xlabel, categories)


def _positions(x: Any) -> tuple[Floats, list[str] | None]:
    if not np.iterable(x):
        raise TypeError(f"x must be a name, a sequence of positions or None, not {x!r}")
    values = [plain(value) for value in x]
    if not all(map(is_number, values)):
        return np.arange(len(values), dtype=float), value_texts(values)
    positions = np.array(values, float)
    checks.require_finite(positions, "x")
    return positions, None


def _require_same_length(at: Floats, estimate: Estimate, label: str, cell: Cell) -> None:
    if at.size != estimate.mean.size:
        raise ValueError(
            f"x has {at.size} positions, but {label!r} has {estimate.mean.size} entries in {cell}"
        )
