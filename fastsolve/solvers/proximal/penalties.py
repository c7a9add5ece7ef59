"""The penalties of `ista` and `fista`. Each has a `value` and a `prox`, as a user's own must."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from fastsolve.arrays import Floats, Ints
from fastsolve.inputs import checks, tables
from fastsolve.inputs.tables import Names
from fastsolve.solvers.proximal.layout import Layout
from fastsolve.solvers.proximal.operators import as_floats
from fastsolve.solvers.proximal.penalty_forms import Custom, Spectral, compiled_form
from fastsolve.solvers.proximal.prox import AS_INFINITE, BALL, BOX, ELASTIC, Penalty, prox

_ZERO = np.zeros(1)
_FEASIBLE = 1e-12  # a point within this share of its norm from a constraint's set is inside it


def _check_weights(alpha: float, weights: Any) -> None:
    """Check the weights before it is known what their labels will be matched to."""
    if weights is None:
        checks.number(alpha, "alpha")
        return
    labels = tables.entry_labels(weights)
    _weights(alpha, tables.by_column(weights, "weights", labels), labels)


def _weights(alpha: float, weights: Any, labels: Names = None) -> Floats:
    """alpha·weights, where inf excludes a coefficient whatever alpha is."""
    alpha = checks.number(alpha, "alpha")
    if weights is None:
        return np.array(alpha)
    given = checks.non_negative(checks.real_array(weights, "weights"), "weights", labels)
    capped = np.minimum(given, AS_INFINITE / max(alpha, 1.0))
    return np.where(given < AS_INFINITE, alpha * capped, AS_INFINITE)


class _BuiltIn:
    """Gives a penalty its `value` and `prox`, from the form that the loop takes."""

    _by_column: ClassVar[tuple[str, ...]] = ()  # the fields that may have a value for each column

    def matched(self, names: Names, responses: Names) -> Any:
        """The penalty with its labelled values in the order of A's columns, and of y's."""
        moved = {}
        for field in self._by_column:
            given = getattr(self, field)
            if given is None:
                continue
            if field == "groups":
                ordered = tables.by_column(given, field, names, "A", numeric=False)
            else:
                ordered = tables.by_coefficient(given, field, names, responses)
            if ordered is not given:
                moved[field] = ordered
        return replace(self, **moved) if moved else self  # type: ignore[type-var]

    def for_kernel(self, layout: Layout) -> Any:
        """The penalty as one of `penalty_forms`, for coefficients of this `layout`."""
        raise NotImplementedError

    def _flat(self, x: Any) -> tuple[Layout, Floats]:
        is_complex = checks.is_complex(x)
        array = checks.complex_array(x, "x") if is_complex else checks.real_array(x, "x")
        flat = as_floats(array).copy()
        checks.require_finite(flat, "x")
        return Layout(array.shape, np.complex128 if is_complex else np.float64), flat

    def value(self, x: Any) -> float:
        """The penalty at `x`; inf outside a constraint."""
        layout, flat = self._flat(x)
        # A prox with a step of zero only projects onto the constraint, if there is one.
        projected = flat.copy()
        value = float(prox(self.matched(None, None).for_kernel(layout), projected, 0.0))
        is_feasible = np.linalg.norm(projected - flat) <= _FEASIBLE * np.linalg.norm(flat)
        return value if is_feasible else math.inf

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
        l1 = np.where(strength < AS_INFINITE, self.l1_ratio * strength, AS_INFINITE)
        return compiled_form(ELASTIC, l1, strength - l1, layout)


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
        return compiled_form(ELASTIC, strength, _ZERO, layout)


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
        return compiled_form(ELASTIC, strength.ravel(), _ZERO, layout, codes)


@dataclass(frozen=True, eq=False)
class L1Ball(_BuiltIn):
    """The constraint ``‖x‖₁ ≤ radius``."""

    radius: float

    def __post_init__(self) -> None:
        checks.number(self.radius, "radius")

    def for_kernel(self, layout: Layout) -> Penalty:
        return compiled_form(BALL, np.array([self.radius], float), _ZERO, layout)


@dataclass(frozen=True, eq=False)
class Box(_BuiltIn):
    """The constraint ``lower ≤ x ≤ upper``, with numbers or arrays, which may be infinite."""

    lower: Any = -math.inf
    upper: Any = math.inf

    _by_column = ("lower", "upper")

    def for_kernel(self, layout: Layout) -> Penalty:
        if layout.parts > 1:
            raise TypeError("Box needs real coefficients, but A or y is complex")
        lower = layout.spread(checks.real_array(self.lower, "lower"), "lower")
        upper = layout.spread(checks.real_array(self.upper, "upper"), "upper")
        if not ((lower <= upper) & (lower < math.inf) & (upper > -math.inf)).all():
            raise ValueError("Box is empty or has a NaN: it needs lower <= upper everywhere")
        return compiled_form(BOX, lower, upper, layout)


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
        given = layout.shape if self.shape is None else self.shape
        shape = checks.matrix_shape(given, math.prod(layout.shape))
        if self.alpha == 0:
            return L1(0.0).for_kernel(layout)
        on_values = L1(self.alpha).for_kernel(Layout((1,), np.float64))
        return Spectral(on_values, Layout(shape, layout.dtype))


_BUILT_IN = L1, ElasticNet, GroupL1, L1Ball, Box, Nuclear


def kernel_penalty(penalty: Any, layout: Layout, names: Names, responses: Names) -> Any:
    """The user's `penalty` as one of `penalty_forms`."""
    if penalty is None:
        penalty = L1(0.0)
    if type(penalty) not in _BUILT_IN:
        return Custom(penalty, layout)
    return penalty.matched(names, responses).for_kernel(layout)
