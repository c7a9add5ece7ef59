"""The cells of a grid, the keys that identify them, and the random streams those keys select."""

import hashlib
import itertools
import json
import math
import numbers
from collections.abc import Iterable, Mapping, Sized
from typing import Any, NamedTuple

import numpy as np

from fastsolve.montecarlo.identity import Fingerprint

Cell = dict[str, Any]
MOST_CELLS = 10**6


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
    return f"{getattr(value, '__name__', type(value).__name__)}#{Fingerprint(value).digest[:8]}"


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
    """Every combination of the grid's values, the last axis changing fastest."""
    if not isinstance(grid, Mapping) or not all(isinstance(name, str) for name in grid):
        raise TypeError('grid must map names to lists of values, as in {"n": [10, 100]}')
    axes: dict[str, Any] = {}
    for name, values in grid.items():
        if isinstance(values, str | Mapping) or not np.iterable(values):
            values = [values]
        axes[name] = (
            values if isinstance(values, Sized) else list(itertools.islice(values, MOST_CELLS + 1))
        )
    if (count := math.prod(map(len, axes.values()))) > MOST_CELLS:
        raise ValueError(f"grid has {count:,} cells, and the limit is {MOST_CELLS:,}")
    for name, values in axes.items():
        if not len(values):
            raise ValueError(f"grid[{name!r}] has no values")
        if len(set(map(key_of, values))) < len(values):
            raise ValueError(
                f"grid[{name!r}] has values that are equal or cannot be told apart; list each "
                "once, or use labels"
            )
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


class Streams(NamedTuple):
    """A generator depends on the seed, the cell without its `common` axes, and a number."""

    seed: int
    common: tuple[str, ...]

    def words(self, cell: Cell) -> bytes:
        own = {name: value for name, value in cell.items() if name not in self.common}
        return hashlib.sha256(f"{self.seed}:{key_of(own)}".encode()).digest()[:16]


def generators(words: bytes, numbers: Iterable[int]) -> Iterable[np.random.Generator]:
    for number in numbers:
        entropy = np.frombuffer(words + number.to_bytes(8, "little"), "<u4")
        yield np.random.Generator(np.random.PCG64(np.random.SeedSequence(entropy)))
