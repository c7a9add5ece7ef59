"""The choice of method for each component, and the kernel that Python and `compiled` both call."""

import math
from typing import NamedTuple

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.vectors import aligned
from fastsolve.solvers.graphical.attempts import first_attempt, second_attempt
from fastsolve.solvers.graphical.certificate import (
    GAP_ROUNDING,
    Certificate,
    allowed_gap,
    certify_unfinished,
)
from fastsolve.solvers.graphical.component import Component, new_component, write_solution
from fastsolve.solvers.graphical.problem import Matrices, Problem
from fastsolve.solvers.graphical.refit import refit, refit_workspace_size

# The methods, in the order in which AUTOMATIC turns to them. Asking for one by name forces it:
# FIRST_ATTEMPT and SECOND_ATTEMPT then run alone, and REFIT replaces whatever the sweeps found.
AUTOMATIC, FIRST_ATTEMPT, SECOND_ATTEMPT, REFIT = range(4)

# How a solve can end, from best to worst. After the last two, the output is incomplete.
CONVERGED, UNCONVERGED, ABANDONED, NO_SOLUTION = range(4)
NO_SOLUTION_MESSAGE = (
    "S is indefinite or singular, and no positive definite matrix lies within alpha of it, "
    "so there is no solution; raise alpha, or check that S is a covariance"
)

_FIRST_ATTEMPT_SWEEPS = 40  # the most that it may take; tuned on the benchmark workloads


class Effort(NamedTuple):
    tol: float
    max_iter: int
    method: int


class Summary(NamedTuple):
    """Of one component or of several, in the user's units."""

    linear: float  # tr(SΘ) plus the penalty
    log_det: float  # of Θ
    gap: float  # with its rounding error
    sweeps: int  # the most that any component took
    method: int  # the last that any component needed
    status: int  # the worst


_NO_COMPONENTS = Summary(
    linear=0.0, log_det=0.0, gap=0.0, sweeps=0, method=FIRST_ATTEMPT, status=CONVERGED
)


@jit("step")
def combined(one: Summary, other: Summary) -> Summary:
    return Summary(
        linear=one.linear + other.linear,
        log_det=one.log_det + other.log_det,
        gap=one.gap + other.gap,
        sweeps=max(one.sweeps, other.sweeps),
        method=max(one.method, other.method),
        status=max(one.status, other.status),
    )


@jit("allocating")
def _solve_component(
    component: Component, guess: Matrices, effort: Effort, stop: StopFlag
) -> tuple[Certificate, int, int]:
    """Try each method until one converges. Return the certificate, the sweeps and the method."""
    budget = 0 if effort.method == SECOND_ATTEMPT else min(effort.max_iter, _FIRST_ATTEMPT_SWEEPS)
    certificate, sweeps, converged = first_attempt(component, guess, effort.tol, budget, stop)
    method = FIRST_ATTEMPT

    if not converged and effort.method != FIRST_ATTEMPT and not stop_requested(stop):
        budget = effort.max_iter - sweeps
        certificate, more_sweeps, converged = second_attempt(component, effort.tol, budget, stop)
        sweeps += more_sweeps
        method = SECOND_ATTEMPT

    stalled = effort.method == AUTOMATIC and not converged and sweeps < effort.max_iter
    forced = effort.method == REFIT
    if (stalled or forced) and certificate.gap < math.inf and not stop_requested(stop):
        gap_to_beat = math.inf if forced else certificate.gap + certificate.rounding
        n_floats = refit_workspace_size(component)
        if n_floats > 0:
            if refit(component, component.trial, gap_to_beat, aligned(n_floats)):
                method = REFIT
            certificate = certify_unfinished(component)
    return certificate, sweeps, method


@jit("step")
def _status(certificate: Certificate, effort: Effort, size: int, stop: StopFlag) -> int:
    passed = certificate.gap <= allowed_gap(certificate, effort.tol, size)
    if stop_requested(stop) or (effort.method == FIRST_ATTEMPT and not passed):
        return ABANDONED
    if certificate.gap == math.inf:
        return NO_SOLUTION
    return CONVERGED if passed else UNCONVERGED


@jit("step")
def _solve_isolated(problem: Problem, j: int, out: Matrices) -> Summary:
    """A variable with no edge has a closed form, which is what one sweep would find."""
    deviation = problem.deviations[j]
    diagonal = j * problem.deviations.size + j
    out.covariance[diagonal] = deviation * deviation
    out.precision[diagonal] = 1.0 / (deviation * deviation)
    return Summary(
        linear=1.0,
        log_det=-2.0 * math.log(deviation),
        gap=GAP_ROUNDING,
        sweeps=1,
        method=FIRST_ATTEMPT,
        status=CONVERGED,
    )


@jit("entry")
def solve_components(
    problem: Problem,
    order: Ints,
    bounds: Ints,
    guess: Matrices,
    effort: Effort,
    workspace: Floats,
    out: Matrices,
    stop: StopFlag,
) -> Summary:
    """Solve the components ``order[bounds[k, 0]:bounds[k, 1]]`` into the zeroed matrices `out`.

    `workspace` has ``workspace_size(bounds)`` entries.
    """
    so_far = _NO_COMPONENTS
    for k in range(len(bounds)):
        variables = order[bounds[k, 0] : bounds[k, 1]]
        if variables.size == 1 and effort.method < SECOND_ATTEMPT:
            so_far = combined(so_far, _solve_isolated(problem, variables[0], out))
            continue
        component = new_component(problem, variables, workspace)
        certificate, sweeps, method = _solve_component(component, guess, effort, stop)
        status = _status(certificate, effort, component.size, stop)
        solved = status < ABANDONED
        log_det_shift = write_solution(component, component.trial, out) if solved else 0.0
        summary = Summary(
            linear=certificate.linear,
            log_det=certificate.log_det + log_det_shift,
            gap=certificate.gap + certificate.rounding,
            sweeps=sweeps,
            method=method,
            status=status,
        )
        so_far = combined(so_far, summary)
        if not solved:
            break
    return so_far
