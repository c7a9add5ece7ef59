"""The path driver.

A round picks a working set, solves up to eight penalties on it, and checks them all in one pass
over X, a penalty to a lane. Those that fail come back in the next round, with their violators.
"""

import math

import numpy as np

from fastsolve.arrays import Floats, Ints, StopFlag
from fastsolve.kernels.cholesky import Factor, empty_factor, remove
from fastsolve.kernels.design import correlate
from fastsolve.kernels.jit import jit
from fastsolve.kernels.lanes import LANES, any_above, copy, fill, load, splat, store, zeros
from fastsolve.kernels.lasso import problem as data
from fastsolve.kernels.lasso.certificate import ORTHOGONAL, Goal, measure
from fastsolve.kernels.lasso.columns import (
    Columns, bundle_combine, bundle_dots, combine, gather, no_columns, settle,
)  # fmt: skip
from fastsolve.kernels.lasso.problem import Problem
from fastsolve.kernels.lasso.restricted import History, solve_restricted
from fastsolve.kernels.lasso.screening import (
    Screen, cut_for, first_screen, flag_violators, forecast, outside_ratios,
)  # fmt: skip
from fastsolve.kernels.lasso.working_set import (
    ALL_SLOTS, CHANGE, COEF, EARLIER_COEF, L1, L2, OFFSETS, RESIDUAL, SCRATCH, WorkingSet,
    carry_over, read_lane, working_set, write_lane,
)  # fmt: skip
from fastsolve.kernels.lasso.solutions import CONVERGED, GAP, N_ITER, OBJECTIVE, Solutions, no_solutions, record, with_room
from fastsolve.kernels.products import add_multiple
from fastsolve.kernels.stop import stop_requested

# Rows of the round's table, which has a column for each lane.
_ALPHA, _DUAL_SQUARE, _SQUARE, _DRIFT, _NOISE, _OUTSIDE, _STALLS = range(7)

_REACH = 0.5  # a round spans penalties down to this share of its first
_LOOSE = 0.03  # the tolerance at penalties that only lead the way to a requested one


@jit("allocating")
def _reselect(
    screen: Screen, ws: WorkingSet, factor: Factor, likely: int, most: int, keep_all: bool, scale: float
) -> tuple[Ints, Ints]:
    """Return the next working set's features, and the old slots of the leading ones."""
    origins, table = np.empty(ws.features.size, np.int64), ws.table
    for position in range(factor.size[0] - 1, -1, -1):
        if table[COEF, factor.members[position]] == 0.0:
            remove(factor, position)
    held = support = 0
    for slot in range(origins.size):
        saved = any_above(abs(load(ws.saved, LANES * slot)), splat(0.0))
        support += table[COEF, slot] != 0.0
        if keep_all or saved or table[COEF, slot] != 0.0 or table[EARLIER_COEF, slot] != 0.0:
            screen.distance[ws.features[slot]] = -math.inf
    wanted = 3 * max(likely - support, 0) // 2 + support // 4 + 8
    cut, count = cut_for(screen.distance, min(wanted, max(most, support)), scale)

    features, slots = np.empty(count, np.int64), screen.slots
    for slot in range(origins.size):
        j = ws.features[slot]
        slots[j] = held if screen.distance[j] < cut else -1
        if slots[j] >= 0:
            features[held], origins[held] = j, slot
            held += 1
    for position in range(factor.size[0]):
        factor.members[position] = slots[ws.features[factor.members[position]]]
    size = held
    for j in range(slots.size):
        if screen.distance[j] < cut and slots[j] < 0:
            features[size], slots[j] = j, size
            size += 1
    return features, origins[:held]


@jit("step")
def _start_from(problem: Problem, columns: Columns, ws: WorkingSet, init: Floats, goal: Goal) -> None:
    """Adopt the user's starting point, unless zero is a better one."""
    coef, change, residual = ws.table[COEF], ws.vectors[CHANGE], ws.vectors[RESIDUAL]
    count, penalty = ws.features.size, 0.0
    for slot in range(count):
        value = init[ws.features[slot]] / problem.table[data.INVERSE_NORM, ws.features[slot]]
        coef[slot] = value = max(value, 0.0) if goal.positive else value
        penalty += 2.0 * ws.table[L1, slot] * abs(value) + ws.table[L2, slot] * value * value
    combine(columns, ws.indices[ALL_SLOTS, :count], coef, change, ws.indices[OFFSETS])
    add_multiple(change, 0, 1.0, residual, columns.length)
    if not settle(columns, residual) + goal.alpha * penalty < goal.target_norm**2:
        fill(coef, 0.0)
        copy(problem.target, residual)


@jit("step")
def _check_round(
    problem: Problem, columns: Columns, ws: WorkingSet, screen: Screen, duals: Floats, lanes: Floats
) -> None:
    """Correlate every column with `duals`, and leave the true residuals in the scratch bundle."""
    count, bundle = ws.features.size, ws.bundle
    bundle_dots(columns, ws.indices[ALL_SLOTS, :count], duals, ws.products, ws.indices[OFFSETS])
    # X is not centred, so the duals must be, to the last digit.
    mean = splat(0.0)
    for k in range(problem.rows.size if problem.centred else 0):
        mean += problem.root_weights[k] * load(duals, LANES * k)
    if problem.rows.size < problem.design.n_rows:
        fill(bundle, 0.0)
    for k in range(problem.rows.size):
        root = problem.root_weights[k]
        store(bundle, LANES * problem.rows[k], root * (load(duals, LANES * k) - root * mean))
    if count < problem.design.n_columns:
        correlate(problem.design, bundle, screen.slots, screen.products)
    for slot in range(count):
        j = ws.features[slot]
        norm = 1.0 / problem.table[data.INVERSE_NORM, j]
        store(screen.products, LANES * j, norm * load(ws.products, LANES * slot))

    bundle_combine(columns, ws.saved, bundle)
    dual_square = square = drift = splat(0.0)
    for k in range(columns.length):
        dual, residual = load(duals, LANES * k), problem.target[k] - load(bundle, LANES * k)
        store(bundle, LANES * k, residual)
        dual_square += dual * dual
        square += residual * residual
        drift += (residual - dual) * (residual - dual)
    store(lanes[_DUAL_SQUARE], 0, dual_square)
    store(lanes[_SQUARE], 0, square)
    store(lanes[_DRIFT], 0, drift)
    for lane in range(LANES):
        lanes[_NOISE, lane] = ORTHOGONAL * math.sqrt(lanes[_DUAL_SQUARE, lane]) + 1e-300


@jit("inline")
def _round_end(alphas: Floats, first: int) -> int:
    end = first + 1
    while end < min(first + LANES, alphas.size) and alphas[end] >= _REACH * alphas[first]:
        end += 1
    return end


@jit("entry")
def solve_path(
    problem: Problem, alphas: Floats, init: Floats, tol: float, max_iter: int, stop: StopFlag
) -> Solutions:
    """Solve for each of `alphas`, which descend. An empty `init` starts from zero."""
    columns, factor, out = no_columns(problem), empty_factor(0), no_solutions(alphas.size)
    n, p = columns.length, problem.design.n_columns
    vectors = zeros(3 * (n + LANES)).reshape((3, n + LANES))
    duals, lanes = zeros(LANES * n), zeros(7 * LANES).reshape((7, LANES))
    ws = working_set(out.features, vectors, zeros(LANES * max(n, problem.design.n_rows)))
    copy(problem.target, vectors[RESIDUAL])
    scale = math.sqrt(settle(columns, vectors[RESIDUAL]))
    screen, top = first_screen(problem)
    copy(screen.gradient, screen.distance)
    most = max(16, p // 8 if columns.sparse else min(n // 2, p // 8))

    checked = earlier = alphas[0] if init.size else max(top, alphas[0])
    history = History(checked, checked, 0.0, 0.0, 4.0, init.size == 0)
    done = solved = failures = rounds = 0
    approach, violated = _REACH, False
    while done < alphas.size and not stop_requested(stop):
        # Far below the last penalty solved, lead the way there in strides that grow as they succeed.
        lead = approach * checked
        leading = solved == done and alphas[done] < 0.7 * lead and approach > 1e-4
        leading = leading and alphas[done] > 0.0 and out.report[done, N_ITER] + 1 < max_iter
        end = done + 1 if leading else _round_end(alphas, done)
        horizon = lead if leading else alphas[end - 1]
        stride = min((checked - horizon) / (earlier - checked), 2.0) if earlier > checked else 0.0
        likely = forecast(problem, screen, stride, horizon / checked if checked else 1.0, horizon)
        if violated:
            flag_violators(problem, screen, lanes[_ALPHA])
        for j in range(init.size if rounds == 0 else 0):
            if init[j] != 0.0 and problem.table[data.INVERSE_NORM, j] > 0.0:
                screen.distance[j] = -math.inf
        features, origins = _reselect(screen, ws, factor, likely, most, failures > 2, scale)
        columns, old = gather(problem, features, origins, columns), ws
        ws = working_set(features, vectors, ws.bundle)
        carry_over(problem, screen.gradient, old, origins, ws)
        if rounds == 0 and init.size:
            _start_from(problem, columns, ws, init, Goal(alphas[0], tol, problem.positive, scale))
        rounds += 1

        fill(lanes[_ALPHA], math.inf)
        for row in range(done, end):
            lane, again = row % LANES, row < solved
            alpha = lanes[_ALPHA, lane] = lead if leading else alphas[row]
            if again:
                read_lane(ws.saved, lane, ws.table[COEF])
                read_lane(duals, lane, vectors[RESIDUAL, :n])
                history = History(history[0], history[1], history[2], history[3], history[4], False)
            aim = max(tol, _LOOSE) if leading else tol * 0.3 ** lanes[_STALLS, lane]
            budget = max_iter - int(out.report[row, N_ITER]) - leading
            factor, history, iterations, stalled = solve_restricted(
                columns, ws, factor, history, Goal(alpha, aim, problem.positive, scale),
                not again and alpha > 0.8 * history.alpha, min(alphas.size - row, 10), budget, stop,
            )  # fmt: skip
            out.report[row, N_ITER] += iterations
            lanes[_STALLS, lane] += stalled
            write_lane(ws.table[COEF], ws.saved, lane)
            write_lane(vectors[RESIDUAL], duals, lane)

        _check_round(problem, columns, ws, screen, duals, lanes)
        outside_ratios(problem, screen, lanes[_ALPHA], lanes[_NOISE], (end - 1) % LANES, lanes[_OUTSIDE])
        if horizon < checked:
            earlier, checked = checked, horizon
        violated = any_above(load(lanes[_OUTSIDE], 0), splat(1.0))
        if leading:
            approach = _REACH if violated else approach * approach
            continue
        solved, failures = max(solved, end), failures + 1
        out = with_room(out, done, (end - done) * features.size)
        for row in range(done, end):
            lane, coef, gradient = row % LANES, ws.table[SCRATCH], ws.table[SCRATCH + 1]
            read_lane(ws.saved, lane, coef)
            fill(gradient, 0.0)
            read_lane(ws.products, lane, gradient[: features.size])
            outside = lanes[_OUTSIDE, lane]
            progress = measure(
                coef, gradient, ws.table[L1], ws.table[L2], Goal(alphas[row], tol, problem.positive, scale),
                lanes[_DUAL_SQUARE, lane], math.sqrt(lanes[_DRIFT, lane]), outside,
            )  # fmt: skip
            if not progress.certified and outside == 1.0:
                lanes[_STALLS, lane] += 1
                read_lane(ws.bundle, lane, vectors[CHANGE, :n])
                write_lane(vectors[CHANGE], duals, lane)
            spent = out.report[row, N_ITER] >= max_iter or (outside == 1.0 and lanes[_STALLS, lane] > 4)
            if row > done or not (spent or (progress.certified and outside <= 1.0 + tol)):
                continue
            record(problem, ws, coef, out, row)
            rounding = 0.5 * (lanes[_SQUARE, lane] - lanes[_DUAL_SQUARE, lane])
            out.report[row, OBJECTIVE] = progress.objective + rounding
            out.report[row, GAP], out.report[row, CONVERGED] = progress.gap, progress.certified
            fill(coef, 0.0)
            write_lane(coef, ws.saved, lane)
            lanes[_STALLS, lane], done, failures = 0.0, done + 1, 0
    return out
