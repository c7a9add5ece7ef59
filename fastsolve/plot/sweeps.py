"""Figures of a sweep."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastsolve.montecarlo.cell_result import CellResult
from fastsolve.montecarlo.cells import key_of
from fastsolve.montecarlo.estimate import Estimate
from fastsolve.montecarlo.table import Table
from fastsolve.plot.axes import AS_TEXT, new_axes, text_legend


def band(ax: Any, x: Any, estimates: Sequence[Estimate | None], **style: Any) -> Any:
    """Draw means with a band of their 95% intervals on `ax`, and return the line. None is a gap."""
    means, low, high = np.array(
        [(one.mean, *one.interval) if one else [np.nan] * 3 for one in estimates]
    ).T
    [line] = ax.plot(x, means, **{"marker": "o", "markersize": 4} | style)
    ax.fill_between(
        x, low, high, where=np.isfinite(high), color=line.get_color(), alpha=0.2, linewidth=0
    )
    return line


def _axis(results: list[CellResult], name: str) -> tuple[list[Any], list[int], bool]:
    """An axis's values, in ascending order if they are numbers, and each result's place on it."""
    if not all(name in result.cell for result in results):
        raise ValueError(f"the table has no axis {name!r}; it has {list(results[0].cell)}")
    values = list({key_of(result.cell[name]): result.cell[name] for result in results}.values())
    if numeric := all(isinstance(value, numbers.Real) for value in values):
        values.sort()
    places = {key_of(value): place for place, value in enumerate(values)}
    return values, [places[key_of(result.cell[name])] for result in results], numeric


def _others(results: list[CellResult], *axes: str) -> list[str]:
    names = dict.fromkeys(name for result in results for name in result.cell if name not in axes)
    return [
        name for name in names if len({key_of(result.cell.get(name)) for result in results}) > 1
    ]


def curve(
    table: Table, x: str, metric: str | None = None, /, *, ax: Any = None, **fixed: Any
) -> Any:
    """A metric along the axis `x`, with a line for each value of the axes that are not `fixed`."""
    results, metric = table.matching(fixed), table.metric_named(metric)
    (values, places, numeric), others, lines = (
        _axis(results, x),
        _others(results, x),
        dict[str, list[Any]](),
    )
    for result, place in zip(results, places, strict=True):
        label = ", ".join(f"{name} = {result.cell.get(name)}" for name in others)
        lines.setdefault(label, [None] * len(values))[place] = result.estimates.get(metric)
    ax, at = new_axes(ax, (7, 4.5)), values if numeric else range(len(values))
    drawn = [band(ax, at, estimates) for estimates in lines.values()]
    if not numeric:
        ax.set_xticks(at, list(map(str, values)), **AS_TEXT)
    if others:
        text_legend(ax, drawn, list(lines))
    ax.set_xlabel(x, **AS_TEXT)
    ax.set_ylabel(metric, **AS_TEXT)
    return ax


def heat_map(
    table: Table, x: str, y: str, metric: str | None = None, /, *, ax: Any = None, **fixed: Any
) -> Any:
    """A metric's mean over two axes. Any other axis that varies must be `fixed`."""
    results, metric = table.matching(fixed), table.metric_named(metric)
    (across, columns, _), (up, rows, _) = _axis(results, x), _axis(results, y)
    if others := _others(results, x, y):
        raise ValueError(f"give a value for {others[0]}, which varies too")
    means = np.full((len(up), len(across)), np.nan)
    means[rows, columns] = [
        one.estimates[metric].mean if metric in one.estimates else np.nan for one in results
    ]
    ax = new_axes(ax, (7, 5))
    ax.figure.colorbar(ax.imshow(means, origin="lower", aspect="auto"), ax=ax).set_label(
        metric, **AS_TEXT
    )
    for axis, name, values in ((ax.xaxis, x, across), (ax.yaxis, y, up)):
        ticks = range(0, len(values), 1 + len(values) // 12)
        axis.set_ticks(
            ticks,
            [f"{values[i]:.4g}" if type(values[i]) is float else str(values[i]) for i in ticks],
            **AS_TEXT,
        )
        axis.set_label_text(name, **AS_TEXT)
    return ax
