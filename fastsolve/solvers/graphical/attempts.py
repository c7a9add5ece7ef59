"""Two ways to repeat sweeps until the duality gap is small enough.

The first attempt solves columns loosely and over-relaxes, which is fast but can cost W its
definiteness. The second solves every column exactly, which cannot, and adds momentum.

A certificate costs two Cholesky factors. So both attempts ask for one only when the change that a
sweep reports suggests that it will pass.
"""

import math
from typing import NamedTuple

from fastsolve.arrays import StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.vectors import aligned, copy
from fastsolve.solvers.graphical.certificate import (
    NO_CERTIFICATE,
    SNAP,
    Certificate,
    allowed_gap,
    certify,
    certify_unfinished,
    shifted_log_det,
    symmetrise,
)
from fastsolve.solvers.graphical.component import Component
from fastsolve.solvers.graphical.momentum import clip_if_definite, extrapolate
from fastsolve.solvers.graphical.problem import Matrices
from fastsolve.solvers.graphical.start import make_definite, start_from_guess, start_thresholded
from fastsolve.solvers.graphical.sweep import BREAKDOWN, EXACT, Accuracy, sweep

_TINY = 1e-300  # keeps a divisor or a threshold above zero
_NEGLIGIBLE_CHANGE = 1e-24  # A change this small is worth a certificate, even if `tol` is 0.
_NEGLIGIBLE_GAIN = 1e-14  # a relative gain in log det W that rounding could have made

# The rest were tuned on the benchmark workloads. These say when to certify:
_CHANGE_PER_GAP = 2.5  # the change at which the gap is expected to pass, over the gap allowed
_SMALL_COMPONENT = 100  # Below this size extra digits cost next to nothing, so the check waits.
_SMALLEST_THRESHOLD_CUT = 1e-3  # A failed check lowers the threshold to no less than this share.
_FASTEST_RATE = 0.03  # The next change is predicted to be at least this share of the last.
_SWEEPS_PER_CHECK = 10  # The second attempt certifies this often, whatever the change.
# These set the first attempt's accuracy:
_SLACK_PER_CHANGE = 0.015  # times the root of a column's mean change
_MOST_SLACK = 0.008
_RELAXATION = 0.4
_SLOW_RATE = 0.02  # Sweeps over-relax while each change is above this share of the last.
# These steer the second attempt:
_MOMENTUM_DELAY = 3.0  # After k sweeps of ascent, the momentum's weight is k / (k + this).
_MOST_SETBACK = 1.0  # what an extrapolation may take off log det W
_STALLED_AFTER = 100  # sweeps without progress that count as a stall
_BREAKDOWN_SWEEPS = 25  # A breakdown counts as this many of those.


class Attempt(NamedTuple):
    """How an attempt ended."""

    certificate: Certificate  # the last one
    sweeps: int
    converged: bool


@jit("step")
def _first_threshold(tol: float, size: int) -> float:
    """The change at which to certify for the first time."""
    caution = min(1.0, (size / _SMALL_COMPONENT) ** 4)
    return float(_CHANGE_PER_GAP * tol * size * caution + _NEGLIGIBLE_CHANGE)


@jit("step")
def _check(component: Component, tol: float, change: float) -> tuple[Certificate, bool, float]:
    """Return a certificate, whether it passes, and the change at which to certify again."""
    symmetrise(component)
    certificate = certify(component, SNAP)
    allowed = allowed_gap(certificate, tol, component.size)
    # The gap is roughly proportional to the change, so this aims at half of what is allowed.
    threshold = change * max(0.5 * allowed / certificate.gap, _SMALLEST_THRESHOLD_CUT) + _TINY
    return certificate, certificate.gap <= allowed, threshold


@jit("allocating")
def _ascend_loosely(component: Component, tol: float, budget: int, stop: StopFlag) -> Attempt:
    """Sweep ever more accurately until the gap passes, the budget is spent or W breaks down."""
    certificate = NO_CERTIFICATE
    converged = False
    threshold = _first_threshold(tol, component.size)
    change = float(component.size)
    rate = 1.0  # the ratio of the last two changes
    sweeps = 0
    while not converged and sweeps < budget and not stop_requested(stop):
        accuracy = Accuracy(
            slack=min(_SLACK_PER_CHANGE * math.sqrt(change / component.size), _MOST_SLACK),
            relaxation=_RELAXATION if sweeps > 1 and rate > _SLOW_RATE else 0.0,
            exact=False,
        )
        last_change = change
        change = sweep(component, accuracy, stop)
        sweeps += 1
        if change == BREAKDOWN:
            break
        if sweeps > 1:
            rate = min(change / (last_change + _TINY), 1.0)
        next_change = change * max(rate, _FASTEST_RATE)
        if next_change <= threshold or sweeps == budget:
            certificate, converged, threshold = _check(component, tol, next_change)
    return Attempt(certificate=certificate, sweeps=sweeps, converged=converged)


@jit("allocating")
def first_attempt(
    component: Component, guess: Matrices, tol: float, budget: int, stop: StopFlag
) -> Attempt:
    """Start the component, and take up to `budget` loose sweeps."""
    # A cold start that may not be definite is worth a try, since it is usually a sweep ahead.
    thresholded = guess.covariance.size == 0 and budget > 1 and start_thresholded(component)
    sweeps = 0
    while True:
        if not thresholded:
            start_from_guess(component, guess.covariance, guess.precision)
        certificate, taken, converged = _ascend_loosely(component, tol, budget - sweeps, stop)
        sweeps += taken
        if converged or sweeps == budget or not thresholded:
            return Attempt(certificate=certificate, sweeps=sweeps, converged=converged)
        thresholded = False  # That start broke down, so the safe one gets the rest of the budget.


@jit("allocating")
def _ascend_exactly(component: Component, tol: float, budget: int, stop: StopFlag) -> Attempt:
    """From a definite W in the box, sweep with momentum until the gap passes or progress stalls."""
    certificate = NO_CERTIFICATE
    converged = False
    threshold = _first_threshold(tol, component.size)
    covariance = component.covariance
    previous = aligned(covariance.size)
    copy(covariance, previous)
    log_det = shifted_log_det(component, covariance, 0.0)
    best_log_det = log_det
    sweeps = 0
    ascents = 0  # sweeps since the momentum last restarted
    idle = 0
    while not converged and sweeps < budget and idle < _STALLED_AFTER and not stop_requested(stop):
        weight = ascents / (ascents + _MOMENTUM_DELAY)
        if extrapolate(component, previous, weight, log_det - _MOST_SETBACK) < weight:
            ascents = 0
        change = sweep(component, EXACT, stop)
        sweeps += 1
        new_log_det = shifted_log_det(component, covariance, 0.0)
        if change == BREAKDOWN or new_log_det == -math.inf:
            copy(previous, covariance)
            ascents = 0
            idle += _BREAKDOWN_SWEEPS
            continue
        ascents = ascents + 1 if new_log_det >= log_det else 0
        log_det = new_log_det
        idle = 0 if log_det > best_log_det + _NEGLIGIBLE_GAIN * abs(best_log_det) else idle + 1
        best_log_det = max(best_log_det, log_det)
        if change <= threshold or sweeps % _SWEEPS_PER_CHECK == 0:
            certificate, converged, threshold = _check(component, tol, change)
    if not (converged or stop_requested(stop)):
        certificate = certify_unfinished(component)
        converged = certificate.gap <= allowed_gap(certificate, tol, component.size)
    return Attempt(certificate=certificate, sweeps=sweeps, converged=converged)


@jit("allocating")
def second_attempt(component: Component, tol: float, budget: int, stop: StopFlag) -> Attempt:
    """Go on from the first attempt's W if it is usable, and otherwise start afresh.

    The gap is inf if no definite W was found in the box, which means that there is no solution.
    """
    if not clip_if_definite(component):
        no_guess = component.problem.sample[:0]
        start_from_guess(component, no_guess, no_guess)
        if not make_definite(component, stop):
            return Attempt(certificate=NO_CERTIFICATE, sweeps=0, converged=False)
    return _ascend_exactly(component, tol, budget, stop)
