"""A sweep's estimates as curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastsolve.extras import require
from fastsolve.montecarlo.cells import axes_of
from fastsolve.montecarlo.table import Table
from fastsolve.plot import marks, ticks
from fastsolve.plot.grid import Grid
from fastsolve.plot.legend import axes_legend, figure_legend
from fastsolve.plot.lines import Curves, Key, along_array, along_axis
from fastsolve.plot.measures import Measure, Metric, measures_of
from fastsolve.plot.panels import label_panels, make_room_for_ticks, new_panels
from fastsolve.plot.styles import Style, band_opacity, line_styles

_SIZE = (5.5, 4.5)  # inches, without the legend
_MANY_LINES = 8
_POINTS_IN_A_PANEL = 24  # side by side, before the panel must be wider


def curve(
    table: Table,
    x: Any = None,
    metric: Metric | Sequence[Metric] | Mapping[str, Metric] | None = None,
    /,
    *,
    panels: str | Sequence[str] | None = None,
    ax: Any = None,
    **fixed: Any,
) -> Any:
    """Means with 95% intervals, with a line for each value of the axes that are not `fixed`.

    Parameters
    ----------
    x : str, sequence or None
        An axis of the grid. For an array metric: None for the index, a position or name for each
        entry, or another array metric. ``curve(table, "path")`` draws "path" against the index.
    metric : str, function, list or dict, optional
        A metric's name, or a function that is called as ``f(**cell)`` and returns an `Estimate`.
        A list gives a line for each, as does a dict, whose keys label them.
    panels : str or pair of str, optional
        An axis with a panel for each value, or the axes of the rows and of the columns.
    ax : Axes, optional
        Where to draw, if there are no panels.
    **fixed
        A value of an axis, or a list of the values to show.

    Returns
    -------
    Axes, or with `panels` an array of them that has a dimension for each axis named.
    """
    names = axes_of(table.cells)
    is_along_axis = isinstance(x, str) and x in names
    if isinstance(x, str) and not is_along_axis:
        if x not in table.metrics:
            raise ValueError(
                f"the table has no axis {x!r}, nor such a metric; it has the axes {names} "
                f"and the metrics {table.metrics}"
            )
        if metric is None:
            x, metric = None, x
    measures = measures_of(table, metric)
    grid = Grid(table, fixed, [x] if is_along_axis else [])
    by = grid.panel_axes(panels)
    curves = (along_axis if is_along_axis else along_array)(grid, x, measures, by)

    lines = sorted({line for line, _ in curves.points})
    crowding = len(lines) * len(curves.categories or ()) / _POINTS_IN_A_PANEL
    size = (_SIZE[0] * np.clip(crowding / 2, 1, 2), _SIZE[1])
    axes = new_panels(by, ax, size, stretch=np.clip(crowding, 1, 2))
    first = axes.flat[0]
    _scale(axes, curves)
    styles = _styles(curves, lines, skip=len(first.lines))
    labels = [_label(line, measures, curves) for line in lines]
    _draw(axes, curves, dict(zip(lines, styles, strict=True)), labels)
    label_panels(axes, curves.xlabel, _ylabel(measures))
    if ax is None:
        make_room_for_ticks(axes)

    if any(labels):
        line_type = require("matplotlib.lines", "plot").Line2D
        handles = [line_type([], [], **style) for style in styles]
        if by:
            figure_legend(first.figure, handles, labels)
        else:
            brief = _brief_labels(lines, measures, curves)
            axes_legend(first, handles, labels, is_new_figure=ax is None, brief=brief)
    return axes if by else first


def _scale(axes: Any, curves: Curves) -> None:
    if curves.categories is not None:
        for ax in axes.flat:
            ticks.category_ticks(ax, curves.categories)
            ax.set_xlim(-0.5, len(curves.categories) - 0.5)
        return
    first = axes.flat[0]
    sharing = first.get_shared_x_axes().get_siblings(first)
    # A scale that the user chose, or has drawn on already, stays.
    if first.get_xscale() == "linear" and not any(ax.has_data() for ax in sharing):
        values = np.unique(np.concatenate([[], *(points.x for points in curves.points.values())]))
        ticks.number_ticks(first, values[np.isfinite(values)])


def _styles(curves: Curves, lines: list[Key], skip: int) -> list[Style]:
    are_ordered = [False, *(axis.is_numeric for axis in curves.line_axes)]
    is_crowded = len(lines) > _MANY_LINES
    common: Style = {"markersize": 4 if is_crowded else 5, "linewidth": 1.1 if is_crowded else 1.5}
    if curves.categories is not None:
        common["linestyle"] = "none"
    return [style | common for style in line_styles(lines, are_ordered, skip)]


def _draw(axes: Any, curves: Curves, styles: dict[Key, Style], labels: list[str]) -> None:
    order = {line: index for index, line in enumerate(styles)}
    spread = min(0.15 * len(styles), 0.8)  # of the distance between categories
    for (line, panel), points in sorted(curves.points.items()):
        style = styles[line] | {"label": labels[order[line]]}
        phase = (order[line] + 0.5) / len(styles)
        if curves.categories is None:
            marks.joined(axes[panel], points, style, band_opacity(len(styles)), phase)
        else:
            marks.separate(axes[panel], points, style, spread * (phase - 0.5))


def _label(line: Key, measures: list[Measure], curves: Curves) -> str:
    parts = [measures[line[0]].label] if len(measures) > 1 else []
    for axis, place in zip(curves.line_axes, line[1:], strict=True):
        parts.append(axis.labels[place])
    return ", ".join(parts)


def _brief_labels(
    lines: list[Key], measures: list[Measure], curves: Curves
) -> tuple[list[str], str]:
    """Labels without the axes' names, and a title that gives those once."""
    names = ["metric", *(axis.name for axis in curves.line_axes)]
    texts = [[measure.label for measure in measures]]
    texts += [[*axis.texts, "–"] for axis in curves.line_axes]  # a cell may lack the axis
    shown = range(0 if len(measures) > 1 else 1, len(names))
    labels = [", ".join(texts[factor][line[factor]] for factor in shown) for line in lines]
    return labels, ", ".join(names[factor] for factor in shown)


def _ylabel(measures: list[Measure]) -> str:
    return measures[0].label if len(measures) == 1 else "estimate"
