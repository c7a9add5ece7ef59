"""The scale and ticks of an axis that shows a grid's values."""

import math
from typing import Any

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.extras import require
from fastsolve.plot.axes import AS_TEXT
from fastsolve.plot.labels import number_text, wrapped

_CHARACTER = 0.085  # inches, at Matplotlib's default size of type
_LINE = 0.2  # inches, between slanted or stacked labels
_MOST_TICKS = 10


def _width(ax: Any) -> float:
    return ax.bbox.width / ax.figure.dpi


def _gaps(values: Floats) -> Floats:
    """Between neighbours, as shares of the whole range."""
    return np.diff(values) / np.ptp(values)


def is_geometric(values: Floats) -> bool:
    """Whether ascending values span a wide range, and are much more even on a log scale."""
    if values.size < 3 or values[0] <= 0 or values[-1] < 4 * values[0]:
        return False
    return bool(_gaps(np.log(values)).max() < 0.8 * _gaps(values).max())


def number_ticks(ax: Any, values: Floats) -> None:
    """Scale the x axis to suit distinct, ascending `values`. `ax.set_xscale` undoes all of it."""
    if not values.size:
        return
    ticker = require("matplotlib.ticker", "plot")
    is_log = is_geometric(values)
    if is_log:
        ax.set_xscale("log")
    if _have_room(np.log(values) if is_log else values, values, _width(ax)):
        ax.xaxis.set_major_locator(ticker.FixedLocator(values))
        ax.xaxis.set_minor_locator(ticker.NullLocator())
    elif is_log and values[-1] <= 200 * values[0]:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if _width(ax) > 4 else (1, 3)))
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    else:
        if not is_log and (values % 1 == 0).all():
            locator = ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True)
            ax.xaxis.set_major_locator(locator)
        return
    ax.xaxis.set_major_formatter(_tick_text)


def _tick_text(value: float, _position: int | None = None) -> str:
    return number_text(value).replace("-", "−")


def _have_room(positions: Floats, values: Floats, width: float) -> bool:
    """Whether each value can have a tick and a label of its own."""
    if values.size > _MOST_TICKS:
        return False
    texts = [_tick_text(value) for value in values]
    if values.size == 1 or len(set(texts)) < len(texts):
        return values.size == 1
    lengths = np.array([len(text) for text in texts])
    needed = _CHARACTER * ((lengths[1:] + lengths[:-1]) / 2 + 1)
    return bool((0.9 * width * _gaps(positions) >= needed).all())


def category_ticks(ax: Any, texts: list[str], *, may_skip: bool = False) -> None:
    """Name the x positions 0, 1, ..., wrapping or slanting names that would collide."""
    width = _width(ax)
    longest = max(len(word) for text in texts for word in text.split() or [""])
    step = math.ceil(len(texts) * _CHARACTER * (longest + 1) / width) if may_skip else 1
    ticks = range(0, len(texts), step)
    room = int(width * step / len(texts) / _CHARACTER) - 1
    if longest <= room:
        ax.set_xticks(ticks, [wrapped(texts[tick], room) for tick in ticks], **AS_TEXT)
        return
    spacing = width / len(ticks)
    angle = 45 if spacing > 1.2 * _LINE else 90
    length = max(16, longest) if spacing > 2.4 * _LINE else 60  # a second line needs room too
    slant = {"rotation": angle, "rotation_mode": "anchor", "ha": "right"}
    slant["va"] = "center" if angle == 90 else "top"
    ax.set_xticks(ticks, [wrapped(texts[tick], length) for tick in ticks], **slant, **AS_TEXT)


def row_ticks(ax: Any, texts: list[str], *, may_skip: bool) -> None:
    """Name the y positions 0, 1, ..."""
    height = ax.bbox.height / ax.figure.dpi
    step = math.ceil(len(texts) * _LINE / height) if may_skip else 1
    ticks = range(0, len(texts), step)
    ax.set_yticks(ticks, [wrapped(texts[tick], 28) for tick in ticks], **AS_TEXT)
