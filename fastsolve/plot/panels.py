"""A figure's axes: one, or a panel for each value of one or two axes of the grid."""

import math
from typing import Any

import numpy as np

from fastsolve.extras import require
from fastsolve.plot.axes import AS_TEXT, new_axes
from fastsolve.plot.grid import GridAxis
from fastsolve.plot.labels import wrapped

_PANEL = (2.6, 2.2)  # inches
_MARGIN = 0.7  # inches, for the labels that panels share
_TICK_LABEL = (0.5, 0.2)  # inches, of that margin
_MOST_COLUMNS = 4
_MOST_PANELS = 100
_TITLE_LENGTH = 28  # characters that fit along a panel


def new_panels(by: list[GridAxis], ax: Any, size: tuple[float, float], stretch: float = 1) -> Any:
    """An array of Axes with shared scales, and a dimension for each of `by`.

    With no `by`, it holds `ax`, or a new figure of this `size`. `stretch` widens panels.
    """
    if not by:
        lone = np.empty((), object)
        lone[()] = new_axes(ax, size)
        return lone
    if ax is not None:
        raise ValueError("panels need a figure of their own; give ax or panels, not both")
    count = math.prod(map(len, by))
    if count > _MOST_PANELS:
        raise ValueError(
            f"panels asks for {count} panels, and the limit is {_MOST_PANELS}; "
            f"choose some with {by[0].name}=[...]"
        )
    rows, columns = map(len, by) if len(by) == 2 else _wrapping(count)
    figure, axes = require("matplotlib.pyplot", "plot").subplots(
        rows,
        columns,
        figsize=(_MARGIN + stretch * _PANEL[0] * columns, _MARGIN + _PANEL[1] * rows),
        sharex=True,
        sharey=True,
        squeeze=False,
        layout="constrained",
    )
    if len(by) == 2:
        _title_columns(axes[0], by[1])
        _title_rows(axes[:, -1], by[0])
        return axes
    axes = axes.ravel()
    for spare in range(count, axes.size):
        figure.delaxes(axes[spare])
        axes[spare - columns].tick_params(labelbottom=True)
    _title_columns(axes[:count], by[0])
    return axes[:count]


def _wrapping(count: int) -> tuple[int, int]:
    rows = math.ceil(count / max(_MOST_COLUMNS, math.isqrt(count)))
    return rows, math.ceil(count / rows)


def _title_columns(axes: Any, by: GridAxis) -> None:
    for ax, label in zip(axes, by.labels, strict=True):
        ax.set_title(wrapped(label, _TITLE_LENGTH), fontsize="medium", **AS_TEXT)


def _title_rows(axes: Any, by: GridAxis) -> None:
    for ax, label in zip(axes, by.labels, strict=True):
        ax.annotate(
            wrapped(label, _TITLE_LENGTH),
            (1, 0.5),
            (5, 0),
            xycoords="axes fraction",
            textcoords="offset points",
            rotation=-90,
            ha="left",
            va="center",
            **AS_TEXT,
        )


def make_room_for_ticks(axes: Any) -> None:
    """Enlarge a new figure by what long tick labels would take from its panels."""
    first = axes.flat[0]
    figure = first.figure
    layout = first.get_gridspec()
    depth = _extent(axes.flat[-1].get_xticklabels())[1] / figure.dpi
    width = _extent(first.get_yticklabels())[0] / figure.dpi
    labelled_rows = 1 if axes.size == layout.nrows * layout.ncols else 2
    figure.set_size_inches(
        figure.get_figwidth() + max(width - _TICK_LABEL[0], 0),
        figure.get_figheight() + labelled_rows * max(depth - _TICK_LABEL[1], 0),
    )


def _extent(texts: list[Any]) -> Any:
    return np.max([(0, 0), *(text.get_window_extent().size for text in texts)], axis=0)


def label_panels(axes: Any, xlabel: str, ylabel: str) -> None:
    """Label the lowest panel of each column and the first of each row."""
    if axes.ndim == 0:
        axes.item().set_xlabel(xlabel, **AS_TEXT)
        axes.item().set_ylabel(ylabel, **AS_TEXT)
        return
    columns = axes.flat[0].get_gridspec().ncols
    for ax in axes.ravel()[-columns:]:
        ax.set_xlabel(wrapped(xlabel, _TITLE_LENGTH), **AS_TEXT)
    for ax in axes.ravel()[::columns]:
        ax.set_ylabel(wrapped(ylabel, _TITLE_LENGTH), **AS_TEXT)
