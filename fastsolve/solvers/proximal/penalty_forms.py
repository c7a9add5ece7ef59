"""The three forms in which the loop takes a penalty. Each has a `prox` and a `lower_bound`.

A `Penalty` is compiled. `Spectral` and `Custom` run as Python, and so make the loop do the same.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.solvers.proximal.bounds import Allowance, Tangent, lower_bound
from fastsolve.solvers.proximal.layout import Layout
from fastsolve.solvers.proximal.prox import BALL, BOX, TINY, Penalty, prox, shrink_spectrum
from fastsolve.solvers.proximal.workspace import BOUND, ROUGHLY_STATIONARY, STATIONARY

_NO_GROUPS = np.empty(0, np.int64)
_NO_SCRATCH = np.empty((2, 0))


def compiled_form(
    kind: int, first: Floats, second: Floats, layout: Layout, groups: Ints | None = None
) -> Penalty:
    """A `Penalty` in which the two parts of a complex coefficient share a group."""
    if groups is None and layout.parts == 1:
        return Penalty(kind, first, second, _NO_GROUPS, _NO_SCRATCH)
    if groups is None:
        groups = np.arange(math.prod(layout.shape))
    scratch = np.empty((2, groups.max() + 1))
    return Penalty(kind, first, second, np.repeat(groups, layout.parts), scratch)


class Spectral(NamedTuple):
    """A penalty on the singular values of the coefficients."""

    on_values: Penalty
    layout: Layout

    def prox(self, x: Floats, step: float) -> float:
        if not np.isfinite(x).all():
            return math.nan
        matrix = self.layout.view(x)
        shrunk, value = shrink_spectrum(self.on_values, matrix, step)
        matrix[:] = shrunk
        return value

    def lower_bound(self, tangent: Tangent, allowance: Allowance) -> float:
        if not math.isfinite(tangent.base):
            return 0.0
        singular_values = np.linalg.svd(self.layout.view(tangent.correlation), compute_uv=False)
        on_values = Tangent(
            base=tangent.base,
            correlation=singular_values,
            coef=np.full(singular_values.size, np.linalg.norm(tangent.coef)),
            # The shortest column's rounding is the least.
            coef_scale=np.array([tangent.coef_scale.max()]),
        )
        return float(lower_bound(self.on_values, on_values, allowance))


class Custom:
    """A user's penalty. Each prox reveals a subgradient, and so a plane below the penalty."""

    def __init__(self, penalty: Any, layout: Layout) -> None:
        if not all(callable(getattr(penalty, name, None)) for name in ("value", "prox")):
            raise TypeError(
                "penalty must be None, one such as L1(alpha), or an object with value(x) and "
                f"prox(x, step), not {penalty!r}"
            )
        self.penalty = penalty
        self.layout = layout

    def prox(self, x: Floats, step: float) -> float:
        before = x.copy()
        coef = self.layout.view(x)
        found = np.asarray(self.penalty.prox(coef.copy(), step))
        if found.shape != coef.shape or not np.can_cast(found.dtype, coef.dtype, "same_kind"):
            raise ValueError(f"penalty.prox must return {coef.dtype} values of shape {coef.shape}")
        coef[:] = found
        self.value = float(self.penalty.value(coef.copy()))
        self.subgradient = (before - x) / step
        if np.isfinite(before).all() and not (np.isfinite(x).all() and math.isfinite(self.value)):
            raise ValueError(
                "penalty.prox must return finite points, where penalty.value is finite"
            )
        return self.value

    def lower_bound(self, tangent: Tangent, allowance: Allowance) -> float:
        """The least of the two planes' sum, within a plausible distance of the last prox."""
        rounding = allowance.rounding / (tangent.coef_scale + TINY)
        slopes = np.maximum(np.abs(tangent.correlation - self.subgradient) - rounding, 0.0)
        possible_gain = slopes @ (np.abs(tangent.coef) + tangent.coef_scale)
        return float(tangent.base - tangent.correlation @ tangent.coef + self.value - possible_gain)


prox.register(Spectral, Spectral.prox)
prox.register(Custom, Custom.prox)
lower_bound.register(Spectral, Spectral.lower_bound)
lower_bound.register(Custom, Custom.lower_bound)


def groups_of(penalty: Any) -> Ints:
    """The group of each real coefficient; empty if each stands alone."""
    return penalty.groups if type(penalty) is Penalty else _NO_GROUPS


def convergence_test(penalty: Any, on_matrix: bool) -> int:
    """A bound needs a penalty whose conjugate is known, and the lengths of any free columns."""
    if type(penalty) is Custom:
        return ROUGHLY_STATIONARY
    if on_matrix or type(penalty) is not Penalty or penalty.kind == BALL:
        return BOUND
    if penalty.kind == BOX:
        is_free = np.isinf(penalty.first) | np.isinf(penalty.second)
    else:
        is_free = (penalty.first == 0) & (penalty.second == 0)
    return STATIONARY if is_free.any() else BOUND
