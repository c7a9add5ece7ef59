"""Figures along a path of penalties."""

from typing import Any

import numpy as np

from fastsolve.inputs import checks
from fastsolve.plot.axes import POSITIVE, new_axes
from fastsolve.plot.legend import axes_legend
from fastsolve.plot.styles import COLOURS, DASHES
from fastsolve.solvers.cross_validation import Selection
from fastsolve.solvers.fits import Path


def _penalty_axis(ax: Any, alphas: Any) -> None:
    if alphas.min() > 0:
        ax.set_xscale("log")
    elif alphas.max() > 0:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
    ax.set_xlabel("alpha")
    ax.xaxis.set_inverted(True)


def path(result: Path, *, labelled: int = 10, ax: Any = None) -> Any:
    """Each coefficient against the penalty, naming the `labelled` that grow largest."""
    count = checks.integer(labelled, "labelled", 0)
    order = np.argsort(result.alphas)
    alphas = result.alphas[order]
    used = np.unique(result.sparse_coefs.indices)
    coefs = result.sparse_coefs[:, used].toarray()[order]
    ranked = np.argsort(-np.abs(coefs).max(axis=0))

    is_new_figure = ax is None
    ax = new_axes(ax, (6, 4.5))
    ax.plot(alphas, coefs[:, ranked[count:]], color="0.75", linewidth=0.7)
    lines = ax.plot(alphas, coefs[:, ranked[:count]], linewidth=1.5)
    for index, line in enumerate(lines):
        lap, colour = divmod(index, len(COLOURS))
        line.set(color=COLOURS[colour], linestyle=DASHES[lap % len(DASHES)])
    _penalty_axis(ax, alphas)
    ax.set_ylabel("Coefficient")
    if lines:
        names = result.feature_names or range(result.sparse_coefs.shape[1])
        labels = [names[j] for j in used[ranked[:count]]]
        axes_legend(ax, lines, labels, is_new_figure=is_new_figure)
    return ax


def cv_curve(selection: Selection[Any], *, ax: Any = None) -> Any:
    """The score against the penalty, with a band of one standard error and the chosen penalties."""
    ax, order = new_axes(ax, (6.5, 4.5)), np.argsort(selection.alphas)
    alphas, scores, errors = (
        a[order] for a in (selection.alphas, selection.scores, selection.stderrs)
    )
    ax.plot(alphas, scores, color=POSITIVE)
    ax.axvline(selection.alpha, color="k", linewidth=1, label=f"alpha = {selection.alpha:.3g}")
    if errors.any():
        ax.fill_between(
            alphas, scores - errors, scores + errors, color=POSITIVE, alpha=0.2, linewidth=0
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
    axes_legend(ax, *ax.get_legend_handles_labels())
    return ax
