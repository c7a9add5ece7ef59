"""The penalties of a path."""

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.inputs import checks

_LEVEL = 1e-3  # a score that gains less than this share in half a decade has levelled off
NEGLIGIBLE_SCORE = 1e-14  # of the first score: the rest is rounding error
_DEEPEST = 1e-24  # the share of the first penalty at which a growing grid ends regardless


class Grid(NamedTuple):
    """Penalties as the user gave them, or as shares of the largest useful one."""

    values: Floats
    relative: bool = False

    def resolve(self, alpha_max: Callable[[], float]) -> Floats:
        """The penalties themselves. `alpha_max` is called only if it is needed."""
        return self.values * alpha_max() if self.relative else self.values


def penalty_values(alphas: Any, name: str) -> Floats:
    """A checked copy of a list of penalties."""
    values = checks.real_array(alphas, name)
    if values.ndim != 1 or values.size == 0:
        raise ValueError(f"{name} must be a flat, non-empty list, but has shape {values.shape}")
    checks.require_finite(checks.non_negative(values, name), name)
    return values.copy()


def check_grid(alphas: Any, eps: Any) -> Grid:
    """Read `alphas`: the values, or a count to space geometrically down to the share `eps`."""
    share = checks.number(eps, "eps", 1e-300, 1.0)
    if not isinstance(alphas, numbers.Real):
        return Grid(penalty_values(alphas, "alphas"))
    if not isinstance(alphas, numbers.Integral):
        raise TypeError(f"alphas must be a count or a list of penalties, such as [{alphas}]")
    count = checks.integer(alphas, "alphas", high=10**6)
    return Grid(share ** np.linspace(0.0, 1.0, count), relative=True)


def descending(alphas: Floats) -> tuple[Floats, Ints]:
    """The penalties in the order that they are solved in, and where each given one went."""
    order = np.argsort(-alphas, kind="stable")
    return alphas[order], np.argsort(order)


def _per_decade(alphas: Floats) -> float:
    """How many steps of a descending geometric grid divide the penalty by ten."""
    return 1.0 / math.log10(alphas[0] / alphas[1])


def is_still_falling(alphas: Floats, scores: Floats) -> bool:
    """Whether the scores along a descending geometric grid have neither turned nor levelled off."""
    half_decade = min(math.ceil(_per_decade(alphas) / 2), alphas.size - 1)
    gain = scores[-1 - half_decade] - scores[-1]
    level = _LEVEL * abs(scores[-1]) + NEGLIGIBLE_SCORE * abs(scores[0])
    return bool(scores[-1] == scores.min() and gain > level)


def next_decade(alphas: Floats) -> Floats:
    """The penalties that would continue a descending geometric grid; none at float64's limit."""
    if alphas[-1] < _DEEPEST * alphas[0]:
        return alphas[:0]
    steps = np.arange(1, math.ceil(_per_decade(alphas) - 1e-9) + 1)
    return np.asarray(alphas[-1] * (alphas[1] / alphas[0]) ** steps)
