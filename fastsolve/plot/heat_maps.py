"""A sweep's means over two axes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.extras import require
from fastsolve.montecarlo.table import Table
from fastsolve.plot import ticks
from fastsolve.plot.axes import AS_TEXT
from fastsolve.plot.grid import Grid, GridAxis, places
from fastsolve.plot.measures import Measure, Metric, measures_of
from fastsolve.plot.panels import label_panels, make_room_for_ticks, new_panels

_MISSING = "0.7"  # a grey that neither colour map has


def heat_map(
    table: Table,
    x: str,
    y: str,
    metric: Metric | Mapping[str, Metric] | None = None,
    /,
    *,
    panels: str | Sequence[str] | None = None,
    ax: Any = None,
    **fixed: Any,
) -> Any:
    """A metric's mean over two axes. Any other axis that varies must be `fixed`, or in `panels`.

    The arguments and the result are those of `curve`, for one metric. Cells with no value are grey.
    """
    measure, *others = measures_of(table, metric)
    if others:
        raise ValueError(f"a heat map shows one metric, not {1 + len(others)}")
    if x == y:
        raise ValueError(f"x and y must be different axes, not both {x!r}")
    grid = Grid(table, fixed, [x, y])
    across, up = grid.axes[x], grid.axes[y]
    by = grid.panel_axes(panels)
    _require_fixed(grid, across, up, by)
    means = np.full([len(axis) for axis in (*by, up, across)], np.nan)
    for result in grid.results:
        if (estimate := measure.number_of(result)) is not None:
            means[places(result.cell, [*by, up, across])] = estimate.mean

    axes = new_panels(by, ax, (6.5, 4.8))
    colours = _colours(means, measure)
    for panel, one in np.ndenumerate(axes):
        image = one.imshow(
            means[panel], origin="lower", aspect="auto", interpolation="nearest", **colours
        )
        ticks.category_ticks(one, across.texts, may_skip=across.is_numeric)
        ticks.row_ticks(one, up.texts, may_skip=up.is_numeric)
    label_panels(axes, x, y)
    if ax is None:
        make_room_for_ticks(axes)
    first = axes.flat[0]
    if by:
        figure = first.figure
        figure.set_figwidth(figure.get_figwidth() + 0.9)
        bar = figure.colorbar(
            image, ax=list(axes.flat), pad=0.02, aspect=6 * figure.get_figheight()
        )
    else:
        bar = first.figure.colorbar(image, ax=first)
    bar.set_label(measure.label, **AS_TEXT)
    return axes if by else first


def _require_fixed(grid: Grid, across: GridAxis, up: GridAxis, by: list[GridAxis]) -> None:
    """Refuse another axis that varies, unless it is a number that follows one drawn (p = 2n)."""
    for axis in grid.varying([across, up, *by]):
        follows = any(grid.determine([*by, drawn], axis) for drawn in (across, up))
        if not (grid.determine(by, axis) or (follows and axis.is_numeric)):
            raise ValueError(f"give a value for {axis.name}, which varies too, or put it in panels")


def _colours(means: Floats, measure: Measure) -> dict[str, Any]:
    """One scale for all panels. A function's values of both signs, as of a difference, diverge."""
    matplotlib = require("matplotlib", "plot")
    known = means[np.isfinite(means)]
    low, high = (known.min(), known.max()) if known.size else (0.0, 1.0)
    name = matplotlib.rcParams["image.cmap"]
    if callable(measure.metric) and low < 0 < high:
        name = "RdBu_r"
        high = max(high, -low)
        low = -high
    return {
        "cmap": matplotlib.colormaps[name].with_extremes(bad=_MISSING),
        "norm": matplotlib.colors.Normalize(low, high),
    }
