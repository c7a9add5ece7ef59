"""How one line of estimates is drawn: with a band, or as points with error bars."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastsolve.montecarlo.estimate import Estimate
from fastsolve.plot.lines import Points, figures_of
from fastsolve.plot.styles import Style

_ALL_MARKED = 12  # a longer curve has only a few markers
_FEW_MARKERS = 6


def band(ax: Any, x: Any, estimates: Sequence[Estimate | None], **style: Any) -> Any:
    """Draw means with a band of their 95% intervals on `ax`, and return the line. None is a gap."""
    points = Points(x, *figures_of(estimates))
    return _with_band(ax, points, {"marker": "o", "markersize": 4} | style, opacity=0.2)


def _with_band(ax: Any, points: Points, style: Style, opacity: float) -> Any:
    x, mean, low, high = points
    [line] = ax.plot(x, mean, **style)
    is_bounded = np.isfinite(low) & np.isfinite(high)
    ax.fill_between(
        x, low, high, where=is_bounded, color=line.get_color(), alpha=opacity, linewidth=0
    )
    return line


def joined(ax: Any, points: Points, style: Style, opacity: float, phase: float) -> None:
    """A line and its band. `phase`, from 0 to 1, keeps its markers apart from other lines'."""
    is_known = np.pad(np.isfinite(points.x + points.mean), 1)
    is_alone = is_known[1:-1] & ~is_known[:-2] & ~is_known[2:]
    if points.x.size > _ALL_MARKED:
        step = math.ceil(points.x.size / _FEW_MARKERS)
        is_marked = np.arange(points.x.size) % step == int(phase * step)
        style = style | {"markevery": np.flatnonzero(is_marked | is_alone).tolist()}
    _with_band(ax, points, style, opacity)
    # A point with no neighbour has no band to show its interval.
    _error_bars(ax, Points(*(values[is_alone] for values in points)), style["color"])


def separate(ax: Any, points: Points, style: Style, shift: float) -> None:
    """Points with error bars, moved sideways by `shift` to clear those of other lines."""
    points = points._replace(x=points.x + shift)
    ax.plot(points.x, points.mean, **style)
    _error_bars(ax, points, style["color"])


def _error_bars(ax: Any, points: Points, colour: Any) -> None:
    shown = np.isfinite(points.low) & np.isfinite(points.high)
    if shown.any():
        x, _, low, high = (values[shown] for values in points)
        ax.vlines(x, low, high, color=colour, linewidth=1.1, zorder=1.9)
