"""One round: solve its penalties on the working set, check them, and record those that pass."""

import math
from typing import Any

from fastsolve.arrays import Floats
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES
from fastsolve.linalg.cholesky import Factor
from fastsolve.linalg.vectors import fill
from fastsolve.solvers.regression.engine import costs
from fastsolve.solvers.regression.engine.certificate import Goal
from fastsolve.solvers.regression.engine.columns import Columns
from fastsolve.solvers.regression.engine.history import NEEDS_ROOM, STALLED, Allowance
from fastsolve.solvers.regression.engine.job import Job
from fastsolve.solvers.regression.engine.loss import certify, solve_penalty
from fastsolve.solvers.regression.engine.planning import adapt_approach
from fastsolve.solvers.regression.engine.problem import Problem
from fastsolve.solvers.regression.engine.quantised_screening import (
    correlate_quantised,
    should_quantise,
)
from fastsolve.solvers.regression.engine.screening import Screen
from fastsolve.solvers.regression.engine.solutions import (
    CONVERGED,
    FACTOR_UPDATES,
    GAP,
    N_ITER,
    OBJECTIVE,
    PASSES,
    QUANTISED_SCREENING,
    SWEEPS,
    Solutions,
    note_methods,
    record,
)
from fastsolve.solvers.regression.engine.verification import (
    CheckedPoint,
    check_round,
    correlate_outside,
    unpack_lane,
)
from fastsolve.solvers.regression.engine.working_set import WorkingSet, read_lane, write_lane

# After so many stalls a penalty is solved carefully, and then with a rebuilt factor too.
_CAREFUL_AFTER = 1.0
_REBUILD_AFTER = 2.0


@jit("inline")
def _terms(problem: Problem, job: Job, row: int, spent: int) -> tuple[Goal, Allowance]:
    """What to ask of the next solve for penalty number `row`, which has `spent` iterations."""
    state = job.state[0]
    stalls = job.lanes.stalls[row % LANES]
    iterations = job.max_iter - spent
    if state.leading:
        alpha = state.last_alpha
        tol = max(job.tol, costs.LEADING_TOL)
        iterations -= 1  # the requested penalty must get a turn
    else:
        alpha = job.alphas[row]
        tol = job.tol * costs.STALL_TIGHTENING**stalls
    goal = Goal(alpha=alpha, tol=tol, positive=problem.positive, target_norm=job.target_norm)
    allowance = Allowance(
        iterations=iterations,
        on_path=row >= state.tried and alpha > costs.NEARBY_PENALTY * state.history.alpha,
        careful=stalls >= _CAREFUL_AFTER,
        rebuild=stalls >= _REBUILD_AFTER,
        reuses=min(job.alphas.size - row, costs.MOST_REUSES),
        forced=problem.forced,
    )
    return goal, allowance


@jit("step")
def _solve(
    loss: Any,
    problem: Problem,
    columns: Columns,
    ws: WorkingSet,
    factor: Factor,
    job: Job,
    report: Floats,
) -> None:
    """Solve the round's penalties in turn, and save each point in its lane."""
    state = job.state[0]
    history = state.history
    lanes = job.lanes
    residual = ws.residual[: columns.length]
    fill(lanes.alphas, math.inf)
    for row in range(state.done, state.end):
        lane = row % LANES
        again = row < state.tried
        if again:
            read_lane(ws.lane_coefs, lane, ws.coef)
            read_lane(lanes.duals, lane, residual)
            history.fresh = False
        goal, allowance = _terms(problem, job, row, int(report[row, N_ITER]))
        status = solve_penalty(loss, columns, ws, factor, history, goal, allowance, lane, job.stop)
        lanes.alphas[lane] = goal.alpha
        write_lane(ws.coef, ws.lane_coefs, lane)
        write_lane(residual, lanes.duals, lane)

        # A retry of the first penalty always counts, so that `max_iter` bounds the rounds too.
        least = 1 if again and row == state.done else 0
        report[row, N_ITER] += max(history.iterations, least)
        report[row, SWEEPS] += history.sweeps
        report[row, FACTOR_UPDATES] += history.factor_updates
        note_methods(report, row, history.methods)

        if status == STALLED:
            lanes.stalls[lane] = max(lanes.stalls[lane], _REBUILD_AFTER)
        if status == NEEDS_ROOM:
            # The round ends here, and the penalty is not given up before it has had that room.
            state.factor_limit = max(2 * factor.members.size, ws.features.size)
            state.end = row + 1
            state.last_alpha = goal.alpha
            lanes.stalls[lane] = min(lanes.stalls[lane], costs.MOST_STALLS - 1)
            break


@jit("step")
def _check(
    problem: Problem, columns: Columns, ws: WorkingSet, screen: Screen, job: Job, report: Floats
) -> None:
    """Check the round against every column, on the 16-bit copy if that can settle it."""
    state = job.state[0]
    lanes = job.lanes
    last_lane = (state.end - 1) % LANES
    alone = state.end == state.done + 1
    settled = False
    if should_quantise(problem, ws, screen, job):
        built = state.quantised_passes > 0
        settled = correlate_quantised(
            problem, screen, lanes.duals, lanes.alphas, ws.row_bundle, built
        )
        state.quantised_passes += 1
        report[state.done, PASSES] += 1
    if settled:
        for row in range(state.done, state.end):
            note_methods(report, row, QUANTISED_SCREENING)
    else:
        if ws.features.size < problem.design.n_columns:
            correlate_outside(problem, ws, screen, lanes, last_lane, alone)
        state.exact_passes += 1
        report[state.done, PASSES] += 1
    check_round(problem, columns, ws, screen, lanes, last_lane, alone)
    state.earlier_alpha = state.checked_alpha
    state.checked_alpha = state.last_alpha


@jit("step")
def _judge(loss: Any, problem: Problem, ws: WorkingSet, job: Job, row: int, out: Solutions) -> None:
    """Record penalty number `row` if it is next in line, and passed or can be taken no further."""
    state = job.state[0]
    lanes = job.lanes
    lane = row % LANES
    point = CheckedPoint(
        lane=lane,
        coef=ws.scratch[0],
        gradient=ws.scratch[1],
        dual=lanes.duals[lane::LANES],
        residual=lanes.residuals[lane : lanes.duals.size : LANES],
        dual_square=lanes.dual_squares[lane],
        residual_square=lanes.residual_squares[lane],
        drift=math.sqrt(lanes.drift_squares[lane]),
        outside_ratio=lanes.outside_ratios[lane],
    )
    unpack_lane(ws, lane, point.coef, point.gradient)
    alpha = job.alphas[row]
    goal = Goal(alpha=alpha, tol=job.tol, positive=problem.positive, target_norm=job.target_norm)
    progress, intercept = certify(loss, problem, ws, point, goal)

    has_all_columns = point.outside_ratio == 1.0
    if has_all_columns and not progress.certified:
        # The solver's residual may have drifted, so the next try starts from the true one.
        lanes.stalls[lane] += 1
        for i in range(point.dual.size):
            point.dual[i] = point.residual[i]

    passed = progress.certified and point.outside_ratio <= 1.0 + job.tol
    stuck = has_all_columns and lanes.stalls[lane] > costs.MOST_STALLS
    exhausted = out.report[row, N_ITER] >= job.max_iter
    if row == state.done and (passed or stuck or exhausted):
        record(problem, ws, point.coef, intercept, out, row)
        out.report[row, OBJECTIVE] = progress.objective
        out.report[row, GAP] = progress.gap
        out.report[row, CONVERGED] = progress.certified
        # An empty lane no longer holds its columns in the working set.
        fill(point.coef, 0.0)
        write_lane(point.coef, ws.lane_coefs, lane)
        lanes.stalls[lane] = 0.0
        state.done = row + 1
        state.failures = 0


@jit("step")
def run_round(
    loss: Any,
    problem: Problem,
    columns: Columns,
    ws: WorkingSet,
    factor: Factor,
    screen: Screen,
    job: Job,
    out: Solutions,
) -> None:
    state = job.state[0]
    _solve(loss, problem, columns, ws, factor, job, out.report)
    _check(problem, columns, ws, screen, job, out.report)
    if state.leading:
        lacked_columns = job.lanes.outside_ratios[state.done % LANES] > 1.0
        adapt_approach(state, lacked_columns)
    else:
        state.tried = max(state.tried, state.end)
        state.failures += 1
        for row in range(state.done, state.end):
            _judge(loss, problem, ws, job, row, out)
