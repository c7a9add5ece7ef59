"""The duality gap.

The optimum is at least log det W + p, for any positive definite W within alpha of S (Banerjee,
El Ghaoui and d'Aspremont, 2008). Such a W is called a dual point.
"""

import math
from typing import NamedTuple

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import (
    LANES,
    load,
    lowest_bit,
    positive_bits,
    splat,
    store,
    total,
    where_positive,
)
from fastsolve.linalg.lapack import log_determinant
from fastsolve.solvers.graphical.component import Component, read_box

GAP_ROUNDING = 4 * 2.0**-52  # the gap's rounding error, relative to Σ|Θᵢⱼ|

# The two ways to make a dual point of W. Both clip it into the box. Snapping also moves it to the
# bound wherever Θ is nonzero, as at the optimum, which makes the gap second order in the error.
CLIP = 0
SNAP = 1

# The optimum's eigenvalues are at least 1/size. Below this share of that, a precision is a poor
# answer, and its log-determinant is inexact.
_EIGENVALUE_SHARE = 0.1
_SHRINKAGE_DOUBLINGS = 40  # An unfinished Θ's edges shrink by 2⁻⁴⁰ at first, and at last by all.


class Certificate(NamedTuple):
    """Of the rescaled component. The gap is inf unless Θ and the dual point are both definite."""

    linear: float  # tr(SΘ) plus the penalty
    log_det: float  # of Θ, or −inf if it is not positive definite
    gap: float
    rounding: float  # the gap's own error


NO_CERTIFICATE = Certificate(linear=0.0, log_det=0.0, gap=math.inf, rounding=0.0)


@jit("inline")
def allowed_gap(certificate: Certificate, tol: float, size: int) -> float:
    """What `tol` leaves once rounding is charged, or else the least that can be told from zero."""
    return float(max(tol * size - certificate.rounding, certificate.rounding))


@jit("step")
def shifted_log_det(component: Component, matrix: Floats, shift: float) -> float:
    """log det(matrix + shift·I), or −inf if that is not positive definite. Overwrites the trial."""
    for j in range(component.size):
        row = j * component.stride
        for i in range(row + (j & -LANES), row + component.size, LANES):
            store(component.trial, i, load(matrix, i))
        component.trial[row + j] += shift
    return log_determinant(component.trial, component.size, component.stride)


@jit("step")
def symmetrise(component: Component) -> None:
    """Average the two estimates of each entry of Θ, or zero it if their signs differ."""
    precision = component.precision
    stride = component.stride
    for j in range(component.size):
        for first in range(0, component.size, LANES):
            nonzero = positive_bits(abs(load(precision, j * stride + first)))
            while nonzero:
                i = first + lowest_bit(nonzero)
                nonzero &= nonzero - 1
                by_row = precision[j * stride + i]
                by_column = precision[i * stride + j]
                agreed = 0.5 * (by_row + by_column) if by_row * by_column > 0.0 else 0.0
                precision[j * stride + i] = agreed
                precision[i * stride + j] = agreed


@jit("step")
def certify(component: Component, projection: int) -> Certificate:
    """Score a symmetric Θ. The dual point, made by CLIP or SNAP, becomes the component's trial."""
    size = component.size
    box = component.box
    log_det = shifted_log_det(component, component.precision, 0.0)
    linear = splat(0.0)
    magnitude = splat(0.0)
    for j in range(size):
        read_box(component, j, box)
        box.centre[j] = 1.0
        box.radius[j] = 0.0
        row = j * component.stride
        for i in range(0, size, LANES):
            low = load(box.centre, i) - load(box.radius, i)
            high = load(box.centre, i) + load(box.radius, i)
            entry = load(component.precision, row + i)
            bound = where_positive(entry, high, low)  # Sᵢⱼ + alphaᵢⱼ·sign(Θᵢⱼ)
            linear += where_positive(abs(entry), entry * bound, splat(0.0))
            magnitude += abs(entry)

            dual = max(low, load(component.covariance, row + i))
            dual = where_positive(high - dual, dual, high)
            if projection == SNAP:
                dual = where_positive(abs(entry), bound, dual)
            store(component.trial, row + i, dual)
    dual_log_det = log_determinant(component.trial, size, component.stride)
    return Certificate(
        linear=total(linear),
        log_det=log_det,
        gap=abs(total(linear) - size - log_det - dual_log_det),
        rounding=GAP_ROUNDING * total(magnitude),
    )


@jit("step")
def _shrink_until_definite(component: Component) -> None:
    """Shrink Θ towards its diagonal, by ever larger shares, until it is safely definite."""
    smallest_eigenvalue = _EIGENVALUE_SHARE / component.size
    share = 2.0**-_SHRINKAGE_DOUBLINGS
    while share <= 1.0:
        if shifted_log_det(component, component.precision, -smallest_eigenvalue) > -math.inf:
            return
        for j in range(component.size):
            for i in range(component.size):
                if i != j:
                    component.precision[j * component.stride + i] *= 1.0 - share
        share *= 2.0


@jit("step")
def certify_unfinished(component: Component) -> Certificate:
    """Make any Θ symmetric and definite, and certify it by the better of the two dual points."""
    symmetrise(component)
    _shrink_until_definite(component)
    snapped = certify(component, SNAP)
    clipped = certify(component, CLIP)
    if snapped.gap < clipped.gap:
        return certify(component, SNAP)  # The trial must hold the dual point that is reported.
    return clipped
