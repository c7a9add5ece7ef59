"""The penalties of a path."""

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastsolve import checks
from fastsolve.arrays import Floats, Ints


class Grid(NamedTuple):
    """Penalties as the user gave them, or as shares of the largest useful one."""

    values: Floats
    relative: bool = False

    def resolve(self, alpha_max: Callable[[], float]) -> Floats:
        return self.values * alpha_max() if self.relative else self.values


def penalty_values(alphas: Any, name: str) -> Floats:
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
