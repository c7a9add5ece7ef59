"""The logistic path and its certificate.

For a dual point θ scaled by s, the gap is the penalty's share plus the divergence of the implied
probabilities from the fitted ones. By convexity, that is at most its value at s = 1 plus (1 − s)
times the loss; where that bound is too rough, it is evaluated at s.
"""

import math

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES
from fastsolve.linalg.design import SPARSE
from fastsolve.linalg.rounding import SUM_ROUNDING
from fastsolve.linalg.vectors import blend, zeros
from fastsolve.solvers.regression.engine.certificate import Goal, Progress, penalty_terms
from fastsolve.solvers.regression.engine.columns import no_columns
from fastsolve.solvers.regression.engine.loss import certify, gain_over_zero
from fastsolve.solvers.regression.engine.path import follow_path
from fastsolve.solvers.regression.engine.problem import Problem
from fastsolve.solvers.regression.engine.solutions import Solutions
from fastsolve.solvers.regression.engine.verification import CheckedPoint
from fastsolve.solvers.regression.engine.working_set import WorkingSet, working_set
from fastsolve.solvers.regression.newton import steps as newton  # noqa: F401  (registers the solver)
from fastsolve.solvers.regression.newton.model import (
    DUAL,
    ROW_COUNT,
    SIGN,
    STATE,
    WEIGHT,
    Logistic,
    evaluate,
    set_margins,
)


@jit("step")
def _loss_at(
    loss: Logistic, problem: Problem, intercept: float, residual: Floats
) -> tuple[float, float]:
    """`evaluate` at the β for which `residual` is ``target − Aβ``."""
    fitted = loss.ws.scratch_vector
    blend(1.0, problem.target, -1.0, residual, fitted)
    set_margins(loss.rows, problem.root_weights, intercept, fitted, 1.0)
    return evaluate(loss.rows, 0.0)


@gain_over_zero.register(Logistic)
@jit("step")
def _gain_over_zero(loss: Logistic, problem: Problem, residual: Floats) -> float:
    state = loss.state[0]
    return float(state.null_loss - _loss_at(loss, problem, state.intercept, residual)[0])


@certify.register(Logistic)
@jit("step")
def _certify(
    loss: Logistic, problem: Problem, ws: WorkingSet, point: CheckedPoint, goal: Goal
) -> tuple[Progress, float]:
    rows, roots, intercept = loss.rows, problem.root_weights, loss.lanes[1, point.lane]
    for i in range(point.dual.size):
        rows[DUAL, i] = point.dual[i] * (rows[SIGN, i] / (roots[i] + 1e-300))
        ws.scratch_vector[i] = point.residual[i]
    value, doubt = _loss_at(loss, problem, intercept, ws.scratch_vector)
    norm, outside = math.sqrt(point.dual_square), point.outside_ratio
    terms = penalty_terms(point.coef, point.gradient, ws.l1, ws.l2, goal, norm, outside)
    gap = objective = value + terms.value
    allowed, last = (
        goal.tol * objective + SUM_ROUNDING * (objective + norm * min(terms.size, 1e6)),
        1.0,
    )
    for kept, cost in terms.choices:
        gap = min(gap, abs(doubt + (1.0 - kept) * value + cost))
        if gap > allowed and 0.0 < kept < 1.0:
            blend(kept / last, rows[DUAL], 0.0, rows[DUAL], rows[DUAL])
            gap, last = min(gap, abs(evaluate(rows, 0.0)[1] + cost)), kept
    return Progress(objective, gap, gap <= allowed, gap / allowed), intercept


@jit("entry")
def solve_logistic_path(
    problem: Problem,
    alphas: Floats,
    init: Floats,
    tol: float,
    max_iter: int,
    overlap: float,
    stop: StopFlag,
) -> tuple[Solutions, bool]:
    """Solve a problem prepared from labels of ±½, and say if free columns separate the classes.

    They count as separated once a step raises some margins, and lowers none by more than the share
    `overlap` of that.
    """
    roots, size = problem.root_weights, problem.root_weights.size
    rows, states = zeros(ROW_COUNT * size).reshape((ROW_COUNT, size)), np.zeros(1, STATE)
    positives = negatives = 0.0
    for i in range(size):
        if roots[i] > 0.0:
            rows[SIGN, i] = math.copysign(1.0, problem.target[i] + roots[i] * problem.target_mean)
            rows[WEIGHT, i] = roots[i] * roots[i]
            positives += rows[WEIGHT, i] * (rows[SIGN, i] > 0.0)
            negatives += rows[WEIGHT, i] * (rows[SIGN, i] < 0.0)
    lanes = zeros(2 * LANES).reshape((2, LANES))
    for lane in range(LANES):
        lanes[0, lane] = -1.0
    columns = no_columns(problem.design.layout == SPARSE, problem.centred, roots, roots[:0])
    ws = working_set(0, zeros(size), zeros(size), zeros(size), zeros(0))
    loss, state = Logistic(rows, lanes, states, columns, zeros(0), ws), states[0]
    state.overlap = overlap
    state.intercept = math.log(positives / negatives) if problem.centred else 0.0
    state.null_loss = _loss_at(loss, problem, state.intercept, problem.target)[0]
    solutions = follow_path(loss, problem, alphas, init, tol, max_iter, stop)
    return solutions, states[0].separable != 0
