"""Legends that lie outside the axes, so that they cover no data, and inside the figure."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from fastsolve.extras import require
from fastsolve.plot.axes import AS_TEXT
from fastsolve.plot.labels import wrapped
from fastsolve.plot.room import RoomForLegend

_GAP = 4 / 72  # inches, on either side of a legend
_COLUMN_SPACING = 1.2  # in units of the type's size
_FAIR_SHARE = 0.42  # of a user's axes: for a legend that needs more, its text shrinks
_LARGEST_SHARE = 0.6  # beyond this the figure grows


class _Type(NamedTuple):
    size: float  # points
    line_length: int  # characters


_USUAL = _Type(9, 56)
_SMALLER = (_Type(8, 56), _Type(7, 56), _Type(7, 28), _Type(6, 60), _Type(6, 28))


class _Entries(NamedTuple):
    handles: Sequence[Any]
    labels: Sequence[Any]
    title: str = ""
    type: _Type = _USUAL

    def legend(self, owner: Any, columns: int, **place: Any) -> Any:
        """A legend on an Axes or a Figure. Labels are set afterwards: Matplotlib hides "_name"."""
        legend = owner.legend(
            self.handles,
            ["label"] * len(self.labels),
            ncols=columns,
            title=self.title and "title",
            title_fontsize=self.type.size,
            fontsize=self.type.size,
            frameon=False,
            handlelength=3,
            labelspacing=0.35,
            columnspacing=_COLUMN_SPACING,
            borderaxespad=0,
            **place,
        )
        for text, label in zip(legend.get_texts(), self.labels, strict=True):
            text.set(text=wrapped(str(label), self.type.line_length), **AS_TEXT)
        legend.get_title().set(text=wrapped(self.title, self.type.line_length), **AS_TEXT)
        return legend

    def size(self, owner: Any, columns: int) -> tuple[float, float]:
        """The width and height in inches, with a gap on each side."""
        legend = self.legend(owner, columns, loc="center")
        width, height = legend.get_window_extent().size / owner.figure.dpi + 2 * _GAP
        legend.remove()
        return width, height

    def columns_for_height(self, owner: Any, height: float) -> int:
        """The fewest columns that are no taller than `height`, or else one for each entry."""
        count = len(self.labels)
        columns = min(math.ceil(self.size(owner, 1)[1] / height), count)
        while columns < count and self.size(owner, columns)[1] > height:
            columns += 1
        return columns

    def columns_for_width(self, owner: Any, width: float) -> int:
        """Columns of even length that are no wider than `width` in all, or else one."""
        count = len(self.labels)
        column = self.size(owner, 1)[0] - 2 * _GAP + 0.4 * self.type.size / 72
        rows = math.ceil(count / max(int((width - _GAP) / column), 1))
        return math.ceil(count / rows)


class _Placement(NamedTuple):
    share: float  # of the axes' room, that the legend takes
    place: Callable[[Any, _Entries, int], None]
    entries: _Entries
    columns: int


def _enlarge(figure: Any, width: float, height: float) -> None:
    figure.set_size_inches(figure.get_figwidth() + width, figure.get_figheight() + height)


def figure_legend(figure: Any, handles: Sequence[Any], labels: Sequence[Any]) -> None:
    """One legend under the panels of a new figure, which grows to hold it."""
    entries = _Entries(handles, labels)
    columns = entries.columns_for_width(figure, figure.get_figwidth())
    width, height = entries.size(figure, columns)
    _enlarge(figure, max(width - figure.get_figwidth(), 0), height)
    legend = entries.legend(figure, columns, loc="outside lower center")
    legend.borderaxespad = 0.3  # off the figure's edge


def axes_legend(
    ax: Any,
    handles: Sequence[Any],
    labels: Sequence[Any],
    *,
    is_new_figure: bool = False,
    brief: tuple[list[str], str] | None = None,
) -> None:
    """A legend beside or below `ax`.

    A new figure grows to hold it. On a user's figure the axes shrink instead. If that leaves
    too little, the `brief` labels and their title are used, and then smaller type; the figure
    grows only if even the smallest type would crowd out the data.
    """
    entries = _Entries(handles, labels)
    if is_new_figure:
        columns = entries.columns_for_height(ax, 0.88 * ax.figure.get_figheight())
        _enlarge(ax.figure, entries.size(ax, columns)[0], 0)
        _beside(ax, entries, columns)
        return
    if ax.get_legend() is not None:
        ax.get_legend().remove()
    shorter = _Entries(handles, *brief) if brief else entries
    forms = [entries, shorter] if brief else [entries]
    forms += [shorter._replace(type=smaller) for smaller in _SMALLER]
    while (best := _best_placement(ax, forms)) is None:
        figure = ax.figure.figure  # the whole one, if this is a subfigure
        _enlarge(figure, *(0.25 * figure.get_size_inches()))
    best.place(ax, best.entries, best.columns)


def _is_laid_out(ax: Any) -> bool:
    """Whether the figure's layout engine will make room for a legend of `ax`."""
    engines = require("matplotlib.layout_engine", "plot")
    active = engines.ConstrainedLayoutEngine | engines.TightLayoutEngine
    has_engine = isinstance(ax.figure.figure.get_layout_engine(), active)
    return has_engine and ax.get_in_layout() and ax.get_subplotspec() is not None


def _placements(ax: Any, entries: _Entries, width: float, height: float) -> Iterator[_Placement]:
    """The ways in which these entries fit along axes of this size in inches."""
    columns = entries.columns_for_height(ax, height)
    across, down = entries.size(ax, columns)
    if down <= height:
        yield _Placement(across / width, _beside, entries, columns)
    columns = entries.columns_for_width(ax, width)
    across, down = entries.size(ax, columns)
    if across <= width:
        yield _Placement(down / height, _below, entries, columns)


def _best_placement(ax: Any, forms: list[_Entries]) -> _Placement | None:
    """The first form that leaves the data enough room, or else whatever leaves them most."""
    if _is_laid_out(ax):
        ax.figure.figure.get_layout_engine().execute(ax.figure.figure)
    width, height = ax.get_position(original=True).size * ax.figure.bbox.size / ax.figure.dpi
    found: list[_Placement] = []
    for entries in forms:
        found += _placements(ax, entries, width, height)
        if any(one.share <= _FAIR_SHARE for one in found):
            break
    allowed = [one for one in found if one.share <= _LARGEST_SHARE]
    return min(allowed, key=lambda one: one.share, default=None)


def _anchor(ax: Any, right: float, up: float) -> Any:
    """The axes' coordinates, shifted by so many inches."""
    transforms = require("matplotlib.transforms", "plot")
    return ax.transAxes + transforms.ScaledTranslation(right, up, ax.figure.dpi_scale_trans)


def _beside(ax: Any, entries: _Entries, columns: int) -> None:
    width, _ = entries.size(ax, columns)
    anchor = _anchor(ax, _GAP, 0)
    entries.legend(ax, columns, loc="upper left", bbox_to_anchor=(1, 1), bbox_transform=anchor)
    _reserve(ax, right=width, bottom=0, depth=0)


def _below(ax: Any, entries: _Entries, columns: int) -> None:
    _, height = entries.size(ax, columns)
    labels = ax.xaxis.get_tightbbox()
    depth = 0 if labels is None else max(ax.bbox.y0 - labels.y0, 0) / ax.figure.dpi
    anchor = _anchor(ax, 0, -depth - _GAP)
    entries.legend(ax, columns, loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=anchor)
    _reserve(ax, right=0, bottom=height, depth=depth)


def _reserve(ax: Any, *, right: float, bottom: float, depth: float) -> None:
    if not _is_laid_out(ax):
        ax.set_axes_locator(RoomForLegend(ax, right, bottom, depth))
