"""Figures of a graphical model."""

from typing import Any

import numpy as np

from fastsolve.extras import require
from fastsolve.inputs import checks
from fastsolve.plot.axes import AS_TEXT, NEGATIVE, POSITIVE, new_axes
from fastsolve.plot.layout import graph_layout
from fastsolve.plot.legend import axes_legend
from fastsolve.solvers.graph import Graph

_MOST_LABELS = 80


def _group_codes(groups: Any, p: int) -> tuple[list[Any], Any]:
    labels = np.zeros(p, int) if groups is None else np.asarray(groups)
    if labels.shape != (p,):
        raise ValueError(
            f"groups must have one label for each of {p} variables, not {labels.shape}"
        )
    distinct, codes = np.unique(
        labels.astype(str) if labels.dtype == object else labels, return_inverse=True
    )
    return distinct.tolist(), codes


def graph(result: Graph, *, groups: Any = None, max_edges: int = 1500, ax: Any = None) -> Any:
    """The `max_edges` strongest edges, as wide as their partial correlations.

    `groups` has a label for each variable, to colour it by. Up to 80 variables are named. Beyond
    that, those with no edge drawn are left out.
    """
    p, correlations = len(result.precision), np.triu(result.partial_correlations, 1)
    distinct, codes = _group_codes(groups, p)
    pairs = np.argwhere(correlations)
    values = correlations[correlations != 0]
    kept = np.argsort(-np.abs(values), kind="stable")[: checks.integer(max_edges, "max_edges")][
        ::-1
    ]
    nodes = np.arange(p) if p <= _MOST_LABELS else np.unique(pairs[kept])
    ends, strengths = np.searchsorted(nodes, pairs[kept]), np.abs(values[kept])
    strengths /= strengths.max(initial=1e-300)
    points, named = graph_layout(nodes.size, ends, strengths), nodes.size <= _MOST_LABELS

    is_new_figure = ax is None
    ax, matplotlib = new_axes(ax, (7.3, 7.5)), require("matplotlib", "plot")
    colours = matplotlib.colors.to_rgba_array(np.where(values[kept] > 0, POSITIVE, NEGATIVE))
    colours[:, 3] = 0.2 + 0.6 * strengths
    widths = 0.3 + (3.5 if named else 2.0) * strengths
    ax.add_collection(
        matplotlib.collections.LineCollection(points[ends], colors=colours, linewidths=widths)
    )
    palette = matplotlib.colormaps["tab10" if len(distinct) <= 10 else "tab20"]
    dots = [
        ax.scatter(
            *points[codes[nodes] == code].T,
            s=110 if named else 22,
            zorder=2,
            edgecolors="white",
            linewidths=0.5,
            color="0.35" if groups is None else palette(code % palette.N),
        )
        for code in range(len(distinct))
    ]
    for node, point in zip(nodes if named else [], points, strict=False):
        label = result.names[node] if result.names else node
        backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.6}
        ax.annotate(
            str(label),
            point,
            (0, 7),
            textcoords="offset points",
            ha="center",
            fontsize=8,
            bbox=backing,
            **AS_TEXT,
        )

    keys = [matplotlib.lines.Line2D([], [], color=colour) for colour in (POSITIVE, NEGATIVE)]
    shown = 0 if groups is None else len(distinct)
    labels = [*distinct[:shown], "positive partial correlation", "negative partial correlation"]
    share = f"the {kept.size} strongest of " if kept.size < values.size else ""
    ax.set_title(f"{p} variables, {share}{values.size} edges")
    ax.set_axis_off()
    axes_legend(ax, dots[:shown] + keys, labels, is_new_figure=is_new_figure)
    return ax


def precision(result: Graph, *, groups: Any = None, ax: Any = None) -> Any:
    """The precision's pattern: zeros are white, and edges are coloured by partial correlation.

    `groups` has a label for each variable, to order the rows and columns by.
    """
    p = len(result.precision)
    distinct, codes = _group_codes(groups, p)
    order, ax = np.argsort(codes, kind="stable"), new_axes(ax, (8, 6.5))
    values = result.partial_correlations[np.ix_(order, order)]
    np.fill_diagonal(values, 0.0)
    limit, matplotlib = np.abs(values).max() or 1.0, require("matplotlib", "plot")
    # The scale has no white, so that the weakest edge still shows.
    shades = matplotlib.colormaps["RdBu"](np.r_[np.linspace(0, 0.33, 64), np.linspace(0.67, 1, 64)])
    image = ax.imshow(
        np.ma.masked_equal(values, 0),
        matplotlib.colors.ListedColormap(shades),
        vmin=-limit,
        vmax=limit,
    )
    ax.figure.colorbar(image, ax=ax, shrink=0.8, label="Partial correlation")
    ticks, labels = [], []
    if p <= _MOST_LABELS and (result.names or groups is not None):
        ticks, labels = list(range(p)), [result.names[j] if result.names else j for j in order]
    elif groups is not None:
        ticks, labels = list(np.cumsum(np.bincount(codes)) - (np.bincount(codes) + 1) / 2), distinct
    if ticks:
        ax.set_xticks(ticks, [str(label) for label in labels], rotation=90, fontsize=7, **AS_TEXT)
        ax.set_yticks(ticks, [str(label) for label in labels], fontsize=7, **AS_TEXT)
    for edge in np.cumsum(np.bincount(codes))[:-1] - 0.5:
        ax.axhline(edge, color="0.6", linewidth=0.5)
        ax.axvline(edge, color="0.6", linewidth=0.5)
    return ax
