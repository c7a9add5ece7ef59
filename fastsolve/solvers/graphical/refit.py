"""Recover the precision from a covariance that is all but singular.

The sweeps estimate each row of Θ on its own, and a condition number of 1e10 magnifies their
disagreement beyond the tolerance. Fitting all the entries together does not. For W = LLᵀ, the refit
minimises ‖LᵀΘL − I‖ over the Θ that have the same zeros. Half the square of that norm is the
duality gap, to second order.

This is a least-squares problem, with an unknown for each nonzero of Θ's upper triangle and an
equation for each entry of that triangle.
"""

import math

import numpy as np

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.linalg.least_squares import least_squares_room, solve_least_squares
from fastsolve.linalg.vectors import copy, fill
from fastsolve.solvers.graphical.certificate import certify_unfinished, shifted_log_det
from fastsolve.solvers.graphical.component import Component, adopt_covariance

_LARGEST_SYSTEM = 2.5e7  # entries, which take 200 MB


@jit("step")
def _system_shape(component: Component) -> tuple[int, int]:
    """The numbers of equations and of unknowns."""
    n_unknowns = 0
    for i in range(component.size):
        for j in range(i, component.size):
            if component.precision[np.uint64(i * component.stride + j)] != 0.0:
                n_unknowns += 1
    return component.size * (component.size + 1) // 2, n_unknowns


@jit("step")
def _fill_column(component: Component, root: Floats, i: int, j: int, out: Floats) -> None:
    """Fill `out` with the upper triangle of Lᵀ(eᵢeⱼᵀ + eⱼeᵢᵀ)L, weighted for the Frobenius norm.

    The upper triangle of `root` holds Lᵀ.
    """
    equation = 0
    for a in range(component.size):
        row_a = root[a * component.stride :]
        for b in range(a, component.size):
            row_b = root[b * component.stride :]
            entry = 0.0
            if a <= i and b <= j:
                entry += row_a[i] * row_b[j]
            if a <= j and b <= i:
                entry += row_a[j] * row_b[i]
            out[equation] = entry if a == b else math.sqrt(2.0) * entry
            equation += 1


@jit("step")
def _fit_precision(component: Component, workspace: Floats) -> bool:
    """Replace Θ's nonzeros by their joint fit to W. False, with Θ unchanged, if there is none."""
    size = component.size
    stride = component.stride
    precision = component.precision
    if shifted_log_det(component, component.covariance, 0.0) == -math.inf:
        return False
    root = component.trial  # The test for definiteness is a Cholesky factorisation.

    n_equations, n_unknowns = _system_shape(component)
    target = workspace[:n_equations]
    system = workspace[n_equations : (n_unknowns + 1) * n_equations]
    room = workspace[(n_unknowns + 1) * n_equations :]
    fill(target, 0.0)
    diagonal = 0  # the equation for entry (i, i)
    unknown = 0
    for i in range(size):
        target[diagonal] = 1.0
        diagonal += size - i
        for j in range(i, size):
            if precision[i * stride + j] != 0.0:
                _fill_column(component, root, i, j, system[unknown * n_equations :])
                unknown += 1
    if not solve_least_squares(system, n_unknowns, target, room):
        return False

    unknown = 0
    for i in range(size):
        for j in range(i, size):
            if precision[i * stride + j] != 0.0:
                entry = 2.0 * target[unknown] if i == j else target[unknown]
                precision[i * stride + j] = entry
                precision[j * stride + i] = entry
                unknown += 1
    return True


@jit("deferred")
def refit_workspace_size(component: Component) -> int:
    """The floats that `refit` needs, or 0 if its system would be too large."""
    n_equations, n_unknowns = _system_shape(component)
    if n_unknowns * n_equations > _LARGEST_SYSTEM:
        return 0
    system_and_target = (n_unknowns + 1) * n_equations
    return component.precision.size + system_and_target + least_squares_room(n_unknowns)


@jit("deferred")
def refit(component: Component, dual_point: Floats, gap_to_beat: float, workspace: Floats) -> bool:
    """Take W from the lower triangle of `dual_point`, and fit Θ to it. Return whether Θ changed.

    It changes only if its gap, with the rounding error, falls below `gap_to_beat`.
    """
    adopt_covariance(component, dual_point)
    swept = workspace[: component.precision.size]
    copy(component.precision, swept)
    if not _fit_precision(component, workspace[swept.size :]):
        return False
    certificate = certify_unfinished(component)
    if certificate.gap + certificate.rounding < gap_to_beat:
        return True
    copy(swept, component.precision)
    return False
