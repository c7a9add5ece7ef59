"""The path driver.

A round picks a working set, solves up to eight penalties on it, and checks them all in one pass
over X. Those that fail come back in the next round, with the columns that they lacked.
"""

import math
from typing import Any

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import LANES, load, padded, store
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.cholesky import Factor, copy_factor, empty_factor
from fastsolve.linalg.design import SPARSE
from fastsolve.linalg.products import add_multiple, dot
from fastsolve.linalg.vectors import aligned, copy, fill, zeros
from fastsolve.solvers.regression.engine.certificate import Goal
from fastsolve.solvers.regression.engine.columns import (
    Columns,
    combine,
    dots,
    gather,
    lay_out,
    no_columns,
    settle,
    with_layout,
)
from fastsolve.solvers.regression.engine.costs import largest_factor
from fastsolve.solvers.regression.engine.history import NEEDS_ROOM, STALLED, Allowance
from fastsolve.solvers.regression.engine.loss import (
    Squared,
    certify,
    for_working_set,
    gain_over_zero,
    solve_penalty,
)
from fastsolve.solvers.regression.engine.planning import REACH, STATE, Job, plan_round
from fastsolve.solvers.regression.engine.problem import INVERSE_NORM, L1, L2, Problem
from fastsolve.solvers.regression.engine.quantised_screening import sketch_size, try_sketch
from fastsolve.solvers.regression.engine.screening import (
    Screen,
    empty_screen,
    screen_size,
    start_screen,
)
from fastsolve.solvers.regression.engine.selection import assign_slots, shortlist
from fastsolve.solvers.regression.engine.solutions import (
    CONVERGED,
    GAP,
    METHODS,
    N_ITER,
    OBJECTIVE,
    QUANTISED_SCREENING,
    Solutions,
    no_solutions,
    record,
    with_room,
)
from fastsolve.solvers.regression.engine.verification import (
    CheckedPoint,
    Round,
    check_round,
    correlate_outside,
    unpack_lane,
)
from fastsolve.solvers.regression.engine.working_set import (
    WorkingSet,
    read_lane,
    support_size,
    working_set,
    write_lane,
)

_LOOSE = 0.1  # the tolerance at a penalty that only leads the way to a requested one
_MOST_STALLS = 4  # failed checks that no outside column explains, before giving up on a penalty
_UNASKED_FACTOR = 768  # columns that the factor has room for without asking
_FIRST_COLUMNS = 3 << 19  # values that the working set's columns have room for at first


@jit("step")
def _force_in(problem: Problem, screen: Screen, init: Floats) -> None:
    for j in range(init.size):
        if init[j] != 0.0 and problem.table[INVERSE_NORM, j] > 0.0:
            screen.distance[j] = -math.inf


@jit("deferred")
def _start_from(
    loss: Any, problem: Problem, columns: Columns, ws: WorkingSet, init: Floats, job: Job
) -> None:
    """Adopt the user's starting point, unless zero is a better one."""
    coef, change, residual = ws.coef, ws.scratch_vector, ws.residual
    count, penalty = ws.features.size, 0.0
    for slot in range(count):
        value = init[ws.features[slot]] / problem.table[INVERSE_NORM, ws.features[slot]]
        coef[slot] = value = max(value, 0.0) if problem.positive else value
        penalty += ws.l1[slot] * abs(value) + 0.5 * ws.l2[slot] * value * value
    combine(columns, ws.all_slots[:count], coef, change)
    add_multiple(change, 0, 1.0, residual, columns.length)
    settle(columns, residual)
    if not gain_over_zero(loss, problem, residual) > job.alphas[0] * penalty:
        fill(coef, 0.0)
        copy(problem.target, residual)


@jit("step")
def _solve_round(
    loss: Any,
    problem: Problem,
    columns: Columns,
    ws: WorkingSet,
    factor: Factor,
    job: Job,
    report: Floats,
) -> None:
    state, lanes, residual = job.state[0], job.lanes, ws.residual[: columns.length]
    history = state.history
    fill(lanes.alphas, math.inf)
    for row in range(state.done, state.end):
        lane, again = row % LANES, row < state.solved
        alpha = lanes.alphas[lane] = state.horizon if state.leading else job.alphas[row]
        if again:
            read_lane(ws.lane_coefs, lane, ws.coef)
            read_lane(job.lanes.duals, lane, residual)
            history.fresh = False
        tol = max(job.tol, _LOOSE) if state.leading else job.tol * 0.3 ** lanes.stalls[lane]
        allowance = Allowance(
            job.max_iter - int(report[row, N_ITER]) - state.leading,
            not again and alpha > 0.8 * history.alpha,
            lanes.stalls[lane] > 0,
            lanes.stalls[lane] > 1,
            min(job.alphas.size - row, 10),
            problem.forced,
        )
        goal = Goal(alpha, tol, problem.positive, job.target_norm)
        status = solve_penalty(loss, columns, ws, factor, history, goal, allowance, lane, job.stop)
        report[row, N_ITER] += max(history.iterations, again and row == state.done)
        if status == STALLED:
            lanes.stalls[lane] = max(lanes.stalls[lane], 2.0)
        write_lane(ws.coef, ws.lane_coefs, lane)
        write_lane(residual, job.lanes.duals, lane)
        if status == NEEDS_ROOM:
            state.capacity, state.end, state.horizon = 2 * factor.members.size, row + 1, alpha
            state.capacity = max(state.capacity, ws.features.size)
            lanes.stalls[lane] = min(lanes.stalls[lane], _MOST_STALLS - 1)
            break


@jit("step")
def _record_round(loss: Any, problem: Problem, ws: WorkingSet, job: Job, out: Solutions) -> None:
    """Record the leading penalties that passed, or that can be taken no further."""
    state, lanes, spare = (
        job.state[0],
        job.lanes,
        ws.scratch_vector[: job.lanes.duals.size // LANES],
    )
    state.solved, state.failures = max(state.solved, state.end), state.failures + 1
    for row in range(state.done, state.end):
        lane, goal = row % LANES, Goal(job.alphas[row], job.tol, problem.positive, job.target_norm)
        unpack_lane(ws, lane, ws.scratch[0], ws.scratch[1])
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
        (progress, intercept), outside = (
            certify(loss, problem, ws, point, goal),
            lanes.outside_ratios[lane],
        )
        if not progress.certified and outside == 1.0:
            lanes.stalls[lane] += 1
            read_lane(ws.row_bundle, lane, spare)  # try again from the true residual
            write_lane(spare, job.lanes.duals, lane)
        stuck = outside == 1.0 and lanes.stalls[lane] > _MOST_STALLS
        passed = progress.certified and outside <= 1.0 + job.tol
        if row == state.done and (passed or stuck or out.report[row, N_ITER] >= job.max_iter):
            record(problem, ws, ws.scratch[0], intercept, out, row)
            out.report[row, OBJECTIVE], out.report[row, GAP] = progress.objective, progress.gap
            out.report[row, CONVERGED] = progress.certified
            fill(ws.scratch[0], 0.0)
            write_lane(ws.scratch[0], ws.lane_coefs, lane)
            lanes.stalls[lane], state.done, state.failures = 0.0, row + 1, 0


@jit("step")
def _run_round(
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
    _solve_round(loss, problem, columns, ws, factor, job, out.report)
    last_lane, alone = (state.end - 1) % LANES, state.end == state.done + 1
    sketched = try_sketch(problem, ws, screen, job)
    if ws.features.size < problem.design.n_columns and not sketched:
        correlate_outside(problem, ws, screen, job.lanes, last_lane, alone)
    check_round(problem, columns, ws, screen, job.lanes, last_lane, alone)
    state.earlier, state.checked = state.checked, state.horizon
    if not state.leading:
        first = state.done
        _record_round(loss, problem, ws, job, out)
        for row in range(first, state.done):
            out.report[row, METHODS] = sketched * QUANTISED_SCREENING
    elif job.lanes.outside_ratios[last_lane] > 1.0:
        state.approach = REACH
    elif state.history.turnover < 8:
        state.approach = max(state.approach**2, 0.02)  # the support has settled: stride out
    else:
        state.approach = REACH**2


@jit("step")
def _abandon(problem: Problem, ws: WorkingSet, job: Job, out: Solutions) -> None:
    """Give the present point, unconverged, to every penalty that is left."""
    for row in range(job.state[0].done, job.alphas.size):
        record(problem, ws, ws.coef, 0.0, out, row)
    job.state[0].done = job.alphas.size


@jit("step")
def _capacity_needed(columns: Columns, ws: WorkingSet, allowed: int) -> int:
    ridged = 0
    for slot in range(ws.features.size):
        ridged += ws.l2[slot] > 0.0
    return (
        min(ws.features.size, columns.length + ridged, allowed, largest_factor(columns)) + 2 * LANES
    )


@jit("step")
def _move_in(
    problem: Problem,
    screen: Screen,
    old: WorkingSet,
    new: WorkingSet,
    held: int,
    old_columns: Columns,
    columns: Columns,
    sketched: bool,
) -> None:
    origins = new.scratch_slots[:held]
    for slot in range(new.features.size):
        j = new.features[slot]
        new.l1[slot] = problem.table[L1, j]
        new.l2[slot] = problem.table[L2, j]
        new.gradient[slot] = new.earlier_gradient[slot] = screen.gradient[j]
    for slot in range(held):
        origin = origins[slot]
        new.coef[slot] = old.coef[origin]
        new.earlier_coef[slot] = old.earlier_coef[origin]
        new.earlier_gradient[slot] = old.earlier_gradient[origin]
        store(new.lane_coefs, LANES * slot, load(old.lane_coefs, LANES * origin))
    gather(problem, new.features, origins, old_columns, columns)
    if sketched:  # the newcomers' gradients are rough, and the solver would trust them
        slots, gradient = (new.all_slots[held : new.features.size], new.gradient[held:])
        dots(columns, slots, new.residual, gradient)


@jit("step")
def _begin(problem: Problem, screen: Screen, ws: WorkingSet, job: Job, warm: bool) -> None:
    state, top = job.state[0], start_screen(problem, screen)
    copy(problem.target, ws.residual)
    first = job.alphas[0] if warm else max(top, job.alphas[0])
    state.checked = state.earlier = state.history.alpha = first
    state.approach, state.capacity, state.history.fresh = REACH, _UNASKED_FACTOR, not warm


@jit("allocating")
def follow_path(
    loss: Any,
    problem: Problem,
    alphas: Floats,
    init: Floats,
    tol: float,
    max_iter: int,
    stop: StopFlag,
) -> Solutions:
    """Solve for each of `alphas`, which descend. An empty `init` starts from zero.

    All memory is allocated here, so that no step below pays for counting references to it.
    """
    design, out, warm = problem.design, no_solutions(alphas.size), init.size > 0
    # An allocator keeps one block for the next solve, where it would hand several back to the
    # system, and every page of them would have to be faulted in again.
    p = problem.table.shape[1]
    split = padded(screen_size(p) + sketch_size(problem, alphas.size))
    block = aligned(split + min(design.values.size + 4 * p, _FIRST_COLUMNS))
    screen, factor = empty_screen(p, block[:split]), empty_factor(0)
    is_sparse = design.layout == SPARSE
    columns = no_columns(is_sparse, problem.centred, problem.root_weights, block[split:])
    n = columns.length
    vectors = zeros(3 * (n + LANES)).reshape((3, n + LANES))
    bundle = zeros(LANES * max(n, padded(design.n_rows)))
    figures = zeros(6 * LANES).reshape((6, LANES))
    ws = working_set(0, vectors[0], vectors[1], vectors[2], bundle)
    job = Job(
        alphas,
        tol,
        max_iter,
        math.sqrt(dot(problem.target, 0, problem.target, n)),
        np.zeros(1, STATE),
        Round(
            figures[0],
            zeros(LANES * n),
            bundle,
            figures[1],
            figures[2],
            figures[3],
            figures[4],
            figures[5],
        ),
        stop,
    )
    _begin(problem, screen, ws, job, warm)

    while job.state[0].done < alphas.size and not stop_requested(stop):
        state = job.state[0]
        quota = plan_round(problem, screen, ws, job, out.report[state.done, N_ITER])
        if warm:
            _force_in(problem, screen, init)
        cut, count = shortlist(screen, ws, factor, quota, state.failures > 2, job.target_norm)
        old, ws = ws, working_set(count, vectors[0], vectors[1], vectors[2], bundle)
        held, starts = assign_slots(screen, cut, old, ws, factor), np.empty(count + 1, np.int64)
        lay_out(problem, ws.features, starts)
        old_columns, columns = columns, with_layout(columns, starts, design.values.size)
        _move_in(problem, screen, old, ws, held, old_columns, columns, state.sketches > 0)
        if warm:
            _start_from(loss, problem, columns, ws, init, job)
            warm = False

        capacity = _capacity_needed(columns, ws, state.capacity)
        if capacity > factor.members.size:
            smaller, factor = (
                factor,
                empty_factor(max(capacity, min(2 * capacity, n + 2 * LANES, 400))),
            )
            copy_factor(smaller, factor)
        out = with_room(out, state.done, (state.end - state.done) * count)
        loss = for_working_set(loss, columns, bundle)
        _run_round(loss, problem, columns, ws, factor, screen, job, out)
        if support_size(ws) > problem.most_nonzeros:
            out = with_room(out, state.done, (alphas.size - state.done) * count)
            _abandon(problem, ws, job, out)
    return out


@jit("entry")
def solve_path(
    problem: Problem, alphas: Floats, init: Floats, tol: float, max_iter: int, stop: StopFlag
) -> Solutions:
    """`follow_path` for the squared loss."""
    return follow_path(Squared(problem.target_mean), problem, alphas, init, tol, max_iter, stop)
