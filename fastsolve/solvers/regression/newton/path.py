"""The path of any family, and its certificate.

For a dual point θ scaled by s, the duality gap is the penalty's share plus the rows' gap terms.
By convexity, those are at most their value at s = 1 plus (1 − s) times the loss. Where that bound
is too rough, they are evaluated at s.
"""

import math
from typing import Any

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES
from fastsolve.linalg.design import SPARSE
from fastsolve.linalg.rounding import SUM_ROUNDING
from fastsolve.linalg.vectors import blend, fill, zeros
from fastsolve.solvers.regression.engine.certificate import Goal, Progress, penalty_terms
from fastsolve.solvers.regression.engine.columns import no_columns
from fastsolve.solvers.regression.engine.loss import certify, gain_over_zero
from fastsolve.solvers.regression.engine.path import follow_path
from fastsolve.solvers.regression.engine.problem import Problem
from fastsolve.solvers.regression.engine.solutions import Solutions
from fastsolve.solvers.regression.engine.verification import CheckedPoint
from fastsolve.solvers.regression.engine.working_set import WorkingSet, working_set
from fastsolve.solvers.regression.newton import steps  # noqa: F401  (it registers the solver)
from fastsolve.solvers.regression.newton.model import STATE, Newton, mean_curvature
from fastsolve.solvers.regression.newton.rows import evaluate, rows_of, set_scores

_EPSILON = 2.0**-52
_LARGEST_TRUSTED_SIZE = 1e6  # huge coefficients must not buy a huge rounding allowance


@jit("step")
def _evaluate_at(
    newton: Newton, problem: Problem, intercept: float, residual: Floats
) -> tuple[float, float]:
    """`evaluate` at the β for which `residual` is ``target − Aβ``."""
    fitted = newton.ws.scratch_vector
    blend(1.0, problem.target, -1.0, residual, fitted)
    set_scores(newton.rows, problem.root_weights, intercept, fitted, 1.0)
    return evaluate(newton.loss, newton.rows, 0.0)


@gain_over_zero.register(Newton)
@jit("step")
def _gain_over_zero(newton: Newton, problem: Problem, residual: Floats) -> float:
    state = newton.state[0]
    loss, _ = _evaluate_at(newton, problem, state.intercept, residual)
    return float(state.null_loss - loss)


@certify.register(Newton)
@jit("step")
def _certify(
    newton: Newton, problem: Problem, ws: WorkingSet, point: CheckedPoint, goal: Goal
) -> tuple[Progress, float]:
    rows = newton.rows
    residual = ws.scratch_vector
    for i in range(point.dual.size):
        root = problem.root_weights[i]
        rows.dual[i] = point.dual[i] / root if root > 0.0 else 0.0
        residual[i] = point.residual[i]
    intercept = newton.lane_intercepts[point.lane]
    loss, gap_term = _evaluate_at(newton, problem, intercept, residual)

    norm = math.sqrt(point.dual_square)
    terms = penalty_terms(point.coef, point.gradient, ws.l1, ws.l2, goal, norm, point.outside_ratio)
    objective = loss + terms.value
    rounding = SUM_ROUNDING * (objective + norm * min(terms.size, _LARGEST_TRUSTED_SIZE))
    # A perfect fit leaves a loss that is only the square of the scores' rounding.
    score_rounding = SUM_ROUNDING * (abs(intercept) + min(terms.size, _LARGEST_TRUSTED_SIZE))
    rounding += mean_curvature(rows) * score_rounding**2
    # A huge intercept takes digits from every score, and so from the loss.
    lost_digits = _EPSILON * abs(intercept) * norm
    allowed = goal.tol * objective + rounding + lost_digits
    gap = objective
    dual_scale = 1.0
    for scale, penalty_gap in terms.choices:
        gap = min(gap, abs(gap_term + (1.0 - scale) * loss + penalty_gap))
        if gap > allowed and 0.0 < scale < 1.0:
            blend(scale / dual_scale, rows.dual, 0.0, rows.dual, rows.dual)
            dual_scale = scale
            _, scaled_term = evaluate(newton.loss, rows, 0.0)
            gap = min(gap, abs(scaled_term + penalty_gap))
    gap = min(gap + lost_digits, objective)
    progress = Progress(
        objective=objective, gap=gap, certified=gap <= allowed, shortfall=gap / (allowed + 1e-300)
    )
    return progress, intercept


@jit("entry")
def solve_newton_path(
    loss: Any,
    problem: Problem,
    y: Floats,
    null_intercept: float,
    alphas: Floats,
    init: Floats,
    tol: float,
    max_iter: int,
    overlap: float,
    stop: StopFlag,
) -> tuple[Solutions, bool]:
    """The solutions, and whether free columns lower the loss without end.

    `problem` is prepared from the negative gradients at w = 0, where the intercept is
    `null_intercept`. `free_drift` explains `overlap`.
    """
    size = problem.root_weights.size
    is_sparse = problem.design.layout == SPARSE
    newton = Newton(
        loss=loss,
        rows=rows_of(problem, y),
        state=np.zeros(1, STATE),
        lane_alphas=zeros(LANES),
        lane_intercepts=zeros(LANES),
        row_scales=zeros(size),
        columns=no_columns(is_sparse, problem.centred, zeros(size), zeros(0)),
        norms=zeros(0),
        ws=working_set(0, zeros(size), zeros(size), zeros(size), zeros(0)),
    )
    fill(newton.lane_alphas, -1.0)  # no lane has a penalty yet
    state = newton.state[0]
    state.overlap = overlap
    state.intercept = null_intercept
    state.null_loss, _ = _evaluate_at(newton, problem, null_intercept, problem.target)
    solutions = follow_path(newton, problem, alphas, init, tol, max_iter, stop)
    return solutions, newton.state[0].unbounded != 0
