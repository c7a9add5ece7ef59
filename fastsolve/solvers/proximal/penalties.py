"""The penalties of `ista` and `fista`. Each has a `value` and a `prox`, as a user's own must."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.inputs import checks, tables
from fastsolve.inputs.tables import Names
from fastsolve.solvers.proximal import prox as kernel
from fastsolve.solvers.proximal.loop import BOUND, ROUGHLY_STATIONARY, STATIONARY
from fastsolve.solvers.proximal.operators import as_floats
from fastsolve.solvers.proximal.prox import Penalty, Tangent, lower_bound, prox

_NO_GROUPS, _NO_SCRATCH, _ZERO = np.empty(0, np.int64), np.empty((2, 0)), np.zeros(1)
EXCLUDING = 1e300  # stands for an infinite weight, but times zero is zero


class Layout(NamedTuple):
    """The shape and type of the coefficients that a flat real vector holds."""

    shape: tuple[int, ...]
    dtype: Any

    @property
    def parts(self) -> int:
        return 2 if self.dtype is np.complex128 else 1

    def view(self, flat: Floats) -> Any:
        return flat.view(self.dtype).reshape(self.shape)

    def spread(self, values: Any, name: str) -> Any:
        """One value for all, or one for each coefficient; a vector applies to whole rows."""
        if values.ndim == 0:
            return values.reshape(1).copy()
        if values.shape not in (self.shape, self.shape[:1]):
            raise ValueError(
                f"{name} must have shape {self.shape}, as coef does, not {values.shape}"
            )
        return np.repeat(values.ravel(), math.prod(self.shape) // values.size)


def _separable(
    kind: int, first: Floats, second: Floats, layout: Layout, groups: Ints | None = None
) -> Penalty:
    if groups is None and layout.parts == 1:
        return Penalty(kind, first, second, _NO_GROUPS, _NO_SCRATCH)
    groups = np.arange(math.prod(layout.shape)) if groups is None else groups
    return Penalty(
        kind, first, second, np.repeat(groups, layout.parts), np.empty((2, groups.max() + 1))
    )


def _check_weights(alpha: float, weights: Any) -> None:
    """Check the weights before it is known what their labels will be matched to."""
    labels = tables.entry_labels(weights)
    _weights(alpha, tables.by_column(weights, "weights", labels), labels)


def _weights(alpha: float, weights: Any, labels: Names = None) -> Floats:
    """alpha·weights, where inf excludes a coefficient whatever alpha is."""
    alpha = checks.number(alpha, "alpha")
    if weights is None:
        return np.array(alpha)
    given = checks.non_negative(checks.real_array(weights, "weights"), "weights", labels)
    return np.where(
        given < EXCLUDING, alpha * np.minimum(given, EXCLUDING / max(alpha, 1.0)), EXCLUDING
    )


class _BuiltIn:
    _by_column: ClassVar[tuple[str, ...]] = ()  # the fields that may have a value for each column

    def matched(self, names: Names, responses: Names) -> Any:
        """The penalty with its labelled values in the order of A's columns, and of y's."""
        moved = {}
        for field in self._by_column:
            given = getattr(self, field)
            if field == "groups":
                ordered = tables.by_column(given, field, names, "A", numeric=False)
            else:
                ordered = tables.by_coefficient(given, field, names, responses)
            if ordered is not given:
                moved[field] = ordered
        return replace(self, **moved) if moved else self  # type: ignore[type-var]

    def for_kernel(self, layout: Layout) -> Any:
        raise NotImplementedError

    def _flat(self, x: Any) -> tuple[Layout, Floats]:
        is_complex = checks.is_complex(x)
        array = checks.complex_array(x, "x") if is_complex else checks.real_array(x, "x")
        checks.require_finite(flat := as_floats(array).copy(), "x")
        return Layout(array.shape, np.complex128 if is_complex else np.float64), flat

    def value(self, x: Any) -> float:
        """The penalty at `x`; inf outside a constraint."""
        layout, flat = self._flat(x)
        moved = flat.copy()
        cost = float(prox(self.matched(None, None).for_kernel(layout), moved, 0.0))
        return cost if np.linalg.norm(moved - flat) <= 1e-12 * np.linalg.norm(flat) else math.inf

    def prox(self, x: Any, step: float) -> Any:
        """The u that minimises ``step·value(u) + ½‖u − x‖²``."""
        layout, flat = self._flat(x)
        prox(self.matched(None, None).for_kernel(layout), flat, checks.number(step, "step"))
        return layout.view(flat)


@dataclass(frozen=True, eq=False)
class ElasticNet(_BuiltIn):
    """``alpha·Σ wⱼ(r·|xⱼ| + (1 − r)/2·|xⱼ|²)``, for r = `l1_ratio`. Weights may be 0 or inf."""

    alpha: float
    l1_ratio: float = 0.5
    weights: Any = None

    _by_column = ("weights",)

    def __post_init__(self) -> None:
        _check_weights(self.alpha, self.weights)
        checks.number(self.l1_ratio, "l1_ratio", 0.0, 1.0)

    def for_kernel(self, layout: Layout) -> Penalty:
        strength = layout.spread(_weights(self.alpha, self.weights), "weights")
        l1 = np.where(strength < EXCLUDING, self.l1_ratio * strength, EXCLUDING)
        return _separable(kernel.ELASTIC, l1, strength - l1, layout)


@dataclass(frozen=True, eq=False)
class L1(_BuiltIn):
    """``alpha·Σ wⱼ|xⱼ|``. A weight of 0 frees a coefficient, and inf holds it at zero."""

    alpha: float
    weights: Any = None

    _by_column = ("weights",)

    def __post_init__(self) -> None:
        _check_weights(self.alpha, self.weights)

    def for_kernel(self, layout: Layout) -> Penalty:
        strength = layout.spread(_weights(self.alpha, self.weights), "weights")
        return _separable(kernel.ELASTIC, strength, _ZERO, layout)


@dataclass(frozen=True, eq=False)
class GroupL1(_BuiltIn):
    """``alpha·Σ w_g‖x_g‖₂`` over groups that do not overlap.

    `groups` is a label for each row of the coefficients, a list of index lists, or the size of
    consecutive groups. `weights` follow the sorted labels, or the lists.
    """

    alpha: float
    groups: Any
    weights: Any = None

    _by_column = ("groups",)

    def __post_init__(self) -> None:
        _check_weights(self.alpha, self.weights)

    def _codes(self, count: int) -> tuple[Names, Ints]:
        """The groups' labels, if they have any, and the group of each of `count` rows."""
        if np.isscalar(self.groups):
            size = checks.integer(self.groups, "groups")
            if count % size:
                raise ValueError(f"groups of {size} do not divide {count} coefficients")
            return None, np.arange(count) // size
        groups = list(tables.entries(self.groups))
        if not groups or np.ndim(groups[0]) == 0:
            labels, codes = checks.label_codes(groups, "groups")
            return tuple(labels.tolist()), codes
        members = np.concatenate([np.asarray(group) for group in groups])
        if not all(map(len, groups)) or not np.array_equal(np.sort(members), np.arange(count)):
            raise ValueError(
                f"groups must be non-empty and list each of 0 to {count - 1} exactly once"
            )
        codes = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        return None, codes[np.argsort(members)]

    def for_kernel(self, layout: Layout) -> Penalty:
        labels, codes = self._codes(layout.shape[0])
        codes = layout.spread(codes, "groups")
        weights = tables.by_column(self.weights, "weights", labels, "the penalty", "group")
        strength = _weights(self.alpha, weights)
        if strength.shape not in ((), (codes.max() + 1,)):
            raise ValueError(f"weights must have one value for each of {codes.max() + 1} groups")
        return _separable(kernel.ELASTIC, strength.ravel(), _ZERO, layout, codes)


@dataclass(frozen=True, eq=False)
class L1Ball(_BuiltIn):
    """The constraint ``‖x‖₁ ≤ radius``."""

    radius: float

    def __post_init__(self) -> None:
        checks.number(self.radius, "radius")

    def for_kernel(self, layout: Layout) -> Penalty:
        return _separable(kernel.BALL, np.array([self.radius], float), _ZERO, layout)


@dataclass(frozen=True, eq=False)
class Box(_BuiltIn):
    """The constraint ``lower ≤ x ≤ upper``, with numbers or arrays, which may be infinite."""

    lower: Any = -math.inf
    upper: Any = math.inf

    _by_column = ("lower", "upper")

    def for_kernel(self, layout: Layout) -> Penalty:
        if layout.parts > 1:
            raise TypeError("Box needs real coefficients, but A or y is complex")
        lower, upper = (
            layout.spread(checks.real_array(bound, name), name)
            for bound, name in ((self.lower, "lower"), (self.upper, "upper"))
        )
        if not ((lower <= upper) & (lower < math.inf) & (upper > -math.inf)).all():
            raise ValueError("Box is empty or has a NaN: it needs lower <= upper everywhere")
        return _separable(kernel.BOX, lower, upper, layout)


@dataclass(frozen=True, eq=False)
class Nuclear(_BuiltIn):
    """alpha times the sum of the singular values of the coefficients, read row by row in `shape`.

    Coefficients that are a matrix already need no `shape`.
    """

    alpha: float
    shape: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        checks.number(self.alpha, "alpha")

    def for_kernel(self, layout: Layout) -> Any:
        shape = checks.matrix_shape(
            layout.shape if self.shape is None else self.shape, math.prod(layout.shape)
        )
        if self.alpha == 0:
            return L1(0.0).for_kernel(layout)
        on_values = L1(self.alpha).for_kernel(Layout((1,), np.float64))
        return _Spectral(on_values, Layout(shape, layout.dtype))


class _Spectral(NamedTuple):
    on_values: Penalty
    layout: Layout

    def prox(self, x: Floats, step: float) -> float:
        if not np.isfinite(x).all():
            return math.nan
        matrix = self.layout.view(x)
        matrix[:], cost = kernel.shrink_spectrum(self.on_values, matrix, step)
        return cost

    def lower_bound(self, tangent: Tangent) -> float:
        if not math.isfinite(tangent.base):
            return 0.0
        forces = np.linalg.svd(self.layout.view(tangent.gradient), compute_uv=False)
        sizes = np.full(forces.size, np.linalg.norm(tangent.x))
        reach = np.array([tangent.reach.max()])  # the shortest column's rounding is the least
        return float(
            lower_bound(self.on_values, tangent._replace(gradient=forces, x=sizes, reach=reach))
        )


class _Custom:
    """A user's penalty. Each prox reveals a subgradient, and so a plane below the penalty."""

    def __init__(self, penalty: Any, layout: Layout) -> None:
        if not all(callable(getattr(penalty, name, None)) for name in ("value", "prox")):
            raise TypeError(
                "penalty must be None, one such as L1(alpha), or an object with value(x) and "
                f"prox(x, step), not {penalty!r}"
            )
        self.penalty, self.layout = penalty, layout

    def prox(self, x: Floats, step: float) -> float:
        before, coef = x.copy(), self.layout.view(x)
        found = np.asarray(self.penalty.prox(coef.copy(), step))
        if found.shape != coef.shape or not np.can_cast(found.dtype, coef.dtype, "same_kind"):
            raise ValueError(f"penalty.prox must return {coef.dtype} values of shape {coef.shape}")
        coef[:] = found
        self.cost, self.slope = float(self.penalty.value(coef.copy())), (before - x) / step
        if np.isfinite(before).all() and not (np.isfinite(x).all() and math.isfinite(self.cost)):
            raise ValueError(
                "penalty.prox must return finite points, where penalty.value is finite"
            )
        return self.cost

    def lower_bound(self, tangent: Tangent) -> float:
        imbalance = np.abs(tangent.gradient - self.slope) - tangent.noise / (tangent.reach + 1e-300)
        doubt = np.maximum(imbalance, 0.0) @ (np.abs(tangent.x) + tangent.reach)
        return float(tangent.base - tangent.gradient @ tangent.x + self.cost - doubt)


for _kind in (_Spectral, _Custom):
    prox.register(_kind, _kind.prox)
    lower_bound.register(_kind, _kind.lower_bound)


def kernel_penalty(penalty: Any, layout: Layout, names: Names, responses: Names) -> Any:
    """What `prox` and `lower_bound` take for the user's `penalty`."""
    penalty = L1(0.0) if penalty is None else penalty
    if type(penalty) not in _BUILT_IN:
        return _Custom(penalty, layout)
    return penalty.matched(names, responses).for_kernel(layout)


def convergence_test(penalty: Any, on_matrix: bool) -> int:
    """A bound needs a penalty whose conjugate is known, and the lengths of any free columns."""
    if type(penalty) is _Custom:
        return ROUGHLY_STATIONARY
    if on_matrix or type(penalty) is not Penalty or penalty.kind == kernel.BALL:
        return BOUND
    if penalty.kind == kernel.BOX:
        free = np.isinf(penalty.first) | np.isinf(penalty.second)
    else:
        free = (penalty.first == 0) & (penalty.second == 0)
    return STATIONARY if free.any() else BOUND


_BUILT_IN = L1, ElasticNet, GroupL1, L1Ball, Box, Nuclear
