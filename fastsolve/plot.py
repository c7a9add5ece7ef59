"""Figures of results. Each function draws on `ax`, or on a new figure, and returns the axes."""

from typing import Any

import numpy as np

from fastsolve import checks
from fastsolve.extras import require
from fastsolve.layout import graph_layout
from fastsolve.solvers.cross_validation import Selection
from fastsolve.solvers.fits import Path
from fastsolve.solvers.graph import Graph

_POSITIVE, _NEGATIVE = "#2166ac", "#b2182b"
_MOST_LABELS = 80
_AS_TEXT = {"parse_math": False, "usetex": False}  # a "$" in a user's label is a dollar sign


def _axes(ax: Any, size: tuple[float, float]) -> Any:
    return (
        ax or require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]
    )


def _penalty_axis(ax: Any, alphas: Any) -> None:
    if alphas.min() > 0:
        ax.set_xscale("log")
    elif alphas.max() > 0:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
    ax.set_xlabel("alpha")
    ax.xaxis.set_inverted(True)


def _legend(ax: Any, handles: list[Any], labels: list[Any], **options: Any) -> None:
    legend = ax.legend(handles, ["label"] * len(labels), frameon=False, **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=str(label), **_AS_TEXT)


def path(result: Path, *, labelled: int = 10, ax: Any = None) -> Any:
    """Each coefficient against the penalty, naming the `labelled` that grow largest."""
    ax, order = _axes(ax, (7.5, 4.5)), np.argsort(result.alphas)
    used = np.unique(result.sparse_coefs.indices)
    coefs, alphas = result.sparse_coefs[:, used].toarray()[order], result.alphas[order]
    ranked, count = np.argsort(-np.abs(coefs).max(axis=0)), checks.integer(labelled, "labelled", 0)
    ax.plot(alphas, coefs[:, ranked[count:]], color="0.75", linewidth=0.7)
    lines = ax.plot(alphas, coefs[:, ranked[:count]], linewidth=1.5)
    if lines:
        names = result.feature_names or range(result.sparse_coefs.shape[1])
        _legend(
            ax,
            lines,
            [names[j] for j in used[ranked[:count]]],
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )
    _penalty_axis(ax, alphas)
    ax.set_ylabel("Coefficient")
    return ax


def cv_curve(selection: Selection[Any], *, ax: Any = None) -> Any:
    """The score against the penalty, with a band of one standard error and the chosen penalties."""
    ax, order = _axes(ax, (6.5, 4.5)), np.argsort(selection.alphas)
    alphas, scores, errors = (
        a[order] for a in (selection.alphas, selection.scores, selection.stderrs)
    )
    ax.plot(alphas, scores, color=_POSITIVE)
    ax.axvline(selection.alpha, color="k", linewidth=1, label=f"alpha = {selection.alpha:.3g}")
    if errors.any():
        ax.fill_between(
            alphas, scores - errors, scores + errors, color=_POSITIVE, alpha=0.2, linewidth=0
        )
        ax.axvline(
            selection.alpha_1se,
            color="k",
            linewidth=1,
            linestyle=":",
            label=f"alpha_1se = {selection.alpha_1se:.3g}",
        )
    _penalty_axis(ax, alphas)
    ax.set_ylabel("Mean held-out loss" if errors.any() else "Score")
    ax.legend()
    return ax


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

    ax, matplotlib = _axes(ax, (9.5, 7.5)), require("matplotlib", "plot")
    colours = matplotlib.colors.to_rgba_array(np.where(values[kept] > 0, _POSITIVE, _NEGATIVE))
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
            **_AS_TEXT,
        )

    keys = [matplotlib.lines.Line2D([], [], color=colour) for colour in (_POSITIVE, _NEGATIVE)]
    shown = 0 if groups is None else len(distinct)
    labels = [*distinct[:shown], "positive partial correlation", "negative partial correlation"]
    _legend(ax, dots[:shown] + keys, labels, loc="upper left", bbox_to_anchor=(1, 1), fontsize=9)
    share = f"the {kept.size} strongest of " if kept.size < values.size else ""
    ax.set_title(f"{p} variables, {share}{values.size} edges")
    ax.set_axis_off()
    return ax


def precision(result: Graph, *, groups: Any = None, ax: Any = None) -> Any:
    """The precision's pattern: zeros are white, and edges are coloured by partial correlation.

    `groups` has a label for each variable, to order the rows and columns by.
    """
    p = len(result.precision)
    distinct, codes = _group_codes(groups, p)
    order, ax = np.argsort(codes, kind="stable"), _axes(ax, (8, 6.5))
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
        ax.set_xticks(ticks, [str(label) for label in labels], rotation=90, fontsize=7, **_AS_TEXT)
        ax.set_yticks(ticks, [str(label) for label in labels], fontsize=7, **_AS_TEXT)
    for edge in np.cumsum(np.bincount(codes))[:-1] - 0.5:
        ax.axhline(edge, color="0.6", linewidth=0.5)
        ax.axvline(edge, color="0.6", linewidth=0.5)
    return ax
