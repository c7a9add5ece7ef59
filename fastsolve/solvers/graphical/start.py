"""A starting W that is positive definite and within alpha of S, if there is one."""

import math

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, largest, load, splat, store, total, where_positive
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.vectors import fill
from fastsolve.solvers.graphical.certificate import certify, shifted_log_det, symmetrise
from fastsolve.solvers.graphical.component import (
    LIMIT,
    PRODUCT,
    SAMPLE,
    SCALE,
    Component,
    mirror_lower,
    read_box,
    read_row,
)
from fastsolve.solvers.graphical.sweep import BREAKDOWN, Pace, sweep

_MOST_NEIGHBOURS = 50  # on average, in a start that counts as sparse
_SINGULAR = 1e-13  # an eigenvalue of a correlation matrix that rounding could have made


@jit("step")
def _read_guess(c: Component, covariance: Floats, j: int) -> None:
    read_box(c, j)
    if covariance.size:
        read_row(c, covariance, j, c.vectors[PRODUCT])
    else:
        fill(c.vectors[PRODUCT], 0.0)


@jit("step")
def start(c: Component, covariance: Floats, precision: Floats) -> None:
    """Move from S towards a guess, or its own diagonal, as far as the box allows.

    Both ends are positive semidefinite and one is definite, so the result is definite too.
    """
    size, sample, guess, strain = (
        c.variables.size,
        c.vectors[SAMPLE],
        c.vectors[PRODUCT],
        splat(1.0),
    )
    for j in range(size):
        _read_guess(c, covariance, j)
        for i in range(0, j, LANES):
            distance, limit = abs(load(guess, i) - load(sample, i)), load(c.vectors[LIMIT], i)
            strain = max(strain, distance / limit)
    share = 1.0 / largest(strain)
    for j in range(size):
        _read_guess(c, covariance, j)
        row = j * c.stride
        for i in range(0, size, LANES):
            store(c.dual, row + i, load(sample, i) + share * (load(guess, i) - load(sample, i)))
            store(c.primal, row + i, splat(0.0))
        c.dual[row + j] = c.primal[row + j] = 1.0
        for i in range(size if precision.size else 0):
            if c.vectors[LIMIT, i] < math.inf or i == j:
                entry = precision[c.variables[j] * c.data.deviations.size + c.variables[i]]
                c.primal[row + i] = entry / c.vectors[SCALE, i] / c.vectors[SCALE, j]
    fill(c.dual[size * c.stride :], 0.0)
    mirror_lower(c, c.dual)


@jit("step")
def start_thresholded(c: Component) -> bool:
    """Start from S shrunk to the nearest point to zero in the box. False if that is not sparse."""
    size, kept = c.variables.size, splat(0.0)
    for j in range(size):
        read_box(c, j)
        row = j * c.stride
        for i in range(0, size, LANES):
            sample = load(c.vectors[SAMPLE], i)
            rest = max(splat(0.0), abs(sample) - load(c.vectors[LIMIT], i))
            kept += where_positive(rest, splat(1.0), splat(0.0))
            store(c.dual, row + i, where_positive(sample, rest, 0.0 - rest))
            store(c.primal, row + i, splat(0.0))
        c.dual[row + j] = c.primal[row + j] = 1.0
        if total(kept) > _MOST_NEIGHBOURS * (j + 8):
            return False
    fill(c.dual[size * c.stride :], 0.0)
    return True


@jit("step")
def _set_diagonal(c: Component, value: float) -> None:
    for j in range(c.variables.size):
        c.dual[j * c.stride + j] = value


@jit("allocating")
def make_definite(c: Component, stop: StopFlag) -> bool:
    """Mend a start that an indefinite S or zero penalties left indefinite. False if none can be.

    The diagonal is raised, and lowered again as sweeps push the smallest eigenvalue up.
    """
    if shifted_log_det(c, c.dual, -_SINGULAR) > -math.inf:
        return True
    excess = 0.05
    while shifted_log_det(c, c.dual, 0.5 * excess) == -math.inf:
        excess *= 4.0
        if excess > 8.0 * c.variables.size:  # some correlation is far above 1
            break
    step = excess
    for _ in range(500):
        _set_diagonal(c, 1.0 + excess)
        for _ in range(30):
            change = sweep(c, Pace(0.0, 0.0, True), stop)
            if change < 0.01:
                break
        symmetrise(c)
        found = certify(c, False)
        unbounded = found.log_det > -math.inf and found.linear < 0.0
        if unbounded or change == BREAKDOWN or stop_requested(stop):
            return False
        step = min(2.0 * step, excess)
        while shifted_log_det(c, c.dual, -1.25 * step - _SINGULAR) == -math.inf:
            step *= 0.5
            if step < _SINGULAR:
                return False
        excess -= step
        if excess == 0.0:
            _set_diagonal(c, 1.0)
            return True
    return False
