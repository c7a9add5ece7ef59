"""Solve connected components to a certified gap.

The first attempt solves columns loosely and over-relaxes, which can cost W its definiteness. If it
does, or if progress is slow, a second attempt solves every column exactly, which cannot.
"""

import math

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.vectors import aligned, copy
from fastsolve.solvers.graphical.certificate import (
    Certificate,
    certify,
    shifted_log_det,
    symmetrise,
)
from fastsolve.solvers.graphical.component import Component, component, mirror_lower
from fastsolve.solvers.graphical.momentum import clip_if_definite, push
from fastsolve.solvers.graphical.start import make_definite, start, start_thresholded
from fastsolve.solvers.graphical.structure import Data
from fastsolve.solvers.graphical.sweep import BREAKDOWN, Pace, sweep

# Columns of the report, which has a row for each component.
LINEAR, LOG_DET, GAP, N_ITER, STATUS = range(5)
CONVERGED, UNFINISHED, NO_SOLUTION = range(3)

QUICK_SWEEPS = 40
_NONE = Certificate(0.0, 0.0, -math.inf, math.inf, 0.0)
_STALLED_AFTER = 100  # sweeps without progress that count as a stall


@jit("step")
def _first_trigger(c: Component, tol: float) -> float:
    """The change at which to check the gap. Extra digits cost a small component next to nothing."""
    size = c.variables.size
    return float(2.5 * tol * size * min(1.0, (size / 100) ** 4) + 1e-24)


@jit("inline")
def _allowed_gap(c: Component, tol: float, found: Certificate) -> float:
    """What `tol` leaves once rounding is charged, or else the least that can be told from zero."""
    return float(max(tol * c.variables.size - found.rounding, found.rounding))


@jit("step")
def _check(c: Component, tol: float, change: float) -> tuple[Certificate, float]:
    """Certify, and return the change at which to try again; 0 if the gap is small enough."""
    symmetrise(c)
    found = certify(c, True)
    allowed = _allowed_gap(c, tol, found)
    retry = change * max(0.5 * allowed / found.gap, 1e-3) + 1e-300
    return found, 0.0 if found.gap <= allowed else retry


@jit("allocating")
def _ascend_quickly(
    c: Component, tol: float, budget: int, stop: StopFlag
) -> tuple[bool, Certificate, int]:
    """Returns whether the gap is small enough, the last certificate, and the sweeps taken."""
    size, sweeps, trigger = c.variables.size, 0, _first_trigger(c, tol)
    change, rate, found = 1.0 * size, 0.0, _NONE
    while trigger > 0.0 and sweeps < budget and not stop_requested(stop):
        slack = min(0.015 * math.sqrt(change / size), 0.008)
        pace = Pace(slack, 0.4 if sweeps > 1 and rate > 0.02 else 0.0, False)
        last, change, sweeps = change, sweep(c, pace, stop), sweeps + 1
        if change == BREAKDOWN:
            break
        rate = min(change / (last + 1e-300), 1.0) if sweeps > 1 else 1.0
        ahead = change * max(rate, 0.03)
        if ahead <= trigger or sweeps == budget:
            found, trigger = _check(c, tol, ahead)
    return trigger == 0.0, found, sweeps


@jit("allocating")
def _ascend_surely(
    c: Component, tol: float, budget: int, stop: StopFlag
) -> tuple[bool, Certificate, int]:
    """The same from a definite, feasible W, with exact columns and momentum."""
    previous, sweeps, idle, streak = aligned(c.dual.size), 0, 0, 0.0
    copy(c.dual, previous)
    trigger, found = _first_trigger(c, tol), _NONE
    best = value = shifted_log_det(c, c.dual, 0.0)
    while trigger > 0.0 and sweeps < budget and idle < _STALLED_AFTER and not stop_requested(stop):
        weight = streak / (streak + 3.0)
        if push(c, previous, weight, value - 1.0) < weight:
            streak = 0.0
        change, sweeps = sweep(c, Pace(0.0, 0.0, True), stop), sweeps + 1
        last, value = value, shifted_log_det(c, c.dual, 0.0)
        if change == BREAKDOWN or value == -math.inf:
            copy(previous, c.dual)
            value, streak, idle = last, 0.0, idle + _STALLED_AFTER // 4
            continue
        streak = streak + 1.0 if value >= last else 0.0
        best, idle = max(best, value), 0 if value > best + 1e-14 * abs(best) else idle + 1
        if change <= trigger or sweeps % 10 == 0:
            found, trigger = _check(c, tol, change)
    return trigger == 0.0, found, sweeps


@jit("step")
def _salvage(c: Component) -> Certificate:
    """Certify an unfinished point, shrinking the precision's edges until it is definite."""
    symmetrise(c)
    # The optimum's eigenvalues are at least 1/size. Far below that, a precision is a poor answer,
    # and its log-determinant is inexact.
    floor = 0.1 / c.variables.size
    for attempt in range(60):
        if shifted_log_det(c, c.primal, -floor) > -math.inf:
            break
        for j in range(c.variables.size):
            for i in range(c.variables.size):
                c.primal[j * c.stride + i] *= (
                    1.0 if i == j else max(1.0 - 2.0 ** (attempt - 40), 0.0)
                )
    snapped = certify(c, True).gap
    found = certify(c, False)
    return certify(c, True) if snapped < found.gap else found


@jit("allocating")
def _solve(
    c: Component,
    guess: tuple[Floats, Floats],
    tol: float,
    max_iter: int,
    thorough: bool,
    stop: StopFlag,
) -> tuple[Certificate, int]:
    """Return the certificate, whose gap is inf if none was found, and the sweeps taken."""
    # A start that may not be definite is worth a try: it is usually a sweep ahead.
    hopeful = guess[0].size == 0 and max_iter > 1 and start_thresholded(c)
    sweeps, quick = 0, min(max_iter, QUICK_SWEEPS)
    while True:
        if not hopeful:
            start(c, guess[0], guess[1])
        converged, found, more = _ascend_quickly(c, tol, quick - sweeps, stop)
        sweeps += more
        if converged or stop_requested(stop):
            return found, sweeps
        if not hopeful or sweeps == quick:
            break
        hopeful = False
    if not thorough:
        return _NONE, sweeps
    if not clip_if_definite(c):
        start(c, guess[0][:0], guess[1][:0])
        if not make_definite(c, stop):
            return _NONE, sweeps
    converged, found, more = _ascend_surely(c, tol, max_iter - sweeps, stop)
    return found if converged or stop_requested(stop) else _salvage(c), sweeps + more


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
            other = variables[i]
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
    thorough: bool,
    workspace: Floats,
    out: tuple[Floats, Floats],
    report: Floats,
    stop: StopFlag,
) -> None:
    """Solve the components ``order[bounds[k, 0]:bounds[k, 1]]`` into the zeroed matrices `out`.

    `guess` and `out` are each a covariance and a precision; an empty guess starts cold. Unless
    it is `thorough`, it gives up when a first attempt fails, and leaves `out` incomplete.
    """
    for k in range(len(bounds)):
        c = component(data, order[bounds[k, 0] : bounds[k, 1]], workspace)
        found, sweeps = _solve(c, guess, tol, max_iter, thorough, stop)
        if found.gap == math.inf or stop_requested(stop):
            report[k, STATUS] = NO_SOLUTION if thorough else UNFINISHED
            return
        shift = _write_out(c, out[1], out[0])
        report[k, LINEAR], report[k, LOG_DET] = found.linear, found.log_det + shift
        report[k, GAP], report[k, N_ITER] = found.gap + found.rounding, sweeps
        passed = found.gap <= _allowed_gap(c, tol, found)
        report[k, STATUS] = CONVERGED if passed else UNFINISHED
