"""The path driver: solve a `Problem` at each of a descending list of penalties.

A round picks a working set of columns, solves up to eight penalties on it, and checks them all in
one pass over X. Those that fail come back in the next round, with the columns that they lacked.
"""

from typing import Any

import numpy as np

from fastsolve.arrays import Floats, StopFlag
from fastsolve.jit.kernel import jit
from fastsolve.jit.lanes import padded
from fastsolve.jit.stop import stop_requested
from fastsolve.linalg.cholesky import Factor, copy_factor, empty_factor
from fastsolve.linalg.design import SPARSE
from fastsolve.linalg.vectors import aligned, copy, zeros
from fastsolve.solvers.regression.engine import costs
from fastsolve.solvers.regression.engine.active_set import SPARE_MEMBERS
from fastsolve.solvers.regression.engine.columns import UNROLL, Columns, no_columns
from fastsolve.solvers.regression.engine.gathering import lay_out, with_layout
from fastsolve.solvers.regression.engine.job import Job, new_job
from fastsolve.solvers.regression.engine.loss import Squared, for_working_set
from fastsolve.solvers.regression.engine.monitoring import take_census
from fastsolve.solvers.regression.engine.planning import plan_round
from fastsolve.solvers.regression.engine.problem import Problem
from fastsolve.solvers.regression.engine.quantised_screening import quantised_size
from fastsolve.solvers.regression.engine.rounds import run_round
from fastsolve.solvers.regression.engine.screening import (
    Screen,
    empty_screen,
    screen_size,
    start_screen,
)
from fastsolve.solvers.regression.engine.selection import assign_slots, move_in, shortlist
from fastsolve.solvers.regression.engine.solutions import (
    N_ITER,
    Solutions,
    no_solutions,
    record,
    with_room,
)
from fastsolve.solvers.regression.engine.warm_start import force_in, start_from
from fastsolve.solvers.regression.engine.working_set import WorkingSet, support_size, working_set


@jit("step")
def _begin(problem: Problem, screen: Screen, residual: Floats, job: Job, warm: bool) -> None:
    """Set the state for zero coefficients, which are optimal down to the first column's entry."""
    copy(problem.target, residual)
    first_entry = start_screen(problem, screen)
    alpha = job.alphas[0] if warm else max(first_entry, job.alphas[0])
    state = job.state[0]
    state.checked_alpha = alpha
    state.earlier_alpha = alpha
    state.approach = costs.ROUND_SPAN
    state.factor_limit = costs.FIRST_FACTOR_LIMIT
    state.history.alpha = alpha
    state.history.fresh = not warm


@jit("step")
def _larger_capacity(columns: Columns, ws: WorkingSet, factor: Factor, limit: int) -> int:
    """The capacity of the factor that should replace this one, or 0 if it will do."""
    rank_bound = take_census(columns, ws, 1.0).rank_bound  # at any positive penalty
    members = min(ws.features.size, rank_bound, limit, costs.largest_factor(columns))
    needed = members + SPARE_MEMBERS
    if needed <= factor.members.size:
        return 0
    return max(needed, min(2 * needed, columns.length + SPARE_MEMBERS, costs.SMALL_FACTOR))


@jit("step")
def _abandon(problem: Problem, ws: WorkingSet, job: Job, out: Solutions) -> None:
    """Give the present point, unconverged, to every penalty that is left."""
    state = job.state[0]
    for row in range(state.done, job.alphas.size):
        record(problem, ws, ws.coef, 0.0, out, row)
    state.done = job.alphas.size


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
    design = problem.design
    p = problem.table.shape[1]
    # The screen and the columns share one block. An allocator keeps one block for the next solve,
    # where it would hand several back to the system, and their pages would be faulted in again.
    split = padded(screen_size(p) + quantised_size(problem, alphas.size))
    block = aligned(split + min(design.values.size + UNROLL * p, costs.FIRST_COLUMN_VALUES))
    screen = empty_screen(p, block[:split])
    sparse = design.layout == SPARSE
    columns = no_columns(sparse, problem.centred, problem.root_weights, block[split:])

    job = new_job(problem.target, design.n_rows, alphas, tol, max_iter, stop)
    residual = zeros(problem.target.size)
    earlier_residual = zeros(problem.target.size)
    scratch_vector = zeros(problem.target.size)
    row_bundle = job.lanes.residuals
    ws = working_set(0, residual, earlier_residual, scratch_vector, row_bundle)
    factor = empty_factor(0)
    out = no_solutions(alphas.size)
    warm = init.size > 0
    _begin(problem, screen, residual, job, warm)

    while job.state[0].done < alphas.size and not stop_requested(stop):
        # Choose the round's penalties and columns.
        state = job.state[0]
        quota = plan_round(problem, screen, ws, job, out.report[state.done, N_ITER])
        if warm:
            force_in(problem, screen, init)
        cut, count = shortlist(screen, ws, factor, job, quota)

        # Move to a working set of those columns.
        old_ws = ws
        ws = working_set(count, residual, earlier_residual, scratch_vector, row_bundle)
        origins = np.empty(count, np.int64)
        staying = assign_slots(screen, cut, old_ws, ws, factor, origins)
        starts = np.empty(count + 1, np.int64)
        lay_out(problem, ws.features, starts)
        old_columns = columns
        columns = with_layout(old_columns, starts, design.values.size)
        move_in(problem, screen, job, origins[:staying], old_ws, old_columns, ws, columns)
        if warm:
            start_from(loss, problem, columns, ws, init, alphas[0])
            warm = False

        # Make room for what the round will produce, and run it.
        capacity = _larger_capacity(columns, ws, factor, state.factor_limit)
        if capacity > 0:
            old_factor = factor
            factor = empty_factor(capacity)
            copy_factor(old_factor, factor)
        out = with_room(out, state.done, (state.end - state.done) * count)
        loss = for_working_set(loss, columns, row_bundle)
        run_round(loss, problem, columns, ws, factor, screen, job, out)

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
