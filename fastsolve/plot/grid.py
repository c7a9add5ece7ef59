"""Which cells of a table a figure shows, and how they divide along the grid's axes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastsolve.montecarlo.cells import Cell, axes_of, key_of
from fastsolve.montecarlo.table import Table
from fastsolve.plot.labels import is_number, value_texts


class GridAxis:
    """The values that one axis takes: numbers ascend, and categories keep their order."""

    def __init__(self, name: str, cells: Sequence[Cell], chosen: Any = None) -> None:
        found = {key_of(cell[name]): cell[name] for cell in cells if name in cell}
        if isinstance(chosen, list | tuple | np.ndarray):
            found = {key: found[key] for key in map(key_of, chosen) if key in found} | found
        self.name = name
        self.values = list(found.values())
        is_ordered = all(is_number(value) and not math.isnan(value) for value in self.values)
        if is_ordered:
            self.values.sort()
        self.is_numeric = is_ordered and all(map(math.isfinite, self.values))
        self.texts = value_texts(self.values)
        self.labels = [f"{name} = {text}" for text in self.texts]
        self._places = {key_of(value): place for place, value in enumerate(self.values)}
        if any(name not in cell for cell in cells):
            self.labels.append(f"no {name}")

    def __len__(self) -> int:
        return len(self.labels)

    def place(self, cell: Cell) -> int:
        """The index of the cell's value. Cells that lack this axis come last."""
        return self._places[key_of(cell[self.name])] if self.name in cell else len(self.values)


def places(cell: Cell, axes: Iterable[GridAxis]) -> tuple[int, ...]:
    return tuple(axis.place(cell) for axis in axes)


class Grid:
    """The cells that have the `fixed` values, and some value on each of the `needed` axes."""

    def __init__(self, table: Table, fixed: Mapping[str, Any], needed: Sequence[str]) -> None:
        self.results = table.matching(fixed)
        if not self.results:
            raise ValueError("the table has no cells to draw")
        for name in needed:
            _require_axis(name, axes_of(result.cell for result in self.results))
            self.results = [result for result in self.results if name in result.cell]
        self.cells = [result.cell for result in self.results]
        names = axes_of(self.cells)
        self.axes = {name: GridAxis(name, self.cells, fixed.get(name)) for name in names}
        self._needed = needed

    def panel_axes(self, panels: Any) -> list[GridAxis]:
        """The axes that `panels` names: none, one, or those of the rows and of the columns."""
        if panels is None:
            return []
        names = list(panels) if isinstance(panels, list | tuple) else [panels]
        if len(names) not in (1, 2) or not all(isinstance(name, str) for name in names):
            raise ValueError(f"panels must name one axis, or two (rows, columns), not {panels!r}")
        for index, name in enumerate(names):
            _require_axis(name, list(self.axes))
            if name in (*self._needed, *names[:index]):
                raise ValueError(f"panels names {name!r}, which the figure uses already")
        return [self.axes[name] for name in names]

    def varying(self, besides: Sequence[GridAxis]) -> list[GridAxis]:
        return [axis for axis in self.axes.values() if len(axis) > 1 and axis not in besides]

    def count(self, axes: Sequence[GridAxis]) -> int:
        """How many combinations of values occur along `axes`."""
        return len({places(cell, axes) for cell in self.cells})

    def determine(self, axes: Sequence[GridAxis], other: GridAxis) -> bool:
        """Whether a cell's values along `axes` settle its value along `other`."""
        return self.count([*axes, other]) == self.count(axes)

    def line_axes(
        self, across: GridAxis | None, panels: Sequence[GridAxis]
    ) -> tuple[list[GridAxis], list[GridAxis]]:
        """The axes that tell lines apart, and those that only move with the horizontal axis.

        In a design such as p = 2n, a line for each p would leave every line a single point.
        """
        lines = self.varying([*panels] if across is None else [*panels, across])
        tied: list[GridAxis] = []
        if across is None or not across.is_numeric:
            return lines, tied
        for axis in sorted(lines, key=len, reverse=True):
            rest = [other for other in lines if other is not axis]
            are_points = self.determine([*panels, *lines], across)
            if are_points and axis.is_numeric and self.determine([*panels, *rest, across], axis):
                lines = rest
                tied.append(axis)
        return lines, tied


def _require_axis(name: Any, known: list[str]) -> None:
    if name not in known:
        raise ValueError(f"the table has no axis {name!r}; it has {known}")
