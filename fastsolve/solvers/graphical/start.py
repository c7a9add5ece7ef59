"""A starting W that is positive definite and within alpha of S, if there is one."""

import math

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, largest, load, splat, store, total, where_positive
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.vectors import fill
from fastsolve.solvers.graphical.certificate import CLIP, certify, shifted_log_det, symmetrise
from fastsolve.solvers.graphical.component import Component, mirror_lower, read_box, read_row
from fastsolve.solvers.graphical.sweep import BREAKDOWN, EXACT, sweep

SINGULAR = 1e-13  # an eigenvalue of a correlation matrix that rounding could have made

# The rest were tuned on the benchmark workloads.
_MOST_NEIGHBOURS = 50  # of a variable, on average, in a start that counts as sparse
_GRACE_ROWS = 8  # The average allows for this many more rows, so that a few hubs do not decide it.
_FIRST_RIDGE = 0.05  # what is first added to the diagonal of an indefinite start
_MOST_RIDGE = 8.0  # for each variable; needing more means that some correlation is far above 1
_MOST_RIDGE_STEPS = 500
_SWEEPS_PER_RIDGE = 30
_SETTLED = 0.01  # a sweep's change below which the ridge is lowered again
_RIDGE_MARGIN = 1.25  # The ridge falls by a step only if W would stay definite after this many.


@jit("step")
def start_from_guess(component: Component, covariance: Floats, precision: Floats) -> None:
    """Move W from S towards a guess, as far as the box allows. An empty guess is the diagonal.

    Both ends are positive semidefinite and one is definite, so the result is definite too.
    """
    size = component.size
    box = component.box
    radii_away = splat(1.0)
    for j in range(size):
        read_box(component, j, box)
        guess = component.covariance[j * component.stride : (j + 1) * component.stride]
        if covariance.size:
            read_row(component, covariance, j, guess)
        else:
            fill(guess, 0.0)
        for i in range(0, j, LANES):
            distance = abs(load(guess, i) - load(box.centre, i))
            radii_away = max(radii_away, distance / load(box.radius, i))
    share = 1.0 / largest(radii_away)

    for j in range(size):
        read_box(component, j, box)
        row = j * component.stride
        for i in range(0, size, LANES):
            centre = load(box.centre, i)
            move = load(component.covariance, row + i) - centre
            store(component.covariance, row + i, centre + share * move)
            store(component.precision, row + i, splat(0.0))
        component.covariance[row + j] = 1.0
        component.precision[row + j] = 1.0
        if precision.size:
            _read_precision_row(component, precision, j, box.radius)
    fill(component.covariance[size * component.stride :], 0.0)
    mirror_lower(component, component.covariance)


@jit("step")
def _read_precision_row(component: Component, guess: Floats, j: int, penalties: Floats) -> None:
    """Rescale row j of a guess into Θ, leaving out the edges that an infinite penalty forbids."""
    variables = component.variables
    source = guess[variables[j] * component.problem.deviations.size :]
    target = component.precision[j * component.stride :]
    row_scale = component.scales[j]
    for i in range(component.size):
        if penalties[i] < math.inf or i == j:
            target[i] = source[np.uint64(variables[i])] / component.scales[i] / row_scale


@jit("step")
def start_thresholded(component: Component) -> bool:
    """Start W from S soft-thresholded, which may be indefinite. False if that is not sparse."""
    size = component.size
    box = component.box
    n_nonzero = splat(0.0)
    for j in range(size):
        read_box(component, j, box)
        row = j * component.stride
        for i in range(0, size, LANES):
            centre = load(box.centre, i)
            shrunk = max(splat(0.0), abs(centre) - load(box.radius, i))
            n_nonzero += where_positive(shrunk, splat(1.0), splat(0.0))
            store(component.covariance, row + i, where_positive(centre, shrunk, 0.0 - shrunk))
            store(component.precision, row + i, splat(0.0))
        component.covariance[row + j] = 1.0
        component.precision[row + j] = 1.0
        if total(n_nonzero) > _MOST_NEIGHBOURS * (j + _GRACE_ROWS):
            return False
    fill(component.covariance[size * component.stride :], 0.0)
    return True


@jit("step")
def _set_ridge(component: Component, ridge: float) -> None:
    for j in range(component.size):
        component.covariance[j * component.stride + j] = 1.0 + ridge


@jit("step")
def _is_definite(component: Component, shift: float) -> bool:
    """Whether W + shift·I is positive definite."""
    return shifted_log_det(component, component.covariance, shift) > -math.inf


@jit("step")
def _first_ridge(component: Component) -> float:
    """A ridge of which half would make W definite, or 0 if W is definite already."""
    if _is_definite(component, -SINGULAR):
        return 0.0
    ridge = _FIRST_RIDGE
    while ridge <= _MOST_RIDGE * component.size and not _is_definite(component, 0.5 * ridge):
        ridge *= 4.0
    return ridge


@jit("step")
def _ridge_step(component: Component, step: float) -> float:
    """Halve `step` until W's diagonal can safely fall by it. Return 0 if it cannot fall at all."""
    while not _is_definite(component, -_RIDGE_MARGIN * step - SINGULAR):
        step *= 0.5
        if step < SINGULAR:
            return 0.0
    return step


@jit("step")
def _is_unbounded(component: Component) -> bool:
    """Whether the objective falls without limit along multiples of Θ."""
    symmetrise(component)
    certificate = certify(component, CLIP)
    return certificate.log_det > -math.inf and certificate.linear < 0.0


@jit("allocating")
def make_definite(component: Component, stop: StopFlag) -> bool:
    """Mend a start that an indefinite S or zero penalties left indefinite. False if none can be.

    A ridge is added to W's diagonal, and taken away as sweeps push the smallest eigenvalue up.
    """
    ridge = _first_ridge(component)
    step = ridge
    for _ in range(_MOST_RIDGE_STEPS):
        if ridge == 0.0:
            break
        _set_ridge(component, ridge)
        for _ in range(_SWEEPS_PER_RIDGE):
            change = sweep(component, EXACT, stop)
            if change == BREAKDOWN or stop_requested(stop):
                return False
            if change < _SETTLED:
                break
        if _is_unbounded(component):
            return False
        step = _ridge_step(component, min(2.0 * step, ridge))
        if step == 0.0:
            return False
        ridge -= step
    _set_ridge(component, ridge)
    return ridge == 0.0
