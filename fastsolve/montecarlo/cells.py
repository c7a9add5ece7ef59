"""The cells of a grid, the keys that identify them, and the random streams those keys select."""

import hashlib
import itertools
import json
import math
import numbers
import re
from collections.abc import Iterable, Mapping, Sized
from typing import Any, NamedTuple

import numpy as np

from fastsolve.montecarlo.fingerprint import Fingerprint

Cell = dict[str, Any]
MOST_CELLS = 10**6
_GRID_FORMS = (
    'grid must map names to lists of values, as in {"n": [10, 100]}, '
    'or be a list of cells, as in [{"n": 10}, {"n": 100}]'
)


def plain(value: Any) -> Any:
    """A value as JSON can hold it. Any other object becomes its name and a digest."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    return f"{_name_of(value)}#{Fingerprint(value).digest[:8]}"


def _name_of(value: Any) -> str:
    if type(value).__name__.endswith("_frozen") and hasattr(value, "dist"):  # a SciPy distribution
        settings = [*map(str, value.args), *(f"{name}={one}" for name, one in value.kwds.items())]
        return f"{value.dist.name}({', '.join(settings):.40})"
    return getattr(value, "__name__", type(value).__name__)


def without_digest(value: Any) -> Any:
    """The name in what `plain` made of an object. Any other value is left as it is."""
    return re.sub("#[0-9a-f]{8}$", "", value) if isinstance(value, str) else value


def _canonical(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, dict):
        return {name: _canonical(item) for name, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def key_of(value: Any) -> str:
    """One text for equal values: 1, 1.0 and NumPy's 1 agree, and the order of names is ignored."""
    return json.dumps(_canonical(plain(value)), sort_keys=True, separators=(",", ":"))


def expand(grid: Any) -> list[Cell]:
    """The cells of a dict of axes, of a list of cells, or of a table with a row for each."""
    if isinstance(grid, Mapping):
        return _combinations(grid)
    if hasattr(grid, "columns"):
        import narwhals.stable.v2 as nw  # not above: a sweep's workers should start quickly

        grid = nw.from_native(grid, eager_only=True).iter_rows(named=True)
    cells = list(itertools.islice(grid, MOST_CELLS + 1)) if np.iterable(grid) else [grid]
    if not all(isinstance(cell, Mapping) and _has_names(cell) for cell in cells):
        raise TypeError(_GRID_FORMS)
    _require_distinct(cells, "grid", "cells")
    _require_few(len(cells))
    return [dict(cell) for cell in cells]


def _has_names(mapping: Mapping[Any, Any]) -> bool:
    return all(isinstance(name, str) for name in mapping)


def _require_few(cells: int) -> None:
    if cells > MOST_CELLS:
        raise ValueError(f"grid has more than the limit of {MOST_CELLS:,} cells")


def _require_distinct(values: Any, name: str, noun: str) -> None:
    if not len(values):
        raise ValueError(f"{name} has no {noun}")
    if len(set(map(key_of, values))) < len(values):
        raise ValueError(
            f"{name} has {noun} that are equal or cannot be told apart; list each once, or use "
            "labels"
        )


def _combinations(grid: Mapping[str, Any]) -> list[Cell]:
    """Every combination of the axes' values, the last axis changing fastest."""
    if not _has_names(grid):
        raise TypeError(_GRID_FORMS)
    axes: dict[str, Any] = {}
    for name, values in grid.items():
        if isinstance(values, str | Mapping) or not np.iterable(values):
            values = [values]
        axes[name] = (
            values if isinstance(values, Sized) else list(itertools.islice(values, MOST_CELLS + 1))
        )
    _require_few(math.prod(map(len, axes.values())))
    for name, values in axes.items():
        _require_distinct(values, f"grid[{name!r}]", "values")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def axes_of(cells: Iterable[Cell]) -> list[str]:
    return list(dict.fromkeys(name for cell in cells for name in cell))


class Seeding(NamedTuple):
    """A generator depends on the seed, the cell without its `common` axes, and a number."""

    seed: int
    common: tuple[str, ...]

    def stream(self, cell: Cell) -> bytes:
        own = {name: value for name, value in cell.items() if name not in self.common}
        return hashlib.sha256(f"{self.seed}:{key_of(own)}".encode()).digest()[:16]
