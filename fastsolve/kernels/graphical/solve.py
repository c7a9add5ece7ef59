"""Solve connected components to a certified gap.

The first attempt solves columns loosely and over-relaxes, which can cost W its definiteness. If it
does, a second attempt solves every column exactly, which cannot.
"""

import math

import numpy as np

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.kernels.graphical.certificate import (
    Certificate,
    certify,
    shifted_log_det,
    symmetrise,
)
from fastsolve.kernels.graphical.component import Component, component, mirror_lower
from fastsolve.kernels.graphical.start import make_definite, start
from fastsolve.kernels.graphical.structure import Data
from fastsolve.kernels.graphical.sweep import BREAKDOWN, Pace, sweep
from fastsolve.kernels.jit import jit
from fastsolve.kernels.stop import stop_requested

# Columns of the report, which has a row for each component.
LINEAR, LOG_DET, GAP, N_ITER, STATUS = range(5)
CONVERGED, UNFINISHED, NO_SOLUTION = range(3)

_PATIENCE = 50  # sweeps without progress that count as a stall


@jit("allocating")
def _ascend(
    c: Component, careful: bool, tol: float, budget: int, stop: StopFlag
) -> tuple[bool, Certificate, int]:
    """Sweep until the gap is small, or no longer can be. Returns whether it is, and the sweeps."""
    size, sweeps, idle = c.variables.size, 0, 0
    # The gap is checked once the next sweep's change is expected to be this small. Extra digits
    # cost a small component next to nothing.
    trigger = 2.0 * tol * size * min(1.0, (size / 100) ** 4) + 1e-24
    change, rate, best = 1.0 * size, 0.0, math.inf
    found = Certificate(0.0, 0.0, -math.inf, math.inf, 0.0)
    while sweeps < budget and not stop_requested(stop):
        slack = min(0.015 * math.sqrt(change / size), 0.008)
        pace = (
            Pace(0.0, 0.0, True)
            if careful
            else Pace(slack, 0.4 if sweeps > 1 and rate > 0.02 else 0.0, False)
        )
        last, change, sweeps = change, sweep(c, pace, stop), sweeps + 1
        if change == BREAKDOWN:
            break
        rate = min(change / (last + 1e-300), 1.0) if sweeps > 1 else 1.0
        best, idle = min(best, change), 0 if change < 0.99 * best else idle + 1
        if change * rate <= trigger or idle > _PATIENCE or sweeps == budget or sweeps % 100 == 30:
            symmetrise(c)
            found = certify(c, True)
            allowed = tol * size + found.rounding
            if found.gap <= allowed:
                return True, found, sweeps
            broken = found.gap == math.inf and shifted_log_det(c, c.dual, 0.0) == -math.inf
            if broken or idle > _PATIENCE:
                break
            trigger = min(trigger, change * rate * max(0.5 * allowed / found.gap, 1e-3))
    return False, found, sweeps


@jit("step")
def _salvage(c: Component) -> Certificate:
    """Certify an unfinished point, shrinking the precision's edges until it is definite."""
    symmetrise(c)
    for attempt in range(60):
        if shifted_log_det(c, c.primal, 0.0) > -math.inf:
            break
        for j in range(c.variables.size):
            for i in range(c.variables.size):
                c.primal[j * c.stride + i] *= (
                    1.0 if i == j else max(1.0 - 2.0 ** (attempt - 40), 0.0)
                )
    snapped = certify(c, True).gap
    found = certify(c, False)
    return certify(c, True) if snapped < found.gap else found


@jit("step")
def _write_out(c: Component, precision: Floats, covariance: Floats) -> float:
    """Undo the scaling; return what that adds to the precision's log-determinant."""
    variables, deviations, shift = c.variables, c.data.deviations, 0.0
    mirror_lower(c, c.scratch)
    for j in range(variables.size):
        row, own = j * c.stride, deviations[variables[j]]
        c.scratch[row + j], shift = 1.0, shift - 2.0 * math.log(own)
        primal, dual = c.primal[row:], c.scratch[row:]
        precisions, covariances = precision[variables[j]], covariance[variables[j]]
        for i in range(variables.size):
            other = np.uint64(variables[i])
            unit = own * deviations[other]
            covariances[other] = dual[i] * unit
            if primal[i] != 0.0:
                precisions[other] = primal[i] / unit
    return shift


@jit("entry")
def solve_components(
    data: Data,
    order: Ints,
    bounds: Ints,
    guess: tuple[Floats, Floats],
    tol: float,
    max_iter: int,
    workspace: Floats,
    out: tuple[Floats, Floats],
    report: Floats,
    stop: StopFlag,
) -> None:
    """Solve the components ``order[bounds[k, 0]:bounds[k, 1]]`` into the zeroed matrices `out`.

    `guess` and `out` are each a covariance and a precision; an empty guess starts cold.
    """
    for k in range(len(bounds)):
        c, nothing = component(data, order[bounds[k, 0] : bounds[k, 1]], workspace), guess[0][:0]
        start(c, guess[0], guess[1])
        converged, found, sweeps = _ascend(c, False, tol, max_iter, stop)
        if not converged and sweeps == max_iter:
            found = _salvage(c)
        if not (converged or (sweeps == max_iter and found.gap < math.inf)):
            start(c, nothing, nothing)
            if not make_definite(c, stop):
                report[k, STATUS] = NO_SOLUTION
                return
            converged, found, more = _ascend(c, True, tol, max_iter - sweeps, stop)
            found, sweeps = found if converged else _salvage(c), sweeps + more
        if stop_requested(stop):
            return
        shift = _write_out(c, out[1], out[0])
        report[k, LINEAR], report[k, LOG_DET] = found.linear, found.log_det + shift
        report[k, GAP], report[k, N_ITER] = found.gap, sweeps
        passed = found.gap <= tol * c.variables.size + found.rounding
        report[k, STATUS] = (
            CONVERGED if passed else UNFINISHED if found.gap < math.inf else NO_SOLUTION
        )
